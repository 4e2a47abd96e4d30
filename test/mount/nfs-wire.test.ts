// To fuzz for longer, and from another seed: npm run torture -- fuzz --only nfs
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Dispatcher } from '../../src/mount/nfs/dispatch.js';
import { Handles } from '../../src/mount/nfs/handles.js';
import { MOUNT_PROGRAM, NFS_PROGRAM, Nfs } from '../../src/mount/nfs/protocol.js';
import { MAX_RECORD, RecordReader } from '../../src/mount/nfs/records.js';
import { parseCall } from '../../src/mount/nfs/rpc.js';
import { Session } from '../../src/mount/nfs/session.js';
import { Malformed } from '../../src/mount/nfs/xdr.js';
import { checkStore } from '../../src/workspace/fsck/store.js';
import { callRecord, connectNfs, sattr } from '../support/nfs-client.js';
import { failure, servedWorkspace } from '../support/nfs-workspace.js';

const PROPERTIES = 3;
const FUZZ_MS = (1000 * Number(process.env.SLUICE_FUZZ_SECONDS ?? 0)) / PROPERTIES;
const TIMEOUT_MS = FUZZ_MS + 120_000;
function reporter(run) {
  if (run.failed) throw new Error(fc.defaultReportMessage(run), { cause: run.errorInstance });
  console.log(`${run.numRuns} cases`);
}
const runs = (numRuns) => ({
  seed: Number(process.env.SLUICE_FUZZ_SEED ?? 1813),
  ...(FUZZ_MS > 0 ? { numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: FUZZ_MS, reporter } : { numRuns }),
});

const mark = (length, isLast = true) =>
  Buffer.from((length + (isLast ? 2 ** 31 : 0)).toString(16).padStart(8, '0'), 'hex');
const bytes = (maxLength) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
const words = (xdr) => Array.from({ length: xdr.rest.length / 4 }, () => xdr.u32());

test('records come out whole, however they are cut into fragments and pieces', { timeout: TIMEOUT_MS }, () => {
  const records = fc.array(fc.array(bytes(40), { minLength: 1, maxLength: 4 }));
  const property = fc.property(records, fc.integer({ min: 1, max: 60 }), (fragmented, step) => {
    const stream = Buffer.concat(
      fragmented.flatMap((parts) => parts.flatMap((part, i) => [mark(part.length, i === parts.length - 1), part])),
    );
    const [reader, found] = [new RecordReader(), []];
    for (let at = 0; at < stream.length; at += step) found.push(...reader.take(stream.subarray(at, at + step)));
    expect(found).toEqual(fragmented.map((parts) => Buffer.concat(parts)));
  });
  fc.assert(property, runs(300));
});

test('any stream is either parsed or called malformed', { timeout: TIMEOUT_MS }, () => {
  const call = callRecord(Nfs.NULL, []);
  const damaged = fc
    .tuple(fc.nat(call.length - 1), fc.nat(255))
    .map(([at, byte]) => Buffer.from(call).fill(byte, at, at + 1));
  const piece = fc.oneof(
    damaged,
    bytes(64),
    bytes(64).map((body) => Buffer.concat([mark(body.length), body])),
  );
  const property = fc.property(fc.array(piece), (pieces) => {
    const reader = new RecordReader();
    try {
      for (const each of pieces) for (const record of reader.take(each)) parseCall(record);
    } catch (error) {
      expect(error).toBeInstanceOf(Malformed);
    }
  });
  fc.assert(property, runs(2000));
});

