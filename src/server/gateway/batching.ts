// Small requests that one actor makes at the same moment share a transaction, since most of their cost is its commit.
import { setImmediate } from 'node:timers/promises';
import type { Actor } from '../../fs/paths/actor.js';
import type { Caller, Vfs } from '../../fs/vfs.js';

const MAX_BATCH = 64;

type Work = (vfs: Vfs, caller: Caller) => Promise<unknown>;

interface Batch {
  readonly works: Work[];
  /** Undefined if each work must run alone: there was only one, or the batch was rolled back. */
  readonly results: Promise<unknown[] | undefined>;
}

/** Hides a failure from the gate, which would log it or ask the owner. The gate sees it in the rerun. */
class OneFailed extends Error {}

const batched = new WeakMap<Actor, Actor>();

/**
 * The same actor, for work that is brief and may run twice. If any work of a batch fails, nothing of the batch is
 * kept and each runs again alone, so no request sees another's failure. Nothing resolves before its commit.
 */
export function batching(actor: Actor): Actor {
  const known = batched.get(actor);
  if (known) return known;
  const pending: { read?: Batch | undefined; write?: Batch | undefined } = {};

  async function runTogether(mode: 'read' | 'write', works: Work[]): Promise<unknown[] | undefined> {
    await setImmediate();
    // More can join while the workspace is busy. If it has been closed, the work itself says so.
    await actor.store.whenIdle().catch(() => {});
    if (pending[mode]?.works === works) pending[mode] = undefined;
    if (works.length === 1) return undefined;
    try {
      return await actor.transact(mode, async (vfs, caller) => {
        const results: unknown[] = [];
        for (const work of works) results.push(await work(vfs, caller).catch(() => Promise.reject(new OneFailed())));
        return results;
      });
    } catch (error) {
      // Any other failure may have come after the commit, so nothing is run again.
      if (error instanceof OneFailed) return undefined;
      throw error;
    }
  }

  async function transact<T>(mode: 'read' | 'write', work: (vfs: Vfs, caller: Caller) => Promise<T>): Promise<T> {
    let batch = pending[mode];
    if (!batch || batch.works.length === MAX_BATCH) {
      const works: Work[] = [];
      batch = { works, results: runTogether(mode, works) };
      pending[mode] = batch;
    }
    const index = batch.works.push(work) - 1;
    const results = await batch.results;
    return results ? (results[index] as T) : actor.transact(mode, work);
  }

  const made = { ...actor, transact };
  batched.set(actor, made);
  return made;
}
