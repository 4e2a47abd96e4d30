import { randomBytes } from 'node:crypto';
import * as host from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';
import { checkFile } from '../../workspace/fsck/file.js';
import { LocalWorkspace } from '../../workspace/local.js';
import { PathOps } from '../paths/path-ops.js';
import { MOVES, WHITEOUTS } from '../store/tables.js';

const MIB = 2 ** 20;
const LARGE = randomBytes(24 * MIB);
const NAMES = Array.from({ length: 1500 }, (_, i) => `d${i % 7}/f${i}`);

/** `call` is a mount's request. `atStep` runs before each step that is taken for it, and may give up. */
async function setUp() {
  const scratch = temporaryDirectory();
  const [base, path] = [join(scratch, 'project'), join(scratch, 'w.db')];
  for (let i = 0; i < 7; i++) host.mkdirSync(join(base, `tree/d${i}`), { recursive: true });
  for (const name of NAMES) host.writeFileSync(join(base, 'tree', name), name);
  host.writeFileSync(join(base, 'large'), LARGE);
  const local = await LocalWorkspace.open({ path, base });
  onTestFinished(() => local.close());
  const volume = local.volume({});
  const call = (work, atStep = (_step) => false) => {
    let step = 0;
    const caller = { ...local.owner, hasGivenUp: () => atStep(++step) === true };
    return volume.transact(caller, 'grouped-write', (vfs) => work(new PathOps(vfs, caller)));
  };
  async function outcome() {
    await local.commit();
    const workspace = await Workspace.open({ path });
    const changes = await workspace.changes();
    await workspace.close();
    expect((await checkFile(path, {})).problems).toEqual([]);
    return changes;
  }
  return { base, local, call, outcome };
}

const chmod = (ops) => ops.setattr('/large', { mode: 0o600 });
const isLarge = async (ops, path = '/large') => LARGE.equals(await ops.readFile(path, Buffer.allocUnsafe));

describe("a large file's copy-up", () => {
  test('lets other calls in, which see the whole file as it was', async () => {
    const { call, outcome } = await setUp();
    const seen = [];
    const look = async (ops) => [(await ops.stat('/large')).nlink, (await ops.stat('/large')).mode, await isLarge(ops)];
    const before = await call(look);
    await call(chmod, (step) => void (step === 3 && seen.push(call(look))));
    expect(await Promise.all(seen)).toEqual([before]);
    expect(await call(look)).toEqual([1, 0o100600, true]);
    expect(await outcome()).toMatchObject([{ path: '/large' }]);
  });

  test('leaves nothing when its caller gives up, and the next one succeeds', async () => {
    const { local, call, outcome } = await setUp();
    await expect(call(chmod, (step) => step === 3)).rejects.toMatchObject({ code: 'EINTR' });
    expect(await outcome()).toEqual([]);
    expect(await local.read(() => local.store.tree.inodes.totals())).toEqual({ inodes: 1, bytesUsed: 0 });
    await call(chmod);
    expect(await call(isLarge)).toBe(true);
  });

  test('is shared by two callers, and fails if the person writes meanwhile', async () => {
    const { base, call, outcome } = await setUp();
    const edit = (step) => void (step === 3 && host.appendFileSync(join(base, 'large'), 'x'));
    await expect(call(chmod, edit)).rejects.toMatchObject({ code: 'EBUSY' });
    host.truncateSync(join(base, 'large'), LARGE.length);
    await Promise.all([call(chmod), call((ops) => ops.link('/large', '/twin'))]);
    expect([await call(isLarge), await call((ops) => isLarge(ops, '/twin'))]).toEqual([true, true]);
    expect((await outcome()).length).toBe(2);
  });

  test('is waited for by a writer that is no mount', async () => {
    const { local, call } = await setUp();
    let writing: Promise<void>;
    await call(chmod, (step) => {
      const append = (vfs) =>
        new PathOps(vfs, local.owner).writeFile('/large', Buffer.from('x'), { existing: 'append' });
      if (step === 3) writing = local.volume({}).transact(local.owner, 'write', append);
    });
    await writing;
    expect(await call((ops) => ops.stat('/large'))).toMatchObject({ mode: 0o100600, size: LARGE.length + 1 });
  });

  test('leaves nothing in a snapshot that is taken half way', async () => {
    const { local, call, outcome } = await setUp();
    const { snapshots } = local.store;
    let taking: ReturnType<typeof snapshots.take>;
    await call(chmod, (step) => {
      if (step === 3) taking = local.write(() => snapshots.take(local.owner, 'manual', {}));
    });
    const snapshot = await taking;
    await local.write(() => snapshots.restore(local.owner, snapshot));
    expect([await outcome(), await call(isLarge)]).toEqual([[], true]);
  });

  test('skips the holes of a terabyte, and is no change unless its bytes are', async () => {
    const { base, call, outcome } = await setUp();
    const file = host.openSync(join(base, 'sparse'), 'w');
    host.writeSync(file, 'data', 2 ** 39 + 5);
    host.ftruncateSync(file, 2 ** 40);
    host.closeSync(file);
    const inFile = (work) =>
      call(async (ops) => {
        const handle = await ops.vfs.open(ops.caller, (await ops.stat('/sparse')).ino, { read: true, write: true });
        await work(ops.vfs, handle);
        await ops.vfs.release(handle);
      });
    const found = Buffer.alloc(6);
    await inFile((vfs, handle) => vfs.write(handle, 2 ** 39 + 5, Buffer.from('d')));
    await inFile((vfs, handle) => vfs.read(handle, 2 ** 39 + 4, found));
    expect([found.toString(), await outcome()]).toEqual(['\0data\0', []]);
    await inFile((vfs, handle) => vfs.write(handle, 2 ** 20 * 9, Buffer.from('x')));
    expect(await outcome()).toMatchObject([{ path: '/sparse' }]);
  });
});

