import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, type TestContext } from 'vitest';
import type { Project } from './sluice.js';

export const PATIENCE_MS = 60_000;
export const EVERYTHING = { prefix: '/workspace', ops: ['read', 'write', 'create', 'delete', 'list'] };

export let browser: Browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
});
afterAll(() => browser?.close());

export async function serve(project: Project, ...args: string[]) {
  // The server must last as long as a test may.
  const running = project.start(['ui', ...args], { timeout: 2 * PATIENCE_MS });
  let output = '';
  running.child.stdout.on('data', (piece) => {
    output += piece;
  });
  await running.printed('#token=');
  const { href, origin, port, hash } = new URL(output.trim());
  return { running, href, origin, port, token: hash.slice('#token='.length) };
}

export const visit = async (context: TestContext, project: Project, ...args: string[]): Promise<Page> =>
  openPage(context, (await serve(project, ...args)).href);

/** Any error in the page, or anything that its Content-Security-Policy has to stop, fails the test. */
export async function openPage({ onTestFinished }: TestContext, href: string): Promise<Page> {
  const page = await browser.newPage();
  const faults: string[] = [];
  page.on('pageerror', ({ message }) => faults.push(message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  page.setDefaultTimeout(PATIENCE_MS);
  await page.goto(href);
  return page;
}

export const press = (page: Page, name: string | RegExp) => page.getByRole('button', { name, exact: true }).click();
export const tick = (page: Page, path: string) => page.getByLabel(`Select ${path}`, { exact: true }).click();
export const show = (page: Page, path: string) => page.getByTitle(path, { exact: true }).click();
export const sees = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
export const diff = async (project: Project) => (await project.sluice(['diff', 'w'])).stdout;
