import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { collect } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';

const ALL = ['read', 'write', 'create', 'delete', 'list'];

async function open(options) {
  const workspace = await Workspace.open({ path: ':memory:', ...options });
  onTestFinished(() => workspace.close());
  return { workspace, owner: workspace.fs, fs: workspace.agent('tester').fs };
}

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );

test('the way to a granted prefix shows only that way', async () => {
  const { owner, fs } = await open({ policy: { rules: [{ prefix: '/workspace/a/b', ops: ['read'] }] } });
  for (const path of ['/a/b/file', '/a/other', '/top']) await owner.writeFile(path, '');
  expect([await fs.readdir('/'), await fs.readdir('/a')]).toEqual([['a'], ['b']]);
  expect([await codeOf(fs.readdir('/a/b')), await codeOf(fs.stat('/top')), await codeOf(fs.stat('/none'))]).toEqual(
    Array(3).fill('EACCES'),
  );
});

test('no link or rename makes a hidden file readable', async () => {
  const { owner, fs } = await open({ policy: { rules: [{ glob: 'config/secret', ops: [] }] } });
  await owner.writeFile('/config/secret', 'secret');
  await owner.link('/config/secret', '/alias');
  await fs.symlink('config/secret', '/link');
  const attempts = [
    fs.readFile('/alias'),
    fs.readFile('/link'),
    fs.link('/alias', '/third'),
    fs.rename('/config', '/moved'),
    fs.rm('/config', { recursive: true }),
  ];
  expect(await Promise.all(attempts.map(codeOf))).toEqual(['EACCES', 'EACCES', 'EACCES', 'EACCES', 'ENOTEMPTY']);
});

test("a platform's own say can only take away, and a failure in it refuses", async () => {
  const decide = ({ path, agent }) => {
    if (path === '/broken') throw new Error('no answer');
    return path === '/private' && agent === 'tester' ? 'deny' : 'allow';
  };
  const { workspace, owner, fs } = await open({ policy: { rules: [{ glob: '.env', ops: [] }], decide } });
  const paths = ['/public', '/private', '/broken', '/.env'];
  for (const path of paths) await owner.writeFile(path, '');
  expect(await Promise.all(paths.map((path) => codeOf(fs.readFile(path))))).toEqual([
    'ok',
    'EACCES',
    'EACCES',
    'EACCES',
  ]);
  expect(await codeOf(workspace.agent('other').fs.readFile('/private'))).toBe('ok');
});

const ASKS = { rules: [{ prefix: '/workspace', ops: ['read', 'write', 'create', 'list'], ask: ['delete'] }] };

test('a callback answers requests, which also cover a rename over a file', async () => {
  const { workspace, owner, fs } = await open({ policy: ASKS, onApproval: ({ path }) => path === '/yes' });
  for (const path of ['/yes', '/no', '/kept']) await owner.writeFile(path, '');
  expect([
    await codeOf(fs.unlink('/yes')),
    await codeOf(fs.unlink('/no')),
    await codeOf(fs.rename('/no', '/kept')),
  ]).toEqual(['ok', 'EACCES', 'EACCES']);
  const high = await collect(workspace.events({ priority: 'high' }));
  expect(high.map(({ op }) => op)).toEqual(['ask', 'approve', 'ask', 'deny', 'ask', 'deny']);
});

test('other calls go on while one waits, and a minute of silence refuses it', async () => {
  const { workspace, owner, fs } = await open({ policy: ASKS });
  await owner.writeFile('/a', '');
  const waiting = codeOf(fs.unlink('/a'));
  await expect.poll(() => workspace.approvals()).toMatchObject([{ op: 'delete', path: '/a', agent: 'tester' }]);
  await fs.writeFile('/b', '');
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 60_000 });
  onTestFinished(() => vi.useRealTimers());
  expect([await waiting, await owner.readdir('/'), await workspace.approvals()]).toEqual(['EACCES', ['a', 'b'], []]);
});

test('a quota refuses whole calls, logs them, warns first, and gives space back', async () => {
  const { workspace, fs } = await open({ policy: { quotas: [{ prefix: '/workspace/q', bytes: 100, inodes: 3 }] } });
  await fs.writeFile('/q/a', 'x'.repeat(90));
  await fs.writeFile('/outside', 'x'.repeat(50));
  const attempts = [
    fs.appendFile('/q/a', 'x'.repeat(11)),
    fs.truncate('/q/a', 1e9),
    fs.rename('/outside', '/q/b'),
    fs.link('/q/a', '/q/c'),
  ];
  expect(await Promise.all(attempts.map(codeOf))).toEqual(Array(4).fill('EDQUOT'));
  await fs.unlink('/q/a');
  await fs.rename('/outside', '/q/b');
  const events = await collect(workspace.events());
  expect(events.filter(({ outcome }) => outcome === 'quota')).toHaveLength(4);
  expect(events.filter(({ op }) => op === 'quota-warning')).toHaveLength(1);
});

