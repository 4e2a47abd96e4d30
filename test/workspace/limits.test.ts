// The limits of docs/reference/limits.md that are quick to reach. `npm run torture -- limits` has the others.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { toolsFor } from '../../src/integrations/tools/toolset.js';
import { explainSqliteError } from '../../src/storage/sqlite/errors.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

const MIB = 2 ** 20;

async function open(options = {}) {
  const workspace = await Workspace.open({ path: ':memory:', ...options });
  onTestFinished(() => workspace.close());
  return workspace;
}

const outcome = (promise) =>
  promise.then(
    () => 'ok',
    ({ code }) => code,
  );

/** Puts `/a` below `levels` more directories, which no path needs to name. */
async function bury(fs, levels, name = 'd') {
  const way = `/b${`/${name}`.repeat(levels - 1)}`;
  await fs.mkdir(way, { recursive: true });
  await fs.rename('/a', `${way}/a`);
  await fs.rename('/b', '/a');
}

const pathOf = (bytes) => `${`/${'p'.repeat(199)}`.repeat(20)}/${'q'.repeat(bytes - 4001)}`;

test.each([
  ['a name', 255, 'ENAMETOOLONG', ({ fs }, n) => fs.writeFile(`/${'n'.repeat(n)}`, '')],
  ['a path', 4095, 'ENAMETOOLONG', ({ fs }, n) => fs.writeFile(pathOf(n), '')],
  ["a link's target", 4095, 'ENAMETOOLONG', ({ fs }, n) => fs.symlink('t'.repeat(n), `/${n}`)],
  ['a file', 2 ** 44, 'EFBIG', ({ fs }, n) => fs.writeFile('/f', '').then(() => fs.truncate('/f', n))],
  ['a key', 65_536, 'ENAMETOOLONG', ({ kv }, n) => kv.set('k'.repeat(n), 1)],
  ['a key that an agent asks for', 65_536, 'ENAMETOOLONG', (w, n) => w.agent('a').kv.get('k'.repeat(n))],
  ["an agent's tool parameters", MIB, 'EFBIG', (w, n) => w.agent('a').tools.start('t', 'p'.repeat(n - 2))],
  ['a glob', 1024, 'EINVAL', ({ fs }, n) => fs.glob('g'.repeat(n))],
  ["a glob's wildcards", 8, 'EINVAL', ({ fs }, n) => fs.glob(Array(n).fill('*').join('/'))],
  ['the wildcards in a name', 3, 'EINVAL', ({ fs }, n) => fs.glob('a*'.repeat(n))],
  ["a glob's alternatives", 64, 'EINVAL', ({ fs }, n) => fs.glob(`{${[...Array(n).keys()]}}`)],
  [
    'the links followed in a path',
    40,
    'ELOOP',
    async ({ fs }, n) => {
      await fs.writeFile(`/${n}/0`, '');
      for (let i = 1; i <= n; i++) await fs.symlink(`${i - 1}`, `/${n}/${i}`);
      await fs.stat(`/${n}/${n}`);
    },
  ],
])('%s may reach %d, and one more gives %s', async (_what, limit, code, attempt) => {
  const workspace = await open();
  expect([await outcome(attempt(workspace, limit)), await outcome(attempt(workspace, limit + 1))]).toEqual([
    'ok',
    code,
  ]);
});

test('no rename takes a tree past 2,048 levels, and one that deep can be searched, copied and removed', async () => {
  const { fs } = await open();
  await fs.writeFile('/a/f', 'text');
  for (const levels of [1000, 1000, 47]) await bury(fs, levels);
  await expect(bury(fs, 1)).rejects.toThrow('2048 levels deep at most');
  await fs.cp('/a', '/c', { recursive: true });
  await fs.rm('/a', { recursive: true });
  const [found, ...others] = await fs.glob('**/f');
  expect([found.split('/').length - 2, others]).toEqual([2048, []]);
  await fs.writeFile('/near', 'text');
  expect((await fs.grep('text')).map(({ path }) => path)).toEqual(['/near']);
});

test("a directory's path can have 16 KiB, and what the host can't name is refused before anything is written", async () => {
  const base = temporaryDirectory();
  const workspace = await open({ base, path: join(temporaryDirectory(), 'w.db') });
  const [{ fs }, name] = [workspace, 'd'.repeat(249)];
  await fs.writeFile('/a/f', 'text');
  for (let i = 0; i < 4; i++) await bury(fs, 17, name);
  await expect(bury(fs, 3, name)).rejects.toThrow('16384 bytes at most');
  for (const attempt of [() => workspace.apply(), () => workspace.export(join(temporaryDirectory(), 'out'))]) {
    const { code, message, cures } = await attempt().catch((error) => error);
    expect([code, message.length < 2500, cures[0]]).toEqual([
      'ENAMETOOLONG',
      true,
      expect.stringContaining('higher up'),
    ]);
  }
});

test('output that lies too deep for the host is left behind, and the rest is extracted', async () => {
  const workspace = await open({ channel: true, path: join(temporaryDirectory(), 'w.db') });
  const tooDeep = [`/output${'/d'.repeat(255)}/f`, `/output${pathOf(4088)}`];
  for (const path of [...tooDeep, '/output/result']) await workspace.fs.writeFile(path, 'text');
  const { files, skipped } = await workspace.extract(temporaryDirectory());
  expect(files.map(({ path }) => path)).toEqual(['/output/result']);
  expect(skipped).toEqual(expect.arrayContaining(tooDeep.map((path) => ({ path, reason: 'it lies too deep' }))));
});

