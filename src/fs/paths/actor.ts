import type { Store } from '../store/store.js';
import type { Caller, Vfs } from '../vfs.js';

/** Who the rules and the log take an agent for, if it was given no name. */
export const DEFAULT_AGENT = 'agent';

export type CallerDetails = Omit<Caller, 'uid' | 'gid' | 'agent'>;

/**
 * Somebody using a workspace through the SDK: the owner, or a named agent behind the gate. `admit`, `mayKnow` and
 * `mayBrowse` are `GatedVolume`'s, and are only for inside `transact`.
 */
export interface Actor {
  readonly agent: string | undefined;
  /** The workspace may open on first use, so the store is only certain to be there inside `transact`. */
  readonly store: Store;
  admit(): void;
  mayKnow(path: string): boolean;
  mayBrowse(path: string, names: readonly string[]): boolean;
  /** An agent's reads are recorded, so they are writes too. `details` add to what is known of the caller. */
  transact<T>(
    mode: 'read' | 'write',
    work: (vfs: Vfs, caller: Caller) => Promise<T>,
    details?: CallerDetails,
  ): Promise<T>;
  /** The events that `work` causes in this workspace carry the tool call's id, and wait for approval until `signal`. */
  during<T>(call: number, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
}
