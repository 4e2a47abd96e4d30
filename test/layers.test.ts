import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

const SOURCE = new URL('../src', import.meta.url).pathname;
/** A folder may import from itself and from those after it. */
const LAYERS =
  'cli ui gateway mcp adapters tools remote client browser cloudflare serverless sdk sandbox direct nfs fuse sync check workspace review files gate overlay drivers blobs host linux store vfs'.split(
    ' ',
  );
const PORTABLE = ['vfs', 'store', 'gate', 'files'];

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
  const fromPortable = imports.filter(({ file }) => PORTABLE.includes(layerOf(file)));
  expect(fromPortable.length).toBeGreaterThan(0);
  expect(
    fromPortable.filter(({ target, layer }) => (layer ? !PORTABLE.includes(layer) : target.startsWith('node:'))),
  ).toEqual([]);
});
