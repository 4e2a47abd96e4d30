import type { Some } from '../some.js';

export type Status = 'added' | 'modified' | 'deleted' | 'renamed';
export type Tally = Record<Status, number>;
/** Paths with a yes or a no. */
export type Marks = [path: string, value: boolean][];

export interface Filter {
  /** Part of a path, in any case. */
  readonly text: string;
  readonly onlyConflicts: boolean;
}

export interface TreeRow {
  readonly path: string;
  readonly depth: number;
  /** Null for a directory that only holds changes. */
  readonly status: Status | null;
  /** The name that it had, if it was renamed. */
  readonly from: string | null;
  readonly isDirectory: boolean;
  /** How many changes lie below it. */
  readonly below: number;
  readonly isOpen: boolean;
  /** Why it can't be applied, or for a closed directory something in it. */
  readonly conflict: string | null;
  /** Differs whenever the file does. */
  readonly stamp: string;
}

export interface TreePage {
  /** Differs whenever the changes may. */
  readonly version: string;
  readonly tally: Tally;
  readonly conflicts: number;
  readonly canUndo: boolean;
  /** Of all rows that show, of which `rows` start at `offset`. */
  readonly total: number;
  readonly offset: number;
  readonly rows: TreeRow[];
}

export interface TreeRequest {
  readonly opened: Marks;
  /** The directories above this path are open, however much they hold, unless they were closed. */
  readonly reveal?: string | undefined;
  readonly filter?: Filter | undefined;
  readonly offset: number;
  readonly limit: number;
}

export interface Objection {
  readonly path: string;
  readonly reason: string;
}

/** A line in a list of what will be done: one change, a rename, or a folded tree. */
export interface ChangeLine {
  readonly path: string;
  readonly status: Status;
  readonly from: string | null;
  readonly isDirectory: boolean;
  /** How many changes it stands for. */
  readonly count: number;
  /** What it takes the place of in the project, if that is of another kind. */
  readonly replaces: 'file' | 'directory' | null;
}

export interface Preview {
  /** Stands for exactly these changes. The action is refused if they have changed since. */
  readonly fingerprint: string;
  /** As the result will count them. */
  readonly count: number;
  readonly lines: Some<ChangeLine>;
  /** What is new or has changed since the preview that `since` named. */
  readonly news: Some<ChangeLine>;
  readonly conflicts: Some<Objection>;
  readonly untrusted: Some<Objection>;
  readonly notes: Some<string>;
}

export interface Outcome {
  readonly count: number;
  readonly notes: Some<string>;
}

export type Action = 'apply' | 'discard' | 'undo';
/** Ours is the person's side, and theirs the workspace's. */
export type Settlement = 'markers' | 'ours' | 'theirs';

interface Choice {
  /** The nearest mark at or above a path says whether it is chosen. */
  readonly chosen: Marks;
  /** An apply goes to this new branch, and leaves the checkout alone. */
  readonly branch?: string | undefined;
}

export interface ChangeCalls {
  tree(request: TreeRequest): TreePage;
  /** Looks for conflicts, which `tree` marks from then on. It is a call of its own so that the tree never waits. */
  findConflicts(request: object): { version: string };
  /** The fewest paths that hold what a filter shows of a directory. */
  matching(request: { path: string; filter: Filter }): { paths: string[] };
  preview(request: Choice & { action: Action; since?: string | undefined }): Preview;
  apply(request: Choice & { fingerprint: string; trust: boolean }): Outcome;
  discard(request: Choice & { fingerprint: string }): Outcome;
  undoApply(request: { fingerprint: string }): Outcome;
  /** With any `conflicts`, nothing was updated. A `settlement` counts only for the conflicts that `shown` stands for. */
  update(request: { settlement?: Settlement | undefined; shown?: string | undefined }): {
    shown?: string | undefined;
    text: string;
    notes: Some<string>;
    conflicts: Some<Objection>;
  };
}
