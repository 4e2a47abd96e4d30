import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { diff, PATIENCE_MS, press, sees, show, tick, visit } from '../../support/review-page.js';
import { makeProject, type Project } from '../../support/sluice.js';

const PATIENTLY = { timeout: PATIENCE_MS };

const row = (page: Page, path: string) => page.getByTitle(path, { exact: true });
const rows = (page: Page) => page.getByRole('treeitem').evaluateAll((all) => all.map(({ title }) => title));
const focused = (page: Page) => page.locator(':focus').textContent();

async function listed(page: Page, name = 'What will be done'): Promise<string[]> {
  const list = page.getByRole('region', { name });
  await list.waitFor();
  return list.getByRole('listitem').allTextContents();
}

/** Starts a run, and returns a function that has its shell carry out a command. */
function liveShell(project: Project): (command: string) => Promise<void> {
  const run = project.start(['run', '--session', 'w', '--', 'bash'], { timeout: 3 * PATIENCE_MS });
  let commands = 0;
  return (command) => {
    run.child.stdin.write(`${command}; echo done ${++commands}.\n`);
    return run.printed(`done ${commands}.`);
  };
}

test.concurrent('the tree marks conflicts, renames and what was read, and keeps its filter, width and ticks', async (context) => {
  const files = { 'both.txt': 'one\n', 'lib/old.js': 'old\n', 'src/a.js': 'a\n', 'src/b.md': 'b\n' };
  const project = makeProject(files, context.onTestFinished);
  await project.run('other', 'touch elsewhere');
  await project.run('w', 'echo theirs > both.txt; mv lib/old.js src/new.js; echo 2 | tee -a src/a.js src/b.md');
  const page = await visit(context, project, 'w');
  const isTicked = (path: string) => page.getByLabel(`Select ${path}`, { exact: true }).isChecked();

  await sees(page, 'new.js ← /lib/old.js');
  expect(await rows(page)).toEqual(['/both.txt', '/src', '/src/a.js', '/src/b.md', '/src/new.js']);
  project.write('both.txt', 'mine\n');
  await row(page, '/both.txt').getByText('conflict').waitFor();
  await press(page, '1 conflict');
  await context.expect.poll(() => rows(page), PATIENTLY).toEqual(['/both.txt']);
  await press(page, '1 conflict');

  await show(page, '/src/a.js');
  await row(page, '/src/a.js').getByLabel('Read').waitFor();
  await show(page, '/src/b.md');
  await project.run('w', 'sed -i s/2/3/ src/a.js');
  await row(page, '/src/a.js').getByLabel('Read').waitFor({ state: 'detached' });

  await page.getByLabel('Width of the tree').press('ArrowRight');
  await page.getByLabel('Filter the files').fill('.JS');
  await page.reload();
  await context.expect.poll(() => rows(page), PATIENTLY).toEqual(['/src', '/src/a.js', '/src/new.js']);
  expect((await page.locator('.list').boundingBox())?.width).toBe(360);
  await tick(page, 'all');
  await press(page, 'Apply…');
  expect(await listed(page)).toEqual(['M /src/a.js', 'R /lib/old.js → /src/new.js']);
  await sees(page, 'Apply 2 changes?');
  await page.keyboard.press('Escape');
  await context.expect.poll(() => focused(page), PATIENTLY).toBe('Apply…');
  await page.getByLabel('Filter the files').fill('');
  await row(page, '/src/b.md').getByLabel('Read').waitFor();

  await page.route('**/api/{tree,overview}', (route) => route.abort());
  await page.getByRole('alert').first().waitFor();
  await page.unrouteAll();
  const workspaces = page.getByRole('navigation', { name: 'Workspaces' });
  await workspaces.getByText('other', { exact: true }).click();
  await row(page, '/elsewhere').waitFor();
  await workspaces.getByText('w', { exact: true }).click();
  expect([await isTicked('/src/a.js'), await isTicked('/src/b.md')]).toEqual([true, false]);

  await tick(page, 'all');
  await tick(page, '/src/new.js');
  await press(page, 'Discard…');
  expect(await listed(page)).toEqual(['M /both.txt', 'M /src/a.js', 'M /src/b.md']);
  await press(page, 'Cancel');

  await show(page, '/src/a.js');
  await page.setViewportSize({ width: 390, height: 800 });
  await press(page, 'Back');
  const target = row(page, '/src/new.js').locator('label');
  await context.expect.poll(() => target.boundingBox(), PATIENTLY).toMatchObject({ width: 44, height: 44 });
  await target.click({ position: { x: 2, y: 2 } });
  expect(await isTicked('/src/new.js')).toBe(true);
});

