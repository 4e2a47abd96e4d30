import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

const SOURCE = new URL('../../src', import.meta.url).pathname;
/** A folder may import from itself and from those after it. */
const LAYERS = 'cli server integrations sdk run mount channel client review workspace storage fs platform base'.split(
  ' ',
);

const layerOf = (file) => file.split('/')[0];
const imports = readdirSync(SOURCE, { recursive: true })
  .filter((file) => file.includes('/') && file.endsWith('.ts') && !file.endsWith('.test.ts'))
  .flatMap((file) =>
    [...readFileSync(join(SOURCE, file), 'utf8').matchAll(/(?:from |import\()'([\w.@][^'\s]*)'/g)].map(
      ([, target]) => ({
        file,
        target,
        layer: target.startsWith('.') ? layerOf(normalize(join(dirname(file), target))) : undefined,
      }),
    ),
  );

test('imports point down the layers', () => {
  expect(imports.filter(({ file }) => !LAYERS.includes(layerOf(file)))).toEqual([]);
  expect(imports.filter(({ file, layer }) => layer && LAYERS.indexOf(layer) < LAYERS.indexOf(layerOf(file)))).toEqual(
    [],
  );
});

test('the portable layers import nothing that needs Node', () => {
  const isPortable = (file) => /^(base|fs)\//.test(file) && !file.startsWith('fs/overlay/');
  const fromPortable = imports.filter(({ file }) => isPortable(file));
  expect(fromPortable.length).toBeGreaterThan(0);
  expect(
    fromPortable.filter(({ file, target, layer }) =>
      layer ? !isPortable(normalize(join(dirname(file), target))) : target.startsWith('node:'),
    ),
  ).toEqual([]);
});
/** What else of `fs/` a folder may import, beside the interface in the files at its top. */
const REACH = {
  cli: ['paths', 'policy', 'store'],
  server: ['paths', 'policy', 'store', 'gate'],
  integrations: ['paths', 'policy'],
  sdk: ['paths', 'policy', 'store', 'gate'],
  run: ['paths', 'policy', 'store', 'gate', 'overlay'],
  mount: ['paths', 'policy', 'store', 'gate', 'overlay'],
  channel: ['paths', 'policy', 'store', 'overlay'],
  client: ['paths', 'store'],
  review: ['paths', 'store', 'overlay'],
  storage: ['store'],
};

test('each folder reaches only into its own parts of the filesystem', () => {
  const strays = imports.filter(({ file, target, layer }) => {
    const [, part, rest] = normalize(join(dirname(file), target)).split('/');
    return layer === 'fs' && rest && REACH[layerOf(file)]?.includes(part) === false;
  });
  expect(strays).toEqual([]);
});

test.each([
  ['begins a transaction', /\btransactor\b/, ['workspace', 'fs']],
  ["reads the store's inodes and entries", /\btree\.(inodes|entries)\b/, ['review', 'workspace', 'fs']],
])('only the workspace and what it is made of %s', (_, pattern, allowed) => {
  const users = [...new Set(imports.map(({ file }) => file))].filter((file) =>
    pattern.test(readFileSync(join(SOURCE, file), 'utf8')),
  );
  expect([...new Set(users.map(layerOf))].sort()).toEqual(allowed.toSorted());
});

test("a sandbox knows nothing of a run's workspace", () => {
  const fromSandbox = imports.filter(({ file, layer }) => file.startsWith('run/sandbox/') && layer);
  const outside = fromSandbox.filter(
    ({ file, target }) => !/^(run\/sandbox|platform|base)\//.test(normalize(join(dirname(file), target))),
  );
  expect(outside).toEqual([]);
});
