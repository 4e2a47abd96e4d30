import { linkSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { keepsChanging } from '../../src/fs/overlay/steady-read.js';
import { Access3, MOUNT_PROGRAM, Mount, Nfs } from '../../src/mount/nfs/protocol.js';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { connectNfs, postOp } from '../support/nfs-client.js';
import { failure, servedWorkspace } from '../support/nfs-workspace.js';

const EVERY_OP = ['read', 'write', 'create', 'delete', 'list'];
const [UNCHECKED, FILE_SYNC] = [0, 2];
const SOON = { timeout: 30_000 };

describe('procedures', () => {
  test('every kind of node is made, described and removed', async () => {
    const { nfs, root } = await servedWorkspace();
    const directory = await nfs.mkdir(root, 'd', { mode: 0o750 });
    const file = await nfs.create(directory.handle, 'f', { mode: 0o640, mtime: 1000 });
    const link = await nfs.symlink(root, 'l', 'd/f');
    expect([
      directory,
      file,
      link,
      await nfs.mknod(root, 'p', 7),
      await nfs.mknod(root, 'c', 4, [300, 70_000]),
    ]).toMatchObject(
      [
        { type: 2, mode: 0o750 },
        { type: 1, mode: 0o640, mtime: '1000.0' },
        { type: 5 },
        { type: 7 },
        { type: 4, rdev: [300, 70_000] },
      ].map((attr) => ({ attr })),
    );
    expect(await nfs.readlink(link.handle)).toBe('d/f');
    expect(await nfs.link(file.handle, root, 'h')).toMatchObject({ nlink: 2 });
    expect(await nfs.lookup(directory.handle, '..')).toEqual(root);
    const wrong = [
      nfs.rmdir(root, 'd'),
      nfs.remove(root, 'd'),
      nfs.read(directory.handle),
      nfs.lookup(file.handle, 'x'),
      nfs.mknod(root, 'r', 1),
      nfs.create(root, 'a/b'),
      nfs.lookup(root, ''),
      nfs.mkdir(root, '..'),
      nfs.remove(directory.handle, '..'),
      nfs.create(root, 'n'.repeat(256)),
      nfs.write(file.handle, 'x', 2 ** 50),
    ];
    expect(String(await Promise.all(wrong.map(failure)))).toBe(
      'ENOTEMPTY,EISDIR,EINVAL,ENOTDIR,BADTYPE,EACCES,EACCES,EEXIST,EINVAL,ENAMETOOLONG,EFBIG',
    );
    await nfs.remove(directory.handle, 'f');
    await nfs.rmdir(root, 'd');
    await nfs.remove(root, 'h');
    expect(await failure(nfs.getattr(file.handle))).toBe('ESTALE');
    expect(await nfs.call(Nfs.PATHCONF, [root], (xdr) => postOp(xdr) && [xdr.u32(), xdr.u32()])).toEqual([65_000, 255]);
  });

  test('a change reports the attributes before and after it, and a guard that is out of date stops it', async () => {
    const { nfs, root } = await servedWorkspace();
    const old = await nfs.getattr(root);
    const { handle, attr, directory } = await nfs.create(root, 'f');
    expect(directory).toEqual({
      before: { size: 0, mtime: old.mtime, ctime: old.ctime },
      after: await nfs.getattr(root),
    });
    const written = await nfs.write(handle, 'hello');
    expect(written).toMatchObject({ before: { size: 0, ctime: attr.ctime }, after: { size: 5 }, count: 5 });
    const guard = ({ ctime }) => [1, ctime.split('.').map(Number)];
    expect(await failure(nfs.setattr(handle, { size: 2n }, guard(attr)))).toBe('NOT_SYNC');
    await nfs.setattr(handle, { size: 2n }, guard(written.after));
    expect(await nfs.read(handle)).toBe('he');
  });

  test('an exclusive create succeeds again only with its own verifier, and an unchecked one empties the file', async () => {
    const served = await servedWorkspace();
    const { handle } = await served.nfs.createExclusive(served.root, 'lock', [7, 0xffff_ffff]);
    const nfs = await served.restart();
    expect(await nfs.createExclusive(served.root, 'lock', [7, 0xffff_ffff])).toMatchObject({ handle });
    expect(await failure(nfs.createExclusive(served.root, 'lock', [8, 0xffff_ffff]))).toBe('EEXIST');
    expect(await failure(nfs.create(served.root, 'lock'))).toBe('EEXIST');
    await nfs.write(handle, 'text');
    expect(await nfs.create(served.root, 'lock', { size: 0n }, UNCHECKED)).toMatchObject({ handle, attr: { size: 0 } });
  });

  test.each(['readdir', 'readdirplus'])(
    '%s gives each lasting name once, across changes and a restart',
    async (list) => {
      const names = Array.from({ length: 120 }, (_, i) => `file-${i}`);
      const served = await servedWorkspace({ files: Object.fromEntries(names.map((name) => [name, ''])) });
      const seen = [];
      for (let cookie = 0, turn = 0, isLast = false; !isLast; turn++) {
        const page = await served.nfs[list](served.root, cookie, 1024);
        seen.push(...page.entries.map(({ name }) => name));
        ({ isLast } = page);
        cookie = page.entries.at(-1)?.cookie;
        if (!isLast) await served.nfs.remove(served.root, seen.at(-1));
        await served.nfs.create(served.root, `new-${turn}`);
        if (turn === 1) await served.restart();
      }
      expect(seen.filter((name) => !name.startsWith('new-')).sort()).toEqual(['.', '..', ...names].sort());
      expect(await failure(served.nfs[list](served.root, 0, 110))).toBe('TOOSMALL');
    },
  );

  test('a retransmitted call gets its first reply, also on a new connection', async () => {
    const { nfs, root, server } = await servedWorkspace();
    await nfs.create(root, 'f');
    const first = await nfs.as({ xid: 2 ** 31 }).remove(root, 'f');
    await nfs.create(root, 'f');
    expect(await (await connectNfs(server.port)).as({ xid: 2 ** 31 }).remove(root, 'f')).toEqual(first);
    expect(await failure(nfs.lookup(root, 'f'))).toBe('OK');
  });

  test("the person's new file changes the times of a directory that the agent has changed too", async () => {
    const { nfs, root, base } = await servedWorkspace({ files: { 'd/a': '' } });
    const directory = await nfs.lookup(root, 'd');
    const { after } = (await nfs.create(directory, 'mine')).directory;
    let count = 0;
    const timeAfterEdit = async () => {
      writeFileSync(join(base, `d/theirs-${count++}`), '');
      return (await nfs.getattr(directory)).mtime;
    };
    await expect.poll(timeAfterEdit, SOON).not.toBe(after.mtime);
  });
});

describe('permissions', () => {
  test('an owner writes a file that it created read-only, and others go by the mode', async () => {
    const { nfs, root } = await servedWorkspace();
    const shared = (await nfs.mkdir(root, 'shared', { mode: 0o1777 })).handle;
    const [owner, member, other] = [{ uid: 1000 }, { uid: 1001, groups: [1000] }, { uid: 1002 }].map(nfs.as);
    const { handle } = await owner.create(shared, 'object', { mode: 0o440 });
    await owner.write(handle, 'data');
    expect([await owner.access(handle), await other.access(handle)]).toEqual([Access3.READ, 0]);
    expect(await member.read(handle)).toBe('data');
    const refused = [
      other.read(handle),
      member.write(handle, 'x'),
      member.setattr(handle, { size: 0n }),
      other.create(root, 'f'),
      other.setattr(handle, { mode: 0o777 }),
      owner.setattr(handle, { uid: 0 }),
      other.remove(shared, 'object'),
      owner.mknod(shared, 'disk', 3, [8, 0]),
    ];
    expect(await Promise.all(refused.map(failure))).toEqual([...Array(4).fill('EACCES'), ...Array(4).fill('EPERM')]);
    await owner.setattr(handle, { mode: 0o4777 });
    expect((await other.write(handle, 'x')).after.mode).toBe(0o777);
  });

  test('a secret export is not listed, and neither another path nor a handle from another export reaches it', async () => {
    const served = await servedWorkspace();
    const nfs = await served.restart({ exportPath: '/s3cret' });
    for (const procedure of [Mount.EXPORT, Mount.DUMP]) {
      const list = await nfs.call(procedure, [], ({ rest }) => [...rest], {
        program: MOUNT_PROGRAM,
        hasNoStatus: true,
      });
      expect(list).toEqual([0, 0, 0, 0]);
    }
    const paths = ['/', '', '/s3cre', '/s3cret/..', '/s3cret'];
    expect(await Promise.all(paths.map((path) => failure(nfs.mount(path))))).toEqual([
      ...Array(4).fill('ENOENT'),
      'OK',
    ]);
    expect(await failure(nfs.getattr(served.root))).toBe('ESTALE');
  });

  test('a file that is being read is refused once the host links a hidden name to it', async () => {
    const policy = { rules: [{ glob: '.env', ops: [] }] };
    const { nfs, root, base } = await servedWorkspace({ files: { a: 'text' }, policy });
    const handle = await nfs.lookup(root, 'a');
    expect(await failure(nfs.read(handle))).toBe('OK');
    linkSync(join(base, 'a'), join(base, '.env'));
    expect(await failure(nfs.read(handle))).toBe('EACCES');
  });

  test('a client that is not on the list is turned away, and the person is told', async () => {
    const served = await servedWorkspace();
    const onNotice = vi.fn();
    const stranger = await served.restart({ allow: ['192.0.2.0/24'], onNotice });
    expect(await failure(stranger.mount())).toBe('closed');
    expect(onNotice.mock.calls).toEqual([[expect.stringContaining('127.0.0.1 is not an allowed client')]]);
    expect(await failure((await served.restart({ allow: ['192.0.2.1', '127.0.0.0/30'] })).mount())).toBe('OK');
  });
});

describe('handles', () => {
  const deep = (depth) => `${'d/'.repeat(depth)}f`;

  test('a handle with any bit changed names nothing', async () => {
    const { nfs, root } = await servedWorkspace({ files: { a: '' } });
    const handle = await nfs.lookup(root, 'a');
    const forged = [...handle.keys()].map((at) => handle.map((byte, i) => (i === at ? byte ^ 1 : byte)));
    expect(new Set(await Promise.all(forged.map((each) => failure(nfs.getattr(each)))))).toEqual(new Set(['ESTALE']));
    expect(await failure(nfs.getattr(handle.subarray(0, 8)))).toBe('BADHANDLE');
  });

  test('a handle stays the same through copy-up, links, renames and restarts', async () => {
    const served = await servedWorkspace({ files: { 'a/b/c': 'c', 'a/e': 'e', f: 'f' } });
    const { root } = served;
    const handles = await Promise.all(['a', 'a/b/c', 'a/e', 'f'].map((path) => served.nfs.walk(root, path)));
    await served.nfs.write(handles[2], 'E');
    await served.nfs.rename(root, 'a', root, 'z');
    await served.nfs.rename(root, 'z', root, 'y');
    await served.nfs.link(handles[3], root, 'g');
    await served.nfs.remove(root, 'f');
    const nfs = await served.restart();
    expect(await Promise.all(['y', 'y/b/c', 'y/e', 'g'].map((path) => nfs.walk(root, path)))).toEqual(handles);
    expect(await Promise.all(handles.slice(1).map((handle) => nfs.read(handle)))).toEqual(['c', 'E', 'f']);
  });

  test("the project's files are found again after a restart, at any depth, unless they were replaced", async () => {
    const paths = [0, 18, 19, 38, 60].map(deep);
    const served = await servedWorkspace({
      files: Object.fromEntries([...paths, 'gone', 'old', 'new'].map((path) => [path, path])),
    });
    const handles = await Promise.all([...paths, 'gone', 'old'].map((path) => served.nfs.walk(served.root, path)));
    rmSync(join(served.base, 'gone'));
    renameSync(join(served.base, 'new'), join(served.base, 'old'));
    const nfs = await served.restart();
    const read = await Promise.all(handles.map((handle) => nfs.read(handle).catch(({ code }) => code)));
    expect(read).toEqual([...paths, 'ESTALE', 'ESTALE']);
  });

  test('only so many project entries stay in memory, and the others still answer', async () => {
    const files = Object.fromEntries(Array.from({ length: 100 }, (_, i) => [`d/${i}`, '']));
    const { nfs, root, local } = await servedWorkspace({ files, serving: { nodesKept: 10 } });
    const { entries } = await nfs.readdirplus(await nfs.lookup(root, 'd'), 0, 65_536);
    for (const { handle, ino } of entries) expect(await nfs.getattr(handle)).toMatchObject({ ino });
    expect(entries).toHaveLength(102);
    expect(entries.filter(({ ino }) => local.layers.nodes.get(ino)).length).toBeLessThanOrEqual(11);
  });

  test('a handle never comes to name another file, after a removal or a restore', async () => {
    const served = await servedWorkspace();
    const snapshot = await served.owner.snapshot();
    const [removed, undone] = [await served.nfs.create(served.root, 'a'), await served.nfs.create(served.root, 'b')];
    await served.nfs.remove(served.root, 'a');
    await served.stop();
    await served.owner.restore(snapshot.id);
    const nfs = await served.start();
    for (const name of ['a', 'b']) await nfs.create(served.root, name);
    for (const { handle } of [removed, undone]) expect(await failure(nfs.getattr(handle))).toBe('ESTALE');
  });

  test('a handle gives nothing once its file has moved behind a rule, or a new policy hides it', async () => {
    const { nfs, root, owner, path } = await servedWorkspace({ policy: { rules: [{ glob: '*.key', ops: [] }] } });
    const [moved, link] = [(await nfs.create(root, 'a')).handle, (await nfs.symlink(root, 'l', 'target')).handle];
    const kept = (await nfs.create(root, 'kept')).handle;
    await nfs.write(kept, 'text', 0, FILE_SYNC);
    await owner.fs.rename('/a', '/a.key');
    const rules = [
      { glob: '*.key', ops: [] },
      { glob: 'l', ops: [] },
      { glob: 'kept', ops: ['read'] },
    ];
    await (await Workspace.open({ path, policy: { rules } })).close();
    await expect.poll(() => failure(nfs.readlink(link)), SOON).toBe('EACCES');
    const attempts = [nfs.getattr(moved), nfs.read(moved), nfs.write(moved, 'x'), nfs.write(kept, 'x')];
    expect(await Promise.all(attempts.map(failure))).toEqual(Array(4).fill('EACCES'));
    expect(await nfs.read(kept)).toBe('text');
  });

  test('a listing that is under way is held to a new policy, and to where its directory is now', async () => {
    const rules = [{ prefix: '/workspace', ops: EVERY_OP }];
    const files = Object.fromEntries([...'abcdefgh'].map((name) => [`d/${name}`, '']));
    const { nfs, root, owner, path } = await servedWorkspace({ files, policy: { rules } });
    const directory = await nfs.lookup(root, 'd');
    const [hidden, ...rest] = (await nfs.readdir(directory)).entries.slice(2);
    rules.push({ glob: hidden.name, ops: [] }, { prefix: '/workspace/unlisted', ops: ['read'] });
    await (await Workspace.open({ path, policy: { rules } })).close();
    await expect.poll(() => failure(nfs.lookup(directory, hidden.name)), SOON).toBe('EACCES');
    expect((await nfs.readdir(directory, hidden.cookie - 1)).entries).toEqual(rest);
    await owner.fs.rename('/d', '/unlisted');
    await expect.poll(() => failure(nfs.readdir(directory, hidden.cookie)), SOON).toBe('EACCES');
  });
});

describe('the gate', () => {
  test('many reads and writes of a file are one open and one write, before its rename', async () => {
    const { nfs, root, log } = await servedWorkspace({ files: { old: 'abcdef' } });
    const [old, { handle }] = [await nfs.lookup(root, 'old'), await nfs.create(root, 'draft')];
    await Promise.all([0, 1, 2].flatMap((i) => [nfs.write(handle, 'x', i), nfs.read(old, i, 1)]));
    await nfs.rename(root, 'draft', root, 'final');
    await nfs.setattr(old, { size: 0n });
    await nfs.write(old, 'new', 0, FILE_SYNC);
    await expect
      .poll(log, SOON)
      .toEqual(
        ['create /draft', 'open /old', 'write /draft', 'rename /draft', 'open /old', 'write /old'].map(
          (event) => `ok ${event}`,
        ),
      );
  });

  test('a file with unstable writes stays open until their commit, while an idle one is closed', async () => {
    const { nfs, root, log } = await servedWorkspace();
    const { handle } = await nfs.create(root, 'slow');
    await nfs.write(handle, 'half');
    await nfs.write((await nfs.create(root, 'quick')).handle, 'whole', 0, FILE_SYNC);
    await expect.poll(log, SOON).toContain('ok write /quick');
    expect(await log()).not.toContain('ok write /slow');
    await nfs.commit(handle);
    expect(await log()).toContain('ok write /slow');
  });

  test('ACCESS leaves the rules to the calls, so that a refused write is logged', async () => {
    const policy = { rules: [{ glob: 'kept', ops: ['read'] }] };
    const { nfs, root, log } = await servedWorkspace({ files: { kept: 'text' }, policy });
    const kept = await nfs.lookup(root, 'kept');
    expect(await nfs.access(kept)).toBe(Access3.READ | Access3.MODIFY | Access3.EXTEND);
    expect(await failure(nfs.setattr(kept, { size: 0n }))).toBe('EACCES');
    expect(await failure(nfs.write(kept, 'more', 4))).toBe('EACCES');
    expect([await log(), await nfs.read(kept)]).toEqual([['denied open /kept', 'denied open /kept'], 'text']);
  });

  test('in write-only output/, only the file being made can be read back', async () => {
    const served = await servedWorkspace({ channel: true });
    const { handle } = await served.nfs.create(await served.nfs.lookup(served.root, 'output'), 'result.zip');
    await served.nfs.write(handle, 'header');
    await served.nfs.commit(handle);
    expect(await served.nfs.read(handle)).toBe('header');
    expect(await failure((await served.restart()).read(handle))).toBe('EACCES');
  });

  test('files that a client has finished with do not use up the limit on open files', async () => {
    const { nfs, root, log } = await servedWorkspace({ policy: { openFiles: 2 } });
    const copy = async (text) => {
      const { handle } = await nfs.create(root, text);
      await nfs.write(handle, text);
      return nfs.read(handle);
    };
    expect(await Promise.all([...'abcdefgh'].map(copy))).toEqual([...'abcdefgh']);
    expect((await log()).filter((event) => !event.startsWith('ok'))).toEqual([]);
  });

  test('a call that waits for approval asks once, and holds up no other', async () => {
    const rules = [
      { prefix: '/workspace', ops: EVERY_OP },
      { prefix: '/workspace/held', ops: ['list'], ask: ['read'] },
    ];
    const { nfs, root, owner } = await servedWorkspace({
      files: { 'held/f': 'held', free: 'free' },
      policy: { rules },
    });
    const held = await nfs.walk(root, 'held/f');
    const waiting = nfs.read(held);
    await expect.poll(() => owner.approvals(), SOON).toHaveLength(1);
    expect(await nfs.read(await nfs.lookup(root, 'free'))).toBe('free');
    expect(await failure(nfs.read(held, 1))).toBe('JUKEBOX');
    await owner.approve((await owner.approvals())[0].id);
    expect(await waiting).toBe('held');
  });
});

describe('durability', () => {
  test('a name is committed before its reply, and stable writes and commits are synced before theirs', async () => {
    const { nfs, root, local, owner } = await servedWorkspace();
    const { handle } = await nfs.create(root, 'f');
    expect(await owner.fs.readdir('/')).toEqual(['f']);
    await nfs.commit(handle);
    const synced = [];
    const { driver } = local.store.transactor;
    const sync = driver.sync.bind(driver);
    vi.spyOn(driver, 'sync').mockImplementation(async () => {
      await sync();
      synced.push(await owner.fs.readFile('/f', 'utf8'));
    });
    expect(await nfs.write(handle, 'a', 0, FILE_SYNC)).toMatchObject({ how: FILE_SYNC });
    expect(await nfs.write(handle, 'b', 1)).toMatchObject({ how: 0 });
    expect(synced).toEqual(['a']);
    await nfs.commit(handle);
    expect(synced).toEqual(['a', 'ab']);
  });

  test('a name reaches the disk soon after its reply, and before it if clients are listed', async () => {
    const served = await servedWorkspace();
    const watchSyncs = () => vi.spyOn(served.local.store.transactor.driver, 'sync');
    const late = watchSyncs();
    await served.nfs.mkdir(served.root, 'a');
    await expect.poll(() => late.mock.calls, SOON).toHaveLength(1);
    const nfs = await served.restart({ allow: ['127.0.0.1'] });
    const prompt = watchSyncs();
    await nfs.rename(served.root, 'a', served.root, 'b');
    await nfs.rmdir(served.root, 'b');
    expect(prompt).toHaveBeenCalledTimes(2);
  });

  test('a write that meets a busy file is to be sent again, not dropped', async () => {
    const { nfs, root, local } = await servedWorkspace({ files: { f: 'old' } });
    const file = await nfs.lookup(root, 'f');
    vi.spyOn(local.gate.backing.vfs, 'write').mockRejectedValueOnce(keepsChanging());
    expect(await failure(nfs.write(file, 'new'))).toBe('JUKEBOX');
    await nfs.write(file, 'new');
    expect(await nfs.read(file)).toBe('new');
  });

  test('the verifier changes when unstable writes may be lost, and only then', async () => {
    const served = await servedWorkspace();
    const { nfs, root, local } = served;
    const { handle } = await nfs.create(root, 'f');
    const first = (await nfs.write(handle, 'kept')).verifier;
    expect(await nfs.commit(handle)).toBe(first);
    let failures = 0;
    local.store.transactor.beforeCommit(() => {
      if (failures-- > 0) throw new Error('The disk failed.');
    });
    failures = 1;
    expect((await nfs.write(handle, 'lost')).verifier).toBe(first);
    const second = await nfs.commit(handle);
    expect([second === first, await nfs.read(handle)]).toEqual([false, 'kept']);
    expect(String(served.faults)).toContain('The disk failed.');
    await nfs.commit(handle);
    failures = 1;
    expect(await failure(nfs.mkdir(root, 'lost'))).toBe('EIO');
    expect([first, second]).not.toContain(await (await served.restart()).commit(handle));
  });
});
