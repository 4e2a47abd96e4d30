import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';

const HIDES_ENV = { policy: { rules: [{ glob: '.env', ops: [] }] } };
const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );

async function start(files = {}, options = {}) {
  const workspace = await Workspace.open({ path: ':memory:', ...options });
  onTestFinished(() => workspace.close());
  for (const [path, content] of Object.entries(files)) await workspace.fs.writeFile(path, content);
  return workspace;
}

test('a stream goes in and out whole, and by range', async () => {
  const { fs } = await start();
  const bytes = randomBytes(2_500_000);
  await pipeline(Readable.from([bytes.subarray(0, 7), bytes.subarray(7)]), fs.createWriteStream('/d/f'));
  expect((await buffer(fs.createReadStream('/d/f'))).equals(bytes)).toBe(true);
  expect((await buffer(fs.readStream('/d/f', { start: 5, end: 2_000_000 }))).equals(bytes.subarray(5, 2_000_001))).toBe(
    true,
  );
  await expect(pipeline(Readable.from(['x']), fs.createWriteStream('/d'))).rejects.toMatchObject({ code: 'EISDIR' });
});

test('a stream that breaks leaves the old file, and one that ends keeps its mode', async () => {
  const workspace = await start({ '/f': 'old' });
  const { fs } = workspace;
  await fs.chmod('/f', 0o755);
  async function* broken() {
    yield Buffer.alloc(3_000_000);
    expect(await fs.readFile('/f', 'utf8')).toBe('old');
    throw new Error('cut off');
  }
  await expect(fs.writeFile('/f', broken())).rejects.toThrow('cut off');
  expect([await fs.statfs(), (await workspace.status()).inUse]).toEqual([{ inodes: 2, bytesUsed: 3 }, false]);
  await fs.writeFile('/f', new Blob(['new']).stream());
  expect([await fs.readFile('/f', 'utf8'), (await fs.stat('/f')).mode & 0o777]).toEqual(['new', 0o755]);
});

test('a reader keeps a file that is deleted under it, and never mixes two versions', async () => {
  const { fs } = await start({ '/a': Buffer.alloc(3_000_000), '/b': Buffer.alloc(3_000_000) });
  const readWhile = async (path, act) => {
    let size = 0;
    for await (const piece of fs.readStream(path)) {
      if (size === 0) await act();
      size += piece.length;
    }
    return size;
  };
  expect(await readWhile('/a', () => fs.unlink('/a'))).toBe(3_000_000);
  expect(await codeOf(readWhile('/b', () => fs.writeFile('/b', Buffer.alloc(3_000_000, 1))))).toBe('ESTALE');
});

test('an edit puts in exactly its characters, and keeps the mode, line ends and other bytes', async () => {
  const { fs } = await start({ '/s': Buffer.from('\xff a\r\nX\r\naaa\r\n', 'latin1') });
  await fs.chmod('/s', 0o755);
  await fs.edit('/s', 'a\nX', 'b\n$$ $&');
  expect([await fs.readFile('/s', 'latin1'), (await fs.stat('/s')).mode & 0o777]).toEqual([
    '\xff b\r\n$$ $&\r\naaa\r\n',
    0o755,
  ]);
  await expect(fs.edit('/s', 'aa', '')).rejects.toThrow('2 times');
  await expect(fs.edit('/s', 'absent', '')).rejects.toThrow('not in the file');
  expect(await fs.edit('/s', 'a', 'é', { all: true })).toBe(3);
});

