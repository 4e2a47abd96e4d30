import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

const SOURCE = new URL('../../src', import.meta.url).pathname;
/** A folder may import from itself and from those after it. */
const LAYERS = 'cli server integrations sdk run mount channel client workspace review storage fs platform base'.split(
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
