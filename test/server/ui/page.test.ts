import { existsSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Workspace } from '../../../src/sdk/node/workspace.js';
import {
  browser,
  diff,
  EVERYTHING,
  PATIENCE_MS,
  press,
  sees,
  serve,
  show,
  tick,
  visit,
} from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

const PNG = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
);

test.concurrent('a run is reviewed, traced to its process, applied in part, discarded in part and restored', async (context) => {
  const project = makeProject({ 'a.js': 'const a = 1;\n', 'b.txt': 'b\n', 'c.txt': 'c\n' }, context.onTestFinished);
  await project.run('w', 'sed -i s/1/2/ a.js; echo more >> b.txt; rm c.txt');
  const page = await visit(context, project);

  await show(page, '/a.js');
  await page.locator('.line.removed', { hasText: 'const a = 1;' }).waitFor();
  await page.locator('.line.inserted', { hasText: 'const a = 2;' }).waitFor();
  const colourOf = (selector: string) =>
    page
      .locator(selector)
      .first()
      .evaluate((node) => getComputedStyle(node).color);
  expect(await colourOf('.line .tok-keyword:text-is("const")')).not.toBe(await colourOf('.line'));

  await press(page, /^sed \(\d+\)/);
  await page.locator('.moment', { hasText: 'rename' }).waitFor();
  expect(new Set(await page.locator('.who').allTextContents()).size).toBe(1);

  await page.keyboard.press('1');
  await page.getByRole('tree').focus();
  for (const key of ['Home', 'ArrowDown', 'Space']) await page.keyboard.press(key);
  await press(page, 'Apply…');
  await press(page, 'Apply');
  await sees(page, 'Applied 1 change.');
  expect(['a.js', 'b.txt', 'c.txt'].map(project.read)).toEqual(['const a = 1;\n', 'b\nmore\n', 'c\n']);

  await tick(page, 'all');
  await tick(page, '/a.js');
  await press(page, 'Discard…');
  await sees(page, 'Discard 1 change for good?');
  expect(await diff(project)).toBe('M f /a.js\nD f /c.txt\n');
  await press(page, 'Discard');
  await sees(page, 'Discarded 1 change.');
  expect(await diff(project)).toBe('M f /a.js\n');

  await press(page, 'Snapshots');
  await press(page, 'Restore snapshot 1');
  await press(page, 'Restore');
  await sees(page, 'Restored snapshot 1.');
  expect(await diff(project)).toBe('No changes\n');
});

test.concurrent('a waiting delete is approved, another is denied, and the timeline and the quota follow', async (context) => {
  const project = makeProject({ 'old/one': '1', 'old/two': '2' }, context.onTestFinished);
  const rules = [EVERYTHING, { prefix: '/workspace/old', ops: ['read', 'list'], ask: ['delete'] }];
  project.write('../policy.json', JSON.stringify({ rules, quotas: [{ prefix: '/workspace', bytes: '1KiB' }] }));
  const script = 'printf 12345 > new; echo ready; rm old/one old/two';
  const run = project.start(['run', '--session', 'w', '--policy', '../policy.json', '--', 'sh', '-c', script]);
  await run.printed('ready');
  const page = await visit(context, project, 'w');
  await press(page, 'Timeline');
  await press(page, 'Denials');

  await sees(page, 'asks to delete /old/one');
  await press(page, 'Approve');
  await sees(page, 'asks to delete /old/two');
  await press(page, 'Deny');
  await page.locator('.moment', { hasText: 'denied /old/two' }).waitFor();
  await run.finished;
  expect(await diff(project)).toBe('A f /new\nD f /old/one\n');

  await press(page, 'Usage');
  await sees(page, '5 B of 1 KiB');
  await sees(page, '1 denial');
});

