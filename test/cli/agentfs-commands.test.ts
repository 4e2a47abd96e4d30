import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3-multiple-ciphers';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

const HOSTILE = 'a\x1b]0;owned\x07\nb';

async function withNotes(fill = async () => {}) {
  const project = makeProject();
  mkdirSync(join(project.dir, '.agentfs'));
  await using workspace = await Workspace.open({ path: join(project.dir, '.agentfs/notes.db') });
  await fill(workspace);
  return project;
}

test('fs writes text or standard input, reads exact bytes, and lists a whole tree', async () => {
  const { sluice } = await withNotes(({ fs }) => fs.symlink('/', '/loop'));
  const bytes = randomBytes(3_000_000);
  await succeeds(sluice(['fs', 'notes', 'write', '/docs/a.txt', 'hello']));
  await succeeds(sluice(['fs', 'notes', 'write', 'docs/deep/b.bin'], { input: bytes }));
  expect((await sluice(['fs', 'notes', 'cat', 'docs/deep/b.bin'])).stdoutBytes.equals(bytes)).toBe(true);
  expect(await succeeds(sluice(['fs', 'notes', 'ls']))).toBe(
    'd docs\nf docs/a.txt\nd docs/deep\nf docs/deep/b.bin\nf loop\n',
  );
  expect(JSON.parse(await succeeds(sluice(['fs', 'notes', 'ls', '/docs/a.txt', '--json'])))).toEqual([
    { path: '/docs/a.txt', type: 'file', size: 5 },
  ]);
  expect(await fails(sluice(['fs', 'notes', 'cat', '/docs']))).toContain('EISDIR');
  expect(await fails(sluice(['fs', 'notes', 'write']), 2)).toContain("'path'");
});

test('hostile names, contents and tool calls stay text on a terminal', async () => {
  const project = await withNotes(async ({ fs, tools }) => {
    await fs.writeFile(`/${HOSTILE}`, '');
    await fs.writeFile('/text', HOSTILE);
    await tools.record(HOSTILE, 1e15, 1e15);
  });
  const commands = ['fs notes ls', 'fs notes cat text', 'timeline notes', 'sql notes "SELECT path FROM files"'];
  const shown = await succeeds(onTerminal(project, commands.map((words) => `sluice ${words}`).join(' && ')));
  expect(shown).not.toContain('\x1b');
  expect(shown.split('a\\x1b]0;owned\\x07')).toHaveLength(commands.length + 1);
});

test('timeline filters before it limits, latest first', async () => {
  const { sluice } = await withNotes(async ({ tools }) => {
    await tools.record('search', 10, 11, { q: 1 }, undefined, 'broke');
    await tools.record('search', 20, 20.25, { q: 2 }, 'found');
    await tools.start('fetch');
  });
  const ids = async (...options) =>
    JSON.parse(await succeeds(sluice(['timeline', 'notes', '--format', 'json', ...options]))).map(({ id }) => id);
  expect(await Promise.all([ids(), ids('--filter', 'search', '--limit', '1'), ids('--status', 'error')])).toEqual([
    [3, 2, 1],
    [2],
    [1],
  ]);
  expect(await succeeds(sluice(['timeline', 'notes']))).toMatch(/^2 +search +success +250 ms /m);
});

test('sql reads the views, and writes nothing', async () => {
  const { sluice } = await withNotes((workspace) => workspace.agent('planner').fs.writeFile('/a', 'hi'));
  await fails(sluice(['sql', 'notes', 'DELETE FROM fs_data']));
  const query =
    "SELECT path, agent, data FROM files JOIN events USING (path) JOIN fs_data USING (ino) WHERE op = 'write'";
  expect(JSON.parse(await succeeds(sluice(['sql', 'notes', query, '--json'])))).toEqual([
    { path: '/a', agent: 'planner', data: '6869' },
  ]);
});

test('migrate brings an older schema up to date, unless it is a dry run', async () => {
  const { dir, sluice } = makeProject();
  const old = new Database(join(dir, 'old.db'));
  old.exec(`CREATE TABLE fs_inode (ino INTEGER PRIMARY KEY, mode, nlink, uid, gid, size, atime, mtime, ctime);
    CREATE TABLE fs_dentry (id INTEGER PRIMARY KEY, name TEXT, parent_ino INTEGER, ino INTEGER, UNIQUE(parent_ino, name));
    INSERT INTO fs_inode VALUES (1, 16877, 1, 0, 0, 0, 1, 1, 1), (2, 33188, 1, 0, 0, 0, 1, 1, 1);
    INSERT INTO fs_dentry VALUES (1, 'kept', 1, 2)`);
  old.close();
  expect(await succeeds(sluice(['migrate', 'old.db', '--dry-run']))).toContain('Would migrate old from schema 0.2');
  expect(await fails(sluice(['fs', 'old.db', 'ls']))).toContain('sluice migrate');
  expect(await succeeds(sluice(['migrate', 'old.db']))).toContain('old.db.backup');
  expect(await succeeds(sluice(['fs', 'old.db', 'ls']))).toBe('f kept\n');
});

