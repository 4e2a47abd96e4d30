// What this machine's kernel can't be made to send: older versions' requests, other users' and broken ones.
import { writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FUSE_NO_OPENDIR_SUPPORT, FUSE_NOTIFY_INVAL_ENTRY, Opcode } from '../../dist/mount/fuse/protocol.js';
import { LocalWorkspace } from '../../dist/workspace/local.js';
import { entriesOf, FakeKernel, pack } from '../../torture/fuzz/fuse-kernel.js';
import { temporaryDirectory } from '../support/temporary.js';

const { EACCES, EBADF, EINVAL, EIO, ENOSYS, ENOTTY } = constants.errno;
const [ROOT, STRANGER, O_RDONLY, O_RDWR] = [1n, 54_321, 0, 2];

async function served({ minor = 38, flags = 2 ** 32 - 1, base, ...options } = {}) {
  const local = await LocalWorkspace.open({ path: ':memory:', base });
  const volume = local.volume({ agent: 'tester' });
  const kernel = new FakeKernel(volume, options);
  onTestFinished(() => kernel.close().finally(() => local.close()));
  const send = (kind, node, fields, uid) => kernel.send(Opcode[kind], node, pack(fields), uid);
  const errno = async (...request) => (await send(...request)).errno;
  async function create(name, mode = 0o644, access = O_RDWR) {
    const { body } = await send('CREATE', ROOT, [access, 0o100000 | mode, 0, 0, name]);
    return { node: body.readBigUInt64LE(0), handle: kernel.handles.at(-1) };
  }
  const agreed = (await send('INIT', 0n, [7, minor, 131_072, flags])).body;
  return { local, volume, kernel, send, errno, create, agreed };
}

test('the version agreed is the lower one', async () => {
  for (const [minor, expected] of [
    [27, 27],
    [45, 38],
  ])
    expect((await served({ minor })).agreed.readUInt32LE(4)).toBe(expected);
});

test('directories open on a kernel that cannot do without OPENDIR', async () => {
  const [old, current] = [await served({ minor: 27, flags: FUSE_NO_OPENDIR_SUPPORT - 1 }), await served()];
  expect([await old.errno('OPENDIR', ROOT, [0, 0]), await old.errno('RELEASEDIR', ROOT, [0n, 0, 0, 0n])]).toEqual([
    0, 0,
  ]);
  expect(await current.errno('OPENDIR', ROOT, [0, 0])).toBe(ENOSYS);
});

test('with allowRoot a stranger cannot open a directory, whose listing the kernel may have kept', async () => {
  const { errno } = await served({ allowRoot: true });
  expect([await errno('OPENDIR', ROOT, [0, 0]), await errno('OPENDIR', ROOT, [0, 0], STRANGER)]).toEqual([0, EACCES]);
});

test.each([
  [31, 1n, ['file']],
  [38, 3600n, ['directory', 'file']],
])(
  "on protocol 7.%i a directory's entry lasts %i s, and a change of everything drops %j",
  async (minor, seconds, names) => {
    const { kernel, send, create } = await served({ minor });
    expect((await send('MKDIR', ROOT, [0o755, 0, 'directory'])).body.readBigUInt64LE(16)).toBe(seconds);
    await create('file');
    kernel.server.session.cache.invalidate('everything');
    while (kernel.notifications.length < names.length + 3) await send('STATFS', ROOT, []);
    const dropped = kernel.notifications.filter(({ code }) => code === FUSE_NOTIFY_INVAL_ENTRY);
    expect(dropped.map(({ body }) => String(body.subarray(16, -1)))).toEqual(names);
  },
);

test('ENOSYS is never the answer to an ioctl, nor to an open that fails', async () => {
  const { volume, errno, create } = await served();
  const { node, handle } = await create('file');
  expect(await errno('IOCTL', node, [handle, 0, 0x5401, 0n, 0, 0])).toBe(ENOTTY);
  vi.spyOn(volume, 'transact').mockRejectedValueOnce(Object.assign(new Error('from the host'), { code: 'ENOSYS' }));
  expect(await errno('OPEN', node, [O_RDONLY, 0])).toBe(EIO);
});

test('a request that is cut short is refused, and one that takes no reply is passed over', async () => {
  const { send, errno, create } = await served();
  const { node, handle } = await create('file');
  await send('BATCH_FORGET', 0n, [2 ** 32 - 1, 0]);
  await send('FORGET', node, []);
  expect(await errno('WRITE', node, [handle, 0n, 100, 0, 0n, 0, 0, 'short'])).toBe(EINVAL);
  expect(await errno('MKDIR', ROOT, [0o755, 0, Buffer.from('unended')])).toBe(EINVAL);
  expect(await errno('SETATTR', node, [1])).toBe(EINVAL);
});

test("a read far past the end of a project's file gives nothing", async () => {
  const base = temporaryDirectory();
  writeFileSync(`${base}/file`, 'text');
  const { kernel, send } = await served({ base });
  const node = (await send('LOOKUP', ROOT, ['file'])).body.readBigUInt64LE(0);
  await send('OPEN', node, [O_RDONLY, 0]);
  const { errno, body } = await send('READ', node, [kernel.handles[0], 2n ** 62n, 1, 0, 0n, 0, 0]);
  expect([errno, body.length]).toEqual([0, 0]);
});

test('a handle does only what it was opened for', async () => {
  const { errno, create } = await served();
  const { node, handle } = await create('file', 0o644, O_RDONLY);
  expect(await errno('WRITE', node, [handle, 0n, 2, 0, 0n, 0, 0, 'x'])).toBe(EBADF);
});

test.each([
  [0, '6777'],
  [STRANGER, '777'],
])('after fallocate by user %i, a setuid file has mode %s', async (uid, mode) => {
  const { send, create } = await served();
  const { node, handle } = await create('file', 0o6777);
  await send('FALLOCATE', node, [handle, 0n, 100n, 0, 0], uid);
  expect(((await send('GETATTR', node, [0, 0, 0n])).body.readUInt32LE(76) & 0o7777).toString(8)).toBe(mode);
});

test('a name that is too long for the kernel leaves the rest of a listing whole', async () => {
  const { local, send, create } = await served();
  const { node } = await create('short');
  const { transactor, tree } = local.store;
  await transactor.run('write', async () => tree.entries.add(1, 'n'.repeat(5000), await tree.inodes.get(Number(node))));
  await create('other');
  const { body } = await send('READDIR', ROOT, [0n, 0n, 65_536, 0, 0n, 0, 0]);
  expect([...entriesOf(body)].map(({ name }) => String(name)).sort()).toEqual(['.', '..', 'other', 'short']);
});
