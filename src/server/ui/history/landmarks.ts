import type { Reviewed } from '../reviewed.js';
import { fieldsOf, select } from './sql.js';

/** One of the few events that divide the log. */
export interface Landmark {
  readonly seq: number;
  readonly time: number;
  readonly op: 'run' | 'exit' | 'prompt' | 'snapshot' | 'restore';
  readonly run: string | null;
  readonly call: number | null;
  readonly fields: Record<string, unknown>;
}

interface Scan {
  readonly file: string;
  /** The last event that was looked at. Its hash stands for all before it. */
  readonly seq: number;
  readonly hash: string;
  readonly landmarks: readonly Landmark[];
}

// The log has no index, and the page asks every second. So only what is new since the last scan is read.
let latest: Scan | undefined;

/** Oldest first. */
export async function readLandmarks(workspace: Reviewed): Promise<readonly Landmark[]> {
  const earlier = latest?.file === workspace.path ? latest : undefined;
  const [head] = await select<{ seq: number; hash: string; first: number; earlierHash: string | null }>(
    workspace,
    `SELECT seq, hash, (SELECT min(seq) FROM sluice_audit) AS first,
       (SELECT hash FROM sluice_audit WHERE seq = ?) AS earlierHash
     FROM sluice_audit ORDER BY seq DESC LIMIT 1`,
    earlier?.seq ?? 0,
  );
  if (!head) return [];
  const known = earlier?.hash === head.earlierHash ? earlier : undefined;
  const rows = await select<Omit<Landmark, 'fields'> & { detail: string | null }>(
    workspace,
    `SELECT seq, time, op, run, call, detail FROM sluice_audit
     WHERE seq > ? AND seq <= ? AND op IN ('run', 'exit', 'prompt', 'snapshot', 'restore') AND outcome = 'ok' ORDER BY seq`,
    known?.seq ?? 0,
    head.seq,
  );
  const landmarks = [
    ...(known?.landmarks.filter(({ seq }) => seq >= head.first) ?? []),
    ...rows.map(({ detail, ...row }) => ({ ...row, fields: fieldsOf(detail) })),
  ];
  latest = { file: workspace.path, seq: head.seq, hash: head.hash, landmarks };
  return landmarks;
}