test.concurrent('an apply stops at a conflict, needs trust for a hook, and does only what was shown', async (context) => {
  const project = makeProject({ 'both.txt': 'one\n' }, context.onTestFinished);
  await project.sh('git init -q');
  await project.run('w', 'echo theirs > both.txt; echo exit > .git/hooks/pre-commit');
  project.write('both.txt', 'mine\n');
  const page = await visit(context, project);
  const apply = page.getByRole('button', { name: 'Apply', exact: true });

  await tick(page, 'all');
  await press(page, 'Apply…');
  await sees(page, '1 conflict');
  await page.getByLabel('trust them').check();
  expect(await apply.isDisabled()).toBe(true);
  await press(page, 'Cancel');

  await tick(page, '/both.txt');
  await press(page, 'Apply…');
  await sees(page, 'a git hook');
  expect(await apply.isDisabled()).toBe(true);
  await project.run('w', 'echo exit > .git/hooks/post-commit');
  await page.getByLabel('trust them').check();
  await apply.click();
  await sees(page, 'no longer the ones that were shown');
  expect(existsSync(join(project.dir, '.git/hooks/pre-commit'))).toBe(false);
  await press(page, 'Cancel');

  await press(page, 'Apply…');
  await page.getByLabel('trust them').check();
  await apply.click();
  await sees(page, 'Applied 2 changes.');
  expect(['.git/hooks/pre-commit', 'both.txt'].map(project.read)).toEqual(['exit\n', 'mine\n']);
});

