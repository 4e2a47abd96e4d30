import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { say } from '../scripts/commands.js';
import { interrupted, removeTree, run } from './processes.js';

const inAnyOrder = (output) => output.trim().split('\n').sort().join('\n');

/** One run of a suite. A job that fails on a target is not tried there again, and the rest goes on. */
export class Measurement {
  /** `{ job, target, value }`, with what is known of the server. */
  samples = [];
  /** `{ job, target }` */
  failures = [];
  #setUps = new Map();
  #outputs = new Map();

  constructor(suite, { rounds, sizes }, fixtures) {
    Object.assign(this, { suite, rounds, sizes, fixtures });
  }

  async take() {
    const { jobs } = this.suite;
    for (const job of jobs.filter(({ targets }) => targets.length > 0)) {
      await this.#attempt([job], job.targets, async () =>
        this.#setUps.set(job, await job.setUp?.(this.fixtures, this.sizes)),
      );
    }
    const roundsOf = (job) => job.rounds?.(this.rounds) ?? this.rounds;
    for (let round = 0; jobs.some((job) => round < roundsOf(job)); round++) {
      const due = jobs.filter((job) => round < roundsOf(job));
      for (const group of [
        due.filter((job) => !job.isAlone),
        ...due.filter((job) => job.isAlone).map((job) => [job]),
      ]) {
        const targets = [...new Set(group.flatMap((job) => job.targets))];
        // Each round starts with another target, so that none always comes first.
        for (const turn of targets.keys()) await this.#visit(targets[(round + turn) % targets.length], group, round);
      }
    }
  }

  async #visit(name, group, round) {
    const hasFailed = (job) => this.failures.some((failure) => failure.job === job.name && failure.target === name);
    const jobs = group.filter((job) => job.targets.includes(name) && !hasFailed(job));
    if (jobs.length === 0 || interrupted.aborted) return;
    const { fixtures, sizes } = this;
    const context = { name, fixtures, sizes, scratch: mkdtempSync(join(fixtures.root, 'visit-')) };
    const first = this.samples.length;
    await this.#attempt(jobs, [name], async () => {
      // Otherwise this target would pay for writing out what the last one left in the cache.
      await run(['sync', '--file-system', fixtures.root]);
      const visit = (await this.suite.open?.(name, context)) ?? {};
      for (const job of jobs) await this.#attempt([job], [name], () => this.#sample(job, visit, context));
      await this.#attempt([{ name: 'closing' }], [name], () => visit.close?.());
    });
    await removeTree(context.scratch).catch((error) => say(error.message));
    const taken = this.samples.slice(first).map(({ job, value }) => `${job} ${Number(value.toPrecision(3))}`);
    if (taken.length > 0) say(`${this.suite.name}, round ${round + 1}, ${name}: ${taken.join(', ')}`);
  }

  async #sample(job, visit, context) {
    const { output, ...sample } = await job.measure(visit, this.#setUps.get(job), context);
    if (output !== undefined) {
      if (!this.#outputs.has(job)) this.#outputs.set(job, { target: context.name, text: inAnyOrder(output) });
      const { target, text } = this.#outputs.get(job);
      if (text !== inAnyOrder(output))
        throw new Error(`It gave another result than on ${target}: ${output.slice(0, 200)}`);
    }
    this.samples.push({ job: job.name, target: context.name, ...sample });
  }

  async #attempt(jobs, targets, work) {
    if (interrupted.aborted) return;
    try {
      await work();
    } catch (error) {
      if (interrupted.aborted) return;
      const cause = (error.stderr || error.message).trim().slice(0, 600);
      say(`FAILED: ${jobs.map(({ name }) => name).join(', ')} on ${targets.join(', ')}: ${cause}`);
      this.failures.push(...jobs.flatMap(({ name }) => targets.map((target) => ({ job: name, target }))));
    }
  }
}
