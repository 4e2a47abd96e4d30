import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PathOps } from '../../src/fs/paths/path-ops.js';
import { beginUpload, commitUpload, dropExpiredUploads, findUpload } from '../../src/fs/paths/uploads.js';
import { Workspace } from '../../src/index.js';
import { PostgresDriver } from '../../src/storage/postgres/driver.js';
import { Postgres } from '../../src/storage/postgres/postgres.js';
import { startPostgres } from '../support/postgres.js';
import { collect } from '../support/temporary.js';
import { describeVfs } from '../support/vfs-suite.js';

let [server, one, other] = [];
beforeAll(async () => {
  server = await startPostgres();
  [one, other] = await Promise.all([Postgres.connect(server.url), Postgres.connect(server.url)]);
});
afterAll(async () => {
  await Promise.all([one.close(), other.close()]);
  await server.stop();
});

const open = (node, number, options = {}) =>
  Workspace.open({
    id: 'w',
    backend: { driver: new PostgresDriver(node, number), holders: node.holders() },
    ...options,
  });

async function openOnBoth(options = {}) {
  const number = await one.createWorkspace();
  const both = [await open(one, number, options), await open(other, number, options)];
  onTestFinished(() => Promise.all(both.map((each) => each.close())));
  return both;
}

describeVfs('the tree on PostgreSQL', async () => {
  const workspace = await open(one, await one.createWorkspace());
  return { core: workspace.core, close: () => workspace.close() };
});

test('two nodes that write at once lose nothing, and together never pass a quota', async () => {
  const both = await openOnBoth({ policy: { quotas: [{ prefix: '/workspace', bytes: 30 }] } });
  const outcomes = await Promise.allSettled(Array.from({ length: 40 }, (_, i) => both[i % 2].fs.appendFile('/f', 'x')));
  expect([
    outcomes.filter(({ status }) => status === 'fulfilled').length,
    (await both[0].fs.stat('/f')).size,
    (await both[1].verifyLog()).ok,
  ]).toEqual([30, 30, true]);
});

test('workspaces are apart, and keys, tool calls and snapshots work', async () => {
  const [[first, second], [stranger]] = [await openOnBoth(), await openOnBoth()];
  await first.transaction(({ fs, kv, tools }) =>
    Promise.all([fs.writeFile('/d/caf\udce9', 'old'), kv.set('nul\0key', 1), tools.start('t')]),
  );
  await first.snapshot('s');
  await second.fs.rm('/d', { recursive: true });
  await expect(
    second.kv.set(Buffer.from(crypto.getRandomValues(new Uint8Array(9000))).toString('hex'), 1),
  ).rejects.toMatchObject({ code: 'ENAMETOOLONG' });
  await second.restore('s');
  expect([
    await first.fs.readFile('/d/caf\udce9', 'utf8'),
    await second.kv.list('nul'),
    (await second.tools.getByName('t')).length,
  ]).toEqual(['old', [{ key: 'nul\0key', value: 1 }], 1]);
  expect([await stranger.fs.readdir('/'), await stranger.kv.list()]).toEqual([[], []]);
});

test('after a crash of the server, calls work again and a watcher hears of the other node', async () => {
  const [first, second] = await openOnBoth();
  await first.fs.writeFile('/before', 'kept');
  // A node that is behind at a restart can't tell that nothing was lost, and must open the workspace afresh.
  await second.fs.stat('/before');
  await server.crash();
  await expect(first.fs.writeFile('/during', '')).rejects.toMatchObject({ code: 'EAGAIN' });
  await server.start();
  await expect.poll(() => second.fs.readdir('/')).toEqual(['before']);
  const heard = second.fs
    .watch('/', { after: (await second.verifyLog()).events })
    [Symbol.asyncIterator]()
    .next();
  await first.fs.mkdir('/after');
  expect((await heard).value).toMatchObject({ op: 'mkdir', path: '/after' });
});

