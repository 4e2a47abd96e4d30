// SQLite has no checksums, but the log has the size and hash of each file as it was written.

import { ancestorsOf } from '../../base/paths.js';
import { AUDIT, type AuditRow } from '../../fs/store/tables.js';
import type { Inspection } from './inspection.js';

/** These bring back files with their old times, anywhere. */
const REWINDING_OPS = new Set(['restore', 'undo-apply']);

export type Write = Pick<AuditRow, 'seq' | 'time' | 'size' | 'sha256'>;

/** The last write at a path, unless something else has been put there since. */
export type LastWriteAt = (path: string) => Write | undefined;

export async function readWrites(inspection: Inspection): Promise<LastWriteAt> {
  const writes = new Map<string | null, Write>();
  const movedAt = new Map<string | null, number>();
  for await (const { op, path, outcome, detail, seq, time, size, sha256 } of inspection.rowsOf(AUDIT)) {
    if (outcome !== 'ok') continue;
    if (op === 'write') writes.set(path, { seq, time, size, sha256 });
    else if (op === 'rename') movedAt.set(path, seq).set(targetIn(detail), seq);
    else if (REWINDING_OPS.has(op)) writes.clear();
  }
  return (path) => {
    const write = writes.get(path);
    return write && [path, ...ancestorsOf(path)].every((at) => (movedAt.get(at) ?? 0) < write.seq) ? write : undefined;
  };
}

function targetIn(detail: string | null): string | null {
  try {
    return (JSON.parse(detail ?? '') as { to: string }).to;
  } catch {
    // The log's own check reports that.
    return null;
  }
}