test.concurrent('the tree follows a live run, and a dialog does only what it has shown', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  const shell = liveShell(project);
  await shell('mkdir d; echo one > d/a; touch m{10..69}; exec 3> m40; echo first >&3');
  const page = await visit(context, project, 'w');

  await tick(page, '/d');
  await press(page, 'Apply…');
  await listed(page);
  await shell('echo two > d/a');
  await press(page, 'Apply');
  expect(await listed(page, 'New since the last list')).toEqual(['A /d/a']);
  expect(existsSync(join(project.dir, 'd'))).toBe(false);
  await press(page, 'Cancel');

  await press(page, 'Discard…');
  await listed(page);
  await shell('echo new > d/b');
  await press(page, 'Discard');
  expect(await listed(page, 'New since the last list')).toEqual(['A /d/b']);
  expect(await diff(project)).toContain('/d/b');
  await press(page, 'Discard');
  await sees(page, 'Discarded 3 changes.');
  await row(page, '/d').waitFor({ state: 'detached' });

  await page.getByRole('tree').evaluate((tree) => tree.scrollTo(0, 750));
  await show(page, '/m40');
  const detail = page.getByRole('region', { name: 'Change', exact: true });
  await detail.getByText('first').waitFor();
  const place = await row(page, '/m40').boundingBox();
  await shell('echo second >&3');
  await detail.getByText('second').waitFor();
  await shell('touch a{1..5}');
  await sees(page, '65 changes');
  await context.expect.poll(() => row(page, '/m40').boundingBox(), PATIENTLY).toEqual(place);
  expect(await page.locator('.tree .cursor').getAttribute('title')).toBe('/m40');
});

test.concurrent('a dialog lists what will be done, folded, and an apply happens once and can be undone', async (context) => {
  const project = makeProject(
    { '.gitignore': 'node_modules\n', was: 'a file\n', 'z.js': '1\n' },
    context.onTestFinished,
  );
  await project.sh('git init -q; git add -A; git commit -qm first');
  await project.run(
    'w',
    `echo 2 > z.js; git commit -qam second; rm was; mkdir was node_modules; touch was/{a,b} node_modules/{1..150}`,
  );
  const page = await visit(context, project);

  await tick(page, '/was/a');
  await press(page, 'Apply…');
  expect(await listed(page)).toEqual(['M /was/ deletes the file of this name', 'A /was/a']);
  await press(page, 'Cancel');
  await tick(page, 'all');
  await press(page, 'Discard…');
  expect(await listed(page)).toEqual(expect.arrayContaining(['A /node_modules/ 151 changes', 'M /z.js']));
  await press(page, 'Cancel');

  await press(page, 'Apply…');
  expect(await listed(page)).toEqual([
    expect.stringMatching(/^M \/\.git\/ \d+ changes$/),
    'M /was/ deletes the file of this name',
    'A /was/a',
    'A /was/b',
    'M /z.js',
  ]);
  const promised = /\d+ changes/.exec(await page.getByRole('dialog').getByRole('heading').innerText())?.[0];
  const held: (() => Promise<void>)[] = [];
  await page.route('**/api/apply', (route) => void held.push(() => route.continue()));
  await page.getByRole('button', { name: 'Apply', exact: true }).dblclick();
  await sees(page, 'Working…');
  for (const _ of [1, 2]) await page.keyboard.press('Escape');
  await context.expect.poll(() => held.length, PATIENTLY).toBe(1);
  await held[0]?.();
  await sees(page, `Applied ${promised}.`);
  expect([held.length, project.read('z.js')]).toEqual([1, '2\n']);
  await context.expect.poll(() => focused(page), PATIENTLY).toBe('Dismiss');

  await press(page, 'Undo apply…');
  expect(await listed(page)).toContain('M /z.js');
  await press(page, 'Undo');
  await sees(page, /Took back \d+ changes\./);
  expect(['z.js', 'was'].map(project.read)).toEqual(['1\n', 'a file\n']);
  await row(page, '/z.js').waitFor();
});

test.concurrent('changes go to a new branch, and an update from the project asks about its conflicts', async (context) => {
  const project = makeProject({ 'a.txt': 'one\n' }, context.onTestFinished);
  await project.sh('git init -q; git add -A; git commit -qm first');
  await project.run('w', 'echo agent > a.txt');
  const page = await visit(context, project);

  await tick(page, 'all');
  await press(page, 'Apply…');
  await page.getByLabel('To a new branch').check();
  await page.getByLabel('Branch name').fill('no good');
  await sees(page, "can't be a branch's name");
  await page.getByLabel('Branch name').fill('fix/a');
  await press(page, 'Apply');
  await sees(page, 'Applied 1 change to the branch fix/a.');
  expect((await project.sh('git show fix/a:a.txt; cat a.txt')).stdout).toBe('agent\none\n');

  project.write('a.txt', 'person\n');
  await row(page, '/a.txt').getByText('conflict').waitFor();
  await press(page, 'Update…');
  await press(page, 'Update');
  await sees(page, '1 conflict, so nothing was updated');
  await page.getByLabel("Keep the workspace's side").check();
  project.write('a.txt', 'person, unseen\n');
  await press(page, 'Update');
  await context.expect.poll(() => page.getByLabel("Keep the workspace's side").isChecked(), PATIENTLY).toBe(false);
  await page.getByLabel('between conflict markers').check();
  await press(page, 'Update');
  await sees(page, 'Updated w from the project');
  await row(page, '/a.txt').getByText('conflict').waitFor({ state: 'detached' });
  expect((await project.run('w', 'cat a.txt')).stdout).toMatch(/<<<<<<<.*person.*agent/s);
  expect(project.read('a.txt')).toBe('person, unseen\n');
});
