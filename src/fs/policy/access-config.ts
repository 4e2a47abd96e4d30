import type { Store } from '../store/store.js';
import type { Ino } from '../vfs.js';
import { type Policy, withDefaults } from './policy.js';
import { Rules } from './rules.js';

/** The conditions under which agents use a workspace, as stored in it. */
export interface StoredAccessConfig {
  readonly policy?: Policy;
  /** Set for a channel. */
  readonly metaIno?: Ino;
  readonly scope?: 'session' | 'task';
  /** Unix milliseconds. */
  readonly expiresAt?: number | undefined;
  /** When the policy's deadline falls, in Unix milliseconds. */
  readonly deadlineAt?: number | undefined;
  /** A task-scoped workspace whose output has been extracted. */
  readonly hasEnded?: boolean;
  /** A direct run has the files to itself until its changes are imported. */
  readonly hasDirectRun?: true | undefined;
}

const KEY = 'terms';

export class AccessConfig {
  readonly policy: Policy;
  /** Absent when everything is allowed. */
  readonly rules: Rules | undefined;

  constructor(readonly stored: StoredAccessConfig) {
    this.policy = withDefaults(stored.policy, this.isChannel);
    const rules = new Rules(this.policy.rules);
    this.rules = rules.isOpen ? undefined : rules;
  }

  get isChannel(): boolean {
    return this.stored.metaIno !== undefined;
  }

  get limitsOpenFiles(): boolean {
    return this.policy.openFiles !== undefined || this.policy.quotas.some(({ openFiles }) => openFiles !== undefined);
  }

  get isPastDeadline(): boolean {
    return this.stored.deadlineAt !== undefined && Date.now() >= this.stored.deadlineAt;
  }

  get hasExpired(): boolean {
    return this.isPastDeadline || (this.stored.expiresAt !== undefined && Date.now() >= this.stored.expiresAt);
  }

  /** Why agents are shut out, if they are. */
  get closure(): string | undefined {
    if (this.isPastDeadline) return "the workspace is past its policy's deadline";
    return this.stored.hasEnded
      ? "the workspace's task has ended"
      : this.hasExpired
        ? 'the workspace has expired'
        : undefined;
  }
}

/** Keeps the access config in step with the store, which another process may change. */
export class AccessConfigStore {
  /** Up to date inside any transaction that began with `refresh`. */
  current!: AccessConfig;
  isStale = true;
  private json: string | undefined;

  constructor(private readonly store: Store) {
    store.rows.onReset(() => {
      this.isStale = true;
    });
  }

  async refresh(): Promise<AccessConfig> {
    const stored = (await this.store.setting<StoredAccessConfig>(KEY)) ?? {};
    const json = JSON.stringify(stored);
    if (json !== this.json) this.current = new AccessConfig(stored);
    this.store.toolCalls.agentQuota = this.current.policy.toolCallBytes;
    if (this.current.policy.logEvents !== undefined) await this.store.audit.recount();
    this.json = json;
    this.isStale = false;
    return this.current;
  }

  async change(change: StoredAccessConfig): Promise<void> {
    const before = await this.refresh();
    await this.store.saveSetting(KEY, { ...before.stored, ...change });
    const after = await this.refresh();
    if (after === before) return;
    if (JSON.stringify(after.policy.quotas) !== JSON.stringify(before.policy.quotas))
      await this.store.setQuotas(after.policy.quotas);
    // The kernel must ask again about all that it was shown.
    this.store.invalidateCaches();
  }
}
