import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { fails, succeeds } from '../support/expectations.js';
import { EMPTY_WORKSPACE_BYTES } from '../support/sizes.js';
import { MAIN, makeProject } from '../support/sluice.js';

const KEY = '5a'.repeat(32);

/** A project with the workspace `w`, which the test has open as its owner. */
async function setUp(files = {}, options = {}) {
  const project = makeProject(files);
  mkdirSync(join(project.dir, '.agentfs'));
  const workspace = await Workspace.open({ path: join(project.dir, '.agentfs/w.db'), base: project.dir, ...options });
  onTestFinished(() => workspace.close());
  const sluice = (...args) => succeeds(project.sluice(args));
  const refused = (...args) => fails(project.sluice(args));
  return { project, workspace, fs: workspace.fs, sluice, refused };
}

describe('snapshots', { timeout: 120_000 }, () => {
  test('undo takes back the last run, says how to bring it back, and points to apply --undo', async () => {
    const { project, fs, sluice } = await setUp({ a: 'project\n' });
    await fs.writeFile('/kept', 'earlier');
    const run = await project.run('w', 'rm a; echo new > b # \x1b[2J');
    expect(run.stderr).toContain('sluice undo w');

    const undone = await project.sluice(['undo']);
    expect(undone.stdout).toBe('Took back in w: run bash -ec rm a; echo new > b # \\x1b[2J\n');
    expect(undone.stderr).toContain('D f /a\n  A f /b\n');
    expect(undone.stderr).not.toContain('apply');
    expect(await fs.readdir('/')).toEqual(['a', 'kept']);
    expect(await sluice('snapshots')).toContain('# \\x1b[2J');

    await sluice(...undone.stderr.match(/Bring it back: sluice (.*)/)[1].split(' '));
    expect(await fs.readdir('/')).toEqual(['b', 'kept']);
    await sluice('apply', 'w', '--yes');
    expect((await project.sluice(['undo', 'w'])).stderr).toContain('sluice apply --undo w');
    expect(project.read('b')).toBe('new\n');
  });

  test('diff and fs read the past, and an unknown snapshot lists the known ones', async () => {
    const { workspace, fs, sluice, refused } = await setUp({ a: 'project\n' });
    await fs.writeFile('/a', 'one\n');
    expect(await sluice('snapshot', 'w', 'one')).toBe('Took snapshot 1 (one) of w\n');
    await fs.writeFile('/a', 'two\n');
    await fs.writeFile('/b', 'two\n');
    await workspace.snapshot('two');
    await fs.rm('/b');

    expect(await sluice('diff', 'w', '--from', 'one', '--to', 'two')).toBe('M f /a\nA f /b\n');
    expect(await sluice('diff', 'w', '--from', 'two', '--', 'b')).toBe('D f /b\n');
    expect(await sluice('diff', 'w', '--to', '1', '-p')).toContain('-project\n+one\n');
    expect(await sluice('fs', 'w', 'cat', '/a', '--at', 'one')).toBe('one\n');
    expect(await sluice('fs', 'w', 'ls', '--at', 'two')).toBe('f a\nf b\n');
    expect(await refused('restore', 'w', 'three')).toContain('1 (one), 2 (two)');
    expect(await refused('snapshots', 'w', '--delete', 'one', '--delete', 'three', '--prune')).toContain('1 (one)');
    await sluice('snapshots', 'w', '--delete', 'two');
    expect(JSON.parse(await sluice('snapshots', '--json'))).toMatchObject([{ id: 1, name: 'one', kind: 'manual' }]);
  });

  test('a snapshot and a fork are whole while a run loops, and later writes do not cross', async () => {
    const { project, sluice, fs } = await setUp();
    const loop = 'i=0; until [ -e stop ]; do i=$((i+1)); echo $i > t; mv t n; [ $i = 1 ] && echo ready; done';
    const run = project.start(['run', '--session', 'w', '--', 'sh', '-c', `${loop}; echo last > n`]);
    await run.printed('ready\n');
    await sluice('snapshot', 'w', 'live');
    await sluice('fork', 'w', 'now');
    await sluice('fork', 'w', 'then', '--at', 'live');
    await fs.writeFile('/stop', '');
    await succeeds(run.finished);

    const then = await sluice('fs', 'w', 'cat', '/n', '--at', 'live');
    expect(then).toMatch(/^\d+\n$/);
    expect(await sluice('fs', 'then', 'cat', '/n')).toBe(then);
    expect(await succeeds(project.run('now', 'cat n; echo fork > n'))).toMatch(/^\d+\n$/);
    expect(await fs.readFile('/n', 'utf8')).toBe('last\n');
  });

  test('a live run follows a restore, and gc leaves its snapshots', async () => {
    const { project, workspace, fs, sluice } = await setUp();
    await fs.writeFile('/a', 'old\n');
    await workspace.snapshot('old');
    const script = 'echo newer > a; touch b; cat a; read _; while [ -e b ]; do sleep 0.05; done; cat a';
    const run = project.start(['run', '--session', 'w', '--', 'sh', '-c', script]);
    await run.printed('newer\n');
    expect(await sluice('gc')).not.toContain('snapshot');
    expect(await sluice('restore', 'w', 'old')).toBe('Restored w to snapshot 1 (old)\n');
    run.child.stdin.end('\n');
    expect(await succeeds(run.finished)).toBe('newer\nold\n');
    expect((await workspace.snapshots()).map(({ kind }) => kind)).toEqual(['manual', 'run', 'restore']);
  });

  test('a fork refuses an id that any place has, and can be named wherever its source is', async () => {
    const { project, workspace, sluice, refused } = await setUp();
    await (await workspace.fork({ path: join(project.root, 'loose.db') })).close();
    await sluice('fork', '../loose.db', 'copy');
    expect(await refused('fork', 'w', 'copy')).toContain(join(project.home, 'workspaces/copy.db'));
    expect((await project.sluice(['fork', 'w', '../x'])).status).toBe(2);
    expect(existsSync(join(project.dir, '.agentfs/copy.db'))).toBe(false);
  });

  test.each([[['gc']], [['snapshots', 'w', '--prune']]])('%j returns the space of deleted files', async (command) => {
    const { workspace, fs, sluice } = await setUp();
    await workspace.snapshot('mine');
    await fs.writeFile('/big', randomBytes(4 * 2 ** 20));
    await workspace.snapshotBeforeCall('remove /big');
    await fs.rm('/big');
    await workspace.snapshotBeforeCall('the latest undo');
    await workspace.close();
    expect(statSync(workspace.path).size).toBeGreaterThan(4 * 2 ** 20);
    expect(await sluice(...command)).toMatch(/(1 automatic snapshot|2 snapshots).* MiB freed/);
    expect(statSync(workspace.path).size).toBeLessThan(EMPTY_WORKSPACE_BYTES + 50_000);
    expect(await sluice('snapshots', 'w')).toContain('mine');
  });

  test('serve mcp --snapshots lets undo take back one call, in an encrypted workspace too', async () => {
    const { project, workspace, fs, sluice } = await setUp({ 'policy.json': '{}' }, { key: KEY });
    const client = new Client({ name: 'test', version: '1' });
    const args = [MAIN, 'serve', 'mcp', 'w', '--snapshots', '--key', KEY, '--policy', 'policy.json'];
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd: project.dir, env: project.env }),
    );
    onTestFinished(() => client.close());
    const call = (name, given) => client.callTool({ name, arguments: given });
    await Promise.all(['a', 'b'].map((path) => call('write_file', { path, content: path })));
    await call('read_file', { path: 'a' });
    expect((await call('remove', { path: 'missing' })).isError).toBe(true);

    expect(await sluice('undo', 'w', '--key', KEY)).toBe('Took back in w: call write_file b\n');
    expect(await fs.readdir('/')).toEqual(['a', 'policy.json']);
    expect(await workspace.tools.getRecent(0)).toHaveLength(4);
  });
});

