import type { Some } from '../some.js';

export const KINDS = ['all', 'runs', 'calls', 'reads', 'writes', 'network', 'denials'] as const;

export interface TimelineFilter {
  readonly kind: (typeof KINDS)[number];
  /** Exactly this path. */
  readonly path?: string | undefined;
  /** Any part of a path. */
  readonly pathPart?: string | undefined;
  /** Any part of a process's name, or its whole pid. */
  readonly process?: string | undefined;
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
  readonly runName: string | null;
  readonly call: number | null;
  readonly tool: string | null;
  readonly process: string | null;
  readonly pid: number | null;
  readonly detail: string;
}

/** Why something may have happened although a search doesn't find it. */
export interface BlindSpots {
  /** The names of the runs in direct mode, which logs no reads. */
  readonly directRuns: Some<string>;
  /** When the log starts, if retention has removed older events. */
  readonly prunedBefore: number | null;
  /** A path that the searched file was renamed or linked to, and could be read by. */
  readonly otherName: string | null;
}

export interface RunName {
  readonly id: string;
  /** `Run 3`. Runs are counted from the workspace's first, so a name never changes. */
  readonly name: string;
  /** The snapshot taken before it, if that is still kept. */
  readonly snapshot: number | null;
}

/** A prompt, or a whole run. */
export interface Step {
  /** The `seq` of the event that starts it. */
  readonly id: number;
  readonly kind: 'run' | 'prompt';
  readonly name: string;
  /** The prompt, or the run's command. */
  readonly text: string;
  readonly time: number;
  readonly run: string;
  readonly runName: string;
  /** Null for a prompt, and for a run that has not ended. */
  readonly exitCode: number | null;
  /** The snapshot taken before it, if that can still be used. */
  readonly snapshot: number | null;
  /** A restore or an undo has gone back to before it. */
  readonly isTakenBack: boolean;
}

export interface StepFile {
  readonly path: string;
  readonly status: 'added' | 'modified' | 'deleted';
  readonly isDirectory: boolean;
}

/** Two snapshots. Without `to`, the workspace as it is. */
export interface Span {
  readonly from: number;
  readonly to?: number | undefined;
}

export interface StepDiff {
  readonly span: Span;
  /** The snapshot at the step's end is gone, so the span holds later work too. */
  readonly hasLaterWork: boolean;
  readonly files: Some<StepFile>;
  /** How many more changes lie in a `.git`, or are ignored by git. */
  readonly unlisted: number;
}

export interface Counted {
  readonly text: string;
  readonly times: number;
}

export interface StepReport {
  readonly commands: Some<Counted>;
  readonly hosts: Some<Counted>;
  readonly refused: Some<Counted>;
  /** Null once the snapshot before the step is gone. */
  readonly diff: StepDiff | null;
}

export interface FilePatch {
  /** The hunks of `sluice diff -p`, line by line. */
  readonly lines: string[];
  /** What the lines don't show. */
  readonly remark: string | null;
}

export interface HistoryCalls {
  timeline(request: TimelineFilter & { before: Cursor | null; limit: number }): {
    moments: Moment[];
    next: Cursor | null;
    /** Only on the first page. */
    blindSpots: BlindSpots | null;
  };
  /** The event that made a changed file what it is now. */
  provenance(request: { path: string }): { moment: Moment | null };
  /** The newest run first, each followed by its prompts in order. `version` differs after every event. */
  steps(request: object): { steps: Step[]; older: number; version: string };
  step(request: { id: number }): StepReport;
  stepPatch(request: Span & { path: string }): FilePatch;
}
