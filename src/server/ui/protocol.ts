// What the page and its server say to each other: `POST /api/NAME`, with JSON both ways.
// JSON carries every file name, which a URL can't. The page imports these files, so they import nothing of Node.

import type { ChangeCalls } from './changes/protocol.js';
import type { DiffCalls } from './diff/protocol.js';
import type { HistoryCalls } from './history/protocol.js';
import type { SnapshotCalls } from './snapshots/protocol.js';

export * from './changes/protocol.js';
export * from './diff/protocol.js';
export * from './history/protocol.js';
export * from './snapshots/protocol.js';
export type { Some } from './some.js';

export interface Listed {
  readonly id: string;
  /** Its file or its URL, by which every call names it. */
  readonly path: string;
  readonly base: string | null;
  /** The host of the gateway that has it. */
  readonly gateway?: string;
  readonly isEncrypted: boolean;
  readonly isLive: boolean;
  readonly size: number;
  readonly usedAt: string;
}

export interface Approval {
  readonly id: string;
  readonly op: string;
  readonly path: string;
  readonly agent: string;
  readonly process: string | null;
  readonly reason: string | null;
  /** One answer can cover all like it below a directory. */
  readonly mayAnswerBelow: boolean;
  readonly expiresAt: string;
}

export interface Overview {
  readonly id: string;
  readonly base: string | null;
  readonly inUse: boolean;
  readonly approvals: Approval[];
}

/** The calls on one workspace. Each request also has its file, as `workspace`. */
export interface Calls extends ChangeCalls, DiffCalls, HistoryCalls, SnapshotCalls {
  overview(request: object): Overview;
  /** With `below`, also answers the agent's like requests below that directory. */
  answer(request: { request: string; approve: boolean; below?: string | undefined }): object;
}

export type Input<Name extends keyof Calls> = Parameters<Calls[Name]>[0];
export type Output<Name extends keyof Calls> = ReturnType<Calls[Name]>;

/** The answer to `/api/workspaces`, with the one to show first. */
export interface Listing {
  readonly workspaces: Listed[];
  readonly first: string | null;
}

/** The answer to `/api/waiting`: how many requests wait, by the file of each workspace that has any. */
export type Waiting = Readonly<Record<string, number>>;

export interface Failure {
  readonly code?: string | undefined;
  readonly message: string;
  readonly cures: readonly string[];
}
