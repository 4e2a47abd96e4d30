import { join } from 'node:path';
import { timeRun } from '../end-to-end.js';
import { atMost, atMostInMean, inLittleMemory, serverUnder } from '../goals.js';
import { JOBS } from '../jobs.js';
import { node, quoted } from '../processes.js';
import { runOn, TARGETS, timeOn } from '../targets.js';

const ON_DISK = ['plain', 'overlayfs', 'fuse-overlayfs', 'sluice'];
const WITH_FLOOR = [...ON_DISK, 'memory'];
const SMALL_FILES = ['unpack', 'grep', 'remove'];
const REST_SECONDS = 3;
const LIKE_FUSE_OVERLAYFS = atMost(1, 'fuse-overlayfs');

export async function measureScripts(target, { prepare, command, check, files, printsFiles }) {
  if (prepare) await runOn(target, prepare);
  const sample = await timeOn(target, command, printsFiles ? 1 : files);
  const checked = check ? await runOn(target, check) : '';
  if (printsFiles && sample.requestsPerFile) sample.requestsPerFile /= Number(checked);
  return { ...sample, output: sample.output + checked };
}

const real = (name, targets, goal) => ({
  targets,
  goal: inLittleMemory(goal),
  setUp: JOBS[name],
  measure: measureScripts,
});

/** On a mount of its own, since the time that other jobs take would let a server fill the kernel's cache. */
const firstStatus = { ...real('git-status', ON_DISK, LIKE_FUSE_OVERLAYFS), isAlone: true };

/** Only a run fills the kernel's cache, so Sluice's is timed inside one. */
async function statusAfterRest(target, scripts, { name, scratch, fixtures }) {
  const prepare = `sleep ${REST_SECONDS}`;
  if (name !== 'sluice') return measureScripts(target, { ...scripts, prepare });
  const place = { scratch, cwd: join(fixtures.project, 'repo') };
  const { commandMs, peakBytes, output } = await timeRun([], { prepare, command: 'git status --short' }, place);
  return { value: commandMs, peakBytes, output };
}

const smallFiles = (name) => ({
  ...real(name, [...WITH_FLOOR, 'sluice-rules'], LIKE_FUSE_OVERLAYFS),
  beside: WITH_FLOOR,
  also: [{ title: `${name}, 100 rules`, subject: 'sluice-rules', beside: ['sluice'], goal: atMost(1.1, 'sluice') }],
});

const writing = (path, mebibytes) => `mkdir -p work; ${quoted(...node('write-file.js', path, mebibytes))}`;

/** Drops a file from the kernel's cache, together with whatever holds its bytes. */
function readCold(target, path, { prepare = ':', backing }) {
  const places = quoted(path, ...[backing ?? target.storage].filter(Boolean));
  const evict = `find ${places} -type f -size +1M -exec sync {} \\; -exec dd if={} iflag=nocache count=0 status=none \\;`;
  return measureScripts(target, {
    prepare: `${prepare}; ${evict}`,
    command: `dd if=${path} of=/dev/null bs=1M 2>&1 | sed -n 1p`,
  });
}

export const mount = {
  open: (name, context) => TARGETS[name === 'bare-sqlite' ? 'plain' : name](context),
  jobs: {
    'npm-ci': { ...real('npm-ci', WITH_FLOOR, atMost(1.45, 'plain')), quickTargets: ['plain', 'sluice'] },
    build: { ...real('build', ON_DISK, atMost(1.2, 'plain')), quickTargets: ['plain', 'sluice'] },
    'git-clone': real('git-clone', WITH_FLOOR, LIKE_FUSE_OVERLAYFS),
    'git-status': firstStatus,
    'git-status-idle': { ...firstStatus, measure: statusAfterRest },
    'git-checkout': real('git-checkout', WITH_FLOOR, LIKE_FUSE_OVERLAYFS),
    unpack: smallFiles('unpack'),
    grep: smallFiles('grep'),
    remove: smallFiles('remove'),
    'small-files-mean': { from: SMALL_FILES, goal: atMostInMean(0.8, 'fuse-overlayfs', SMALL_FILES) },
    'write-large': {
      targets: [...ON_DISK, 'bare-sqlite'],
      goal: atMost(1.25, 'bare-sqlite'),
      async measure(target, _, { name, sizes: { mebibytes } }) {
        if (name !== 'bare-sqlite') return timeOn(target, writing('work/large', mebibytes));
        const { value } = await timeOn(
          target,
          `mkdir -p work; ${quoted(...node('bare-sqlite.js', 'work/bare.db', mebibytes))}`,
        );
        return { value };
      },
    },
    'read-workspace': {
      targets: ON_DISK,
      goal: inLittleMemory(atMost(3, 'plain')),
      measure: (target, _, { sizes }) =>
        readCold(target, 'work/large', {
          prepare: `test -f work/large || { ${writing('work/large', sizes.mebibytes)}; }`,
        }),
    },
    'read-project': {
      targets: ON_DISK,
      goal: inLittleMemory(atMost(2, 'plain')),
      setUp: (fixtures) => fixtures.large(),
      measure: (target, backing) => readCold(target, 'large', { backing }),
    },
    'write-memory': {
      targets: ['sluice'],
      rounds: () => 1,
      goal: serverUnder(500),
      measure: (target, _, { sizes }) => timeOn(target, writing('work/larger', 2 * sizes.mebibytes)),
    },
  },
};
