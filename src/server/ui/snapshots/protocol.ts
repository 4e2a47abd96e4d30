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

export interface Quota {
  readonly prefix: string;
  readonly bytes?: number | undefined;
  readonly inodes?: number | undefined;
  readonly usedBytes: number;
  readonly usedInodes: number;
}

export interface SnapshotCalls {
  usage(request: object): Quota[];
  activity(request: object): Activity;
  snapshots(request: object): SnapshotLine[];
  snapshot(request: { name?: string | undefined }): { id: number };
  /** Gives the snapshot that was taken first. */
  restore(request: { snapshot: number }): { id: number };
}