describe('a frozen workspace', { timeout: 120_000 }, () => {
  test('shows no later edit of the project, and apply keeps that edit', async () => {
    const project = makeProject({ a: '1\n2\n3\n4\n5\n' });
    expect((await project.sluice(['init', 'w', '--freeze'])).status).toBe(2);
    await succeeds(project.sluice(['init', 'w', '--base', '.', '--freeze']));
    project.write('a', 'host\n2\n3\n4\n5\n');
    expect(await succeeds(project.run('w', 'head -1 a; sed -i s/5/agent/ a'))).toBe('1\n');
    await succeeds(project.sluice(['apply', 'w', '--yes']));
    expect(project.read('a')).toBe('host\n2\n3\n4\nagent\n');
  });

  test('runs, diffs and exports where its project is missing', async () => {
    const project = makeProject({ a: 'project\n' });
    await succeeds(project.sluice(['run', '--session', 'w', '--freeze', '--', 'touch', 'b']));
    const cwd = join(project.root, 'elsewhere');
    mkdirSync(join(cwd, '.agentfs'), { recursive: true });
    renameSync(join(project.home, 'workspaces/w.db'), join(cwd, '.agentfs/w.db'));
    rmSync(project.dir, { recursive: true });
    const there = { cwd, env: { SLUICE_HOME: join(project.root, 'other-state') } };

    expect(await succeeds(project.sluice(['diff'], there))).toBe('A f /b\n');
    expect(await succeeds(project.run('w', 'pwd; cat a; touch c', there))).toBe(`${cwd}\nproject\n`);
    await succeeds(project.sluice(['export', 'w', 'out'], there));
    expect(readdirSync(join(cwd, 'out'))).toEqual(['a', 'b', 'c']);
    expect(await fails(project.sluice(['apply', 'w', '--yes'], there))).toContain('sluice rebase');
  });
});

