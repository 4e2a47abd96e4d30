import type { Store } from '../store/store.js';
import type { Caller, Vfs } from '../vfs.js';

/** Who the rules and the log take an agent for, if it was given no name. */
export const DEFAULT_AGENT = 'agent';

/** Somebody using a workspace through the SDK: the owner, or a named agent behind the gate. */
export interface Actor {
  readonly agent: string | undefined;
  /** It may open on first use, so it is only certain to be there once `transact` has begun its work. */
  readonly store: Store;
  /** Rejects if this agent is shut out. Only inside `transact`, for work that doesn't use the Vfs. */
  admit(): void;
  /** Whether the rules let this actor know of a path. Only inside `transact`. */
  mayKnow(path: string): boolean;
  /** Whether it could find a path by listing, and read it unasked under all of `names`. Only inside `transact`. */
  mayBrowse(path: string, names: readonly string[]): boolean;
  /** An agent's reads are recorded, so they are writes too. */
  transact<T>(mode: 'read' | 'write', work: (vfs: Vfs, caller: Caller) => Promise<T>): Promise<T>;
  /** The events that `work` causes in this workspace carry the tool call's id, and wait for approval until `signal`. */
  during<T>(call: number, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
}
