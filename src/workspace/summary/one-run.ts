// A person waits for this at the end of each run. So it never looks at the events before the run, and SQLite sifts the
// run's own, which is many times faster than reading them one by one.

import { decodeName } from '../../base/names.js';
import { toAuditEvent } from '../../fs/store/audit-log.js';
import type { AuditRow } from '../../fs/store/tables.js';
import type { Value } from '../../fs/store/transactions/driver.js';
import type { SqlResult } from '../sql.js';
import { type LogSummary, Summarizer } from './summary.js';

interface Queryable {
  sql(query: string, ...parameters: (string | number)[]): Promise<SqlResult>;
}

export type RunOutline = Pick<LogSummary, 'prompts' | 'commands' | 'read' | 'hosts' | 'refused' | 'anomalies'>;

const nameOf = (bytes: Value | undefined): string | null => (bytes instanceof Uint8Array ? decodeName(bytes) : null);

/** The `seq` after which a run's events begin, searched from the log's end. It is 0 if the run's start is not there. */
export async function seqBeforeRun(workspace: Queryable, run: string): Promise<number> {
  const query = `SELECT seq - 1 FROM sluice_audit WHERE op = 'run' AND run = ? ORDER BY seq DESC LIMIT 1`;
  return Number((await workspace.sql(query, run)).rows[0]?.[0] ?? 0);
}

/** A run's summary without its changes, which the ending takes from the diff. */
export async function outlineRun(workspace: Queryable, run: string): Promise<RunOutline> {
  const after = await seqBeforeRun(workspace, run);
  const summarizer = new Summarizer();
  const notable = await workspace.sql(
    `SELECT count(*), min(seq), time, op, outcome, CAST(path AS BLOB), detail FROM sluice_audit
     WHERE seq > ? AND (outcome <> 'ok' OR path IS NULL OR op = 'anomaly') AND run = ?
     GROUP BY op, outcome, path, detail, iif(op = 'prompt', seq, 0) ORDER BY 2`,
    after,
    run,
  );
  for (const [times, seq, time, op, outcome, path, detail] of notable.rows) {
    const row = { seq, time, op, outcome, path: nameOf(path), detail, run } as AuditRow;
    summarizer.add(toAuditEvent(row), Number(times));
  }
  const reads = await workspace.sql(
    `SELECT DISTINCT CAST(path AS BLOB) FROM sluice_audit
     WHERE seq > ? AND op = 'open' AND outcome = 'ok' AND run = ? AND path NOT NULL AND instr(detail, '"read')`,
    after,
    run,
  );
  for (const [path] of reads.rows) summarizer.addRead(nameOf(path) as string);
  return summarizer.result();
}
