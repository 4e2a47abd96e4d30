import { Command } from 'commander';
import { fail, say } from '../scripts/commands.js';
import { compile } from '../scripts/compile.js';
import { setUp } from '../scripts/setup.js';
import { Place } from './place.js';

/** Each yields once a trial: its failure, or nothing. */
const PARTS = {
  async *crashes({ only, kills: total, seed }) {
    const { kills, SCENARIOS } = await import('./trials.js');
    const names = only ?? Object.keys(SCENARIOS);
    for (const name of names) yield [`kill -9: ${name}`, kills(name, Math.ceil(total / names.length), seed)];
  },
  async *power({ only, cuts: total, seed }) {
    const { cuts, POWER } = await import('./trials.js');
    const names = only ?? Object.keys(POWER);
    for (const name of names) yield [`power cut: ${name}`, cuts(name, Math.ceil(total / names.length), seed)];
  },
  async *failover({ rounds, seed }) {
    const { failovers } = await import('./trials.js');
    yield ['failover', failovers(rounds, seed)];
  },
  async *faults({ only, steps, seed }, place) {
    const { buildFailingDisk, FAULTS, faults, SCENARIOS } = await import('./trials.js');
    const library = buildFailingDisk(place.root);
    for (const name of only ?? Object.keys(SCENARIOS)) {
      for (const kind of Object.keys(FAULTS))
        yield [`${kind}: ${name}`, faults(name, kind, { limit: steps }, seed, library)];
    }
  },
  async *limits({ only, seed }) {
    const { LIMITS, tried } = await import('./limits/trials.js');
    for (const name of only ?? LIMITS) yield [`limits: ${name}`, tried(name, seed)];
  },
  async *fuzz({ only, minutes, seed }) {
    const { FUZZERS, fuzzed } = await import('./fuzz.js');
    for (const name of only ?? [...Object.keys(FUZZERS), 'nfs'])
      yield [`fuzz: ${name}`, fuzzed(name, seed, 60 * minutes)];
  },
  async *company({ only, rounds, seed }) {
    const { COMPANY, repeated } = await import('./trials.js');
    for (const name of only ?? Object.keys(COMPANY)) yield [name, repeated(name, rounds, seed)];
  },
};

const program = new Command('npm run torture --')
  .argument('[parts...]', `any of: ${Object.keys(PARTS).join(', ')}`, Object.keys(PARTS))
  .option('--only <names>', 'these scenarios, with commas between', (names) => names.split(','))
  .option('--kills <count>', 'in all', Number, 1000)
  .option('--cuts <count>', 'of the power, in all', Number, 200)
  .option('--steps <count>', 'at most this many calls of a scenario are made to fail', Number, Infinity)
  .option('--rounds <count>', 'of failover, and of each scenario in company', Number, 20)
  .option('--minutes <count>', 'for each fuzzer', Number, 10)
  .option('--seed <seed>', 'repeats an earlier run', String(Date.now()))
  .option('--no-build', 'takes the machine and dist/ as they are')
  .parse();
const [parts] = program.processedArgs;
const options = program.opts();
const unknown = parts.find((part) => !Object.hasOwn(PARTS, part));
if (unknown) fail(`There is no part ${unknown}.`, `Choose from: ${Object.keys(PARTS).join(', ')}`);

if (options.build) setUp('test');
if (options.build && !compile()) fail('The build failed.');
say(`Seed ${options.seed}`);
const place = new Place(options.seed);
process.env.SLUICE_HOME = place.env.SLUICE_HOME;
try {
  for (const part of parts) {
    for await (const [title, trials] of PARTS[part](options, place)) {
      const tally = { trials: 0, failures: 0 };
      for await (const failure of trials) {
        tally.trials++;
        if (!failure) continue;
        tally.failures++;
        process.exitCode = 1;
        console.error(failure.message);
      }
      console.log(`${title}: ${tally.trials} trials, ${tally.failures} failed`);
    }
  }
} finally {
  await place.remove();
}
