import { createHash } from 'node:crypto';
import {
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3-multiple-ciphers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { checkFile } from '../../src/workspace/fsck/file.js';
import { checkStore } from '../../src/workspace/fsck/store.js';
import { LocalWorkspace } from '../../src/workspace/local.js';
import { testGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { makeProject } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';

const KEY = 'ab'.repeat(32);
const LARGE = Buffer.alloc(200_000, 'large ');
const sha256 = (path) => createHash('sha256').update(readFileSync(path)).digest('hex');
const inoOf = (name) => `(SELECT ino FROM fs_dentry WHERE name = '${name}')`;

async function filled(options = {}, directory = temporaryDirectory()) {
  const path = join(directory, 'w.db');
  await using workspace = await Workspace.open({ path, policy: { quotas: [{ bytes: '1GiB' }] }, ...options });
  const { fs, kv } = workspace;
  await fs.writeFile('/dir/sub/large', LARGE);
  await fs.writeFile('/dir/small', 'small');
  await fs.writeFile('/odd\udcff', 'odd');
  await fs.symlink('dir/small', '/link');
  await fs.link('/dir/small', '/twin');
  await fs.writeFile('/gone', LARGE);
  await workspace.snapshot('before');
  await fs.unlink('/gone');
  await kv.set('key', 1);
  return path;
}

test("an xattr of the root counts towards a quota in fsck's sum as in the store's", async () => {
  const local = await LocalWorkspace.open({ path: ':memory:', policy: { quotas: [{ bytes: '1GiB' }] } });
  onTestFinished(() => local.close());
  await local
    .actor()
    .transact('write', (vfs, caller) => vfs.setxattr(caller, 1, 'user.a', LARGE.subarray(0, 9), 'any'));
  expect((await checkStore(local.store, {})).problems).toEqual([]);
});

function spoil(path, sql) {
  const database = new Sqlite(path);
  database.exec(sql);
  database.close();
}

const findings = async (path, options = {}) =>
  (await checkFile(path, options)).problems.map(({ path, what }) => `${path} ${what}`);

describe('rows that are wrong are found, and mended with a copy kept', () => {
  const read = (path) => (fs) => fs.readFile(path);
  test.each([
    ['a link count', `UPDATE fs_inode SET nlink = 1 WHERE ino = ${inoOf('twin')}`, /twin has a link count of 1, not 2/],
    [
      "a directory's link count",
      `UPDATE fs_inode SET nlink = 9 WHERE ino = ${inoOf('dir')}`,
      /dir has a link count of 9, not 3/,
    ],
    ['a lost inode', `DELETE FROM fs_inode WHERE ino = ${inoOf('large')}`, /large has lost its mode/],
    ['a lost directory', `DELETE FROM fs_inode WHERE ino = ${inoOf('dir')}`, /dir has lost its mode/],
    ['a lost root', 'DELETE FROM fs_inode WHERE ino = 1', /\/ has lost its mode/],
    ['a lost name', "DELETE FROM fs_dentry WHERE name = 'dir'", /inode 2 can't be reached/, '/lost+found/2/sub/large'],
    [
      'a ring',
      `UPDATE fs_dentry SET parent_ino = ${inoOf('sub')} WHERE name = 'dir'`,
      /can't be reached/,
      '/lost+found/2/sub/large',
    ],
    [
      'a name that climbs',
      "UPDATE fs_dentry SET name = '..' WHERE name = 'dir'",
      /no file can have/,
      '/lost+found/2/sub/large',
    ],
    ['a name of nothing', "INSERT INTO fs_dentry VALUES (NULL, 'x', 1, 999)", /x names a file that is gone/],
    [
      'a second name of a directory',
      `INSERT INTO fs_dentry VALUES (NULL, 'up', ${inoOf('sub')}, 2)`,
      /up is a second name/,
    ],
    [
      'a leaked inode',
      'INSERT INTO fs_inode (ino, mode, atime, mtime, ctime) VALUES (99, 33188, 0, 0, 0)',
      /still stored/,
    ],

    ['a chunk past the end', `INSERT INTO fs_data VALUES (${inoOf('large')}, 9, x'00')`, /1 bytes in chunk 9, not 0/],
    [
      'too small a size',
      `UPDATE fs_inode SET size = 10 WHERE ino = ${inoOf('large')}`,
      /65536 bytes in chunk 0, not 10/,
    ],
    ['a mode without a type', `UPDATE fs_inode SET mode = 420 WHERE ino = ${inoOf('large')}`, /has lost its mode/],
    ['a garbled setting', "UPDATE sluice_meta SET value = '{x' WHERE key = 'audit_head'", /setting audit_head can't/],
    ['an original without text', "INSERT INTO sluice_original_text VALUES ('/a', NULL)", /doesn't match its hash/],
    ['a leaked target', "INSERT INTO fs_symlink VALUES (99, 'x')", /a link target that belongs to nothing/],
    ['a lost chunk size', "DELETE FROM fs_config WHERE key = 'chunk_size'", /size of a chunk is missing/],
    ['a quota count', 'UPDATE sluice_usage SET bytes = 7', /counts 7 bytes/],
    ['a wrong original', "INSERT INTO sluice_original_text VALUES ('/a', x'00')", /doesn't match its hash/],
  ])('%s', async (_, sql, finding, large = '/dir/sub/large') => {
    const path = await filled();
    spoil(path, sql);
    const before = sha256(path);
    expect((await findings(path)).join('\n')).toMatch(finding);
    expect(sha256(path)).toBe(before);

    const { backup } = await checkFile(path, { repair: true });
    expect((await findings(backup)).join('\n')).toMatch(finding);
    expect(await findings(path)).toEqual([]);
    await using workspace = await Workspace.open({ path });
    expect((await read(large)(workspace.fs)).equals(LARGE)).toBe(true);
    expect((await read('/gone')((await workspace.at('before')).fs)).equals(LARGE)).toBe(true);
  });
});

test('a workspace in use is clean, with a file that is open and deleted', async () => {
  const path = await filled();
  await using workspace = await Workspace.open({ path });
  const stream = workspace.fs.readStream('/dir/sub/large')[Symbol.asyncIterator]();
  await stream.next();
  await workspace.fs.unlink('/dir/sub/large');
  expect(await findings(path)).toEqual([]);
  await stream.return();
});

test('a file that AgentFS wrote is clean', async () => {
  const path = join(temporaryDirectory(), 'a.db');
  await makeProject().sh(`node --input-type=module -e "$SCRIPT" ${path}`, {
    cwd: import.meta.dirname,
    env: {
      SCRIPT: `const { fs } = await (await import('agentfs-sdk')).AgentFS.open({ path: process.argv[1] });
        await fs.writeFile('/a/b/c', Buffer.alloc(10000)); await fs.symlink('c', '/a/l'); await fs.rename('/a/b', '/b');`,
    },
  });
  expect(await findings(path)).toEqual([]);
});

test('a changed byte is found by the hash in the log', async () => {
  const path = await filled();
  spoil(path, `UPDATE fs_data SET data = zeroblob(65536) WHERE ino = ${inoOf('large')} AND chunk_index = 1`);
  expect(await findings(path)).toContain("/dir/sub/large doesn't match the hash that was logged at its writing");
  await checkFile(path, { repair: true });
  expect(await findings(path)).toEqual(['/dir/sub/large is marked as damaged, which an apply stops at']);
});

test('contents without inode or name become a file, which is marked since its length is a guess', async () => {
  const path = await filled();
  spoil(path, "INSERT INTO fs_data VALUES (99, 0, CAST('left' AS BLOB))");
  expect(await findings(path)).toEqual(['inode 99 has contents that belong to no file']);
  await checkFile(path, { repair: true });
  expect(await findings(path)).toEqual(['/lost+found/99 is marked as damaged, which an apply stops at']);
  await using workspace = await Workspace.open({ path });
  expect(await workspace.fs.readFile('/lost+found/99', 'utf8')).toBe('left');
});

test('a wrong chunk size costs no bytes in a repair', async () => {
  const path = await filled();
  spoil(path, "UPDATE fs_config SET value = 4096 WHERE key = 'chunk_size'");
  await checkFile(path, { repair: true });
  spoil(path, "UPDATE fs_config SET value = 65536 WHERE key = 'chunk_size'");
  await using workspace = await Workspace.open({ path });
  expect((await workspace.fs.readFile('/dir/sub/large')).equals(LARGE)).toBe(true);
});

describe("after a repair, an apply doesn't harm the project", () => {
  async function repaired(sql) {
    const { root, dir } = makeProject({ large: LARGE });
    const path = join(root, 'w.db');
    {
      await using workspace = await Workspace.open({ path, base: dir });
      await workspace.fs.appendFile('/large', 'more');
      await workspace.fs.writeFile('/sound', 'sound');
    }
    spoil(path, sql);
    expect(await findings(path)).not.toEqual([]);
    await checkFile(path, { repair: true });
    return { path, inProject: (name) => readFileSync(join(dir, name)) };
  }
  const ofLarge = `ino = ${inoOf('large')}`;

  test.each([
    [
      'lost its inode and its end',
      `DELETE FROM fs_data WHERE ${ofLarge} AND chunk_index = 3; DELETE FROM fs_inode WHERE ${ofLarge}`,
    ],
    [
      'lost its inode and its middle',
      `DELETE FROM fs_data WHERE ${ofLarge} AND chunk_index = 1; DELETE FROM fs_inode WHERE ${ofLarge}`,
    ],
  ])('with a file that has %s', async (_, sql) => {
    const { path, inProject } = await repaired(sql);
    await using workspace = await Workspace.open({ path });
    await workspace.fs.appendFile('/large', 'later');
    expect(await findings(path)).toEqual(['/large is marked as damaged, which an apply stops at']);
    await expect(workspace.apply()).rejects.toMatchObject({ conflicts: [{ path: '/large' }] });
    await workspace.apply({ conflicts: 'ours' });
    expect([inProject('large').equals(LARGE), `${inProject('sound')}`]).toEqual([true, 'sound']);
    expect(await findings(path)).toEqual([]);
  });

  test('with a changed file that has lost its name', async () => {
    const { path, inProject } = await repaired("DELETE FROM fs_dentry WHERE name = 'large'");
    await using workspace = await Workspace.open({ path });
    const { applied } = await workspace.apply();
    expect(applied.map(({ status }) => status)).toEqual(['added', 'added', 'added']);
    expect([inProject('large').equals(LARGE), inProject(applied[1].path).length]).toEqual([true, LARGE.length + 4]);
  });
});

test('a damaged table that they do not need leaves the snapshots usable, and a sparse file unmarked', async () => {
  const path = await filled();
  spoil(path, `UPDATE fs_inode SET size = 99 WHERE ino = ${inoOf('twin')}`);
  const database = new Sqlite(path);
  const page = database.prepare("SELECT rootpage FROM sqlite_master WHERE name = 'sluice_lock'").pluck().get();
  const pageSize = database.pragma('page_size', { simple: true });
  database.close();
  writeFileSync(path, readFileSync(path).fill(0, (page - 1) * pageSize, page * pageSize));
  await checkFile(path, { repair: true });
  expect(await findings(path)).toEqual([]);
  await using workspace = await Workspace.open({ path });
  await workspace.restore('before');
  expect((await workspace.fs.readFile('/gone')).equals(LARGE)).toBe(true);
});

test('a file that ends within a page is rebuilt, and one that ends within its first is left alone', async () => {
  const path = await filled();
  truncateSync(path, statSync(path).size - 8192);
  expect(await findings(path)).toEqual([expect.stringContaining('the file is damaged')]);
  await checkFile(path, { repair: true });
  expect((await findings(path)).join()).not.toContain('the file is damaged');
  truncateSync(path, 100);
  await expect(checkFile(path, { repair: true })).rejects.toThrow('nothing can be copied');
  expect(statSync(path).size).toBe(100);
});

test('an older file that is moved or restored to where another was written is not taken for damage', async () => {
  const { root, dir } = makeProject({ 'a/f': 'one', 'b/f': 'two', 'c/f': 'six' });
  const path = join(root, 'w.db');
  await using workspace = await Workspace.open({ path, base: dir });
  const { fs } = workspace;
  await fs.rename('/c', '/d');
  await workspace.snapshot('early');
  await fs.writeFile('/d/f', 'ten');
  await workspace.restore('early');
  await fs.writeFile('/b/f', 'new');
  await fs.rm('/b', { recursive: true });
  await fs.rename('/a', '/b');
  expect(await findings(path)).toEqual([]);
});

test('an altered log is reported, and no repair hides that', async () => {
  const path = await filled();
  spoil(path, "UPDATE sluice_audit SET path = '/other' WHERE seq = 3; UPDATE sluice_usage SET bytes = 7");
  await checkFile(path, { repair: true });
  expect(await findings(path)).toEqual(['null the log breaks at event 3: the event has been altered']);
});

describe.each([
  ['a plain', {}],
  ['an encrypted', { key: KEY }],
])('%s file', (_, key) => {
  async function crowded() {
    const path = await filled(key);
    await using workspace = await Workspace.open({ path, ...key });
    await workspace.transaction(async ({ fs }) => {
      for (let i = 0; i < 100; i++) await fs.writeFile(`/many/${i}`, Buffer.alloc(30_000, `${i} `));
    });
    return path;
  }

  /** Every file is either whole or named as a loss. */
  async function expectSalvaged(path, atLeast) {
    expect(await findings(path, key)).toEqual([expect.stringContaining('the file is damaged')]);
    const before = sha256(path);
    const { backup, problems } = await checkFile(path, { ...key, repair: true });
    expect(sha256(backup)).toBe(before);
    expect((await checkFile(path, key)).problems.filter(({ remedy }) => remedy !== null)).toEqual([]);
    await using workspace = await Workspace.open({ path, ...key });
    const named = new Set(problems.map((problem) => problem.path));
    const whole = [];
    for (let i = 0; i < 100; i++) {
      if ((await workspace.fs.readFile(`/many/${i}`)).equals(Buffer.alloc(30_000, `${i} `))) whole.push(i);
      else expect(named).toContain(`/many/${i}`);
    }
    expect(whole.length).toBeGreaterThanOrEqual(atLeast);
    expect(whole.length).toBeLessThan(100);
    expect(await workspace.fs.readFile('/odd\udcff', 'utf8')).toBe('odd');
    expect((await workspace.snapshots())[0].isUsable).toBe(false);
  }

  test('that is cut short keeps what was before the cut', async () => {
    const path = await crowded();
    truncateSync(path, statSync(path).size - 500_000);
    await expectSalvaged(path, 70);
  });

  test('with overwritten pages keeps what is on both sides of them', async () => {
    const path = await crowded();
    const fd = openSync(path, 'r+');
    writeSync(fd, Buffer.alloc(100_000, 0xa5), 0, 100_000, statSync(path).size - 1_500_000);
    closeSync(fd);
    await expectSalvaged(path, 85);
  });
});

test('the command says what is wrong and how to mend it, and its status says what remains', async () => {
  const project = makeProject({ 'a.txt': 'a\n' });
  await project.run('w', 'echo b >> a.txt; mkdir -p d/e; mv a.txt d; ln d/a.txt l');
  expect(await project.sluice(['fsck'])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^Clean: 4 inodes/),
  });

  const path = await filled({}, project.root);
  spoil(
    path,
    `UPDATE fs_dentry SET name = char(27) WHERE name = 'link'; UPDATE fs_inode SET nlink = 3 WHERE mode >> 12 = 10`,
  );
  const found = await project.sluice(['fsck', path]);
  expect(found).toMatchObject({ status: 1, stderr: expect.stringContaining('add --repair') });
  expect(found.stdout).toMatch(/^\/\\\w+ has a link count of 3, not 1; repair: correct it\n$/);
  expect(JSON.parse((await project.sluice(['fsck', path, '--json'])).stdout).problems).toHaveLength(1);
  expect(await project.sluice(['fsck', path, '--repair'])).toMatchObject({ status: 0 });
  expect(existsSync(`${path}.damaged`)).toBe(true);

  truncateSync(path, 100_000);
  const refused = await project.sluice(['fs', path, 'ls']);
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('sluice fsck --repair') });
  await project.sluice(['fsck', path, '--repair']);
  expect(await project.sluice(['fs', path, 'ls'])).toMatchObject({ status: 0 });
});

test('a damaged file is not replaced under a program that has it open', async () => {
  const path = await filled();
  const other = new Sqlite(path);
  other.prepare('SELECT * FROM fs_config').all();
  const { stderr } = await makeProject().sh(`truncate -s -20000 ${path}; sluice fsck ${path} --repair`);
  expect(stderr).toContain('keeps');
  expect(existsSync(`${path}.damaged`)).toBe(false);
  other.close();
});

test.each(['SQLite', 'PostgreSQL'])(
  "a gateway's workspace on %s is checked with its blobs, while it is served",
  async (kind) => {
    const postgres = kind === 'PostgreSQL' ? await startPostgres() : undefined;
    if (postgres) onTestFinished(postgres.stop);
    const { data, workspace } = await testGateway({ store: postgres?.url });
    const owner = await workspace();
    const wanted = {
      path: '/input/large',
      size: LARGE.length,
      sha256: createHash('sha256').update(LARGE).digest('hex'),
    };
    const { id, url, headers } = (await owner.post('/uploads', wanted)).json;
    await fetch(url, { method: 'PUT', headers, body: LARGE });
    await owner.post(`/uploads/${id}/commit`);
    const project = makeProject();
    const fsck = () =>
      project.sluice(['fsck', 'task', '--tenant', 'acme', '--data', data], { env: { SLUICE_STORE: postgres?.url } });
    expect(await fsck()).toMatchObject({ status: 0, stderr: '' });

    const blob = join(
      data,
      'blobs',
      readdirSync(join(data, 'blobs'), { recursive: true }).find((path) => path.endsWith(id)),
    );
    writeFileSync(blob, Buffer.alloc(LARGE.length));
    expect(await fsck()).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('/input/large has a blob that was altered'),
    });
    rmSync(blob);
    expect(await fsck()).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('/input/large has lost its blob'),
    });
  },
);
