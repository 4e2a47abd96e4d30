// A scenario does some work in a process that its trial disturbs, and then throws unless the promises hold.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../scripts/commands.js';
import { Place, STACK_TRACE } from './place.js';
import { seeded } from './random.js';
import { apply } from './scenarios/apply.js';
import { crowd, twoApplies, vanishingBase } from './scenarios/company.js';
import { failover, gatewayWrites } from './scenarios/gateway.js';
import { migration } from './scenarios/migration.js';
import { uploadCommit } from './scenarios/upload.js';
import { directWrites, gathering, mountWrites, restore, sdkWrites, unhurriedWrites } from './scenarios/writes.js';

export const SCENARIOS = {
  mount: mountWrites,
  sdk: sdkWrites,
  apply,
  restore,
  migration,
  upload: uploadCommit,
  gathering,
};

export const POWER = { mount: mountWrites, sdk: unhurriedWrites, apply, direct: directWrites, gateway: gatewayWrites };

export const COMPANY = { crowd, 'two-applies': twoApplies, 'vanishing-base': vanishingBase };

export const FAULTS = {
  'a full disk': { FAULT_ERRNO: constants.errno.ENOSPC, FAULT_LASTS: 1 },
  'one I/O error': { FAULT_ERRNO: constants.errno.EIO },
  'a dead disk': { FAULT_ERRNO: constants.errno.EIO, FAULT_LASTS: 1 },
};

class Trial {
  /** From `begin` to `finish`, if it got that far. */
  durationMs;
  #begunAt;
  #timer;

  constructor(place, { killAfterMs, fault, power }) {
    this.place = place;
    this.killAfterMs = killAfterMs;
    this.power = power;
    this.env = fault && { ...fault, FAULT_ROOT: place.disk, FAULT_LOG: join(place.root, 'calls') };
  }

  start(args) {
    const { loop } = this.place;
    loop?.flush();
    this.victim = this.place.start(args, { env: this.env });
    // Nothing flushes between the victim's end and the cut, so to the disk they are one moment.
    if (loop)
      this.victim.ended = this.victim.ended.then((ended) => {
        if (this.power.commitsJournal) loop.commitJournal();
        loop.cutAndBoot();
        return ended;
      });
    this.victim.reader.on('line', (line) => (line === 'go' ? this.begin() : line === 'done' && this.finish()));
    return this.victim;
  }

  begin() {
    this.#begunAt = performance.now();
    if (this.killAfterMs !== undefined)
      this.#timer = setTimeout(() => this.victim.child.kill('SIGKILL'), this.killAfterMs);
  }

  finish() {
    clearTimeout(this.#timer);
    this.durationMs = performance.now() - this.#begunAt;
  }
}

async function attempt(name, seed, disturbance, label) {
  const place = new Place(seed, { losesPower: Boolean(disturbance.power) });
  const trial = new Trial(place, disturbance);
  try {
    await (disturbance.power ? POWER : SCENARIOS)[name](place, trial);
    const { errors, signal } = trial.victim;
    assert.doesNotMatch(errors, STACK_TRACE, 'A user was shown a stack trace');
    const calls = trial.env && statSync(trial.env.FAULT_LOG).size;
    return { durationMs: trial.durationMs, wasKilled: signal === 'SIGKILL', calls };
  } catch (error) {
    throw new Error(`${name}, seed ${seed}, ${label}: ${error.message}\n${trial.victim?.errors ?? ''}`, {
      cause: error,
    });
  } finally {
    await place.remove();
  }
}

async function undisturbed(name, seed, disturbance = {}) {
  const result = await attempt(name, seed, disturbance, 'undisturbed');
  assert(result.durationMs > 0, `${name} fails even when it is left alone`);
  return result;
}

/** Goes on until `count` kills have landed before the work was done. */
export async function* kills(name, count, seed) {
  let { durationMs } = await undisturbed(name, seed);
  const { fraction } = seeded(`${name} ${seed}`);
  for (let [landed, round] = [0, 0]; landed < count; round++) {
    const killAfterMs = fraction() * durationMs;
    const outcome = await attempt(
      name,
      `${seed}-${round}`,
      { killAfterMs },
      `killed after ${killAfterMs.toFixed(1)} ms`,
    ).catch((failure) => ({ failure }));
    // A finished run says how long the work takes on the machine as busy as it is now.
    durationMs = outcome.durationMs ?? durationMs * 1.03;
    if (!outcome.wasKilled && !outcome.failure) continue;
    landed++;
    yield outcome.failure;
  }
}

/** Without a time, the cut comes right after the work. */
export function cut(name, seed, afterMs, commitsJournal = false) {
  const label = afterMs === undefined ? 'cut at the end' : `cut after ${afterMs.toFixed(1)} ms`;
  return attempt(name, seed, { killAfterMs: afterMs, power: { commitsJournal } }, label);
}

/** The first cut comes right after the work, and so measures it. A few others come after it too. */
export async function* cuts(name, count, seed) {
  const { fraction } = seeded(`power ${name} ${seed}`);
  let durationMs;
  for (let round = 0; round < count; round++) {
    const afterMs = durationMs && fraction() * durationMs;
    const outcome = await cut(name, `${seed}-${round}`, afterMs, round % 2 === 1).catch((failure) => ({ failure }));
    durationMs = outcome.durationMs ?? durationMs;
    yield outcome.failure ?? (durationMs ? undefined : new Error(`${name} fails even when it is left alone`));
  }
}

/** Fails each call that changes the disk in turn: those `at` these places or, past `limit`, that many evenly spread. */
export async function* faults(name, kind, { at, limit }, seed, library) {
  const failing = (call) => ({ fault: { ...FAULTS[kind], FAULT_AT: call, LD_PRELOAD: library } });
  const { calls } = await undisturbed(name, seed, failing(0));
  assert(calls > 0, `${name} makes no call that could fail`);
  const [count, offset] = [Math.min(calls, limit), seeded(`${name} ${kind} ${seed}`).fraction()];
  for (const call of at ?? Array.from({ length: count }, (_, i) => 1 + Math.floor(((i + offset) * calls) / count))) {
    const outcome = await attempt(name, seed, failing(call), `${kind} at call ${call} of ${calls}`).catch(
      (failure) => ({ failure }),
    );
    // Timing changes the number of calls a little, and a trial that ended before its fault doesn't count.
    if (outcome.failure || outcome.calls >= call) yield outcome.failure;
  }
}

export const failovers = (rounds, seed) => repeated('failover', rounds, seed, failover);

export async function* repeated(name, rounds, seed, scenario = COMPANY[name]) {
  for (let round = 0; round < rounds; round++) {
    const place = new Place(`${seed}-${round}`);
    yield scenario(place)
      .catch((error) => new Error(`${name}, seed ${place.seed}: ${error.message}`, { cause: error }))
      .finally(() => place.remove());
  }
}

/** Returns the library that makes a disk fail. */
export function buildFailingDisk(directory) {
  const library = join(directory, 'failing-disk.so');
  execFileSync('cc', ['-shared', '-fPIC', '-O1', '-o', library, join(ROOT, 'torture/failing-disk.c'), '-ldl']);
  return library;
}
