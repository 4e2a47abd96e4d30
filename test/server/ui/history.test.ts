import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { Workspace } from '../../../src/sdk/node/workspace.js';
import { succeeds } from '../../support/expectations.js';
import { diff, PATIENCE_MS, press, sees, show, visit } from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

/** A shell script in a coding agent's place, which reports to Sluice as the agent's hooks would. */
const AGENT = String.raw`
hook() { printf %s "$2" | perl ~/.sluice-hook $1; }
prompt() { hook prompt "{\"prompt\": \"$1\"}"; }
tool() { hook tool "{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"$1\"}}"; eval "$1"; hook tool-end '{"tool_name": "Bash"}'; }
prompt 'Raise the <b>limit</b>'
tool 'sed -i s/1/2/ limit.js'
prompt 'Fetch the notes'
tool 'curl -s http://127.0.0.1:8080/ > notes.txt'
tool 'sed -i s/2/3/ limit.js'`;

/** In a network of its own, where the only host is this server. */
const WITH_SERVER = `ip link set lo up
node -e 'require("http").createServer((_, out) => out.end("a note\\n")).listen(8080, "127.0.0.1")' &
trap "kill $!" EXIT
curl -so /dev/null --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:8080/
sluice run --session w --agent claude --allow-host 127.0.0.1:8080 -- bash -ec "$AGENT"`;

const section = (page: Page, name: string) => page.getByRole('region', { name, exact: true });

test.concurrent('each prompt shows its own commands, hosts and diff, and can be gone back before', async (context) => {
  const project = makeProject({ 'limit.js': 'const limit = 1;\n' }, context.onTestFinished);
  await project.run('w', 'echo first > first.txt');
  const asUser = process.getuid?.() === 0 ? '' : '--map-current-user --keep-caps';
  const env = { AGENT, WITH_SERVER, http_proxy: '', HTTP_PROXY: '', https_proxy: '', HTTPS_PROXY: '' };
  await succeeds(project.sh(`unshare ${asUser} --net bash -ec "$WITH_SERVER"`, { env }));
  const page = await visit(context, project);
  const changedLines = () => page.locator('.patch-line:is(.plus, .minus)').allTextContents();
  const shows = (...lines: string[]) => context.expect.poll(changedLines, { timeout: PATIENCE_MS }).toEqual(lines);

  await press(page, 'Prompts');
  await shows('-const limit = 2;', '+const limit = 3;', '+a note');
  expect(await section(page, 'Hosts reached').textContent()).toContain('127.0.0.1:8080');

  await press(page, /^prompt-1 .*Raise the <b>limit<\/b>/);
  await page.reload();
  await shows('-const limit = 1;', '+const limit = 2;');
  expect(await section(page, 'Commands').locator('code').allTextContents()).toEqual(['sed -i s/1/2/ limit.js']);
  expect(await section(page, 'Hosts reached').textContent()).not.toContain('127.0.0.1');

  await press(page, /^Run 1 /);
  await shows('+first');
  await press(page, /^Run 2 /);
  await shows('-const limit = 1;', '+const limit = 3;', '+a note');

  await press(page, /^prompt-2 /);
  await press(page, 'Go back to before it…');
  await sees(page, '2 files would change');
  await press(page, 'Restore');
  await sees(page, 'has gone back to before this prompt');
  expect(await diff(project)).toBe('A f /first.txt\nM f /limit.js\n');
  await shows('-const limit = 2;', '+const limit = 3;', '+a note');

  await press(page, 'Events of Run 2');
  await sees(page, '× Run 2');
  await page.locator('.who', { hasText: 'Run 2' }).first().waitFor();
  await press(page, 'Snapshots');
  await page.locator('.snapshot', { hasText: 'echo first' }).getByText('Before Run 1').waitFor();

  await succeeds(project.sluice(['apply', 'w']));
  await press(page, 'Prompts');
  await press(page, /^prompt-1 /);
  await shows('-const limit = 1;', '+const limit = 2;');
});

