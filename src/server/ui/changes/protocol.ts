import type { Some } from '../some.js';

export type Status = 'added' | 'modified' | 'deleted';
export type Tally = Record<Status, number>;
/** Paths with a yes or a no. */
export type Marks = [path: string, value: boolean][];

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

export interface Objection {
  readonly path: string;
  readonly reason: string;
}

export interface Preview {
  /** Stands for exactly these changes. The action is refused if they have changed since. */
  readonly fingerprint: string;
  readonly changes: Some<{ path: string; status: Status }>;
  readonly conflicts: Some<Objection>;
  readonly untrusted: Some<Objection>;
  readonly notes: Some<string>;
}

/** The nearest mark at or above a path says whether it is chosen. */
interface Choice {
  readonly chosen: Marks;
}

export interface ChangeCalls {
  tree(request: { opened: Marks; offset: number; limit: number }): TreePage;
  preview(request: Choice & { action: 'apply' | 'discard' }): Preview;
  apply(request: Choice & { fingerprint: string; trust: boolean }): { count: number; notes: Some<string> };
  discard(request: Choice & { fingerprint: string }): { count: number };
}