test.concurrent('markup, escape codes and bidi characters stay text, and huge and binary files get a summary', async (context) => {
  const project = makeProject({ 'logo.png': PNG }, context.onTestFinished);
  const path = join(project.root, 'w.db');
  const workspace = await Workspace.open({ path, base: project.dir });
  const { fs, tools } = workspace.agent('<i>agent</i>');
  const svg = '<svg onload="document.title=1"><script>document.title=1</script></svg>';
  await fs.writeFile('/<img src=x>.svg', svg);
  await fs.writeFile('/a\u202e\x1b[31m\udcff.txt', 'red \x1b[31m and \u202e reversed');
  await fs.writeFile('/huge.txt', 'x'.repeat(2 ** 21));
  await fs.writeFile('/data.bin', Buffer.from([0, 1, 2]));
  await fs.writeFile('/logo.png', Buffer.concat([PNG, Buffer.from([0])]));
  await tools.record('<b>search</b>', 1, 2, { query: '<u>' });
  const { store, owner } = workspace.core;
  await workspace.core.write(async () => {
    await store.audit.append(owner, { op: 'prompt', detail: { prompt: '<b>fix</b>\x1b[2J', snapshot: 'prompt-1' } });
    await store.audit.append(owner, { op: 'tool', detail: { tool: '<i>', input: '<u>ls\u202e', isCommand: true } });
  });
  await workspace.close();
  const page = await visit(context, project, path);

  await show(page, '/<img src=x>.svg');
  await sees(page, svg);
  await show(page, String.raw`/a\u{202e}\x1b[31m\xff.txt`);
  await sees(page, String.raw`red \x1b[31m and \u{202e} reversed`);
  await sees(page, /Changed at .* by <i>agent<\/i>/);
  await show(page, '/huge.txt');
  await sees(page, 'Too large to show');
  await show(page, '/data.bin');
  await sees(page, 'Binary file');
  await show(page, '/logo.png');
  for (const side of ['Before', 'After'])
    await context.expect
      .poll(() => page.getByAltText(side).evaluate((image) => image.naturalWidth), { timeout: PATIENCE_MS })
      .toBe(1);
  await press(page, 'Timeline');
  await sees(page, '<b>search</b>');
  await sees(page, String.raw`<b>fix</b>\x1b[2J`);
  await sees(page, String.raw`<u>ls\u{202e}`);

  expect(await page.locator('#app :is(svg, script, i, b, u, img[src=x])').count()).toBe(0);
  for (const character of ['\x1b', '\u202e']) expect(await page.locator('#app').textContent()).not.toContain(character);
  await page.setViewportSize({ width: 360, height: 640 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test.concurrent('long lists are drawn and fetched only as far as they are in sight', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  const path = join(project.root, 'w.db');
  const workspace = await Workspace.open({ path, base: project.dir });
  for (let file = 1000; file < 2000; file++) await workspace.agent('a').fs.writeFile(`/many/${file}`, '');
  await workspace.close();
  const page = await visit(context, project, path);

  await sees(page, '1,001 changes');
  expect(await page.getByRole('treeitem').count()).toBe(1);
  await show(page, '/many');
  await page.getByTitle('/many/1000').waitFor();
  await page.keyboard.press('End');
  await page.getByTitle('/many/1999').waitFor();
  expect(await page.getByRole('treeitem').count()).toBeLessThan(60);

  await press(page, 'Timeline');
  await page.locator('.moment').first().hover();
  const reachesOlder = async () => {
    await page.mouse.wheel(0, 20_000);
    return page.locator('.moment', { hasText: /\/many\/1[0-7]/ }).count();
  };
  await context.expect.poll(reachesOlder, { timeout: PATIENCE_MS }).toBeGreaterThan(0);
  expect(await page.locator('.moment').count()).toBeLessThan(60);
  await press(page, /back to the newest/);
  await page.locator('.moment', { hasText: '/many/1999' }).first().waitFor();
});

test.concurrent('only the token opens it, from its own origin, and no sandbox or cookie has the token', async (context) => {
  const project = makeProject({}, context.onTestFinished);
  const { running, href, origin, port, token } = await serve(project);
  const statusOf = (route: string, headers: Record<string, string>, body = '{}') =>
    new Promise((resolve, reject) => {
      const sent = request(`${origin}/api/${route}`, { method: 'POST', headers }, (got) =>
        resolve(got.resume().statusCode),
      );
      sent.on('error', reject).end(body);
    });
  const owner = { authorization: `Bearer ${token}` };
  expect(await statusOf('workspaces', owner)).toBe(200);
  expect(await statusOf('workspaces', {})).toBe(401);
  expect(await statusOf('answer', { authorization: 'Bearer wrong' })).toBe(401);
  expect(await statusOf('workspaces', { ...owner, host: `rebound.test:${port}` })).toBe(403);
  expect(await statusOf('workspaces', { ...owner, origin: 'http://127.0.0.1:1' })).toBe(403);
  expect(await statusOf('tree', owner, '{')).toBe(400);
  const unlisted = join(project.root, 'unlisted.db');
  await (await Workspace.open({ path: unlisted })).close();
  expect(await statusOf('overview', owner, JSON.stringify({ workspace: unlisted }))).toBe(409);

  // Only a sandbox that shares the host's network reaches the page at all.
  const inside = await project.sh(
    `sluice run --session w --net host -- curl -si --noproxy '*' ${origin}/ -: -si --noproxy '*' -d {} ${origin}/api/workspaces`,
  );
  expect(inside.stdout).toMatch(/200 OK.*default-src 'none'.*401 Unauthorized/s);
  expect(inside.stdout).not.toContain(token);
  const places = `/proc/${running.child.pid}/cmdline /proc/${running.child.pid}/environ ${project.root}`;
  expect(await project.sh(`grep -rlF -e ${token} ${places}`)).toMatchObject({ status: 1, stdout: '' });
  const logged = await project.sh('sluice ui > log');
  expect(logged.stderr).toContain('where a sandboxed agent could read its token');
  expect(project.read('log')).toBe('');

  const page = await browser.newPage();
  context.onTestFinished(() => page.close());
  await page.goto(origin);
  await sees(page, 'This tab has no valid token.');
  await page.goto(href);
  await sees(page, 'No changes');
  expect(page.url().replace(/\?workspace=[^&#]+\.db$/, '')).toBe(`${origin}/`);
  expect(await page.context().cookies()).toEqual([]);

  expect((await project.sluice(['ui', '--port', port])).stderr).toContain(`Port ${port} can't be used`);
  running.child.kill('SIGINT');
  expect((await running.finished).status).toBe(0);
});
