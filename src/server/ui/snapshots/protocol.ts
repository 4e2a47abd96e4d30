import type { Status } from '../changes/protocol.js';
import type { Some } from '../some.js';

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
  /** The run that it was taken before. */
  readonly runName?: string | undefined;
  readonly takenAt: string;
  readonly isUsable: boolean;
}

export interface Quota {
  readonly prefix: string;
  readonly resource: 'bytes' | 'inodes' | 'openFiles' | 'toolCallBytes' | 'logEvents';
  readonly used: number;
  readonly limit: number;
}

export interface RestorePreview {
  /** What the restore would do to each file. */
  readonly changes: Some<{ path: string; status: Status }>;
  readonly isLive: boolean;
  /** An apply since the snapshot still stands. */
  readonly wasApplied: boolean;
}

export interface SnapshotCalls {
  usage(request: object): Quota[];
  activity(request: object): Activity;
  snapshots(request: object): SnapshotLine[];
  snapshot(request: { name?: string | undefined }): { id: number };
  previewRestore(request: { snapshot: number }): RestorePreview;
  /** Gives the snapshot that was taken first. */
  restore(request: { snapshot: number }): { id: number };
}
