// What the page and its server say to each other: `POST /api/NAME`, with JSON both ways.
// JSON carries every file name, which a URL can't. The page imports this file, so it imports nothing.

export type Status = 'added' | 'modified' | 'deleted';
export type Tally = Record<Status, number>;
/** Paths with a yes or a no. */
export type Marks = [path: string, value: boolean][];

export interface Listed {
  readonly id: string;
  /** Its file, by which every call names it. */
  readonly path: string;
  readonly base: string | null;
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
  readonly expiresAt: string;
}

export interface Quota {
  readonly prefix: string;
  readonly bytes?: number | undefined;
  readonly inodes?: number | undefined;
  readonly usedBytes: number;
  readonly usedInodes: number;
}

export interface Overview {
  readonly id: string;
  readonly base: string | null;
  readonly inUse: boolean;
  readonly quotas: Quota[];
  readonly approvals: Approval[];
}

export interface TreeRow {
  readonly path: string;
  readonly depth: number;
  /** Null for a directory that only holds changes. */
  readonly status: Status | null;
  readonly isDirectory: boolean;
  /** How many changes lie below it. */
  readonly below: number;
  readonly isOpen: boolean;
}

export interface TreePage {
  /** Differs whenever the changes may. */
  readonly version: string;
  readonly tally: Tally;
  /** Of all rows that show, of which `rows` start at `offset`. */
  readonly total: number;
  readonly offset: number;
  readonly rows: TreeRow[];
}

export type Content =
  | { readonly kind: 'text' | 'symlink'; readonly text: string }
  | { readonly kind: 'image'; readonly url: string }
  | { readonly kind: 'directory' | 'special' | 'binary' | 'huge' | 'lost' };
export type Side = Content & { readonly size: number; readonly mode: number };

export interface Sides {
  readonly before: Side | null;
  readonly after: Side | null;
}

export interface Objection {
  readonly path: string;
  readonly reason: string;
}

/** The start of a list that may be long. */
export interface Some<T> {
  readonly first: T[];
  readonly total: number;
}

export interface Preview {
  /** Stands for exactly these changes. The action is refused if they have changed since. */
  readonly fingerprint: string;
  readonly changes: Some<{ path: string; status: Status }>;
  readonly conflicts: Some<Objection>;
  readonly untrusted: Some<Objection>;
  readonly notes: Some<string>;
}

export const KINDS = ['all', 'runs', 'calls', 'writes', 'denials'] as const;

export interface TimelineFilter {
  readonly kind: (typeof KINDS)[number];
  readonly path?: string | undefined;
  readonly run?: string | undefined;
  readonly pid?: number | undefined;
  readonly call?: number | undefined;
}

/** The oldest event and tool call that have been given. */
export interface Cursor {
  readonly seq: number;
  readonly call: number;
}

/** An event of the log, or a tool call. */
export interface Moment {
  readonly key: string;
  /** Unix milliseconds. */
  readonly time: number;
  readonly kind: 'run' | 'call' | 'write' | 'denial' | 'other';
  readonly op: string;
  readonly path: string | null;
  readonly outcome: string;
  readonly agent: string | null;
  readonly run: string | null;
  readonly call: number | null;
  readonly tool: string | null;
  readonly process: string | null;
  readonly pid: number | null;
  readonly detail: string;
}

export interface Activity {
  readonly start: number;
  readonly stepMs: number;
  readonly steps: { writes: number; denials: number; others: number }[];
}

export interface SnapshotLine {
  readonly id: number;
  readonly name?: string | undefined;
  readonly kind: string;
  readonly label?: string | undefined;
  readonly takenAt: string;
  readonly isUsable: boolean;
}

/** The nearest mark at or above a path says whether it is chosen. */
interface Choice {
  readonly chosen: Marks;
}

/** The calls on one workspace. Each request also has its file, as `workspace`. */
export interface Calls {
  overview(request: object): Overview;
  tree(request: { opened: Marks; offset: number; limit: number }): TreePage;
  sides(request: { path: string }): Sides;
  preview(request: Choice & { action: 'apply' | 'discard' }): Preview;
  apply(request: Choice & { fingerprint: string; trust: boolean }): { count: number; notes: Some<string> };
  discard(request: Choice & { fingerprint: string }): { count: number };
  timeline(request: TimelineFilter & { before: Cursor | null; limit: number }): {
    moments: Moment[];
    next: Cursor | null;
  };
  activity(request: object): Activity;
  snapshots(request: object): SnapshotLine[];
  snapshot(request: { name?: string | undefined }): { id: number };
  /** Gives the snapshot that was taken first. */
  restore(request: { snapshot: number }): { id: number };
  answer(request: { request: string; approve: boolean }): object;
}

export type Input<Name extends keyof Calls> = Parameters<Calls[Name]>[0];
export type Output<Name extends keyof Calls> = ReturnType<Calls[Name]>;

/** The answer to `/api/workspaces`, with the one to show first. */
export interface Listing {
  readonly workspaces: Listed[];
  readonly first: string | null;
}

export interface Failure {
  readonly message: string;
  readonly cures: readonly string[];
}
