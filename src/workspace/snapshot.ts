import type { SnapshotRow } from '../fs/store/tables.js';

/** A snapshot's number or its name. */
export type SnapshotReference = number | string;

export interface Snapshot {
  readonly id: number;
  readonly name: string | undefined;
  /** `manual` is one that was asked for. The others were taken before a run, prompt, tool call, restore, undo or apply. */
  readonly kind: SnapshotRow['kind'];
  /** What it was taken before. It can hold an agent's words. */
  readonly label: string | undefined;
  readonly takenAt: Date;
  /** False once AgentFS has opened the file, or a repair has found rows lost. */
  readonly isUsable: boolean;
}

export function toSnapshot({ id, name, kind, label, takenAt, isVoid }: SnapshotRow): Snapshot {
  return {
    id,
    name: name ?? undefined,
    kind,
    label: label ?? undefined,
    takenAt: new Date(takenAt),
    isUsable: !isVoid,
  };
}
