import type { StoredAccessConfig } from '../../../fs/policy/access-config.js';

/** What the registry knows of a workspace. */
export interface WorkspaceRecord {
  /** Random, and never used again: it names the workspace's file and its blobs. */
  readonly key: string;
  readonly tenant: string;
  /** Empty while the workspace is being made or removed. */
  readonly id: string;
  /** Its number in PostgreSQL. */
  readonly number: number | null;
  /** The sum of its quotas. */
  readonly bytes: number;
  /** How much more than that it stores, with its snapshots, tool calls and log. */
  readonly excess: number;
  /** The key of the workspace that it shows at /shared. */
  readonly exchange: string | null;
  /** Identifies the request that made it, if that had an Idempotency-Key. */
  readonly request: string | null;
  readonly createdAt: number;
  readonly expiresAt: number | null;
  /** When it is removed, whatever it holds. */
  readonly deadlineAt: number | null;
  /** As JSON. */
  readonly labels: string;
  /** The last event of its log that the tenant's events take account of. Null until they begin to. */
  readonly relayed: number | null;
  /** Set while it may have changes that are not yet relayed or measured. The sweep sees to those after that time. */
  readonly activeUntil: number | null;
}

export type Expiry = Pick<WorkspaceRecord, 'expiresAt' | 'deadlineAt'>;

export const expiryOf = ({ expiresAt, deadlineAt }: StoredAccessConfig): Expiry => ({
  expiresAt: expiresAt ?? null,
  deadlineAt: deadlineAt ?? null,
});
