// One suite for `fs`, `kv` and `tools`, on a local workspace and on a gateway's.
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { finished, pipeline } from 'node:stream/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { Workspace } from '../../src/index.js';
import { testGateway } from '../support/gateway.js';
import { collect } from '../support/temporary.js';

const LARGE = 2 ** 20;
const WRONG_TYPE = { code: 'ERR_INVALID_ARG_TYPE' };

const OPEN = {
  async local() {
    const workspace = await Workspace.open({ path: ':memory:', channel: true });
    onTestFinished(() => workspace.close());
    return workspace.agent('coder');
  },
  async remote() {
    const owner = await (await testGateway({ settings: { largeFileBytes: LARGE } })).workspace();
    return connect(owner.url, { token: (await owner.agent('coder')).token });
  },
};

describe.each(Object.keys(OPEN))('a %s workspace', (kind) => {
  const open = OPEN[kind];
  const FILE = '/scratch/file';

  test('appends, however the options are given', async () => {
    const { fs } = await open();
    await fs.writeFile(FILE, '>');
    const ways = [undefined, null, {}, 'utf8', { flag: undefined }, { flag: null }, { flag: 'a', mode: undefined }];
    for (const [i, options] of ways.entries()) await fs.appendFile(FILE, String(i), options);
    await fs.writeFile(FILE, 'w', { flag: 'a' });
    for (const options of [{ flags: 'a' }, { flag: 'a' }, { flags: undefined, flag: 'a' }])
      await pipeline(Readable.from(['s']), fs.createWriteStream(FILE, options));
    expect(await fs.readFile(FILE, 'utf8')).toBe('>0123456wsss');
  });

  test('leaves a file as it was when a write is exclusive or has a bad argument', async () => {
    const { fs } = await open();
    await fs.writeFile(FILE, 'kept');
    const failure = (code) => ({ code, syscall: 'open', path: FILE });
    for (const content of ['new', randomBytes(2 * LARGE)])
      for (const flag of ['wx', 'ax'])
        await expect(fs.writeFile(FILE, content, { flag })).rejects.toMatchObject(failure('EEXIST'));
    for (const options of [{ flag: 'r+' }, { flag: 'constructor' }, { flag: '' }, { mode: -1 }, { mode: '644' }])
      await expect(fs.writeFile(FILE, 'new', options)).rejects.toMatchObject(failure('EINVAL'));
    for (const content of [undefined, null, 7, {}, ['new'], Readable.from([7])])
      await expect(fs.writeFile(FILE, content)).rejects.toMatchObject(WRONG_TYPE);
    await expect(fs.writeFile(FILE, 'new', 'morse')).rejects.toMatchObject({ code: 'ERR_UNKNOWN_ENCODING' });
    async function* broken() {
      yield 'half';
      throw new Error('broken');
    }
    await expect(fs.writeFile(FILE, broken())).rejects.toThrow('broken');
    expect(await fs.readFile(FILE, 'utf8')).toBe('kept');
  });

  test('takes text in any encoding, bytes, a Blob and a stream', async () => {
    const { fs } = await open();
    await fs.writeFile(FILE, '\ufeffé');
    await fs.appendFile(FILE, '61', 'hex');
    await fs.appendFile(FILE, Uint8Array.of(0, 98, 0).subarray(1, 2), 'hex');
    await fs.appendFile(FILE, new Blob(['c']));
    await fs.appendFile(FILE, Readable.from(['ZA==', Buffer.from('e')]), { encoding: 'base64' });
    await finished(fs.createWriteStream(FILE, { flags: 'a', encoding: 'hex' }).end('66'));
    expect(await fs.readFile(FILE, { encoding: 'utf-8' })).toBe('\ufefféabcdef');
    expect(await fs.readFile(FILE, 'hex')).toBe('efbbbfc3a9616263646566');
    for (const options of [undefined, null, {}, { encoding: null }])
      expect(await fs.readFile(FILE, options)).toEqual(Buffer.from('\ufefféabcdef'));
    expect(await text(fs.createReadStream(FILE, { start: 5, end: 6, encoding: 'hex' }))).toBe('6162');
  });

  test('gives a mode only to a new file, small or large', async () => {
    const { fs } = await open();
    for (const content of ['small', randomBytes(2 * LARGE)]) {
      await fs.rm(FILE, { force: true });
      await fs.writeFile(FILE, content, { mode: 0o100600 });
      await fs.writeFile(FILE, content, { mode: 0o777 });
      expect((await fs.stat(FILE)).mode).toBe(0o100600);
    }
    await fs.mkdir('/scratch/dir', { mode: 0o40700 });
    expect((await fs.stat('/scratch/dir')).mode).toBe(0o40700);
  });

  test('copies a link as a link with cp, and makes the parents', async () => {
    const { fs } = await open();
    await fs.symlink('nowhere', '/scratch/link');
    await fs.cp('/scratch/link', '/scratch/a/b');
    expect(await fs.readlink('/scratch/a/b')).toBe('nowhere');
  });

  test('checks keys, values and tool calls before it stores anything', async () => {
    const { kv, tools } = await open();
    const calls = [
      () => kv.set('key', undefined),
      () => kv.set(1, 1),
      () => kv.get('\ud800'),
      () => kv.list(1),
      () => tools.start(1),
      () => tools.record('name', Number.NaN, 1),
      () => tools.success(0.5),
      () => tools.getByName(undefined),
      () => tools.getByName('name', -1),
      () => tools.getRecent('0'),
      () => tools.wrap('name'),
    ];
    for (const call of calls) await expect(call(), String(call)).rejects.toMatchObject(WRONG_TYPE);
    expect([await kv.list(), await tools.getRecent(0, 1e6), await tools.get(-1)]).toEqual([[], [], undefined]);
  });
});

