import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@tursodatabase/database';
import { describe, expect, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { AgentFS, Filesystem, KvStore, ToolCalls } from '../../index.js';

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );
const times = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(i)));

describe.each([
  ['on its own file', (path) => AgentFS.open({ path })],
  ["on Turso's connection", async (path) => AgentFS.openWith(await connect(path))],
])('%s', (_, open) => {
  async function start() {
    const agent = await open(join(temporaryDirectory(), 'a.db'));
    onTestFinished(() => agent.close());
    return agent;
  }

  test('a call that fails takes nothing of the others with it', async () => {
    const { fs, kv } = await start();
    await fs.writeFile('/directory/file', '');
    const failing = codeOf(fs.rename('/directory/file', '/directory'));
    for (let i = 0; i < 20; i++) await kv.set(`k${i}`, i);
    expect([await failing, (await kv.list('k')).length]).toEqual(['ENOTEMPTY', 20]);
  });

  test('parallel overwrites all succeed, and a reader only ever sees one of them whole', async () => {
    const { fs } = await start();
    await fs.writeFile('/f', Buffer.alloc(100_000, 255));
    const seen = await times(50, (i) => fs.writeFile('/f', Buffer.alloc(100_000, i)).then(() => fs.readFile('/f')));
    expect(seen.filter((bytes) => !bytes.equals(Buffer.alloc(100_000, bytes[0])))).toEqual([]);
  });

  test('parallel calls that make, move and copy files all succeed, and leave no orphan', async () => {
    const { fs } = await start();
    await times(50, (i) => fs.writeFile(`/new/${i}`, 'x'));
    await times(50, () => fs.writeFile('/one', 'x'));
    await times(50, (i) => fs.rename(`/new/${i}`, `/new/moved-${i}`));
    await times(50, (i) => fs.copyFile(`/new/moved-${i}`, `/new/copy-${i}`));
    expect([(await fs.readdir('/new')).length, await fs.statfs()]).toEqual([100, { inodes: 103, bytesUsed: 101 }]);
  });

  test('wrong types and values are refused, and change nothing', async () => {
    const { fs, kv, tools } = await start();
    await fs.writeFile('/f', 'kept');
    const handle = await fs.open('/f');
    for (const content of [123, {}, null]) await expect(fs.writeFile('/f', content)).rejects.toThrow(TypeError);
    const mistyped = [
      kv.set('u', undefined),
      kv.get(1),
      fs.stat(),
      fs.rename('/f'),
      fs.symlink(1, '/l'),
      handle.pwrite(0, 'text'),
      tools.start(1),
    ];
    expect(await Promise.all(mistyped.map(codeOf))).toEqual(mistyped.map(() => 'ERR_INVALID_ARG_TYPE'));
    const wrong = [
      handle.truncate(-5),
      handle.pwrite(-1, Buffer.of(1)),
      handle.pread(0.5, 1),
      fs.writeFile('/a\0b', ''),
    ];
    expect(await Promise.all(wrong.map(codeOf))).toEqual(wrong.map(() => 'EINVAL'));
    for (const length of [300, 100_000])
      expect(await codeOf(fs.writeFile('n'.repeat(length), ''))).toBe('ENAMETOOLONG');
    expect([await fs.readdir('/'), await fs.readFile('/f', 'utf8'), await kv.list('')]).toEqual([['f'], 'kept', []]);
  });

  test('a handle reads holes as zeros, follows a rename, and fails with a code once its file is gone', async () => {
    const { fs } = await start();
    await fs.writeFile('/f', 'four');
    const handle = await fs.open('/f');
    await handle.truncate(10_000);
    await fs.rename('/f', '/g');
    await handle.pwrite(9000, Uint8Array.of(7));
    const expected = Buffer.concat([Buffer.from('four'), Buffer.alloc(8996), Buffer.of(7), Buffer.alloc(999)]);
    expect([await fs.readFile('/g'), await handle.pread(8999, 5000), (await handle.fstat()).size]).toEqual([
      expected,
      expected.subarray(8999),
      10_000,
    ]);
    await fs.unlink('/g');
    expect([await codeOf(handle.pread(0, 1)), await codeOf(handle.pwrite(0, Buffer.of(1)))]).toEqual([
      'ESTALE',
      'ESTALE',
    ]);
    expect(await fs.statfs()).toEqual({ inodes: 1, bytesUsed: 0 });
  });

  test('paths mean what they mean to the kernel', async () => {
    const { fs } = await start();
    await fs.writeFile('/a/x', 'x');
    await fs.rename('/a/x', '/a//x');
    await fs.writeFile('./c', '');
    await fs.writeFile('/a/../b', '');
    expect([await fs.readFile('./a/x', 'utf8'), await fs.readFile('/a/../a/x', 'utf8'), await fs.readdir('.')]).toEqual(
      ['x', 'x', ['a', 'b', 'c']],
    );
    const calls = [
      fs.writeFile('/f/', ''),
      fs.readFile('/b/'),
      fs.stat('/b/x'),
      fs.rename('/no/f', '/g'),
      fs.rename('/no', '/no'),
      fs.rmdir('/'),
      fs.rm('/a'),
      fs.rename('/a', '/a/in'),
      fs.readlink('/b'),
    ];
    expect(await Promise.all(calls.map(codeOf))).toEqual([
      'EISDIR',
      'ENOTDIR',
      'ENOTDIR',
      'ENOENT',
      'ENOENT',
      'EPERM',
      'EISDIR',
      'EINVAL',
      'EINVAL',
    ]);
    await expect(fs.readFile('/no')).rejects.toMatchObject({
      message: "ENOENT: no such file or directory, open '/no'",
      syscall: 'open',
      path: '/no',
    });
  });

  test('links are followed, and can be moved and removed', async () => {
    const { fs } = await start();
    for (const name of ['a', 'z']) await fs.writeFile(`/d/${name}`, name);
    for (const [target, path] of [
      ['a', '/d/l'],
      ['d', '/linked'],
      ['two', '/one'],
      ['one', '/two'],
    ])
      await fs.symlink(target, path);
    expect([
      await fs.readFile('/linked/l', 'utf8'),
      await fs.readdir('/linked'),
      (await fs.stat('/d/l')).isFile(),
    ]).toEqual(['a', ['a', 'l', 'z'], true]);
    expect(await Promise.all([fs.readFile('/one'), fs.stat('/one'), fs.access('/one')].map(codeOf))).toEqual(
      Array(3).fill('ELOOP'),
    );
    await fs.rename('/linked', '/moved');
    await Promise.all([fs.unlink('/moved'), fs.rm('/one'), fs.deleteFile('/two'), fs.rm('/d', { recursive: true })]);
    expect(await fs.readdir('/')).toEqual([]);
  });

  test("flags, recursive mkdir and a directory's time work as in node:fs", async () => {
    const { fs } = await start();
    await fs.mkdir('/x/y', { recursive: true });
    await fs.utimes('/x', 1, 1);
    for (const text of ['a', 'b']) await fs.writeFile('/x/f', text, { flag: 'a' });
    expect([await codeOf(fs.writeFile('/x/f', '', { flag: 'wx' })), await fs.readFile('/x/f', 'utf8')]).toEqual([
      'EEXIST',
      'ab',
    ]);
    expect((await fs.stat('/x')).mtime).toBeGreaterThan(1);
    expect(fs.getChunkSize()).toBe(4096);
  });

  test('tool calls are timed in milliseconds, end once, and can be looked up', async () => {
    const { tools } = await start();
    const before = Date.now();
    const id = await tools.start('search', { q: 1 });
    await sleep(120);
    await tools.success(id, ['found']);
    const call = await tools.get(id);
    expect(call).toMatchObject({
      name: 'search',
      parameters: { q: 1 },
      result: ['found'],
      status: 'success',
      error: undefined,
    });
    expect(call.duration_ms).toBeGreaterThanOrEqual(119);
    expect(call.duration_ms).toBeLessThanOrEqual(Date.now() - before);
    await expect(tools.error(id, 'late')).rejects.toThrow('already ended');
    await expect(tools.success(99)).rejects.toThrow('Tool call with ID 99 not found');

    const [early, late] = [
      await tools.record('old', 10, 12, undefined, 0),
      await tools.record('old', 20, 21, {}, undefined, 'broke'),
    ];
    await tools.start('pending');
    const ids = (calls) => calls.map((each) => each.id);
    expect([
      ids(await tools.getByName('old')),
      ids(await tools.getByName('old', 1)),
      ids(await tools.getRecent(10)).at(-1),
    ]).toEqual([[late, early], [late], late]);
    expect(await tools.getStats()).toMatchObject([
      { name: 'old', total_calls: 2, successful: 1, failed: 1, avg_duration_ms: 1500 },
      { name: 'search' },
    ]);
  });

  test('the connection and the faces made from it see the same data', async () => {
    const agent = await start();
    const database = agent.getDatabase();
    const [fs, kv, tools] = await Promise.all(
      [Filesystem, KvStore, ToolCalls].map((face) => face.fromDatabase(database)),
    );
    await Promise.all([fs.writeFile('/f', 'text'), kv.set('k', 1), tools.start('t')]);
    await database.prepare("UPDATE fs_dentry SET name = ? WHERE name = 'f'").run('renamed');
    expect(await database.prepare('SELECT value FROM kv_store WHERE key = ?').get('k')).toEqual({ value: '1' });
    expect([
      await agent.fs.exists('/f'),
      await agent.fs.readFile('/renamed', 'utf8'),
      agent.fs instanceof Filesystem,
    ]).toEqual([false, 'text', true]);
  });
});

test("calls inside the program's own BEGIN stand and fall with it", async () => {
  await using agent = await AgentFS.open({ path: ':memory:' });
  for (const ending of ['ROLLBACK', 'COMMIT']) {
    await agent.getDatabase().exec('BEGIN');
    await agent.fs.writeFile(`/${ending}`, '');
    await expect(agent.fs.rmdir('/none')).rejects.toThrow('ENOENT');
    await agent.getDatabase().exec(ending);
  }
  expect(await agent.fs.readdir('/')).toEqual(['COMMIT']);
});

test('an id or a path is needed', async () => {
  await expect(AgentFS.open({})).rejects.toThrow("AgentFS.open() requires at least 'id' or 'path'.");
  await expect(AgentFS.open({ id: '../up' })).rejects.toMatchObject({ code: 'usage' });
});
