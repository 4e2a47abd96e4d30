import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { diff, press, sees, show, visit } from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

/** Lines "line 1" and so on, with some replaced. */
const numbered = (length: number, changed: Record<number, string> = {}): string =>
  Array.from({ length }, (_, at) => `${changed[at + 1] ?? `line ${at + 1}`}\n`).join('');
const linesOf = (page: Page, kind: string) => page.locator(`.line.${kind}`).allTextContents();
const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const choose = (page: Page, conflict: number, side: string) =>
  page
    .getByRole('group', { name: `Conflict ${conflict} of` })
    .getByLabel(side)
    .check();

test.concurrent('each conflict in a file goes either way, a whole file goes one way, and only as shown', async (context) => {
  const files = { 'a.txt': numbered(40), 'mine.bin': '\0', 'theirs.bin': '\0', 'gone.txt': 'old\n', stays: '' };
  const project = makeProject(files, context.onTestFinished);
  await project.run(
    'w',
    String.raw`sed -i '5s/.*/agent 5/; 20s/.*/agent 20/; 30s/.*/agent 30/' a.txt
    printf '\0agent' | tee mine.bin > theirs.bin; rm gone.txt; echo 1 > stays`,
  );
  project.write('a.txt', numbered(40, { 5: 'my 5', 20: 'my 20', 38: 'my 38' }));
  for (const name of ['mine.bin', 'theirs.bin']) project.write(name, '\0mine');
  project.write('gone.txt', 'still needed\n');
  const page = await visit(context, project);

  await show(page, '/a.txt');
  await choose(page, 1, 'Keep mine');
  expect(await linesOf(page, 'ours')).toEqual(['my 5', 'my 20']);
  expect(await linesOf(page, 'theirs')).toEqual(['agent 5', 'agent 20']);
  expect(await button(page, 'Apply the result…').isDisabled()).toBe(true);
  await choose(page, 2, "Take the agent's");
  await press(page, 'Apply the result…');
  await sees(page, "2 conflicts: 1 your way, 1 the agent's");
  const edited = numbered(40, { 5: 'my 5', 20: 'my newer 20', 38: 'my 38' });
  project.write('a.txt', edited);
  await press(page, 'Settle');
  await sees(page, 'no longer the ones that were shown');
  expect(project.read('a.txt')).toBe(edited);
  await press(page, 'Cancel');
  await sees(page, '1 of 2 conflicts decided');
  await choose(page, 2, "Take the agent's");
  await press(page, 'Apply the result…');
  await press(page, 'Settle');
  await sees(page, 'Settled 2 conflicts');
  expect(project.read('a.txt')).toBe(numbered(40, { 5: 'my 5', 20: 'agent 20', 30: 'agent 30', 38: 'my 38' }));

  for (const [name, choice, report] of [
    ['mine.bin', 'Keep mine…', 'Your side stays. Nothing was written'],
    ['theirs.bin', "Take the agent's…", 'Settled 1 conflict:'],
    ['gone.txt', "Take the agent's…", 'Settled 1 conflict:'],
  ] as const) {
    await show(page, `/${name}`);
    await press(page, choice);
    await press(page, 'Settle');
    await sees(page, report);
  }
  expect(['mine.bin', 'theirs.bin'].map(project.read)).toEqual(['\0mine', '\0agent']);
  expect(existsSync(join(project.dir, 'gone.txt'))).toBe(false);
  expect(await diff(project)).toBe('M f /stays\n');
});

