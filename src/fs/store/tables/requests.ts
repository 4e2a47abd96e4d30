// What agents have asked for, and what has been handed over.
import type { Ino } from '../../vfs.js';
import { table } from './define.js';

export interface Approval {
  readonly id: string;
  readonly op: string;
  readonly path: string;
  readonly agent: string;
  readonly process: string | null;
  readonly reason: string | null;
  /** Unix milliseconds. */
  readonly requestedAt: number;
  readonly answer: 'approve' | 'deny' | null;
}

export const APPROVALS = table<Approval>('sluice_approval', 1, false, {
  id: 'text',
  op: 'text',
  path: 'name',
  agent: 'text',
  process: 'name',
  reason: 'text',
  requestedAt: 'integer',
  answer: 'text',
});

export interface Upload {
  readonly id: string;
  /** The nameless file that reserves its quota. */
  readonly ino: Ino;
  readonly path: string;
  readonly size: number;
  readonly sha256: string;
  readonly mode: number | null;
  readonly agent: string | null;
  /** Unix milliseconds. */
  readonly expiresAt: number;
  /** What the blob store needs to finish it, as JSON. */
  readonly detail: string | null;
}

export const UPLOADS = table<Upload>('sluice_upload', 1, false, {
  id: 'text',
  ino: 'integer',
  path: 'name',
  size: 'integer',
  sha256: 'text',
  mode: 'integer',
  agent: 'text',
  expiresAt: 'integer',
  detail: 'text',
});

/** A request to a gateway that has had its effect, and what it was answered. */
export interface RequestRow {
  readonly key: string;
  readonly fingerprint: string;
  readonly answer: string;
  /** Unix milliseconds. */
  readonly expiresAt: number;
}

export const REQUESTS = table<RequestRow>('sluice_request', 1, false, {
  key: 'text',
  fingerprint: 'text',
  answer: 'text',
  expiresAt: 'integer',
});

export interface Lock {
  readonly path: string;
  /** Null for the owner. */
  readonly agent: string | null;
  /** Unix milliseconds. */
  readonly expiresAt: number;
}

export const LOCKS = table<Lock>('sluice_lock', 1, false, { path: 'name', agent: 'text', expiresAt: 'integer' });

/** The state in which each file of `output/` was last handed over. */
export const EXTRACTED = table<{ path: string; state: string }>('sluice_extracted', 1, false, {
  path: 'name',
  state: 'text',
});
