import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { DENTRIES } from '../../src/fs/store/tables.js';
import { fails, succeeds } from '../support/expectations.js';
import { MAIN, makeProject } from '../support/sluice.js';
import { cloneOf, namesOn, noise, pushedOnce, refusal, startRemote } from '../support/turso.js';

const filesBelow = (directory) =>
  readdirSync(directory, { recursive: true })
    .map((name) => join(directory, name))
    .filter((path) => statSync(path).isFile());

test('a wrong token is refused, and the right one is neither stored nor printed', async () => {
  const { remote, a } = await pushedOnce('right-secret');
  await a.put('/more', 'more');
  for (const [token, cause] of [
    ['wrong-secret', 'refused the token'],
    [undefined, 'needs a token'],
    ['two secrets', 'one word'],
  ]) {
    a.env.TURSO_DB_AUTH_TOKEN = token;
    const said = await (token === 'wrong-secret' ? fails(a.sync('push')) : refusal(a.push()));
    expect(said).toContain(cause);
    expect(said).not.toContain('secret');
  }
  expect(await namesOn(remote)).toEqual(['shared']);
  a.env.TURSO_DB_AUTH_TOKEN = remote.token;
  expect(
    await succeeds(
      a.sh(`sluice sync ws push; sluice sync ws stats; sluice init two --sync-remote-url ${remote.url} -c env`),
    ),
  ).not.toContain('secret');
  expect(filesBelow(a.root).filter((path) => readFileSync(path).includes('right-secret'))).toEqual([]);
});

test('a replica is kept, and made anew when it is lost or damaged', async () => {
  const { remote, a } = await pushedOnce();
  const directory = `${a.path}-sync`;
  const change = (edit) => {
    for (const path of filesBelow(directory).filter((each) => each.includes('replica-')))
      writeFileSync(path, edit(readFileSync(path)));
  };
  const harms = [
    () => rmSync(directory, { recursive: true }),
    () => change((bytes) => noise(bytes.length & ~3)),
    () => change((bytes) => bytes.subarray(0, bytes.length >> 1)),
    () => change((bytes) => Buffer.from(bytes.toString('latin1').replaceAll('shared', 'shored'), 'latin1')),
  ];
  await a.pull();
  const whole = readdirSync(directory);
  await succeeds(a.sync('pull'));
  expect(readdirSync(directory)).toEqual(whole);
  for (const harm of harms) {
    await a.pull();
    await a.syncing((sync) => sync.checkpoint());
    harm();
    expect(await succeeds(a.sync('pull'))).toBe('Nothing to pull\n');
  }
  expect([await a.get('/shared'), await namesOn(remote)]).toEqual(['shared', ['shared']]);
});

test('a remote that was emptied or replaced never takes work away', async () => {
  const { remote, a } = await pushedOnce();
  await a.pull();
  await remote.replaceServer();
  expect(await a.syncing((sync) => sync.pull({}))).toMatchObject({ rows: 0 });
  await a.push();
  expect(await (await cloneOf(remote)).get('/shared')).toBe('shared');

  await remote.replaceServer();
  const b = await cloneOf(remote);
  await b.put('/unrelated', 'b');
  await b.push();
  expect(await a.syncing((sync) => sync.pull({}))).toMatchObject({ standing: 'diverged' });
  await succeeds(a.sync('pull', '--fork', 'old'));
  expect(await a.problems()).toEqual([]);
  expect([await a.names(), await a.names('old')]).toEqual([['unrelated'], ['shared']]);
});

const SPOILERS = [
  ["INSERT INTO fs_dentry (name, parent_ino, ino) VALUES ('../out', 1, 2)", 'impossible name'],
  ["INSERT INTO fs_whiteout VALUES ('/../out', 0)", 'impossible path'],
  [`INSERT INTO sluice_history VALUES ('d1/x', 1, '{"parent":1,"name":"..","ino":2}', NULL)`, 'impossible name'],
  ["INSERT INTO sluice_blob VALUES (2, 'key', NULL, 1)", 'blob store'],
  ["UPDATE fs_inode SET size = 'large'", 'wrong type'],
  ["INSERT INTO fs_dentry (name, parent_ino, ino) VALUES ('loop', 1, 1)", 'second name'],
  ['DELETE FROM fs_inode WHERE ino = 1', '/ has lost its mode'],
  ["INSERT OR REPLACE INTO sluice_meta VALUES ('terms', '{')", 'no sound workspace'],
  ["INSERT INTO fs_dentry (name, parent_ino, ino) VALUES ('twin', 1, 2)", 'link count of 1, not 2'],
  ["INSERT INTO fs_dentry (name, parent_ino, ino) VALUES ('void', 1, 99)", 'file that is gone'],
  ['DELETE FROM fs_dentry', "can't be reached"],
  ['UPDATE fs_inode SET size = 2 WHERE ino = 2', 'bytes in chunk 0'],
  ['UPDATE fs_inode SET size = -1', 'below zero'],
  [`INSERT OR REPLACE INTO sluice_meta VALUES ('next_ino', '"x"')`, 'next_ino is malformed'],
  ["INSERT OR REPLACE INTO sluice_meta VALUES ('epoch', 'null')", 'epoch is malformed'],
  [`INSERT OR REPLACE INTO sluice_meta VALUES ('terms', '{"hasDirectRun":true}')`, 'terms is malformed'],
  ["UPDATE sluice_meta SET value = '99' WHERE key = 'version'", 'newer Sluice'],
  ["INSERT INTO fs_overlay_config VALUES ('base_path', '/nowhere')", '--base DIR'],
];

