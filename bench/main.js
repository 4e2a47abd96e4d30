import { mkdirSync, mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { fail, say } from '../scripts/commands.js';
import { compile } from '../scripts/compile.js';
import { setUp } from '../scripts/setup.js';
import { packModules } from './fixtures.js';
import { JOBS } from './jobs.js';
import { meter, run } from './processes.js';
import { formatReport, writeReport } from './report.js';
import { TARGETS } from './targets.js';

const FULL = { rounds: 5, files: 10_000, largeMebibytes: 2048 };
const QUICK = { rounds: 3, files: 2000, largeMebibytes: 128 };
const USAGE = [
  'Usage: npm run bench -- [--quick] [--rounds N] [--write] [JOB | TARGET]...',
  `Jobs: ${Object.keys(JOBS).join(' ')}`,
  `Targets: ${Object.keys(TARGETS).join(' ')}`,
];

function readPlan(args) {
  const options = { quick: { type: 'boolean' }, rounds: { type: 'string' }, write: { type: 'boolean' } };
  const { values, positionals: names } = parseArgs({ args, options, allowPositionals: true });
  const unknown = names.find((name) => !Object.hasOwn(JOBS, name) && !Object.hasOwn(TARGETS, name));
  if (unknown) throw new Error(`There is no job or target "${unknown}".`);
  const size = values.quick ? QUICK : FULL;
  const rounds = Number(values.rounds ?? size.rounds);
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error('--rounds takes a whole number from 1 up.');
  const choose = (all) => (all.some((name) => names.includes(name)) ? all.filter((name) => names.includes(name)) : all);
  return {
    ...size,
    rounds,
    jobs: choose(Object.keys(JOBS)),
    targets: choose(Object.keys(TARGETS)),
    write: values.write,
    command: ['npm run bench', ...(args.length > 0 ? ['--', ...args] : [])].join(' '),
  };
}

// A mount that failed to go away must not be emptied with the rest.
const removeTree = (path) => run(['rm', '-rf', '--one-file-system', path]);

async function measureJob(job, { directory, pid }, plan) {
  const context = { ...plan, directory };
  await job.prepare?.(context);
  const usage = pid && meter(pid);
  const start = performance.now();
  const output = await run(job.command(context), { cwd: directory, signal: plan.signal });
  return { ms: performance.now() - start, ...usage?.(), output: output.split('\n').sort().join('\n') };
}

async function measureTarget(target, scratch, plan) {
  const base = join(scratch, 'base');
  mkdirSync(base, { recursive: true });
  // Otherwise this target would pay for writing out what the last one left in the cache.
  await run(['sync', '--file-system', scratch]);
  const mount = await TARGETS[target]({ scratch, base });
  const samples = [];
  try {
    for (const job of plan.jobs) samples.push({ job, target, ...(await measureJob(JOBS[job], mount, plan)) });
  } finally {
    await mount.close();
  }
  await removeTree(scratch);
  return samples;
}

async function measureAll(scratch, plan) {
  const samples = [];
  for (let round = 0; round < plan.rounds; round++) {
    for (let turn = 0; turn < plan.targets.length; turn++) {
      // Each round starts with another target, so that none always follows the same one.
      const target = plan.targets[(round + turn) % plan.targets.length];
      const taken = await measureTarget(target, join(scratch, target), plan);
      say(`${round + 1}/${plan.rounds} ${target}: ${taken.map(({ job, ms }) => `${job} ${ms.toFixed(0)}`).join(', ')}`);
      samples.push(...taken);
      for (const { job, output } of taken) {
        const first = samples.find((sample) => sample.job === job);
        if (output !== first.output)
          throw new Error(`${job} gave another result on ${target} than on ${first.target}.`);
      }
    }
  }
  return samples;
}

async function bench(plan) {
  setUp('bench');
  if (plan.targets.includes('sluice') && !compile()) say('The build has errors; measuring it all the same');
  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interruption.abort());
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-bench-')));
  try {
    const prepared = { ...plan, signal: interruption.signal, modules: await packModules(scratch, plan.files) };
    const report = formatReport(await measureAll(scratch, prepared), prepared);
    console.log(report);
    if (plan.write) writeReport(report);
  } finally {
    await removeTree(scratch);
  }
}

let plan;
try {
  plan = readPlan(process.argv.slice(2));
} catch (error) {
  fail(error.message, ...USAGE);
}
await bench(plan).catch((error) => fail(error.message));
