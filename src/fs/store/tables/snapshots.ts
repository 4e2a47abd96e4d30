// The workspace as it was.
import type { Ino } from '../../vfs.js';
import { table } from './define.js';

export interface SnapshotRow {
  /** Also the epoch that it begins. */
  readonly id: number;
  readonly name: string | null;
  readonly kind: 'manual' | 'run' | 'prompt' | 'call' | 'restore' | 'undo' | 'apply' | 'update';
  readonly label: string | null;
  /** Unix milliseconds. */
  readonly takenAt: number;
  readonly nextIno: Ino;
  /** The quotas and their counts, as JSON. */
  readonly counts: string | null;
  readonly isUndone: number;
  readonly isVoid: number;
}

export const SNAPSHOTS = table<SnapshotRow>('sluice_snapshot', 1, true, {
  id: 'integer',
  name: 'text',
  kind: 'text',
  label: 'text',
  takenAt: 'integer',
  nextIno: 'integer',
  counts: 'text',
  isUndone: 'integer',
  isVoid: 'integer',
});

/**
 * A past is an old version of a row: what it was before its first change in an epoch, the time between two snapshots.
 * `data` is its blob and `fields` the rest as JSON, which is null if the row didn't exist.
 */
export interface Past {
  readonly key: string;
  readonly epoch: number;
  readonly fields: string | null;
  readonly data: Uint8Array | null;
}

export const HISTORY = table<Past>('sluice_history', 2, false, {
  key: 'name',
  epoch: 'integer',
  fields: 'text',
  data: 'blob',
});
