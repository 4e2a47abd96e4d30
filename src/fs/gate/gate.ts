import { AccessConfigStore } from '../policy/access-config.js';
import type { HostLinks } from '../policy/host-links.js';
import type { Decide } from '../policy/policy.js';
import type { Store } from '../store/store.js';
import type { Caller, Ino, Invalidation, Vfs } from '../vfs.js';
import { Approvals, type OnApproval } from './approvals.js';
import type { WriteDigests } from './audit-vfs.js';
import { OpenFiles } from './open-file-limit-vfs.js';

/** What lies behind the gate: the stored tree, or an overlay on it. */
export interface Backing {
  readonly vfs: Vfs;
  readonly reportsAllChanges: boolean;
  /** Reports changes that no transaction made. */
  watch(listener: (change: Invalidation) => void): () => void;
  forget(ino: Ino): void;
}

export interface GateOptions {
  readonly decide?: Decide | undefined;
  readonly onApproval?: OnApproval | undefined;
  /** Where agents can reach this workspace over the network. */
  readonly endpoint?: string | undefined;
}

/** The state that all volumes of one open workspace share. */
export class Gate {
  readonly accessConfig: AccessConfigStore;
  readonly approvals: Approvals;
  readonly digests: WriteDigests = new Map();
  readonly openFiles = new OpenFiles();

  constructor(
    readonly store: Store,
    readonly backing: Backing,
    owner: Caller,
    readonly options: GateOptions,
    /** Absent without a project. */
    readonly links?: HostLinks | undefined,
  ) {
    this.accessConfig = new AccessConfigStore(store);
    this.approvals = new Approvals(store, owner, options.onApproval);
  }
}