describe("a large directory's rename", () => {
  const rename = (ops) => ops.rename('/tree', '/moved');
  const text = (path) => async (ops) => (await ops.readFile(path, Buffer.allocUnsafe)).toString();

  test('shows nothing until it is whole, takes along what is written meanwhile, and notes each move', async () => {
    const { base, local, call, outcome } = await setUp();
    host.renameSync(join(base, 'large'), join(base, 'tree/large'));
    const others = [];
    await call(rename, (step) => {
      if (step !== 8) return;
      others.push(
        call(async (ops) => [(await ops.vfs.readdir(ops.caller, (await ops.stat('/tree/d6')).ino)).length]),
        ...NAMES.slice(0, 7).map(async (name) => {
          await call((ops) => ops.unlink(`/tree/${name}`));
          await call((ops) => ops.writeFile(`/tree/${name}`, Buffer.from('anew'), { existing: 'truncate' }));
        }),
      );
    });
    expect((await Promise.all(others))[0]).toEqual([NAMES.filter((name) => name.startsWith('d6')).length]);
    expect([await call(text('/moved/d0/f0')), await call(text('/moved/d0/f7'))]).toEqual(['anew', 'd0/f7']);
    expect(await call((ops) => isLarge(ops, '/moved/large'))).toBe(true);
    const moves = await local.read(() => local.store.rows.scan(MOVES, {}));
    expect(moves.length).toBe(NAMES.length + 9);
    expect(moves.every(({ path, source }) => path === source.replace('tree', 'moved'))).toBe(true);
    await outcome();
  });

  const traces = (local) =>
    local.read(async () => {
      const { rows, tree } = local.store;
      return [(await rows.scan(WHITEOUTS, {})).length, (await tree.inodes.totals()).bytesUsed];
    });

  test("leaves nothing but others' changes when its caller gives up", async () => {
    const { local, call, outcome } = await setUp();
    const edit = () => call((ops) => ops.writeFile('/tree/d6/f6', Buffer.from('anew'), { existing: 'truncate' }));
    await edit();
    await expect(call(rename, (step) => step === 6)).rejects.toMatchObject({ code: 'EINTR' });
    await vi.waitFor(async () => expect(await traces(local)).toEqual([0, 4]), 20_000);
    for (const name of NAMES) expect(await call(text(`/tree/${name}`))).toBe(name === 'd6/f6' ? 'anew' : name);
    expect(await outcome()).toMatchObject([{ path: '/tree/d6/f6' }]);
  });

  test('leaves nothing for the next run when the server is killed half way', async () => {
    const { local, call } = await setUp();
    const copy = join(temporaryDirectory(), 'killed.db');
    let copying: Promise<void>;
    await call(rename, (step) => {
      if (step === 6) copying = local.store.transactor.between(async () => local.file.run('VACUUM INTO ?', [copy]));
    });
    await copying;
    const next = await LocalWorkspace.open({ path: copy, isCopy: true });
    onTestFinished(() => next.close());
    expect((await traces(next))[0]).toBeGreaterThan(0);
    await next.prepareForAgents();
    expect(await traces(next)).toEqual([0, 0]);
  });
});
