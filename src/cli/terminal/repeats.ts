// Tools open the same few files again and again, in turns, so repeats are rarely neighbours.

import type { AuditEvent } from '../../fs/store/audit-log.js';

const MAX_HELD = 5000;
/** How long an event of a followed log waits for its repeats. */
const FOLLOW_HOLD_MS = 300;
/** Each begins or ends a piece of work, whose events stay apart from the next one's. */
const BOUNDARIES = new Set(['run', 'exit', 'prompt', 'tool']);
const LOOKING = new Set(['open', 'connect', 'resolve']);

export interface Repeated {
  /** The first of them. */
  readonly event: AuditEvent;
  times: number;
  readonly processes: Set<string | null>;
}

/** Joins events that differ only in their time and process, as long as nothing changes their file in between. */
export async function* foldRepeats(events: AsyncIterable<AuditEvent>, isLive: boolean): AsyncGenerator<Repeated> {
  const held = new Held();
  const source = events[Symbol.asyncIterator]();
  let due: Promise<undefined> | undefined;
  for (let next = source.next(); ; ) {
    const step = await (due ? Promise.race([due, next]) : next);
    if (step?.done) return yield* held.take();
    if (step) held.add(step.value);
    if (!step || BOUNDARIES.has(step.value.op) || held.size >= MAX_HELD) {
      due = undefined;
      yield* held.take();
    } else if (isLive) due ??= new Promise((resolve) => setTimeout(() => resolve(undefined), FOLLOW_HOLD_MS));
    if (step) next = source.next();
  }
}

class Held {
  #lines: Repeated[] = [];
  /** The lines that can still take a repeat, by their path and then by all else that they say. */
  readonly #open = new Map<unknown, Map<string, Repeated>>();

  get size(): number {
    return this.#lines.length;
  }

  add(event: AuditEvent): void {
    const { seq: _seq, time: _time, pid: _pid, process, path, ...rest } = event;
    const key = JSON.stringify(rest);
    const known = this.#open.get(path)?.get(key);
    if (known) {
      known.times++;
      known.processes.add(process);
      return;
    }
    const line = { event, times: 1, processes: new Set([process]) };
    this.#lines.push(line);
    if (event.outcome !== 'ok' || LOOKING.has(event.op))
      this.#open.set(path, (this.#open.get(path) ?? new Map()).set(key, line));
    else for (const changed of [path, event.to]) this.#open.delete(changed);
  }

  take(): Repeated[] {
    this.#open.clear();
    return this.#lines.splice(0);
  }
}
