import type { Objection, Status } from '../changes/protocol.js';
import type { Some } from '../some.js';

export type Content =
  | { readonly kind: 'text' | 'symlink'; readonly text: string }
  | { readonly kind: 'image'; readonly url: string }
  | { readonly kind: 'directory' | 'special' | 'binary' | 'huge' | 'lost' };
export type Side = Content & { readonly size: number; readonly mode: number };

/** Lines are counted from 0, ends excluded. */
export interface LineEdit {
  readonly oldStart: number;
  readonly oldEnd: number;
  readonly newStart: number;
  readonly newEnd: number;
}

export interface DiffHunk {
  readonly id: string;
  readonly edits: readonly LineEdit[];
}

export interface Sides {
  readonly before: Side | null;
  readonly after: Side | null;
  /** Those of `sluice diff -p`. A side that isn't text counts as empty. */
  readonly hunks: readonly DiffHunk[];
}

export interface FileChange extends Sides {
  /** The name that it was renamed from. `before` is that file, unless the rename replaced another. */
  readonly renamed: { readonly from: string; readonly replaces: boolean } | null;
  readonly canApplyHunks: boolean;
}

/** As in git, seen from the project: ours is the person's side, theirs the agent's. */
export type Winner = 'ours' | 'theirs';
export type ContestedLines = Readonly<Record<Winner, readonly [start: number, end: number]>>;

export interface ShownConflict {
  readonly objections: readonly Objection[];
  readonly change: FileChange;
  /** From the person's file to the agent's. */
  readonly versus: Sides;
  /** None if one side must win the whole file. */
  readonly lines: readonly ContestedLines[];
  /** Stands for all of the above. Null if the conflict can't be settled by itself. */
  readonly shown: string | null;
}

/** What to apply of one file: some hunks, or a winner for each of a conflict's `lines`, or one for the whole file. */
export type FilePart =
  | { readonly path: string; readonly hunks: string[] }
  | { readonly path: string; readonly winners: Winner[]; readonly shown: string };

export interface PartOutcome {
  readonly changes: Some<{ path: string; status: Status }>;
  readonly notes: string[];
}

export interface PartPreview extends PartOutcome {
  readonly digest: string;
  readonly conflicts: readonly Objection[];
  readonly untrusted: readonly Objection[];
}

export interface DiffCalls {
  sides(request: { path: string }): FileChange;
  fileConflict(request: { path: string }): { conflict: ShownConflict | null };
  previewPart(request: { part: FilePart }): PartPreview;
  applyPart(request: { part: FilePart; digest: string; trust: boolean }): PartOutcome;
}
