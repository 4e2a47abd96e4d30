import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import {
  diff,
  EVERYTHING,
  openPage,
  PATIENCE_MS,
  press,
  sees,
  serve,
  show,
  tick,
  visit,
} from '../../support/review-page.js';
import { makeProject, type Project, type Running } from '../../support/sluice.js';

const PATIENTLY = { timeout: PATIENCE_MS };

const button = (page: Page, name: string | RegExp) => page.getByRole('button', { name, exact: true });
const heading = (page: Page, name: string) => page.getByRole('heading', { level: 1, name, exact: true }).waitFor();
const workspaces = (page: Page) => page.getByRole('navigation', { name: 'Workspaces' });
const choose = (page: Page, id: string) => workspaces(page).getByText(id, { exact: true }).click();
const focused = (page: Page) => page.evaluate(() => document.activeElement?.textContent);

/** Starts a run in `w` whose deletes below /old wait for an answer. */
async function startAsking(project: Project, script: string): Promise<Running> {
  const rules = [EVERYTHING, { prefix: '/workspace/old', ops: ['read', 'list'], ask: ['delete'] }];
  project.write('../policy.json', JSON.stringify({ rules }));
  const options = ['--session', 'w', '--policy', '../policy.json'];
  const run = project.start(['run', ...options, '--', 'sh', '-c', `echo ready; ${script}`], { timeout: 110_000 });
  await run.printed('ready');
  return run;
}

/** Keeps the page's calls of one name from the server, until the function that it returns is called. */
async function delay(page: Page, name: string): Promise<() => void> {
  let release = (): void => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route(`**/api/${name}`, (route) => released.then(() => route.continue()));
  return release;
}

test.concurrent('a request shows from another workspace, and one answer serves a directory, also on a phone', async (context) => {
  const names = ['a/1', 'a/2', 'a/deep/3', 'b/1', 'b/2', 'last'].map((name) => `old/${name}`);
  const project = makeProject(Object.fromEntries(names.map((name) => [name, ''])), context.onTestFinished);
  await project.run('a-quiet-one-with-a-rather-long-name', 'true');
  const run = await startAsking(project, `read go; rm ${names.join(' ')}`);
  const page = await visit(context, project, 'a-quiet-one-with-a-rather-long-name');
  run.child.stdin.write('\n');
  await button(page, /^w 1 waiting/).waitFor();
  expect(await page.title()).toBe('(1 in w) a-quiet-one-with-a-rather-long-name · Sluice');

  await page.setViewportSize({ width: 360, height: 640 });
  const current = workspaces(page).locator('[aria-current=true]');
  const isInSight = () => current.evaluate((node) => node.getBoundingClientRect().right <= innerWidth + 1);
  await context.expect.poll(isInSight, PATIENTLY).toBe(true);
  await choose(page, 'w');
  await sees(page, 'asks to delete /old/a/1');
  expect(await page.title()).toBe('(1) w · Sluice');
  await page.getByLabel('Answer for').selectOption('All below /old/a');
  for (const target of await page.locator('nav button, .approvals :is(button, select)').all()) {
    const box = await target.boundingBox();
    expect(Math.min(box?.width ?? 0, box?.height ?? 0)).toBeGreaterThanOrEqual(44);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  await press(page, 'Approve all');

  await sees(page, 'asks to delete /old/b/1');
  await page.getByLabel('Answer for').selectOption('All below /old/b');
  await press(page, 'Deny all');
  await sees(page, 'asks to delete /old/last');
  await press(page, 'Approve');
  await run.finished;
  expect(await diff(project)).toBe('D f /old/a/1\nD f /old/a/2\nD f /old/a/deep/3\nD f /old/last\n');
});

test.concurrent('a double click denies one request, and an answer that comes too late gets a message that stays', async (context) => {
  const project = makeProject({ 'old/1': '', 'old/2': '', 'old/3': '', 'old/4': '' }, context.onTestFinished);
  const run = await startAsking(project, 'read go; rm old/1 old/2 old/3 old/4');
  const page = await visit(context, project, 'w');
  run.child.stdin.write('\n');
  await sees(page, 'asks to delete /old/1');
  await press(page, 'Deny');
  // The slowest double click: the next request is under the pointer by the second click.
  await sees(page, 'asks to delete /old/2');
  await button(page, 'Deny').click({ trial: true });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press(page, 'Approve');

  await sees(page, 'asks to delete /old/3');
  const release = await delay(page, 'answer');
  await press(page, 'Approve');
  const [{ id }] = JSON.parse((await project.sluice(['approvals', 'w', '--json'])).stdout);
  await project.sluice(['deny', id]);
  release();
  await sees(page, 'asks to delete /old/4');
  await page.getByRole('alert').getByText('The request to delete /old/3 was already answered, or ran out').waitFor();
  await press(page, 'Dismiss');
  await context.expect.poll(() => page.getByRole('alert').count(), PATIENTLY).toBe(0);
  await press(page, 'Deny');
  await run.finished;
  expect(await diff(project)).toBe('D f /old/2\n');
});

test.concurrent('Back and reload keep the place, and a removed workspace leaves a message', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  await project.run('other', 'echo elsewhere > b');
  await project.run('w', 'echo written > a');
  const page = await visit(context, project, 'w');
  await show(page, '/a');
  await choose(page, 'other');
  await heading(page, 'other');
  await page.reload();
  await heading(page, 'other');
  await page.goBack();
  await heading(page, 'w');
  await sees(page, 'written');

  // The page has the file open for a moment at each poll.
  await context.expect.poll(async () => (await project.sluice(['rm', '--force', 'w'])).status, PATIENTLY).toBe(0);
  await sees(page, 'This workspace has been removed or moved.');
  await page.reload();
  await sees(page, 'This workspace has been removed or moved.');
  expect(await workspaces(page).getByRole('button').allTextContents()).toEqual([expect.stringMatching(/^other/)]);
  await choose(page, 'other');
  await heading(page, 'other');
});

