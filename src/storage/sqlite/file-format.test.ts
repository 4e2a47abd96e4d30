import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import Database from 'better-sqlite3-multiple-ciphers';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { AgentFS, Workspace } from '../../index.js';

const KEY = 'c0ffee12'.repeat(8);
const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );

/** AgentFS keeps its lock until its process ends, and leaves its work in the `-wal` file. */
async function withAgentFS(path, body) {
  const code = `import { AgentFS } from 'agentfs-sdk'; const { fs, kv, tools } = await AgentFS.open({ path: '${path}' });
    console.log(JSON.stringify(await (${body})({ fs, kv, tools })) ?? null)`;
  return JSON.parse((await promisify(execFile)(process.execPath, ['--input-type=module', '-e', code])).stdout);
}

function withSqlite(path, work) {
  const database = new Database(path);
  try {
    return work(database);
  } finally {
    database.close();
  }
}

test.each([
  ['AgentFS', () => {}],
  ['AgentFS.open of Sluice', (path) => AgentFS.open({ path }).then((made) => made.close())],
  ['a Workspace', (path) => Workspace.open({ path }).then((made) => made.close())],
])('a file made by %s passes back and forth', async (_, make) => {
  const path = join(temporaryDirectory(), 'a.db');
  await make(path);
  await withAgentFS(path, async ({ fs, kv, tools }) => {
    await fs.writeFile('/theirs/é.txt', 'x'.repeat(70_000));
    await fs.writeFile('/hole', 'four');
    await (await fs.open('/hole')).truncate(9000);
    await kv.set('theirs', { a: 1 });
    await tools.record('their-tool', 1, 2, { q: 1 }, 'r');
  });
  expect(existsSync(`${path}-wal`)).toBe(true);

  const ours = await Workspace.open({ path, policy: { quotas: [{ prefix: '/workspace/theirs', bytes: '1MB' }] } });
  expect([
    (await ours.fs.readFile('/theirs/é.txt')).length,
    await ours.fs.readFile('/hole', 'latin1'),
    await ours.kv.get('theirs'),
  ]).toEqual([70_000, 'four'.padEnd(9000, '\0'), { a: 1 }]);
  await ours.agent('tester').fs.writeFile('/ours/ü.txt', 'y'.repeat(70_000));
  await ours.fs.symlink('ü.txt', '/ours/link');
  await ours.kv.set('ours', [2]);
  await ours.tools.wrap('our-tool', () => 'done');
  await ours.close();

  const seen = await withAgentFS(path, async ({ fs, kv, tools }) => {
    await fs.rename('/ours/ü.txt', '/theirs/moved');
    await fs.writeFile('/ours/new', 'new');
    await tools.start('third');
    return [
      (await fs.readFile('/theirs/moved')).length,
      await fs.readlink('/ours/link'),
      await kv.get('ours'),
      (await tools.get(2)).result,
    ];
  });
  expect(seen).toEqual([70_000, 'ü.txt', [2], 'done']);

  const again = await Workspace.open({ path });
  await again.fs.writeFile('/last', '');
  expect([await again.fs.readdir('/ours'), await again.tools.start('fourth'), (await again.verifyLog()).ok]).toEqual([
    ['link', 'new'],
    4,
    true,
  ]);
  expect((await again.status()).quotas).toMatchObject([{ usedBytes: 140_000 }]);
  await again.close();
  expect(withSqlite(path, (database) => database.pragma('integrity_check', { simple: true }))).toBe('ok');
});

test("an overlay in the shape that AgentFS's Rust side writes shows its changes, and applies", async () => {
  const [home, project] = [temporaryDirectory(), temporaryDirectory()];
  const path = join(home, 'delta.db');
  await promisify(execFile)('sh', ['-c', 'mkdir gone; echo old | tee edited kept gone/inside'], { cwd: project });
  await withAgentFS(path, ({ fs }) => fs.writeFile('/edited', 'new\n'));
  withSqlite(path, (database) =>
    database.exec(`
      CREATE TABLE fs_whiteout (path TEXT PRIMARY KEY, created_at INTEGER NOT NULL);
      CREATE TABLE fs_origin (delta_ino INTEGER PRIMARY KEY, base_ino INTEGER NOT NULL);
      CREATE TABLE fs_overlay_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
      INSERT INTO fs_whiteout VALUES ('/gone', 1);
      INSERT INTO fs_origin VALUES (2, 17);
      INSERT INTO fs_overlay_config VALUES ('base_path', '${project}');
      INSERT INTO tool_calls VALUES (1, 'bare', '', '', '', 'success', 1, 2, 1000)`),
  );
  await using workspace = await Workspace.open({ path });
  expect(await workspace.tools.get(1)).toMatchObject({ parameters: undefined, result: undefined, error: undefined });
  expect((await workspace.changes()).map(({ status, path }) => `${status} ${path}`)).toEqual([
    'modified /edited',
    'deleted /gone',
    'deleted /gone/inside',
  ]);
  await workspace.apply();
  expect([readdirSync(project), readFileSync(join(project, 'edited'), 'utf8')]).toEqual([['edited', 'kept'], 'new\n']);
});

