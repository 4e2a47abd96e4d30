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

export interface HistoryCalls {
  timeline(request: TimelineFilter & { before: Cursor | null; limit: number }): {
    moments: Moment[];
    next: Cursor | null;
  };
}
