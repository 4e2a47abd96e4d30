import { parseArgs } from 'node:util';
import { agent } from './suites/agent.js';
import { direct } from './suites/direct.js';
import { gateway } from './suites/gateway.js';
import { history } from './suites/history.js';
import { mount } from './suites/mount.js';
import { network } from './suites/network.js';
import { nfs } from './suites/nfs.js';
import { scale } from './suites/scale.js';
import { sdk } from './suites/sdk.js';
import { stalls } from './suites/stalls.js';

/**
 * A suite is `{ jobs, open? }`. In each round it visits each target: `open(target, context)` gives what the visit's
 * jobs share, with a `close`. A job has:
 * - `targets`, and `goal` for its `subject`, which is `sluice` unless given; `also` lists further rows;
 * - `setUp(fixtures, sizes)`, run once, before anything is timed;
 * - `measure(visit, what setUp gave, context)`, which gives `{ value, output? }`. Outputs must agree between targets;
 * - maybe `unit` (ms), `rounds(asked)`, `quickTargets` if it can't shrink, and `isAlone` for a visit of its own.
 * A job with `from` measures nothing, and judges the jobs named there.
 */
export const SUITES = { mount, agent, stalls, direct, scale, network, sdk, history, gateway, nfs };

const FULL = {
  files: 10_000,
  projectFiles: 100_000,
  manyFiles: 100_000,
  manyEntries: 30_000,
  renamedFiles: 30_000,
  thinkingMs: 2000,
  mebibytes: 1024,
  downloadMegabytes: 200,
  calls: 1000,
  sdkMebibytes: 32,
  workspaces: 1000,
  copiedEntries: 100_000,
  slowBodies: 200,
  events: 1_000_000,
  changes: 50_000,
  loadMs: 2000,
  slowMs: 65_000,
};
const LEAST = {
  files: 50,
  projectFiles: 200,
  manyFiles: 200,
  manyEntries: 200,
  renamedFiles: 200,
  thinkingMs: 100,
  mebibytes: 8,
  downloadMegabytes: 2,
  calls: 20,
  sdkMebibytes: 1,
  workspaces: 20,
  copiedEntries: 1000,
  slowBodies: 20,
  events: 1000,
  changes: 200,
  loadMs: 500,
  slowMs: 500,
};
const DEFAULTS = { full: { rounds: 3, scale: 1 }, quick: { rounds: 1, scale: 0.1 } };

const allJobs = Object.values(SUITES).flatMap(({ jobs }) => Object.entries(jobs));
const TARGET_NAMES = [...new Set(allJobs.flatMap(([, { targets = [] }]) => targets))];

export const USAGE = [
  'Usage: npm run bench -- [--quick] [--rounds N] [--scale FACTOR] [--million] [--write] [SUITE | JOB | TARGET]...',
  ...Object.entries(SUITES).map(([name, { jobs }]) => `Jobs of ${name}: ${Object.keys(jobs).join(' ')}`),
  `Targets: ${TARGET_NAMES.join(' ')}`,
];

function sizesAt(factor, isMillion) {
  const full = isMillion
    ? { ...FULL, manyFiles: 10 * FULL.manyFiles, manyEntries: 10 * FULL.manyEntries, workspaces: 10 * FULL.workspaces }
    : FULL;
  const scaled = Object.entries(full).map(([name, size]) => [name, Math.max(LEAST[name], Math.round(size * factor))]);
  return { ...Object.fromEntries(scaled), isReduced: factor < 1 };
}

function choose(names, isQuick) {
  const isTarget = (name) => TARGET_NAMES.includes(name);
  const unknown = names.find(
    (name) => !isTarget(name) && !Object.hasOwn(SUITES, name) && !allJobs.some(([job]) => job === name),
  );
  if (unknown) throw new Error(`There is no suite, job or target "${unknown}".`);
  const [targets, work] = [names.filter(isTarget), names.filter((name) => !isTarget(name))];
  const implied = allJobs.flatMap(([name, { from = [] }]) => (work.includes(name) ? from : []));
  function targetsOf({ targets: all = [], quickTargets = all }) {
    if (targets.length > 0) return all.filter((target) => targets.includes(target));
    return isQuick ? quickTargets : all;
  }
  const suites = Object.entries(SUITES).map(([suite, { open, jobs }]) => ({
    name: suite,
    open,
    jobs: Object.entries(jobs)
      .filter(([name]) => work.length === 0 || work.includes(suite) || [...work, ...implied].includes(name))
      .map(([name, job]) => ({
        ...job,
        name,
        targets: targetsOf(job),
      })),
  }));
  const chosen = suites.filter(({ jobs }) => jobs.some((job) => job.targets.length > 0));
  if (chosen.length === 0) throw new Error('None of those jobs runs on those targets.');
  return chosen;
}

export function readPlan(args) {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }];
  const options = { quick: flag, million: flag, write: flag, rounds: text, scale: text };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const defaults = DEFAULTS[values.quick ? 'quick' : 'full'];
  const [rounds, factor] = [Number(values.rounds ?? defaults.rounds), Number(values.scale ?? defaults.scale)];
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error('--rounds takes a whole number from 1 up.');
  if (!(factor > 0 && factor <= 10)) throw new Error('--scale takes a number above 0 and up to 10, such as 0.1.');
  const remark = [factor !== 1 && `at ${factor} × the size`, values.million && 'with --million']
    .filter(Boolean)
    .join(', ');
  return {
    suites: choose(positionals, values.quick),
    rounds,
    sizes: sizesAt(factor, values.million),
    remark,
    write: values.write,
  };
}