test.concurrent('one hunk is applied, as shown and with trust, and a rename is compared with its source', async (context) => {
  const files = { 'a.txt': numbered(40), '.envrc': numbered(40), 'old.txt': numbered(40) };
  const project = makeProject(files, context.onTestFinished);
  await project.run('w', `sed -i '5s/.*/five/; 30s/.*/thirty/' a.txt .envrc; mv old.txt new.txt; echo more >> new.txt`);
  const page = await visit(context, project);

  await show(page, '/a.txt');
  await press(page, 'Apply hunk 2…');
  await sees(page, 'other hunks stay');
  await project.run('w', 'sed -i s/thirty/unseen/ a.txt');
  await press(page, 'Apply');
  await page.getByRole('dialog').getByRole('alert').waitFor();
  expect(project.read('a.txt')).toBe(numbered(40));
  await press(page, 'Cancel');
  await sees(page, 'unseen');
  await press(page, 'Apply hunk 2…');
  await button(page, 'Apply').dblclick();
  await sees(page, 'Applied 1 hunk.');
  expect(project.read('a.txt')).toBe(numbered(40, { 30: 'unseen' }));
  await sees(page, 'Hunk 1 of 1');
  expect(await linesOf(page, 'inserted')).toEqual(['five']);
  await page.locator('.file-diff:focus').waitFor();

  await show(page, '/.envrc');
  await press(page, 'Apply hunk 1…');
  await page.getByLabel('trust it').waitFor();
  expect(await button(page, 'Apply').isDisabled()).toBe(true);
  await page.getByLabel('trust it').check();
  await press(page, 'Apply');
  await sees(page, 'Applied 1 hunk.');
  expect(project.read('.envrc')).toBe(numbered(40, { 5: 'five' }));

  await show(page, '/new.txt');
  await sees(page, 'Renamed from /old.txt');
  expect([await linesOf(page, 'removed'), await linesOf(page, 'inserted')]).toEqual([[], ['more']]);
});

test.concurrent('the marked lines are those of the patch, line endings too, by keyboard and on a phone', async (context) => {
  const entry = (at: number) => `"p${at}": {\n  "version": "1.0.${at % 7}",\n  "dev": true\n},\n`;
  const lock = Array.from({ length: 1560 }, (_, at) => entry(at)).join('');
  const files = { 'deps.lock': lock, 'cr.txt': 'one\\r\ntwo\n', 'dos.txt': 'one\r\ntwo\r\n' };
  const project = makeProject(files, context.onTestFinished);
  await project.run(
    'w',
    String.raw`sed -i '42~80s/1\.0/2.0/' deps.lock; printf 'one\r\ntwo\n' > cr.txt; sed -i s/two/2/ dos.txt; seq 2500 > long`,
  );
  const page = await visit(context, project);

  await show(page, '/deps.lock');
  await sees(page, 'Hunk 78 of 78');
  const patch = (await project.sluice(['diff', '-p', 'w'])).stdout;
  expect(await linesOf(page, 'inserted')).toEqual(patch.match(/(?<=^\+) {2}"version.*/gm));
  expect(await linesOf(page, 'removed')).toEqual(patch.match(/(?<=^-) {2}"version.*/gm));
  await page.getByRole('region', { name: 'Lines' }).focus();
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
  await sees(page, '"p0"');
  expect(await page.locator(':focus').textContent()).toBe('Hide 38 unchanged lines');

  await show(page, '/cr.txt');
  await page.locator('.inserted .escape', { hasText: String.raw`\r` }).waitFor();
  expect(await page.locator('.removed').count()).toBe(1);
  expect(await page.locator('.removed .escape').count()).toBe(0);
  await show(page, '/long');
  await press(page, /Show more lines/);
  await page.locator('.inserted', { hasText: '2500' }).waitFor();
  await show(page, '/dos.txt');
  await sees(page, 'text, CRLF');
  expect(await page.locator('.file-diff :is(.warn, .escape)').count()).toBe(0);

  await page.setViewportSize({ width: 390, height: 700 });
  await page.locator('.file-diff .pair .line').first().waitFor({ state: 'detached' });
  expect(await page.locator('.file-diff .line').allTextContents()).toEqual(['one', 'two', '2']);
  expect((await button(page, 'Apply hunk 1…').boundingBox())?.height).toBeGreaterThanOrEqual(44);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
});

test.concurrent("the diff follows a live run's appends, and keeps its scroll position", async (context) => {
  const project = makeProject({}, context.onTestFinished);
  const script = 'exec 3> out.txt; seq 300 >&3; echo ready; while read line; do echo "$line" >&3; done';
  const run = project.start(['run', '--session', 'w', '--', 'sh', '-c', script]);
  await run.printed('ready');
  const page = await visit(context, project, 'w');
  const scroller = page.getByRole('region', { name: 'Lines' });

  await show(page, '/out.txt');
  await page.locator('.inserted', { hasText: '300' }).waitFor();
  await scroller.evaluate((node) => node.scrollTo(0, 1000));
  for (const line of ['first append', 'second append']) {
    run.child.stdin.write(`${line}\n`);
    await sees(page, line);
  }
  expect(await scroller.evaluate((node) => node.scrollTop)).toBe(1000);
});