test.concurrent('ticks outlast a failed poll, and a dialog stays while it works and gives the focus back', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  await project.run('w', 'echo a > a; echo b > b');
  const page = await visit(context, project);
  await tick(page, '/a');
  await page.route('**/api/overview', (route) => route.abort());
  await sees(page, 'Sluice does not answer.');
  await page.unroute('**/api/overview');
  await page.getByRole('alert').waitFor({ state: 'detached' });
  expect(await page.getByLabel('Select /a', { exact: true }).isChecked()).toBe(true);

  await press(page, 'Apply…');
  await page.keyboard.press('Escape');
  await context.expect.poll(() => focused(page), PATIENTLY).toBe('Apply…');

  await page.setViewportSize({ width: 360, height: 640 });
  const release = await delay(page, 'apply');
  await press(page, 'Apply…');
  expect((await button(page, 'Cancel').boundingBox())?.height).toBeGreaterThanOrEqual(44);
  await button(page, 'Apply').dblclick();
  await button(page, 'Cancel').and(page.locator(':disabled')).waitFor();
  for (let time = 0; time < 3; time++) await page.keyboard.press('Escape');
  expect(await page.getByRole('dialog').isVisible()).toBe(true);
  release();
  await sees(page, 'Applied 1 change.');
  await context.expect.poll(() => page.locator('#app :focus').count(), PATIENTLY).toBe(1);
});

test.concurrent('a suspended, stopped or restarted server is explained, and its new link keeps the place', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  await startAsking(project, 'read end');
  const { running, href, port } = await serve(project, 'w');
  const page = await openPage(context, href);
  const inUse = page.getByText('in use', { exact: true });
  await press(page, 'Snapshots');
  await inUse.waitFor();
  await button(page, 'Take snapshot').waitFor();

  running.child.kill('SIGSTOP');
  try {
    await press(page, 'Take snapshot');
    await sees(page, 'This may still have been done.');
    await sees(page, 'type fg there');
    await page.locator('.live').first().waitFor({ state: 'detached' });
    await press(page, 'Take snapshot');
    await sees(page, 'Nothing was done.');
  } finally {
    running.child.kill('SIGCONT');
  }
  await inUse.waitFor();

  running.child.kill('SIGINT');
  await running.finished;
  await sees(page, `open the new link that it prints: sluice ui --port ${port}`);
  await page.locator('.live').first().waitFor({ state: 'detached' });

  const restarted = await serve(project, '--port', port);
  await sees(page, 'Each start of sluice ui prints a new link.');
  const place = page.url();
  await page.goto(restarted.href);
  await inUse.waitFor();
  await button(page, 'Take snapshot').waitFor();
  expect(page.url()).toBe(place);
});