test('a directory is not made past the limit through a link either', async () => {
  const { fs } = await open();
  const way = '/d'.repeat(2000);
  await fs.mkdir(way, { recursive: true });
  await fs.symlink(way, '/far');
  await fs.mkdir(`/far${'/d'.repeat(48)}`, { recursive: true });
  expect(await outcome(fs.mkdir(`/far${'/d'.repeat(49)}`))).toBe('ENAMETOOLONG');
});

test("agents' tool calls have a quota of their own, and one that has begun can always end", async () => {
  const workspace = await open({ policy: { toolCallBytes: 2000, quotas: [{ bytes: 5 }] } });
  const { tools } = workspace.agent('a');
  await workspace.fs.writeFile('/full', '12345');
  const [first, second] = [await tools.start('t', 'p'.repeat(1000)), await tools.start('t')];
  expect(await outcome(workspace.agent('b').tools.start('t', 'p'.repeat(300)))).toBe('EDQUOT');
  expect(await outcome(tools.success(first, 'r'.repeat(600)))).toBe('EDQUOT');
  await tools.success(first);
  await tools.error(second, 'e'.repeat(600));
  expect((await tools.get(second)).error).toHaveLength(256);
  expect(await outcome(workspace.tools.start('t', 'p'.repeat(5000)))).toBe('ok');
  expect(await collect(workspace.events({ denied: true }))).toMatchObject([
    { op: 'tool-call', outcome: 'quota', agent: 'b' },
    { op: 'tool-call', outcome: 'quota', agent: 'a' },
  ]);
  expect((await (await open({ channel: true })).core.accessConfig()).policy.toolCallBytes).toBe(2 ** 30);
});

test('a full log refuses agents and stops growing, until it is pruned', async () => {
  const workspace = await open({ policy: { logEvents: 20, retention: 0.001, rules: [{ glob: '.env', ops: [] }] } });
  const { fs, kv } = workspace.agent('a');
  const outcomes = [];
  for (let i = 0; i < 40; i++) outcomes.push(await outcome(i % 2 ? fs.readFile('/.env') : kv.get('k')));
  expect([...new Set(outcomes)]).toEqual(['ok', 'EACCES', 'EDQUOT']);
  expect(await collect(workspace.events())).toHaveLength(20);
  await workspace.fs.writeFile('/by-the-owner', '');
  await workspace.compact();
  expect(await outcome(kv.get('k'))).toBe('ok');
});

test('tool calls are listed latest first across pages, whatever order they were recorded in', async () => {
  const workspace = await open();
  const calls = [];
  for (let i = 0; i < 300; i++) {
    const [agent, name, at] = [i % 3 ? 'a' : 'b', i % 2 ? 'odd' : 'even', i < 150 ? 50 : (i * 37) % 101];
    calls.push({ agent, name, at, id: await workspace.agent(agent).tools.record(name, at, at) });
  }
  calls.sort((a, b) => b.at - a.at || b.id - a.id);
  const ids = (some) => some.map(({ id }) => id);
  const { tools } = workspace.agent('a');
  for (const limit of [undefined, 0, 1, 70]) {
    const expected = (keeps) => ids(calls.filter(keeps).slice(0, limit));
    expect(ids(await workspace.tools.getRecent(9, limit))).toEqual(expected(({ at }) => at > 9));
    expect(ids(await tools.getRecent(9, limit))).toEqual(expected(({ at, agent }) => at > 9 && agent === 'a'));
    expect(ids(await tools.getByName('odd', limit))).toEqual(expected((c) => c.name === 'odd' && c.agent === 'a'));
  }
});

test('a read stream notices a write whose time was put back, and outlives a rename, a chmod and a delete', async () => {
  const { fs } = await open();
  async function readDuring(...changes) {
    await fs.writeFile('/f', Buffer.alloc(4 * MIB));
    await fs.utimes('/f', 1, 1);
    for await (const _piece of fs.readStream('/f')) await changes.shift()?.();
  }
  async function disguisedWrite() {
    await fs.writeFile('/f', Buffer.alloc(4 * MIB, 1));
    await fs.utimes('/f', 1, 1);
  }
  expect(await outcome(readDuring(disguisedWrite))).toBe('ESTALE');
  expect(await outcome(readDuring(() => fs.chmod('/f', 0o600), disguisedWrite))).toBe('ESTALE');
  await readDuring(
    () => fs.rename('/f', '/g'),
    () => fs.chmod('/g', 0o700),
    () => fs.unlink('/g'),
  );
});

test("a model's arguments past their limits are refused, and a pattern that backtracks is not slow", async () => {
  const workspace = await open();
  await workspace.fs.writeFile('/f', `${'a'.repeat(5000)}!`);
  const call = (name, args) =>
    toolsFor(workspace)
      .find((tool) => tool.name === name)
      .call(args);
  const refused = [
    await call('grep', { pattern: 'a'.repeat(1001) }),
    await call('grep', { pattern: '(abcdef){1000}' }),
    await call('kv_get', { key: 'k'.repeat(4097) }),
    await call('write_file', { path: '/g', content: 'c'.repeat(4 * MIB + 1) }),
  ];
  expect(refused.map(({ text, isError }) => isError && /1000|complex|4096|4194304/.exec(text)[0])).toEqual([
    '1000',
    'complex',
    '4096',
    '4194304',
  ]);
  expect(await call('grep', { pattern: '^(a+)+$' })).toEqual({ text: '[No matches.]', isError: false });
});

test("SQLite's own limit on a value, and its lost race for a lock, are explained", async () => {
  const workspace = await open();
  await expect(workspace.sql('SELECT zeroblob(1000000001)')).rejects.toMatchObject({ code: 'EFBIG' });
  expect(explainSqliteError({ code: 'SQLITE_PROTOCOL' }, 'w.db')).toMatchObject({ code: 'EBUSY' });
});
