import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const installed = (path: string): string => fileURLToPath(new URL(`../../node_modules/${path}`, import.meta.url));

const PROGRAMS = [
  ['10', installed('pnpm-10/bin/pnpm.cjs')],
  ['12', installed(`@pnpm/exe.linux-${process.arch}/pnpm`)],
];

const PLACES = [
  ['on the filesystem of the home directory', ':'],
  ['on another filesystem', 'mkdir ../disk; mount -t tmpfs disk ../disk; mkdir ../disk/p; cd ../disk/p'],
  [
    'with a store that the person has moved',
    `mkdir -p ~/.config/pnpm; echo store-dir=$PWD/../moved > ~/.npmrc
    echo "storeDir: $PWD/../moved" > ~/.config/pnpm/config.yaml`,
  ],
];

describe.each(PROGRAMS)('pnpm %s', (_version, program) => {
  test.each(PLACES)(
    'adds inside to what was installed outside, and back again, %s',
    { timeout: 120_000 },
    async (_, setup) => {
      const project = makeProject();
      symlinkSync(program, join(project.root, 'bin/pnpm'));
      mkdirSync(join(project.root, 'package'));
      const script = `${setup}
      echo '{}' > package.json
      for name in a b c; do
        echo '{"name":"'$name'","version":"1.0.0"}' > $ROOT/package/package.json; echo "console.log('$name')" > $ROOT/package/index.js
        tar -C $ROOT -czf $name.tgz package
      done
      pnpm add --offline ./a.tgz >&2
      sluice run --session s --net none -- pnpm add --offline ./b.tgz >&2
      sluice apply s --yes --trust >&2
      pnpm add --offline ./c.tgz >&2
      node -e 'for (const name of "abc") require(name)'`;
      const env = { SCRIPT: script, ROOT: project.root };
      const output = project.sh('unshare --mount --net bash -ec "$SCRIPT"', { env, timeout: 110_000 });
      expect(await succeeds(output)).toBe('a\nb\nc\n');
    },
  );
});
