import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../support/temporary.js';
import { bundleWorker, startWorker } from '../support/workerd.js';

let script: string;
let shared: ReturnType<typeof startWorker>;

const start = (options = {}) =>
  startWorker(script, { durableObjects: { FILES: { className: 'Files', useSQLite: true } }, ...options });

function startOwn(options) {
  const worker = start(options);
  onTestFinished(() => worker.dispose().catch(() => {}));
  return worker;
}

async function run(object, step, argument?, worker = shared) {
  const body = JSON.stringify({ argument });
  const response = await worker.dispatchFetch(`http://localhost/${object}/${step}`, { method: 'POST', body });
  if (!response.ok) throw new Error(await response.text());
  const { result, error } = await response.json();
  if (error) throw Object.assign(new Error(), error);
  return result;
}

beforeAll(async () => {
  script = await bundleWorker('cloudflare-worker.ts');
  shared = start();
});
afterAll(() => shared.dispose());

test("the store's conformance suite passes in workerd", async () => {
  const names = await run('names', 'suiteNames');
  expect(names.length).toBeGreaterThanOrEqual(18);
  for (const [i, name] of names.entries()) expect(await run(`suite${i}`, 'suite', name)).toEqual([{ name }]);
});

test.each(['2024-09-23', '2026-04-01'])(
  'files, keys and tool calls work at compatibility date %s',
  async (compatibilityDate) => {
    expect(await run('faces', 'faces', undefined, startOwn({ compatibilityDate }))).toEqual({
      atOnce: [4096, 4096, [[0]]],
      event: '/a.md',
      key: { n: 1 },
      calls: [[1, 'success']],
      callOfEvent: 1,
      isCopyWhole: true,
      globbed: ['/a.md'],
      grepped: 1,
    });
  },
);

test('an agent is held to rules, quotas and approvals, and the policy is stored', async () => {
  expect(await run('rules', 'rules')).toMatchObject({
    codes: ['ok', 'EACCES', 'EDQUOT', 'ok', 'EACCES', 'EACCES'],
    refused: ['denied', 'quota', 'denied', 'denied'],
    log: { ok: true },
  });
});

test("a channel's agent writes its output, and not its input", async () => {
  expect(await run('channel', 'channel')).toEqual(['ok', 'EACCES']);
});

test('a snapshot brings files and keys back', async () => {
  expect(await run('snapshots', 'snapshots')).toEqual([true, 1]);
});

const NANOSECONDS = ['rdev', 'atime_nsec', 'mtime_nsec', 'ctime_nsec'];
test.each([
  ['0.4', []],
  ['0.2', NANOSECONDS],
  ['0.0', [...NANOSECONDS, 'nlink']],
])(
  "an object that AgentFS filled opens whole at schema %s, and the application's tables stay",
  async (name, dropped) => {
    const { found, before, after, back, key } = await run(`adopt${name}`, 'adopt', dropped);
    expect(found).toEqual([['big', 'docs', 'empty', 'link'], 'theirs', '', true, 1]);
    expect([back, key]).toEqual(['ours', 1]);
    expect(after).toEqual(before);
  },
);

test.each([10, 9e6])(
  "a failed transaction of %d bytes takes back its own writes, and none of the application's",
  async (size) => {
    expect(await run(`failure${size}`, 'failure', size)).toEqual(['on purpose', 'old', [], [[500]]]);
  },
);

test('concurrent requests, each with its own AgentFS, lose no update', async () => {
  await Promise.all(Array.from({ length: 30 }, () => run('count', 'increment')));
  const lines = Array.from({ length: 30 }, (_, i) => `${i + 1}\n`).join('');
  expect(await run('count', 'call', ['readFile', '/log/lines', 'utf8'])).toBe(lines);
});

test('calls work inside blockConcurrencyWhile, also behind one that began outside it', async () => {
  expect(await run('blocked', 'blocked')).toEqual(['early']);
});

test('a value past 2 MB and a full object are refused, and the old contents stay', async () => {
  expect(await run('limits', 'limits')).toEqual(['EFBIG', 'old', ['ENOSPC', 'ENOSPC'], 'old']);
});

test('a transaction that catches the refusal of a large value saves nothing, whichever call it came from', async () => {
  for (const [size, reads] of [[5e6, 0], ...Array.from({ length: 15 }, (_, reads) => [3e6, reads])])
    expect(await run('caught', 'caughtInTransaction', [size, reads]), `${reads}`).toEqual(['EFBIG', []]);
});

test('an unknown option, or a policy that is no object, is refused and leaves the stored policy', async () => {
  const [TYPE, BAD] = ['ERR_INVALID_ARG_TYPE', 'bad-policy'];
  expect(await run('options', 'badOptions')).toEqual([TYPE, TYPE, BAD, BAD, BAD, 'EACCES']);
});

test('after deleteAll the old workspace is closed, and a new one is empty', async () => {
  expect(await run('wiped', 'afterDeleteAll')).toEqual(['closed', []]);
});

test('an object that is reset in a transaction keeps the old contents', async () => {
  await run('reset', 'call', ['writeFile', '/kept', 'kept']);
  await expect(run('reset', 'dieInTransaction')).rejects.toThrow('on purpose');
  expect(await run('reset', 'call', ['readFile', '/kept', 'utf8'])).toBe('kept');
});

test('files survive a restart, which clears away a half-written stream', async () => {
  const options = { durableObjectsPersist: temporaryDirectory() };
  const first = startOwn(options);
  expect((await run('o', 'beginStream', undefined, first)).inodes).toBe(3);
  await first.dispose();
  const second = startOwn(options);
  expect(await run('o', 'call', ['statfs'], second)).toEqual({ inodes: 2, bytesUsed: 4 });
  expect(await run('o', 'call', ['readFile', '/kept', 'utf8'], second)).toBe('kept');
});

test('a wrong set-up is named, with its cure', async () => {
  await expect(run('bad', 'create', {})).rejects.toThrow('ctx.storage');
  await expect(run('bad', 'badPolicy')).rejects.toThrow(/ops|fly/);
  await expect(run('o', 'create', undefined, startOwn({ compatibilityFlags: [] }))).rejects.toThrow('nodejs_compat');
  await expect(run('o', 'create', undefined, startOwn({ durableObjects: { FILES: 'Files' } }))).rejects.toMatchObject({
    cures: [expect.stringContaining('new_sqlite_classes')],
  });
});
