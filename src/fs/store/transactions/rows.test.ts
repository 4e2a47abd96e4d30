import { expect, test } from 'vitest';
import { collect } from '../../../../test/support/temporary.js';
import { LocalWorkspace } from '../../../workspace/local.js';
import { XATTRS } from '../tables.js';

test.each([1, 2, 3, 4, 9, 10])('a walk in pages of %i misses no row that shares its first key part', async (limit) => {
  const local = await LocalWorkspace.open({ path: ':memory:' });
  const all = [1, 2, 3].flatMap((ino) => ['a', 'b', 'c'].map((name) => ({ ino, name, value: Buffer.from(name) })));
  const { rows } = local.store;
  await local.write(async () => {
    for (const row of all) rows.insert(XATTRS, row);
  });
  expect(await local.read(() => collect(rows.walk(XATTRS, {}, limit)))).toEqual(all);
  await local.close();
});
