import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inLittleMemory, under } from '../goals.js';
import { node, quoted, run } from '../processes.js';
import { runOn, TARGETS, timeOn } from '../targets.js';

/** A project apart, so that what is in it weighs on no other job. */
const projectWith = (entry, make) => (fixtures, sizes) =>
  fixtures.once(`stalls-${entry}`, async (project) => {
    mkdirSync(join(project, 'beside'), { recursive: true });
    writeFileSync(join(project, 'beside/small'), 'some words\n');
    await run(make(join(project, entry), sizes));
  });

const withLargeFile = projectWith('large', (path, { mebibytes }) => node('write-file.js', path, mebibytes));
const withManyFiles = projectWith('many', (path, { renamedFiles }) =>
  node('many-files.js', path, renamedFiles, 100, 1024),
);

const stall = (setUp, change, check) => ({
  targets: ['fuse-overlayfs', 'sluice'],
  goal: inLittleMemory(under(100, 'ms')),
  isAlone: true,
  setUp,
  async measure(_, project, { name, scratch }) {
    const target = await TARGETS[name]({ scratch, fixtures: { project } });
    try {
      const { output, peakBytes } = await timeOn(target, quoted(...node('bystander.js', 'beside', change)));
      return { ...JSON.parse(output), peakBytes, output: await runOn(target, check) };
    } finally {
      await target.close();
    }
  },
});

export const stalls = {
  jobs: {
    'stall-change': stall(
      withLargeFile,
      'printf x | dd of=large conv=notrunc status=none',
      'head -c 4096 large | cksum; tail -c 4096 large | cksum',
    ),
    'stall-rename': stall(withLargeFile, 'mv large moved', 'ls; tail -c 4096 moved | cksum'),
    // fuse-overlayfs refuses to rename a project's directory, and `mv` would copy it instead.
    'stall-directory': {
      ...stall(withManyFiles, 'mv many moved', 'test ! -e many; cat moved/d0/f0'),
      targets: ['sluice'],
    },
  },
};