test('any arguments get a status or are called malformed, and never cause a fault', {
  timeout: TIMEOUT_MS,
}, async () => {
  const { nfs, root, local, faults } = await servedWorkspace({
    files: { 'd/f': 'text' },
    policy: { quotas: [{ prefix: '/workspace', inodes: 200 }] },
  });
  const [directory, file] = [await nfs.lookup(root, 'd'), await nfs.walk(root, 'd/f')];
  const handles = await local.store.transactor.run('read', () => Handles.load(local.store, '/'));
  const served = { volume: local.volume({ agent: 'fuzz' }), workspace: local };
  const session = new Session(served, handles, {
    exportPath: '/',
    agent: 'fuzz',
    onFault: (error) => faults.push(error),
  });
  const dispatcher = new Dispatcher(session);

  const word = fc.oneof(fc.nat(7), fc.constantFrom(0o777, 4096, 2 ** 31, 2 ** 32 - 1), fc.nat(2 ** 32 - 1));
  const [long, handle] = [fc.tuple(fc.oneof(fc.constant(0), word), word), fc.constantFrom(root, directory, file)];
  const name = fc.oneof(fc.constantFrom('a', 'b', 'c', '.', '..'), bytes(6));
  const maybe = (value) => fc.oneof(fc.constant(0), fc.tuple(fc.constant(1), value));
  const time = fc.oneof(fc.nat(1), fc.tuple(fc.constant(2), word, word));
  const wanted = fc.oneof(
    fc.constant(sattr()),
    fc.tuple(maybe(word), maybe(word), maybe(word), maybe(long), time, time),
  );
  const shapes = [
    [Nfs.SETATTR, handle, wanted, maybe(long)],
    [Nfs.WRITE, handle, long, fc.nat(4), fc.nat(2), bytes(16)],
    [Nfs.CREATE, handle, name, fc.nat(2), wanted],
    [Nfs.MKNOD, handle, name, fc.nat(8), wanted, long],
    [Nfs.LINK, handle, handle, name],
    [Nfs.RENAME, handle, name, handle, name],
    ...[Nfs.MKDIR, Nfs.SYMLINK].map((procedure) => [procedure, handle, name, wanted, name]),
    ...[Nfs.LOOKUP, Nfs.REMOVE, Nfs.RMDIR].map((procedure) => [procedure, handle, name]),
    [fc.nat(22), handle, long, long, word, word],
    [fc.nat(22), fc.array(fc.oneof(word, handle, name))],
  ].map(([procedure, ...args]) =>
    fc.tuple(typeof procedure === 'number' ? fc.constant(procedure) : procedure, ...args),
  );
  const header = fc.record({
    uid: fc.constantFrom(0, 0, 1000, 2 ** 32 - 1),
    program: fc.constantFrom(...Array(9).fill(NFS_PROGRAM), MOUNT_PROGRAM),
  });
  const outcomes = new Set();
  const property = fc.asyncProperty(fc.oneof(...shapes), header, async ([procedure, ...args], options) => {
    const call = parseCall(callRecord(procedure, args, options).subarray(4));
    const reply = await dispatcher.answer('fuzz', call).catch((error) => void expect(error).toBeInstanceOf(Malformed));
    if (reply) expect([reply.readUInt32BE(4), reply.length % 4]).toEqual([call.xid, 0]);
    outcomes.add(reply && reply.length > 28 ? reply.readUInt32BE(28) : 'malformed');
    expect(faults).toEqual([]);
  });
  await fc.assert(property, runs(2000)).finally(() => session.files.close());
  expect((await checkStore(local.store, {})).problems).toEqual([]);
  expect([...outcomes]).toEqual(expect.arrayContaining([0, 2, 13, 17, 22, 'malformed']));
});

test.each([
  ['an oversized record', mark(MAX_RECORD + 1)],
  ['fragments that add up to too much', Buffer.concat([mark(MAX_RECORD, false), Buffer.alloc(MAX_RECORD), mark(1)])],
  ['endless empty fragments', Buffer.alloc(8192)],
  ['a record that is not a call', Buffer.concat([mark(40), Buffer.alloc(40, 1)])],
  ['arguments that end too soon', callRecord(Nfs.LOOKUP, [64])],
  ['another protocol', Buffer.from('GET / HTTP/1.1\r\n\r\n')],
])('%s closes that connection alone', async (_what, stream) => {
  const { nfs, root, server, faults } = await servedWorkspace();
  const other = await connectNfs(server.port);
  other.socket.write(stream);
  await other.closed;
  expect([await failure(nfs.getattr(root)), faults]).toEqual(['OK', []]);
});

test('an unknown program, version, procedure or flavor gets the answer that RPC has for it', async () => {
  const { nfs } = await servedWorkspace();
  const calls = [[0, { program: 100_227 }], [0, { version: 4 }], [22], [0, { flavor: 6 }]];
  const replies = await Promise.all(calls.map(([procedure, options]) => nfs.send(callRecord(procedure, [], options))));
  expect(replies.map(words).map(String)).toEqual(['0,0,0,1', '0,0,0,2,3,3', '0,0,0,3', '1,1,5']);
});

test('a client that reads no replies is no longer served, and loses nothing', async () => {
  const { nfs, root, server } = await servedWorkspace();
  const { handle } = await nfs.create(root, 'holes', { size: 2n ** 20n });
  const greedy = await connectNfs(server.port);
  greedy.socket.pause();
  const reads = Array.from({ length: 100 }, () => greedy.call(Nfs.READ, [handle, 0n, 2 ** 20]));
  const last = greedy.create(root, 'last');
  for (let i = 0; i < 200; i++) expect(await failure(nfs.lookup(root, 'last'))).toBe('ENOENT');
  greedy.socket.resume();
  await Promise.all([...reads, last]);
  expect(await failure(nfs.lookup(root, 'last'))).toBe('OK');
});