describe('a local and a remote workspace give the same results and errors', () => {
  const describeStats = ({ mode, size, nlink }) => ({ mode, size, nlink });
  const outcome = (promise) =>
    promise.catch(({ name, code, syscall, path, message }) => ({ name, code, syscall, path, message }));
  const openBoth = async () => [await OPEN.local(), await OPEN.remote()];

  async function treeOf(fs, directory) {
    const tree = {};
    for (const { name, stats } of await fs.readdirPlus(directory))
      tree[name] = stats.isDirectory() ? [stats.mode, await treeOf(fs, `${directory}/${name}`)] : describeStats(stats);
    return tree;
  }

  const NAMES = ['file', 'dir', 'missing', 'to-file', 'to-dir', 'dangling'];
  const PATHS = [...NAMES.flatMap((name) => [name, `${name}/`, `${name}/.`]), 'loop', 'file/x', 'missing/x', './/a\0'];
  const CALLS = {
    readFile: (fs, path) => fs.readFile(path),
    'readStream of nothing': (fs, path) => collect(fs.readStream(path, { start: 2, end: 1 })),
    stat: (fs, path) => fs.stat(path).then(describeStats),
    lstat: (fs, path) => fs.lstat(path).then(describeStats),
    access: (fs, path) => fs.access(path),
    readdir: (fs, path) => fs.readdir(path),
    realpath: (fs, path) => fs.realpath(path),
    readlink: (fs, path) => fs.readlink(path),
    glob: (fs, path) => fs.glob('*', { path }),
    writeFile: (fs, path) => fs.writeFile(path, 'written'),
    'writeFile wx': (fs, path) => fs.writeFile(path, 'written', { flag: 'wx' }),
    edit: (fs, path) => fs.edit(path, 'text', 'edited'),
    truncate: (fs, path) => fs.truncate(path, 1),
    chmod: (fs, path) => fs.chmod(path, 0o700),
    mkdir: (fs, path) => fs.mkdir(path),
    'mkdir recursive': (fs, path) => fs.mkdir(path, { recursive: true }),
    rmdir: (fs, path) => fs.rmdir(path),
    'rm recursive': (fs, path) => fs.rm(path, { recursive: true }),
    symlink: (fs, path) => fs.symlink('target', path),
    ...Object.fromEntries(
      ['rename', 'copyFile', 'cp', 'link'].flatMap((name) => [
        [`${name} from`, (fs, path, top) => fs[name](path, `${top}/new`)],
        [`${name} to`, (fs, path, top) => fs[name](`${top}/other`, path)],
      ]),
    ),
    'cp recursive from': (fs, path, top) => fs.cp(path, `${top}/new`, { recursive: true }),
  };

  test.each(Object.keys(CALLS))('for %s on every kind of path', async (name) => {
    const [local, remote] = await Promise.all(
      (await openBoth()).map(async ({ fs }) => {
        for (const file of ['file', 'other', 'dir/inner']) await fs.writeFile(`/artifacts/${file}`, `text ${file}`);
        const links = { 'to-file': 'file', 'to-dir': 'dir', dangling: 'missing', loop: 'loop' };
        for (const [link, target] of Object.entries(links)) await fs.symlink(target, `/artifacts/${link}`);
        const seen = {};
        for (const [i, path] of PATHS.entries()) {
          const top = `/scratch/${i}`;
          await fs.cp('/artifacts', top, { recursive: true });
          seen[path] = [await outcome(CALLS[name](fs, `${top}/${path}`, top)), await treeOf(fs, top)];
        }
        return seen;
      }),
    );
    for (const path of PATHS) expect.soft(remote[path], path).toEqual(local[path]);
  });

  test('for a series of calls', async () => {
    const odd = '/scratch/a b/%2e?#\\é\udcff';
    const calls = [
      ({ fs }) => fs.writeFile(odd, 'one X\r\n', { mode: 0o755 }),
      ({ fs }) => fs.appendFile(odd, 'two\n'),
      ({ fs }) => fs.edit(odd, 'X', '$$ $&'),
      ({ fs }) => fs.readFile(odd, 'utf8'),
      ({ fs }) => fs.readFile(odd),
      ({ fs }) => collect(fs.readStream(odd, { start: 2, end: 5 })),
      ({ fs }) => collect(fs.readStream(odd, { start: 99 })),
      ({ fs }) => fs.stat(odd).then(({ mode, size }) => [mode, size]),
      ({ fs }) => fs.symlink('a b', '/scratch/link'),
      ({ fs }) => fs.readdir('/scratch/link'),
      ({ fs }) => fs.realpath('/scratch/link'),
      ({ fs }) => fs.readlink('/scratch/link'),
      ({ fs }) => fs.cp('/scratch/a b', '/artifacts/copy', { recursive: true }),
      ({ fs }) => fs.link(odd, '/scratch/hard'),
      ({ fs }) => fs.truncate('/scratch/hard', 3),
      ({ fs }) => fs.utimes('/scratch/hard', 5, 7).then(async () => (await fs.stat(odd)).mtime),
      ({ fs }) => fs.glob('{scratch,artifacts}/**'),
      ({ fs }) => fs.grep(/two/),
      ({ fs }) => fs.rename('/scratch/hard', '/scratch/link', { overwrite: false }),
      ({ fs }) => fs.readFile('/scratch/../scratch/missing').catch(({ code }) => code),
      ({ fs }) => fs.readFile('/scratch/missing'),
      ({ fs }) => fs.readFile('/scratch'),
      ({ fs }) => fs.writeFile('/input/x', 'x'),
      ({ fs }) => fs.writeFile('/scratch/hard', 'x', { flag: 'wx' }).catch(({ code }) => code),
      ({ fs }) => fs.mkdir('/scratch/a b'),
      ({ fs }) => fs.rmdir('/scratch/a b'),
      ({ fs }) => fs.rm('/scratch/a b', { recursive: true }),
      ({ fs }) => fs.exists('/scratch/a b'),
      ({ kv }) => Promise.all(['a/b c', '', 'a/../b'].map((key) => kv.set(key, { key }))),
      ({ kv }) => kv.set('nothing', null),
      ({ kv }) => Promise.all(['a/b c', '', 'nothing', 'missing'].map((key) => kv.get(key))),
      ({ kv }) => kv.delete('a/b c'),
      ({ kv }) => kv.list('a'),
      ({ tools }) => tools.record('search', 10, 12, { q: 1 }, ['hit']),
      ({ tools }) => tools.get(1),
      ({ tools }) => tools.get(99),
      ({ tools }) => tools.getStats(),
      ({ tools }) => tools.wrap('fail', () => Promise.reject(new Error('no'))),
      ({ tools }) => tools.wrap('unsummarized', () => 1, { summarize: (result) => result.missing.field }),
      async ({ fs }) => {
        await fs.writeFile('/scratch/taken', 'first');
        await fs.writeFile('/scratch/other', 'second');
        await fs.copyFile('/scratch/other', '/scratch/taken', 1);
      },
      ({ tools }) => tools.getByName('fail').then((found) => found.map(({ status, error }) => [status, error])),
      ({ tools }) => tools.getRecent(11).then((found) => found.map(({ name }) => name)),
      ({ fs }) => fs.chmod('/scratch/taken', 1.5),
      ({ fs }) => fs.truncate('/scratch/taken', -1),
      ({ fs }) => fs.truncate('/scratch/taken', '1'),
      ({ fs }) => fs.utimes('/scratch/taken', Number.NaN, 1),
      ({ fs }) => fs.edit('/scratch/taken', 1, 2),
      ({ fs }) => fs.edit('/scratch/taken', '', 'x', null),
      ({ fs }) => fs.symlink(undefined, '/scratch/new'),
      ({ fs }) => fs.rename('/scratch/taken', undefined, null),
      ({ fs }) => fs.mkdir('/scratch/x/y', { recursive: 1 }),
      ({ fs }) => fs.rm('/scratch/x/y/..', { recursive: true }),
      ({ fs }) => fs.rm('/', { recursive: true }),
      ({ fs }) => fs.rm('/scratch/missing', null),
      ({ fs }) => fs.unlink('scratch/missing'),
      ({ fs }) => fs.stat(undefined),
      ({ fs }) => fs.stat(`/scratch${'/long'.repeat(900)}`),
      ({ fs }) => fs.mkdir(`/scratch/${'n'.repeat(256)}`),
      ({ fs }) => fs.readFile('/scratch/../scratch/missing'),
      ({ fs }) => fs.writeFile('/scratch/taken', 'x', { flag: 'wx' }),
      ({ fs }) => fs.writeFile('/input/large', Buffer.alloc(2 * LARGE), { mode: 0o600 }),
      ({ fs }) => fs.writeFile('/output/large', Buffer.alloc(2 * LARGE), { mode: 0o600 }),
      ({ fs }) => fs.readFile('/output/large'),
      ({ fs }) => collect(fs.readStream('/scratch/taken', { start: -1 })),
      ({ tools }) => tools.success(1),
      ({ tools }) => tools.error(99, 'none'),
    ];
    const [local, remote] = await openBoth();
    for (const call of calls)
      expect.soft(await outcome(call(remote)), String(call)).toEqual(await outcome(call(local)));
  });
});