test('a name in another Unicode form is named in the error', async () => {
  const { fs } = await start({ '/d/cafe\u0301': '' });
  await expect(fs.readFile('/d/caf\u00e9')).rejects.toThrow('/d/cafe\\u0301');
  await expect(fs.readFile('/d/th\u00e9')).rejects.toThrow(/'$/);
});

test('glob and grep find what an agent may see, and follow no links', async () => {
  const workspace = await start(
    { '/src/a.ts': 'one\r\nkey two', '/src/(x)/b.ts': 'key', '/c.md': 'a.key', '/.env': 'key', '/bin': 'key\0' },
    HIDES_ENV,
  );
  await workspace.fs.symlink('/', '/src/loop');
  const { fs } = workspace.agent('tester');
  expect([
    await fs.glob('**/*.ts'),
    await fs.glob('*'),
    await fs.glob('(x)/*', { path: 'src' }),
    await fs.glob('{src,no}/a.*'),
    await fs.glob('**', { limit: 1 }),
  ]).toEqual([['/src/(x)/b.ts', '/src/a.ts'], ['/bin', '/c.md', '/src'], ['/src/(x)/b.ts'], ['/src/a.ts'], ['/bin']]);
  expect((await fs.grep('key')).map(({ path }) => path)).toEqual(['/c.md', '/src/(x)/b.ts', '/src/a.ts']);
  expect(await fs.grep(/^one$|two/g, { glob: 'a.*' })).toEqual([
    { path: '/src/a.ts', line: 1, text: 'one' },
    { path: '/src/a.ts', line: 2, text: 'key two' },
  ]);
  expect([await codeOf(fs.grep('key', { path: '/.env' })), await codeOf(fs.glob('*a*a*a*a*b'))]).toEqual([
    'EACCES',
    'EINVAL',
  ]);
});

test('a tree is copied with its links, modes and empty directories, but not into itself', async () => {
  const { fs } = await start({ '/a/run': 'text' });
  await Promise.all([fs.chmod('/a/run', 0o700), fs.mkdir('/a/empty'), fs.symlink('run', '/a/link')]);
  await fs.cp('/a', '/b/c', { recursive: true });
  expect([await fs.readdir('/b/c'), await fs.readlink('/b/c/link'), (await fs.stat('/b/c/run')).mode & 0o777]).toEqual([
    ['empty', 'link', 'run'],
    'run',
    0o700,
  ]);
  const refused = [
    fs.cp('/a', '/a/in', { recursive: true }),
    fs.cp('/a', '/d'),
    fs.cp('/a', '/b/c', { recursive: true, force: false }),
  ];
  expect([await Promise.all(refused.map(codeOf)), await fs.exists('/a/in')]).toEqual([
    ['EINVAL', 'EISDIR', 'EEXIST'],
    false,
  ]);
});

test('a watcher hears of changes below its path, but not of hidden ones', async () => {
  const workspace = await start({ '/d/before': '' }, HIDES_ENV);
  const stop = new AbortController();
  const heard = collect(workspace.agent('tester').fs.watch('/d', { signal: stop.signal }));
  for (const path of ['/d/.env', '/elsewhere', '/d/a']) await workspace.fs.writeFile(path, 'x');
  await workspace.fs.rename('/d/a', '/b');
  await workspace.fs.rename('/d/before', '/d/.env');
  stop.abort();
  expect((await heard).map(({ seq, ...event }) => Object.values(event).join(' '))).toEqual([
    'create /d/a',
    'write /d/a',
    'rename /d/a /b',
    'delete /d/before',
  ]);
});

test('a transaction spans files, keys and tool calls, and is all or nothing', async () => {
  const workspace = await start();
  const fill = async ({ fs, kv, tools }) => {
    await Promise.all([fs.writeFile('/a', 'a'), kv.set('k', 1), tools.record('t', 1, 2)]);
    await workspace.fs.writeFile('/b', await fs.readFile('/a'));
    await expect(fs.readFile('/none')).rejects.toThrow('ENOENT');
  };
  const state = async () => [
    await workspace.fs.readdir('/'),
    await workspace.kv.get('k'),
    (await workspace.tools.getByName('t')).length,
  ];
  await expect(workspace.transaction((api) => fill(api).then(() => Promise.reject(new Error('no'))))).rejects.toThrow(
    'no',
  );
  expect(await state()).toEqual([[], undefined, 0]);
  await workspace.transaction(fill);
  expect([await state(), (await workspace.verifyLog()).ok]).toEqual([[['a', 'b'], 1, 1], true]);
});

test('a call that fails half done fails its transaction, even if the error is caught', async () => {
  const workspace = await start({ '/a/f': '' });
  const outcome = workspace.transaction(({ fs }) => fs.cp('/a', '/a/in', { recursive: true }).catch(() => {}));
  expect([await codeOf(outcome), await workspace.fs.readdir('/a')]).toEqual(['EINVAL', ['f']]);
});

test('file events carry the tool call that caused them, and an agent sees only its own calls', async () => {
  const workspace = await start();
  const { fs, tools } = workspace.agent('tester');
  const write = (name) => tools.wrap(name, () => fs.writeFile(`/${name}`, '').then(() => name), { parameters: [name] });
  expect(await Promise.all([write('a'), fs.writeFile('/plain', ''), write('b')])).toEqual(['a', undefined, 'b']);
  await expect(workspace.tools.wrap('fails', () => Promise.reject(new Error('broke')))).rejects.toThrow('broke');
  const { rows } = await workspace.sql("SELECT path, tool FROM events WHERE op = 'create' ORDER BY path;");
  expect(rows).toEqual([
    ['/a', 'a'],
    ['/b', 'b'],
    ['/plain', null],
  ]);
  expect([(await tools.getRecent(0)).map(({ result }) => result), await tools.get(3)]).toEqual([['b', 'a'], undefined]);
  expect(await workspace.tools.get(3)).toMatchObject({ status: 'error', error: 'broke' });
});

test('SQL can read files by path, and can change nothing', async () => {
  const workspace = await start({ '/d/f': 'four' });
  expect(await workspace.sql('SELECT path, type, size, mode FROM files WHERE size > ? -- comment', 0)).toEqual({
    columns: ['path', 'type', 'size', 'mode'],
    rows: [['/d/f', 'file', 4, '644']],
  });
  for (const query of [
    'DELETE FROM fs_data',
    'PRAGMA synchronous = OFF',
    "ATTACH 'x' AS x",
    'SELECT 1); DELETE FROM fs_data; SELECT (1',
  ]) {
    expect(await codeOf(workspace.sql(query))).toBe('bad-query');
  }
  expect(await workspace.fs.readFile('/d/f', 'utf8')).toBe('four');
});

test("a failed transaction's other branches can't go on outside it, and a call that would wait for it is refused", async () => {
  const workspace = await start();
  let late = Promise.resolve();
  const failing = workspace.transaction(async () => {
    late = codeOf(new Promise((resolve) => setTimeout(resolve, 20)).then(() => workspace.fs.writeFile('/late', '')));
    await workspace.status();
  });
  expect([await codeOf(failing), await late, await workspace.fs.readdir('/')]).toEqual(['EINVAL', 'EINVAL', []]);
});

test('no slip in an option replaces a file, or leaves a policy out', async () => {
  const { fs } = await start({ '/a': 'a', '/b': 'b' });
  await fs.appendFile('/a', '1', { flag: undefined });
  await pipeline(Readable.from(['2']), fs.createWriteStream('/a', { flag: 'a' }));
  const refused = [
    fs.copyFile('/b', '/a', 1),
    fs.writeFile('/c', '', { mode: '644' }),
    Workspace.open({ path: ':memory:', polcy: {} }),
  ];
  expect([await Promise.all(refused.map(codeOf)), await fs.readFile('/a', 'utf8')]).toEqual([
    ['EEXIST', 'EINVAL', 'ERR_INVALID_ARG_TYPE'],
    'a12',
  ]);
});

test('an append from a stream that fails adds nothing', async () => {
  const { fs } = await start({ '/a': 'a' });
  async function* broken() {
    yield Buffer.alloc(2 ** 21);
    throw new Error('cut off');
  }
  await expect(fs.appendFile('/a', broken())).rejects.toThrow('cut off');
  await expect(fs.appendFile('/a', new Readable().destroy(new Error('at once')))).rejects.toThrow('at once');
  expect(await fs.statfs()).toEqual({ inodes: 2, bytesUsed: 1 });
});