test.each([
  ['0.0', ''],
  ['0.2', ', nlink INTEGER NOT NULL DEFAULT 2'],
])('schema %s is refused untouched, until it is migrated with a backup', async (from, nlink) => {
  const path = join(temporaryDirectory(), 'old.db');
  withSqlite(path, (database) =>
    database.exec(`
      CREATE TABLE fs_inode (ino INTEGER PRIMARY KEY AUTOINCREMENT, mode, uid, gid, size, atime, mtime, ctime${nlink});
      CREATE TABLE fs_dentry (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, parent_ino INTEGER, ino INTEGER REFERENCES fs_inode ON DELETE CASCADE, UNIQUE(parent_ino, name));
      CREATE TABLE fs_data (ino INTEGER, chunk_index INTEGER, data BLOB, PRIMARY KEY (ino, chunk_index));
      CREATE TABLE tool_calls (id INTEGER PRIMARY KEY, name, parameters, result, error, started_at, completed_at NOT NULL, duration_ms NOT NULL);
      INSERT INTO fs_inode (ino, mode, uid, gid, size, atime, mtime, ctime) VALUES (1, 16877, 0, 0, 0, 1, 1, 1), (2, 33188, 0, 0, 2, 1, 1, 1);
      INSERT INTO fs_dentry VALUES (1, 'a', 1, 2), (2, '${'long'.repeat(100)}', 1, 2);
      INSERT INTO fs_data VALUES (2, 0, x'6869');
      INSERT INTO tool_calls VALUES (1, 't', NULL, NULL, 'broke', 1, 2, 1000);
      CREATE TABLE fs_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
      INSERT INTO fs_config VALUES ('chunk_size', '4096')`),
  );
  const before = readFileSync(path);
  expect(await codeOf(Workspace.open({ path }))).toBe('old-format');
  expect(await Workspace.migrate(path, { dryRun: true })).toMatchObject({ from, backup: undefined });
  expect(readFileSync(path).equals(before)).toBe(true);

  const { backup } = await Workspace.migrate(path);
  expect((await Workspace.migrate(backup, { dryRun: true })).from).toBe(from);
  expect(await Workspace.migrate(path)).toEqual({ from: '0.4', to: '0.4', tables: [], backup: undefined });
  await using workspace = await Workspace.open({ path });
  await workspace.fs.unlink('/a');
  await workspace.tools.start('pending');
  expect([await workspace.fs.readFile('long'.repeat(100), 'utf8'), (await workspace.tools.get(1)).status]).toEqual([
    'hi',
    'error',
  ]);
});

test('a file from a newer Sluice is refused untouched', async () => {
  const path = join(temporaryDirectory(), 'new.db');
  await (await Workspace.open({ path })).close();
  withSqlite(path, (database) => database.exec("UPDATE sluice_meta SET value = '99' WHERE key = 'version'"));
  const before = readFileSync(path);
  expect([
    await codeOf(AgentFS.open({ path })),
    await codeOf(Workspace.migrate(path)),
    readFileSync(path).equals(before),
  ]).toEqual(['newer-format', 'newer-format', true]);
});

test.each(['aegis256', 'aegis256x2', 'aegis256x4', 'aes256gcm', 'aegis128l', 'aegis128x2', 'aegis128x4', 'AES128GCM'])(
  'with %s, no file holds plaintext or a part of the key, and only the key opens it',
  async (cipher) => {
    const directory = temporaryDirectory();
    const [path, key] = [join(directory, 'a.db'), KEY.slice(0, /128/.test(cipher) ? 32 : 64)];
    const workspace = await Workspace.open({ path, key, cipher });
    await workspace.fs.writeFile('/secret-name', 'secret text');
    // Another process reads them, since a close here would drop SQLite's locks.
    const { stdout } = await promisify(execFile)('sh', ['-c', 'cat a.db*'], {
      cwd: directory,
      encoding: 'latin1',
      maxBuffer: 2 ** 24,
    });
    expect(['secret', 'c0ffee', '\xc0\xff\xee\x12', 'fs_inode'].filter((text) => stdout.includes(text))).toEqual([]);
    await workspace.close();
    expect([
      await codeOf(Workspace.open({ path })),
      await codeOf(Workspace.open({ path, key: key.replace('c', 'd') })),
    ]).toEqual(['needs-key', 'wrong-key']);
    writeFileSync(join(directory, 'key'), `\ufeff${key.toUpperCase()}\r\n`);
    await using again = await Workspace.open({ path, keyFile: join(directory, 'key') });
    expect(await again.fs.readFile('/secret-name', 'utf8')).toBe('secret text');
  },
);

test('each mistake with a key has its own message, and changes nothing', async () => {
  const directory = temporaryDirectory();
  const [plain, turso, fresh] = ['plain.db', 'turso.db', 'fresh.db'].map((name) => join(directory, name));
  await (await Workspace.open({ path: plain })).close();
  writeFileSync(turso, Buffer.concat([Buffer.from('Turso\0\x03'), Buffer.alloc(4089, 1)]));
  const mistakes = [
    { path: plain, key: KEY },
    { path: turso, key: KEY },
    { path: fresh, key: 'password' },
    { path: fresh, key: KEY, cipher: 'aegis128l' },
    { path: fresh, cipher: 'aegis256' },
  ];
  const codes = [];
  for (const options of mistakes) codes.push(await codeOf(Workspace.open(options)));
  expect([codes, readdirSync(directory)]).toEqual([
    ['not-encrypted', 'turso-encryption', 'bad-key', 'bad-key', 'usage'],
    ['plain.db', 'turso.db'],
  ]);
});

test('once AgentFS has had the file, older snapshots are refused and newer ones work', async () => {
  const path = join(temporaryDirectory(), 'a.db');
  const first = await Workspace.open({ path });
  await first.snapshot('old');
  await first.close();
  await withAgentFS(path, ({ fs }) => fs.writeFile('/theirs', 'kept'));
  await using workspace = await Workspace.open({ path });
  await workspace.snapshot('new');
  await workspace.fs.unlink('/theirs');
  expect([
    await codeOf(workspace.restore('old')),
    await codeOf(workspace.restore('new')),
    await workspace.fs.readFile('/theirs', 'utf8'),
  ]).toEqual(['void-snapshot', 'ok', 'kept']);
});
