import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { query } from '../support/query.js';
import { temporaryDirectory } from '../support/temporary.js';

test('a crash leaves no orphan, and what was acknowledged is there', async () => {
  const path = join(temporaryDirectory(), 'w.db');
  const script = `
    import { LocalWorkspace } from ${JSON.stringify(new URL('../../dist/workspace/local.js', import.meta.url).href)};
    const core = await LocalWorkspace.open({ path: process.argv[1] });
    await core.volume({}).transact(core.owner, 'write', async (vfs) => {
      for (const name of ['kept', 'orphan']) {
        const { handle } = await vfs.create(core.owner, 1, name, 0o644, { read: true, write: true });
        await vfs.write(handle, 0, Buffer.from(name));
      }
      await vfs.unlink(core.owner, 1, 'orphan');
    });
    process.kill(process.pid, 'SIGKILL');`;
  await expect(promisify(execFile)('node', ['--input-type=module', '-e', script, path])).rejects.toMatchObject({
    signal: 'SIGKILL',
  });
  expect(query(path, 'SELECT count(*) FROM fs_data')).toEqual([[2]]);
  await (await Workspace.open({ path })).close();
  expect(query(path, 'SELECT CAST(data AS TEXT) FROM fs_data')).toEqual([['kept']]);
  expect(query(path, 'SELECT count(*) FROM fs_inode UNION ALL SELECT count(*) FROM sluice_hold')).toEqual([[2], [0]]);
});
