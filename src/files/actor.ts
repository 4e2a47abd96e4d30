import type { Store } from '../store/store.js';
import type { Caller, Vfs } from '../vfs/vfs.js';

/** Somebody using a workspace through the SDK: the owner, or a named agent behind the gate. */
export interface Actor {
  readonly caller: Caller;
  readonly store: Store;
  /** Rejects if this agent is shut out. Only inside `transact`, for work that doesn't use the Vfs. */
  admit(): void;
  /** An agent's reads are recorded, so they are writes too. */
  transact<T>(mode: 'read' | 'write', work: (vfs: Vfs) => Promise<T>): Promise<T>;
}
