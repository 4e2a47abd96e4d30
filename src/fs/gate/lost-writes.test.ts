import { expect, test, vi } from 'vitest';
import { SqliteFile } from '../../storage/sqlite/file.js';
import { openPortable } from '../../workspace/open-portable.js';
import { S_IFDIR } from '../mode.js';
import { ROOT } from '../vfs.js';

test('once acknowledged changes are lost, a mount builds nothing on them, and each fsync says so', async () => {
  const file = await SqliteFile.open(':memory:', { create: true, pageSize: 4096 });
  const core = await openPortable(file, { id: 'w' });
  const mkdir = (volume, name) =>
    volume.transact(core.owner, 'grouped-write', (vfs) => vfs.mknod(core.owner, ROOT, name, { mode: S_IFDIR }));
  const volume = core.volume({ agent: 'a' });
  await mkdir(volume, 'kept');
  await volume.sync();

  await mkdir(volume, 'lost');
  vi.spyOn(file, 'run').mockImplementationOnce(() => {
    throw new Error('The disk failed.');
  });
  await vi.waitUntil(() => core.store.transactor.lostGroups > 0, 10_000);

  const loss = { code: 'EIO', message: expect.stringContaining('could not be saved: The disk failed.') };
  await expect(mkdir(volume, 'later')).rejects.toMatchObject(loss);
  await expect(volume.sync()).rejects.toMatchObject(loss);
  await expect(volume.sync()).rejects.toMatchObject(loss);
  await mkdir(core.volume({ agent: 'a' }), 'anew');
  expect((await volume.transact(core.owner, 'read', (vfs) => vfs.readdir(core.owner, ROOT))).sort()).toEqual([
    'anew',
    'kept',
  ]);
  await core.close();
});