test('an upload reserves its quota, appears at its commit on any node, and can then be changed like any file', async () => {
  const bytes = Buffer.from(Array.from({ length: 200_000 }, (_, i) => i % 251));
  const blobs = { read: async (_key, offset, into) => into.set(bytes.subarray(offset, offset + into.length)) };
  const [first, second] = await openOnBoth({ blobs, policy: { quotas: [{ prefix: '/workspace', bytes: 300_000 }] } });
  const step = ({ core }, work) =>
    core.actor({ agent: 'a' }).transact('write', (vfs, caller) => work(core.store, new PathOps(vfs, caller)));
  const wanted = {
    path: '/f',
    size: bytes.length,
    sha256: 'given',
    mode: null,
    detail: null,
    expiresAt: Date.now() + 60_000,
  };
  await step(first, (store, ops) => beginUpload(store, ops, { ...wanted, id: 'late', expiresAt: 1 }));
  await step(first, (store, ops) => beginUpload(store, ops, { ...wanted, id: 'u' }));
  await expect(step(second, (store, ops) => beginUpload(store, ops, { ...wanted, id: 'v' }))).rejects.toMatchObject({
    code: 'EDQUOT',
  });
  expect([await second.fs.readdir('/'), (await step(second, dropExpiredUploads)).length]).toEqual([[], 1]);
  await step(second, async (store, ops) => commitUpload(store, ops, await findUpload(store, 'a', 'u'), 'key'));
  expect((await first.fs.readFile('/f')).equals(bytes)).toBe(true);
  expect(await collect(first.events({ op: 'write' }))).toMatchObject([
    { outcome: 'quota' },
    { size: 200_000, sha256: 'given' },
  ]);

  await first.snapshot('whole');
  const handle = await first.fs.open('/f');
  await handle.pwrite(70_000, Buffer.from('new'));
  await handle.truncate(150_000);
  await handle.pwrite(250_000, Buffer.from('end'));
  const expected = Buffer.concat([
    bytes.subarray(0, 70_000),
    Buffer.from('new'),
    bytes.subarray(70_003, 150_000),
    Buffer.alloc(100_000),
    Buffer.from('end'),
  ]);
  expect((await second.fs.readFile('/f')).equals(expected)).toBe(true);
  await second.fs.unlink('/f');
  const inUse = () => step(first, async (store) => [...(await store.tree.inodes.content.blobs.keysInUse())]);
  expect([await inUse(), (await (await first.at('whole')).fs.readFile('/f')).equals(bytes)]).toEqual([['key'], true]);
  await first.deleteSnapshots(['whole']);
  expect([await inUse(), (await first.status()).quotas[0].usedBytes]).toEqual([[], 0]);
});

/** Another process, whose sessions have these settings. */
async function nodeWith(settings) {
  const node = await Postgres.connect(`${server.url}&${settings}`);
  onTestFinished(() => node.close());
  return node;
}

test('writers take turns without failing on a server whose default isolation is stricter', async () => {
  const strict = await nodeWith('options=-c%20default_transaction_isolation%3Dserializable');
  const number = await strict.createWorkspace();
  const both = [await open(strict, number), await open(strict, number)];
  await Promise.all(Array.from({ length: 20 }, (_, i) => both[i % 2].fs.appendFile('/f', 'x')));
  expect((await both[0].fs.stat('/f')).size).toBe(20);
  await Promise.all(both.map((each) => each.close()));
});

test('a deadlock, a lock that times out and a standby pass, while a bad value and a missing right are explained', async () => {
  const raising = (state) => `DO $$ BEGIN RAISE SQLSTATE '${state}'; END $$`;
  const codeOf = (text, values) => one.query(text, values).catch(({ code }) => code);
  expect([
    await codeOf(raising('40P01')),
    await codeOf(raising('55P03')),
    await codeOf('BEGIN READ ONLY; DELETE FROM sluice_node'),
    await codeOf('SELECT $1::bigint', [1e30]),
    await codeOf('SELECT $1::text', ['\0']),
  ]).toEqual(['EAGAIN', 'EAGAIN', 'EAGAIN', 'EINVAL', 'EINVAL']);
  await one.query('CREATE ROLE guest LOGIN');
  await expect(Postgres.connect(server.url.replace('sluice@', 'guest@'))).rejects.toThrow('lacks a right');
});

test("removing a workspace may take longer than a statement's timeout", async () => {
  const [hasty, number] = [await nodeWith('statement_timeout=1000'), await one.createWorkspace()];
  await one.withClient(async (client) => {
    await client.query(`BEGIN; SELECT FROM sluice_workspace WHERE id = ${number} FOR UPDATE`);
    await Promise.all([hasty.deleteWorkspace(number), client.query('SELECT pg_sleep(1.5); COMMIT')]);
  });
  expect((await one.query(`SELECT FROM sluice_workspace WHERE id = ${number}`)).rows).toEqual([]);
});