describe('export', { timeout: 120_000 }, () => {
  const LIST = `find . -mindepth 1 -printf '%p %y %m %Ts %l' \\( -type f -printf ' %n %s' -o -true \\) -printf '\\n' | sort`;

  test('a directory and each kind of tar hold the same tree', async () => {
    const { project, fs, sluice } = await setUp({ 'from project': 'p', deleted: 'd' });
    const long = `/${'é'.repeat(100)}/${'n'.repeat(200)}`;
    const big = randomBytes(2 ** 20 + 513);
    await fs.rm('/deleted');
    await fs.writeFile(long, big);
    await fs.writeFile('/closed/script', '#!/bin/sh\n');
    await fs.chmod('/closed/script', 0o6755);
    await fs.utimes('/closed/script', 1e9, 1e9);
    await fs.link('/closed/script', '/twin');
    await fs.link(long, '/ü');
    await fs.chmod('/closed', 0o555);
    await fs.mkdir('/empty');
    await fs.symlink(project.dir, '/link');

    await sluice('export', 'w', '../tree');
    const tree = await succeeds(project.sh(`cd ../tree; ${LIST}`));
    expect(tree).toContain('./closed/script f 755 1000000000  2 10\n');
    expect(tree).toMatch(/closed d 555 .*empty d 755 .*from project f 644 .*link l 777 \d+ \//s);
    expect(tree).not.toContain('deleted');
    project.write('../big', big);
    const unpacking = {
      plain: 'sluice export w ../w.tar >&2; cat ../w.tar',
      zipped: 'sluice export w ../w.tgz >&2; gunzip < ../w.tgz',
      piped: 'sluice export w -',
    };
    for (const [name, source] of Object.entries(unpacking)) {
      const script = `set -o pipefail; mkdir ../${name}; (${source}) | tar -xpC ../${name}; cd ../${name}`;
      expect(await succeeds(project.sh(`${script}; cmp ü ../big; cmp ü ../tree/ü; ${LIST}`))).toBe(tree);
    }
  });

  test('a snapshot can be exported, also into the project', async () => {
    const { project, workspace, fs, sluice } = await setUp();
    await fs.writeFile('/a', 'then');
    await workspace.snapshot('then');
    await fs.writeFile('/a', 'now');
    await sluice('export', 'w', 'out', '--at', 'then');
    expect(readdirSync(join(project.dir, 'out'))).toEqual(['a']);
    expect(project.read('out/a')).toBe('then');
  });

  test('an interrupt leaves nothing', async () => {
    const { project } = await setUp();
    await succeeds(project.sh('truncate -s 64G big; mkdir ../out'));
    const { child, finished } = project.start(['export', 'w', '../out/w.tgz']);
    await expect.poll(() => readdirSync(join(project.root, 'out')), { timeout: 30_000 }).toHaveLength(1);
    child.kill('SIGINT');
    child.kill('SIGINT');
    expect(await finished).toMatchObject({ status: 1, stderr: expect.stringContaining('Interrupted') });
    expect(readdirSync(join(project.root, 'out'))).toEqual([]);
  });

  test('what exists is never written to, and a failure leaves nothing', async () => {
    const { project, workspace, fs, refused } = await setUp();
    await succeeds(project.sh('mkdir ../out; ln -s target ../out/link.tar; mkfifo pipe'));
    expect(await refused('export', 'w', '../out')).toContain('already exists');
    expect(await refused('export', 'w', '../out/link.tar')).toContain('already exists');
    project.write('big', randomBytes(2 ** 22));
    for (const name of ['full', 'full.tar'])
      expect(await fails(project.sh(`ulimit -f 3000; sluice export w ../out/${name}`))).toContain(
        'Nothing was exported',
      );
    await fs.writeFile('/not-utf8-\udcff', '');
    expect(await refused('export', 'w', '../out/odd.tar')).toContain('not-utf8-\\xff');
    expect(readdirSync(join(project.root, 'out'))).toEqual(['link.tar']);

    expect(await workspace.export(join(project.root, 'odd'))).toEqual({
      files: 2,
      bytes: 2 ** 22,
      skipped: ['/pipe'],
      damaged: [],
    });
  });
});
