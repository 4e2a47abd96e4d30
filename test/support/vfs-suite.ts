import { describe, expect, onTestFinished, test } from 'vitest';
import { decodeName } from '../../src/base/names.js';
import { DirectoryPager } from '../../src/fs/directory-pager.js';
import { S_IFDIR, S_IFIFO, S_IFLNK, S_IFSOCK } from '../../src/fs/mode.js';
import { ROOT } from '../../src/fs/vfs.js';

const me = { uid: 7, gid: 8, agent: 'tester' };
const READ_WRITE = { read: true, write: true };
const bytes = (text) => new TextEncoder().encode(text);
const at = (name, parent = ROOT) => ({ parent, name });

/** The behaviour that every Vfs shares. `open` resolves to a core and a function that closes it. */
export function describeVfs(label, open) {
  describe.each(['write', 'grouped-write'])(`${label}, in %s transactions`, (mode) => {
    async function start() {
      const { core, close } = await open();
      onTestFinished(close);
      const volume = core.volume({ agent: 'tester' });
      const vfs = new Proxy(
        {},
        {
          get: (_, method) =>
            method === 'then' ? undefined : (...args) => volume.transact(me, mode, (inner) => inner[method](...args)),
        },
      );
      const put = async (name, text, parent = ROOT) => {
        const { attr, handle } = await vfs.create(me, parent, name, 0o644, READ_WRITE);
        await vfs.write(handle, 0, bytes(text));
        await vfs.release(handle);
        return attr.ino;
      };
      const readAll = async (handle) => {
        const into = new Uint8Array(2 ** 20).fill(0xff);
        return into.subarray(0, await vfs.read(handle, 0, into));
      };
      const cat = async (name, parent = ROOT) => {
        const handle = await vfs.open(me, (await vfs.lookup(me, parent, name)).ino, READ_WRITE);
        const text = new TextDecoder().decode(await readAll(handle));
        await vfs.release(handle);
        return text;
      };
      const mkdir = async (name, parent = ROOT) => (await vfs.mknod(me, parent, name, { mode: S_IFDIR | 0o755 })).ino;
      return { core, volume, vfs, put, readAll, cat, mkdir };
    }

    test('a hole reads as zeros, and so does what a truncation cut off', async () => {
      const { vfs, readAll } = await start();
      const { attr, handle } = await vfs.create(me, ROOT, 'sparse', 0o644, READ_WRITE);
      await vfs.write(handle, 0, bytes('head'));
      await vfs.write(handle, 300_000, bytes('tail'));
      await vfs.setattr(me, attr.ino, { size: 2 });
      await vfs.setattr(me, attr.ino, { size: 300_010 });
      await vfs.write(handle, 70_000, bytes('x'));
      const expected = new Uint8Array(300_010);
      expected.set(bytes('he'));
      expected.set(bytes('x'), 70_000);
      const actual = await readAll(handle);
      expect([actual.length, actual.findIndex((byte, i) => byte !== expected[i])]).toEqual([300_010, -1]);
    });

    test('hard links share contents and count each other', async () => {
      const { vfs, put, cat } = await start();
      const ino = await put('one', 'same');
      expect((await vfs.link(me, ino, ROOT, 'two')).nlink).toBe(2);
      expect((await vfs.paths(ino)).sort()).toEqual(['/one', '/two']);
      await vfs.unlink(me, ROOT, 'two');
      expect([await cat('one'), await vfs.paths(ino)]).toEqual(['same', ['/one']]);
    });

    test('an unlinked file lives until its last handle closes', async () => {
      const { vfs, put, readAll } = await start();
      const ino = await put('doomed', 'still');
      const handle = await vfs.open(me, ino, READ_WRITE);
      await vfs.unlink(me, ROOT, 'doomed');
      await vfs.write(handle, 'end', bytes(' here'));
      expect(await readAll(handle)).toEqual(bytes('still here'));
      await vfs.release(handle);
      await expect(vfs.getattr(me, ino)).rejects.toMatchObject({ code: 'ESTALE' });
    });

    test('rename replaces, refuses to, or exchanges', async () => {
      const { vfs, put, cat, mkdir } = await start();
      await put('a', 'A');
      await put('b', 'B');
      const inner = await put('inner', 'I', await mkdir('d'));
      await expect(vfs.rename(me, at('a'), at('b'), 'noreplace')).rejects.toMatchObject({ code: 'EEXIST' });
      await expect(vfs.rename(me, at('a'), at('c'), 'exchange')).rejects.toMatchObject({ code: 'ENOENT' });
      await vfs.rename(me, at('a'), at('d'), 'exchange');
      expect([await cat('d'), await vfs.paths(inner)]).toEqual(['A', ['/a/inner']]);
      await vfs.rename(me, at('d'), at('b'), 'replace');
      expect([await cat('b'), (await vfs.readdir(me, ROOT)).sort()]).toEqual(['A', ['a', 'b']]);
    });

    test('a directory cannot move into itself', async () => {
      const { vfs, mkdir } = await start();
      const below = await mkdir('below', await mkdir('top'));
      await expect(vfs.rename(me, at('top'), at('x', below), 'replace')).rejects.toMatchObject({ code: 'EINVAL' });
    });

    test('names and link targets are bytes', async () => {
      const { core, vfs, put, cat } = await start();
      const names = [[0xe9], [0xe8], [0xc3, 0xa9], [0xef, 0xbf, 0xbd], [0xef, 0xbb, 0xbf]].map((raw) =>
        decodeName(Uint8Array.from(raw)),
      );
      for (const [i, name] of names.entries()) await put(name, `${i}`);
      const link = await vfs.mknod(me, ROOT, 'link', { mode: S_IFLNK | 0o777, target: names[0] });
      await core.store.transactor.run('write', async () => core.store.rows.reset());
      expect(await Promise.all(names.map((name) => cat(name)))).toEqual(['0', '1', '2', '3', '4']);
      expect((await vfs.readdir(me, ROOT)).sort()).toEqual([...names, 'link'].sort());
      expect([await vfs.readlink(me, link.ino), link.size]).toEqual([names[0], 1]);
      await expect(put('é'.repeat(128), '')).rejects.toMatchObject({ code: 'ENAMETOOLONG' });
    });

    test('FIFOs, sockets, nanoseconds and user xattrs are kept', async () => {
      const { core, vfs, put } = await start();
      await vfs.mknod(me, ROOT, 'pipe', { mode: S_IFIFO | 0o600 });
      await vfs.mknod(me, ROOT, 'socket', { mode: S_IFSOCK | 0o700 });
      const ino = await put('f', '');
      await vfs.setattr(me, ino, { mtime: { sec: -5, nsec: 123_456_789 } });
      await vfs.setxattr(me, ino, 'user.a', bytes('1'), 'create');
      await expect(vfs.setxattr(me, ino, 'user.a', bytes('2'), 'create')).rejects.toMatchObject({ code: 'EEXIST' });
      await expect(vfs.setxattr(me, ino, 'trusted.a', bytes('2'), 'any')).rejects.toMatchObject({ code: 'ENOTSUP' });
      await core.store.transactor.run('write', async () => core.store.rows.reset());
      expect((await vfs.lookup(me, ROOT, 'pipe')).mode).toBe(S_IFIFO | 0o600);
      expect((await vfs.lookup(me, ROOT, 'socket')).mode).toBe(S_IFSOCK | 0o700);
      expect(await vfs.getattr(me, ino)).toMatchObject({ mtime: -5, mtimeNsec: 123_456_789, uid: 7, gid: 8 });
      expect([await vfs.listxattr(me, ino), [...(await vfs.getxattr(me, ino, 'user.a'))]]).toEqual([['user.a'], [49]]);
    });

    test('a cursor gives each lasting entry once while others come and go', async () => {
      const { volume, vfs, put } = await start();
      for (let i = 0; i < 30; i++) await put(`old${i}`, '');
      const seen = [];
      for (let cookie = 0, round = 0; ; round++) {
        const [next] = await volume.transact(me, 'read', (inner) =>
          new DirectoryPager().after(inner, me, ROOT, cookie),
        );
        if (!next) break;
        seen.push(next.name);
        cookie = next.cookie;
        await vfs.unlink(me, ROOT, next.name);
        if (round < 10) await put(`new${round}`, '');
      }
      expect(seen.filter((name) => name.startsWith('old'))).toHaveLength(30);
      expect(new Set(seen).size).toBe(seen.length);
    });

    test('an operation that fails leaves nothing behind, and spares those before it', async () => {
      const { core, volume, vfs, put, cat } = await start();
      const ino = await put('kept', 'before');
      const { seq } = await volume.transact(me, 'read', () => core.store.audit.last());
      const failing = volume.transact(me, mode, async (inner) => {
        const { handle } = await inner.create(me, ROOT, 'big', 0o644, READ_WRITE);
        await inner.write(handle, 0, new Uint8Array(9 * 2 ** 20).fill(1));
        await inner.write(await inner.open(me, ino, { read: false, write: true }), 'end', bytes(' after'));
        throw new Error('on purpose');
      });
      await expect(failing).rejects.toThrow('on purpose');
      await volume.sync();
      expect((await volume.transact(me, 'read', () => core.store.audit.last())).seq).toBe(seq);
      expect([await vfs.readdir(me, ROOT), await cat('kept')]).toEqual([['kept'], 'before']);
    });
  });
}