test('a remote that is no sound workspace is refused, and changes nothing', async () => {
  const { remote, a } = await pushedOnce();
  for (const [sql, cause] of SPOILERS) {
    const [table] = /(fs|sluice)_\w+/.exec(sql);
    await remote.sql(`CREATE TABLE sound AS SELECT * FROM ${table}`);
    await remote.sql(sql);
    expect(await refusal(a.pull()), sql).toContain(cause);
    for (const undo of [`DELETE FROM ${table}`, `INSERT INTO ${table} SELECT * FROM sound`, 'DROP TABLE sound'])
      await remote.sql(undo);
  }
  expect([await a.names(), await a.get('/shared'), await a.problems()]).toEqual([['shared'], 'shared', []]);
  expect(await a.syncing((sync) => sync.pull({}))).toMatchObject({ standing: 'level' });
});

test("a remote can neither erase the log nor make it unreadable, and can't end the workspace unnoticed", async () => {
  const { remote, a } = await pushedOnce();
  const EVENTS = 'SELECT time, op, path FROM sluice_audit';
  const before = await a.rows(EVENTS);
  const mark = (key, seq) =>
    remote.sql(`INSERT OR REPLACE INTO sluice_meta VALUES ('${key}', '{"seq":${seq},"hash":""}')`);
  await remote.sql("UPDATE sluice_audit SET seq = 100, detail = '{' WHERE seq = 1");
  await mark('audit_head', 100);
  expect(await refusal(a.push())).toContain("event 100, which can't be read");

  await remote.sql('DELETE FROM sluice_audit');
  await mark('audit_start', 100);
  await a.push();
  expect([await a.rows(EVENTS), await a.problems()]).toEqual([before, []]);

  await remote.sql(`INSERT OR REPLACE INTO sluice_meta VALUES ('terms', '{"expiresAt":1}')`);
  expect((await a.sync('pull')).stderr).toBe('sluice: The expiry of ws has changed with this pull.\n');
});

test('a damaged workspace is not pushed over a sound remote', async () => {
  const { remote, a } = await pushedOnce();
  await a.withLocal(({ store }) => store.transactor.run('write', async () => store.rows.delete(DENTRIES, 1, 'shared')));
  expect(await refusal(a.push())).toContain('sluice fsck --repair');
  expect(await namesOn(remote)).toEqual(['shared']);
});

test('what can not be synced is refused before anything is made, replaced or sent', async () => {
  const { remote, a } = await pushedOnce();
  const key = ['--key', 'ab'.repeat(32)];
  await succeeds(a.sluice(['init', 'locked', ...key]));
  await a.withLocal(async () => {}, 'plain');
  const init = (...words) => a.sluice(['init', 'ws', '--force', '--sync-remote-url', ...words]);
  remote.sentBytes = 0;
  expect(await fails(init(remote.url, ...key))).toContain('in the clear');
  expect(await fails(a.sluice(['sync', 'locked', 'push', '--remote', remote.url, ...key]))).toContain('in the clear');
  expect(await fails(a.sluice(['sync', 'plain', 'push']))).toContain('--remote URL');
  expect(await fails(init('nonsense'), 2)).toContain('libsql://');
  expect(await fails(init(`${remote.url}?authToken=secret`), 2)).not.toContain('secret');
  expect(await fails(a.sync('push', '--fork', 'x'), 2)).toContain('does not go with push');
  expect(remote.sentBytes).toBe(0);
  expect(await fails(init(remote.url, '--channel'), 2)).toContain('--channel');
  remote.intercept = () => 'before';
  expect(await fails(init(remote.url))).toContain('The connection to');
  expect(await a.get('/shared')).toBe('shared');
});

test('without the library, sync says how to install it', async () => {
  const { root, sh } = makeProject();
  const remote = await startRemote();
  const [source, copy] = [join(dirname(MAIN), '../..'), join(root, 'package')];
  for (const name of ['dist/cli', 'package.json']) cpSync(join(source, name), join(copy, name), { recursive: true });
  mkdirSync(join(copy, 'node_modules'));
  for (const name of readdirSync(join(source, 'node_modules')).filter((each) => each !== '@tursodatabase'))
    symlinkSync(join(source, 'node_modules', name), join(copy, 'node_modules', name));
  const said = await fails(sh(`node ${copy}/dist/cli/main.js init ws --sync-remote-url ${remote.url}`));
  expect(said).toContain('npm install -g @tursodatabase/sync');
});

test('a run sees nothing of a replica that lies in its project', async () => {
  const remote = await startRemote();
  const project = makeProject({ file: '' });
  await succeeds(project.run('./ws.db', 'echo new > file'));
  await succeeds(project.sluice(['sync', 'ws.db', 'push', '--remote', remote.url]));
  expect(readdirSync(project.dir)).toContain('ws.db-sync');
  expect(await succeeds(project.run('./ws.db', 'ls -A; ! ls ws.db-sync/*'))).toBe('file\n');
});