test('the counts of quotas stay equal to what is there', async () => {
  const path = fc
    .array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 3 })
    .map((parts) => `/${parts.join('/')}`);
  const call = fc.oneof(
    fc.tuple(fc.constantFrom('writeFile', 'appendFile'), path, fc.string({ maxLength: 60, size: 'max' })),
    fc.tuple(fc.constantFrom('rename', 'link', 'copyFile', 'symlink'), path, path),
    fc.tuple(fc.constant('rm'), path, fc.constant({ recursive: true })),
    fc.tuple(fc.constant('truncate'), path, fc.nat(90)),
  );
  const quotas = ['', '/a', '/a/b'].map((prefix, i) => ({ prefix: `/workspace${prefix}`, bytes: 300 - 100 * i }));
  const property = fc.asyncProperty(fc.array(call, { maxLength: 40, size: 'max' }), async (calls) => {
    await using workspace = await Workspace.open({
      path: ':memory:',
      policy: { rules: [{ prefix: '/workspace', ops: ALL }], quotas },
    });
    for (const [name, ...args] of calls) await codeOf(workspace.agent('tester').fs[name](...args));
    const weigh = async (at) => {
      const stats = await workspace.fs.lstat(at || '/').catch(() => undefined);
      const sum = { usedBytes: stats?.size ?? 0, usedInodes: stats && at ? 1 : 0 };
      for (const name of stats?.isDirectory() ? await workspace.fs.readdir(at || '/') : []) {
        for (const [field, count] of Object.entries(await weigh(`${at}/${name}`))) sum[field] += count;
      }
      return sum;
    };
    for (const quota of (await workspace.status()).quotas) {
      const isReal =
        quota.prefix !== '/a/b' ||
        (await workspace.fs.lstat('/a').then(
          (stats) => stats.isDirectory(),
          () => false,
        ));
      expect(quota).toMatchObject(isReal ? await weigh(quota.prefix.replace(/^\/$/, '')) : { usedBytes: 0 });
      expect(quota.usedBytes).toBeLessThanOrEqual(quota.bytes);
    }
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 100) });
});

test('an approved rename is asked about again if its target changes meanwhile', async () => {
  const asked = [];
  const rules = [
    { prefix: '/workspace', ops: ALL },
    { prefix: '/workspace/prod', ops: ['read', 'list'], ask: ['write', 'create'] },
  ];
  const { owner, fs } = await open({
    policy: { rules },
    async onApproval({ reason }) {
      if (asked.push(reason) > 1) return false;
      await fs.unlink('/link').then(() => fs.symlink('/prod', '/link'));
      return true;
    },
  });
  await Promise.all([
    owner.writeFile('/prod/config', 'kept'),
    owner.mkdir('/prod/drafts'),
    owner.writeFile('/new', ''),
    owner.symlink('/prod/drafts', '/link'),
  ]);
  expect([
    await codeOf(fs.rename('/new', '/link/config')),
    await owner.readFile('/prod/config', 'utf8'),
    asked.length,
  ]).toEqual(['EACCES', 'kept', 2]);
});

test("what may not be deleted can't be moved to a name that may", async () => {
  const { owner, fs } = await open({ policy: { rules: [{ glob: '*.db', ops: ['read', 'write', 'create', 'list'] }] } });
  await owner.writeFile('/a.db', '');
  expect([await codeOf(fs.rename('/a.db', '/a.x')), await codeOf(fs.rename('/a.db', '/b.db'))]).toEqual([
    'EACCES',
    'ok',
  ]);
});

test('a call that reads a file and then fails is logged as a read', async () => {
  const { workspace, owner, fs } = await open({});
  await owner.writeFile('/a', 'secret');
  expect(await codeOf(fs.edit('/a', 'guess', ''))).toBe('EINVAL');
  expect(await collect(workspace.events({ agent: 'tester' }))).toMatchObject([
    { op: 'open', path: '/a', mode: 'read' },
  ]);
});

test("a watcher learns no names in a directory that it can't list", async () => {
  const { owner, fs } = await open({ channel: true });
  for (const path of ['/output/private', '/artifacts/shown']) await owner.mkdir(path);
  expect(await collect(fs.watch('/', { after: 0, signal: AbortSignal.abort() }))).toMatchObject([
    { path: '/artifacts/shown' },
  ]);
});
