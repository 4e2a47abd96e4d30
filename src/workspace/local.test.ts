import { copyFileSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { query } from '../../test/support/query.js';
import { temporaryDirectory } from '../../test/support/temporary.js';
import { describeVfs } from '../../test/support/vfs-suite.js';
import { Workspace } from '../index.js';
import { LocalWorkspace } from './local.js';

async function openCore(withProject) {
  const directory = temporaryDirectory();
  mkdirSync(join(directory, 'project'));
  const local = await LocalWorkspace.open({
    path: join(directory, 'w.db'),
    base: withProject ? join(directory, 'project') : undefined,
  });
  return { core: local, close: () => local.close() };
}

describeVfs('the tree on SQLite', () => openCore(false));
describeVfs('the overlay on SQLite', () => openCore(true));

test('a closed workspace is whole in its one file, with names as TEXT and chunks full but for the last', async () => {
  const directory = temporaryDirectory();
  const workspace = await Workspace.open({ path: join(directory, 'w.db') });
  await workspace.fs.writeFile('/caf\udce9', 'short');
  await workspace.fs.truncate('/caf\udce9', 70_000);
  await workspace.fs.appendFile('/caf\udce9', 'end');
  await workspace.close();
  expect(readdirSync(directory)).toEqual(['w.db']);
  const copy = join(directory, 'copy.db');
  copyFileSync(workspace.path, copy);
  expect(query(copy, 'SELECT typeof(name), hex(name) FROM fs_dentry')).toEqual([['text', '636166E9']]);
  expect(query(copy, 'SELECT length(data) FROM fs_data ORDER BY chunk_index')).toEqual([[65_536], [4467]]);
});

test('two connections writing at once each see all that the other wrote', async () => {
  const path = join(temporaryDirectory(), 'w.db');
  const both = await Promise.all([Workspace.open({ path }), Workspace.open({ path })]);
  await Promise.all(
    both.flatMap(({ fs }, side) => Array.from({ length: 40 }, (_, i) => fs.writeFile(`/d/${side}-${i}`, `${i}`))),
  );
  for (const workspace of both) {
    expect(new Set((await workspace.fs.readdirPlus('/d')).map(({ stats }) => stats.ino)).size).toBe(80);
    await workspace.close();
  }
});

test('a file from a newer release is refused', async () => {
  const path = join(temporaryDirectory(), 'w.db');
  await (await Workspace.open({ path })).close();
  query(path, "UPDATE sluice_meta SET value = '999' WHERE key = 'version' RETURNING 1");
  await expect(Workspace.open({ path })).rejects.toMatchObject({ code: 'newer-format' });
});
