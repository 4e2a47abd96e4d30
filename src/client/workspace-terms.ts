// What a gateway is told about a workspace, and what it tells.

import type { PolicyInput } from '../workspace/policy/input.js';

export interface NewWorkspace {
  readonly id: string;
  /** Such as `'1h'`, or seconds. */
  readonly ttl?: string | number | undefined;
  readonly scope?: 'session' | 'task' | undefined;
  /** As in a policy file. */
  readonly policy?: Omit<PolicyInput, 'decide'> | undefined;
  /** Another workspace, to show at `/shared`. Null keeps a fork from taking its source's. */
  readonly exchange?: string | null | undefined;
  /** A workspace to fork. The new one has its scope, policy and exchange, unless they are given. */
  readonly from?: string | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
}

export type Fork = Omit<NewWorkspace, 'from'>;

export interface WorkspaceChange {
  /** From now. Null is for ever. */
  readonly ttl?: string | number | null | undefined;
  /** Replaces the policy. */
  readonly policy?: Omit<PolicyInput, 'decide'> | undefined;
  /** Are added to the labels. Null removes one. */
  readonly labels?: Readonly<Record<string, string | null>> | undefined;
}

export interface WorkspaceInfo {
  readonly id: string;
  readonly createdAt: string;
  readonly expiresAt: string | null;
  /** Empty for an agent's token. */
  readonly labels: Record<string, string>;
  readonly status: 'active' | 'expired' | 'ended';
  readonly scope: 'session' | 'task';
  readonly quotas: readonly {
    prefix: string;
    bytes?: number;
    inodes?: number;
    usedBytes: number;
    usedInodes: number;
  }[];
  /** Larger files go straight to the blob store. */
  readonly largeFileBytes: number;
  /** Null for the tenant's token. */
  readonly agent: string | null;
  /** The WORKSPACE_ variables for an agent's sandbox. */
  readonly environment: Record<string, string>;
}

export type WorkspaceSummary = Pick<WorkspaceInfo, 'id' | 'createdAt' | 'expiresAt' | 'labels'>;

export interface TokenRequest {
  readonly agent: string;
  /** The only directory that the agent may change. */
  readonly home?: string | undefined;
  /** Such as `'1h'`, or seconds. */
  readonly ttl?: string | number | undefined;
}

export interface GrantedToken {
  /** For `revokeToken`. */
  readonly id: string;
  readonly token: string;
  readonly agent: string;
  readonly expiresAt: string | null;
}

export interface LinkRequest {
  /** `GET` by default. */
  readonly method?: 'GET' | 'PUT' | undefined;
  /** Such as `'1h'`, or seconds. */
  readonly ttl?: string | number | undefined;
  /** For `GET`: a browser saves the file under this name. */
  readonly filename?: string | undefined;
  /** Gives a file of `output/` even while it is unfinished. */
  readonly partial?: boolean | undefined;
  /** For `PUT`. */
  readonly maxBytes?: number | undefined;
}

export interface Link {
  readonly url: string;
  readonly expiresAt: string;
}