test("init -c runs a command in the new workspace, and returns the command's status", async () => {
  const { sluice } = makeProject();
  const { status, stdout } = await sluice(['init', '--backend', 'fuse', '-c', 'echo made > here; exit 3']);
  expect(status).toBe(3);
  expect(await succeeds(sluice(['fs', /agent-\d+/.exec(stdout)[0], 'cat', 'here']))).toBe('made\n');
});

test("a session of AgentFS's is found by its id, and is otherwise left alone", async () => {
  const project = makeProject();
  const session = join(project.env.HOME, '.agentfs/run/theirs');
  mkdirSync(session, { recursive: true });
  await (await Workspace.open({ path: join(session, 'delta.db'), base: project.dir })).close();
  expect((await project.run('theirs', 'echo new > a')).stderr).toContain('sluice apply theirs\n');
  expect(await succeeds(project.sluice(['diff', 'theirs']))).toBe('A f /a\n');
  expect(await succeeds(project.sluice(['ls', '--json']))).toBe('[]\n');
});

test('what Sluice does not have is refused with what to use instead', async () => {
  const { dir, sluice } = makeProject();
  const refused = [
    ['run', '--experimental-sandbox', 'true'],
    ['run', '--strace', 'true'],
    ['init', 'a', '--sync-partial-segment-size=4096'],
  ];
  for (const said of await Promise.all(refused.map((words) => fails(sluice(words), 2))))
    expect(said).toContain('is not available in Sluice');
  expect(existsSync(join(dir, '.agentfs'))).toBe(false);
});

test('prune mounts clears a dead mount, and when forced an unused one, but never one in use', async () => {
  const script = `sluice init notes >&2; for name in dead idle busy; do mkdir $name; sluice mount notes $name; done
    mounted() { grep -oP ' /tmp/job/project/\\K\\w+' /proc/self/mountinfo | xargs; }
    kill -9 $(sluice mount --json | jq .[0].pid) 
    until sluice prune mounts | grep -o Cleared; do :; done; mounted
    sluice prune mounts --force 9<busy >&2; mounted; sluice unmount busy`;
  // With a /tmp of its own, since these commands reach all of a user's mounts.
  const printed = await succeeds(
    inNamespaces(makeProject(), '--user --map-root-user --mount --pid --fork --mount-proc', script),
  );
  expect(printed).toBe('Cleared\nidle busy\nbusy\n');
});

test('bash completes commands, options, choices and ids, and uninstall restores its start-up file', async () => {
  const project = await withNotes();
  const startUp = join(project.env.HOME, '.bashrc');
  const before = Buffer.from('# caf\xe9\n', 'latin1');
  writeFileSync(startUp, before);
  const script = `sluice completions install bash >&2; SHELL=/bin/bash sluice completions install >&2; . ~/.bashrc
    tab() { COMP_WORDS=(sluice "$@") COMP_CWORD=$#; _sluice; echo "\${COMPREPLY[*]}"; }
    tab ti; tab serve mcp --to; tab timeline --status ''; tab fs --key-file k ''; tab fs notes c; tab run -- ''
    grep -ac 'sluice completions' ~/.bashrc`;
  expect(await succeeds(project.sh(script))).toBe('timeline\n--tools\npending success error\nnotes\ncat\n\n1\n');
  await succeeds(project.sluice(['completions', 'uninstall', 'bash']));
  expect(readFileSync(startUp)).toEqual(before);
  await fails(project.sluice(['completions', 'show'], { env: { SHELL: '/bin/tcsh' } }), 2);
});

test('the SDK writes while a run is live, the shell inside sees it, and the run is a tool call', async () => {
  const project = makeProject({ 'a.txt': 'old\n' });
  const script = 'cat a.txt; ls new; echo ready; read go; until [ -e new ]; do sleep 0.05; done; cat a.txt new';
  const running = project.start(['run', '--session', 'live', '--', 'sh', '-c', script]);
  await running.printed('ready\n');
  await using workspace = await Workspace.open({ path: join(project.home, 'workspaces/live.db') });
  await workspace.fs.writeFile('/a.txt', 'edited\n');
  await workspace.fs.writeFile('/new', 'made\n');
  running.child.stdin.end('\n');
  expect(await succeeds(running.finished)).toBe('old\nready\nedited\nmade\n');
  expect(JSON.parse(await succeeds(project.sluice(['timeline', '--json'])))).toMatchObject([
    { name: 'run', status: 'success', parameters: { command: ['sh', '-c', script] } },
  ]);
});
