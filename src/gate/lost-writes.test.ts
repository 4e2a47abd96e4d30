import { expect, test, vi } from 'vitest';
import { SqliteFile } from '../drivers/sqlite-file.js';
import { S_IFDIR } from '../vfs/mode.js';
import { ROOT } from '../vfs/vfs.js';
import { openPortable } from '../workspace/hosted.js';

test('once acknowledged changes are lost, a mount builds nothing on them, and each fsync says so', async () => {
  const file = await SqliteFile.open(':memory:', { create: true, pageSize: 4096 });
  const { core, close } = await openPortable(file, { id: 'w' });
  const mkdir = (door, name) =>
    door.transact(core.owner, 'grouped-write', (vfs) => vfs.mknod(core.owner, ROOT, name, { mode: S_IFDIR }));
  const door = core.door({ agent: 'a' });
  await mkdir(door, 'kept');
  await door.sync();

  await mkdir(door, 'lost');
  vi.spyOn(file, 'run').mockImplementationOnce(() => {
    throw new Error('The disk failed.');
  });
  await vi.waitUntil(() => core.store.transactor.lostGroups > 0, 10_000);

  const loss = { code: 'EIO', message: expect.stringContaining('could not be saved: The disk failed.') };
  await expect(mkdir(door, 'later')).rejects.toMatchObject(loss);
  await expect(door.sync()).rejects.toMatchObject(loss);
  await expect(door.sync()).rejects.toMatchObject(loss);
  await mkdir(core.door({ agent: 'a' }), 'anew');
  expect((await door.transact(core.owner, 'read', (vfs) => vfs.readdir(core.owner, ROOT))).sort()).toEqual([
    'anew',
    'kept',
  ]);
  await close();
});