test.concurrent('a search says who read a file, that nobody did, or why the log cannot tell', async (context) => {
  const project = makeProject(
    { '.env': 'K=1', 'a.txt': 'a', 'key.pem': 'k', 'app/config/token': 't' },
    context.onTestFinished,
  );
  await project.run(
    'w',
    'head a.txt; echo L=2 >> .env; mv key.pem other; cat other; mv app/config app/c2; head app/c2/token',
  );
  const page = await visit(context, project);
  const search = async (path: string, process = '') => {
    await page.getByLabel('Path', { exact: true }).fill(path);
    await page.getByLabel('Process', { exact: true }).fill(process);
    await page.keyboard.press('Enter');
  };

  await press(page, 'Timeline');
  await press(page, 'Reads');
  await search('.env');
  await sees(page, 'Never: no path in the workspace with .env in it was read.');
  await search('A.TXT');
  await page.locator('.moment', { hasText: /a\.txt.*head \(\d+\)/ }).waitFor();
  await search('a_txt');
  await sees(page, 'Never: no path in the workspace with a_txt');
  await search(join(project.dir, '*.txt'));
  await page.locator('.moment', { hasText: '/a.txt' }).waitFor();
  await search('conf*/token');
  await sees(page, 'it was moved or linked to /app/c2');
  await search('app/other');
  await sees(page, 'Never: no path in the workspace with app/other');
  await search('/workspace/a.txt');
  await page.locator('.moment', { hasText: '/a.txt' }).waitFor();
  await search('key.pem');
  await sees(page, 'it was moved or linked to /other');
  await search('', 'cat');
  await page.locator('.moment', { hasText: '/other' }).waitFor();
  expect(await page.locator('.moment').count()).toBe(1);

  await search('.env');
  await succeeds(project.sluice(['run', '--session', 'w', '--mode', 'direct', '--', 'cat', '.env']));
  await page.reload();
  await sees(page, 'Reads were not logged in Run 2');
  expect(await page.getByLabel('Path', { exact: true }).inputValue()).toBe('.env');
  expect(await page.getByText('Never').count()).toBe(0);
  await page.goBack();
  await page.locator('.moment', { hasText: '/other' }).waitFor();
  expect(await page.getByLabel('Process', { exact: true }).inputValue()).toBe('cat');

  await press(page, 'Prompts');
  await press(page, 'Events of Run 2');
  await sees(page, 'Reads were not logged in this run');
});

test.concurrent('a search does not say "never" once retention has removed events', async (context) => {
  const project = makeProject({ '.env': 'K=1' }, context.onTestFinished);
  project.write('../policy.json', JSON.stringify({ retention: 1 }));
  await succeeds(project.sluice(['run', '--session', 'w', '--policy', '../policy.json', '--', 'cat', '.env']));
  const logAfterRun = async () => (await project.sh('sluice run --session w -- true; sluice log w')).stdout;
  await context.expect.poll(logAfterRun, { timeout: PATIENCE_MS }).not.toContain('.env');
  const page = await visit(context, project);

  await press(page, 'Timeline');
  await page.getByLabel('Path', { exact: true }).fill('.env');
  await press(page, 'Reads');
  await sees(page, 'Nothing like this is in the log.');
  await sees(page, 'Retention has removed the events before');
  await press(page, 'Prompts');
  await page.locator('.steps button').first().waitFor();
  expect(await page.locator('.steps').textContent()).not.toContain('Run 1 ');
});

test.concurrent('the process that changed a file is still the right one after a restore or a renamed directory', async (context) => {
  const project = makeProject({ 'a.txt': '1\n', 'd/early': '', 'd/late': '', 'd/moved': 'm' }, context.onTestFinished);
  await project.run('w', 'sed -i s/1/2/ a.txt; unlink d/early; echo n | tee d/new; mv d e; rm e/late');
  await project.run('w', 'echo 3 | tee a.txt; rm e/moved');
  const page = await visit(context, project);
  const changedBy = async (file: string, process: string) => {
    await show(page, file);
    await sees(page, new RegExp(`^Changed at .* by ${process} \\(\\d+\\)`));
  };

  await changedBy('/a.txt', 'tee');
  await succeeds(project.sluice(['undo', 'w']));
  await changedBy('/a.txt', 'sed');
  await changedBy('/d/early', 'unlink');
  await changedBy('/d/late', 'rm');
  await changedBy('/e/moved', 'mv');
  await changedBy('/e/new', 'tee');
  await succeeds(project.sluice(['restore', 'w', '3']));
  await changedBy('/d/moved', 'rm');
  await changedBy('/a.txt', 'tee');
});

test.concurrent('the keyboard pages through the timeline, and the focus stays in it', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  const path = join(project.root, 'w.db');
  const workspace = await Workspace.open({ path, base: project.dir });
  for (let file = 100; file < 350; file++) await workspace.agent('a').fs.writeFile(`/${file}`, '');
  await workspace.close();
  const page = await visit(context, project, path);
  const events = section(page, 'Events');
  const focusedRow = page.locator('.moment:focus-within');

  await press(page, 'Timeline');
  await page.locator('.moment').first().waitFor();
  await events.focus();
  for (const key of ['ArrowDown', 'Tab']) await page.keyboard.press(key);
  expect(await page.locator(':focus').textContent()).toBe('/349');
  for (let pages = 0; pages < 5; pages++) await page.keyboard.press('PageDown');
  expect(Number(await focusedRow.getAttribute('data-index'))).toBeGreaterThan(30);
  const toEnd = async () => {
    await page.keyboard.press('End');
    return focusedRow.textContent();
  };
  await context.expect.poll(toEnd, { timeout: PATIENCE_MS }).toMatch(/\/100\b/);

  await page.getByRole('button', { name: /back to the newest/ }).press('Enter');
  await page.locator('.moment', { hasText: '/349' }).first().waitFor();
  await events.and(page.locator(':focus')).waitFor();
});
