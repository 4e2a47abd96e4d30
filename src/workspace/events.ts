import { canonicalPath, isWithin } from '../base/paths.js';
import { type AuditEvent, type Head, toAuditEvent } from '../fs/store/audit-log.js';
import type { Store } from '../fs/store/store.js';
import type { AuditRow } from '../fs/store/tables.js';
import type { WorkspaceCore } from './core.js';

export interface EventFilter {
  /** Events at or below this path, including renames to there. */
  readonly path?: string | undefined;
  readonly op?: string | undefined;
  /** Only what was refused, by a rule or a quota. */
  readonly denied?: boolean | undefined;
  readonly agent?: string | undefined;
  readonly run?: string | undefined;
  readonly priority?: 'high' | 'normal' | undefined;
  readonly since?: Date | undefined;
  /** Only events with a higher `seq`. */
  readonly after?: number | undefined;
  /** Waits for new events, until `signal` aborts. */
  readonly follow?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

export type LogVerdict = { ok: true; events: number; head: string } | { ok: false; seq: number; reason: string };

async function* rowsAfter(
  { audit }: Store,
  start: number,
  { follow, signal }: EventFilter = {},
): AsyncGenerator<AuditRow> {
  for await (const page of audit.pagesAfter(start, follow, signal)) yield* page;
}

/** Oldest first. */
export async function* readEvents(store: Store, filter: EventFilter): AsyncGenerator<AuditEvent> {
  const area = filter.path === undefined ? undefined : canonicalPath(filter.path);
  const isInArea = (path: unknown): boolean => area === undefined || (typeof path === 'string' && isWithin(path, area));
  const exact = (['op', 'agent', 'run', 'priority'] as const).filter((field) => filter[field] !== undefined);
  for await (const row of rowsAfter(store, filter.after ?? 0, filter)) {
    if (exact.some((field) => row[field] !== filter[field]) || (filter.denied && row.outcome === 'ok')) continue;
    if (filter.since && row.time < filter.since.getTime()) continue;
    const event = toAuditEvent(row);
    if (isInArea(event.path) || isInArea(event.to)) yield event;
  }
}

/** Follows the hash chain from the oldest event that is kept to the newest that was committed. */
export async function verifyLog(store: Store): Promise<LogVerdict> {
  const { audit } = store;
  const [start, head] = await store.transactor.run(
    'read',
    async () => [await audit.start(), await audit.last()] as const,
  );
  let previous: Head = start;
  for await (const row of rowsAfter(store, start.seq)) {
    if (row.seq !== previous.seq + 1) return { ok: false, seq: previous.seq + 1, reason: 'the event is missing' };
    const isRight =
      row.hash === audit.chainHash(previous.hash, row) && (row.seq !== head.seq || row.hash === head.hash);
    if (!isRight) return { ok: false, seq: row.seq, reason: 'the event has been altered' };
    previous = row;
  }
  if (previous.seq < head.seq) return { ok: false, seq: previous.seq + 1, reason: 'the newest events are missing' };
  return { ok: true, events: previous.seq - start.seq, head: previous.hash };
}

/** Removes the events that are older than the policy keeps them, and resolves to their number. */
export async function pruneLog(core: WorkspaceCore): Promise<number> {
  const { store } = core;
  const { retentionMs } = (await core.accessConfig()).policy;
  if (retentionMs === undefined) return 0;
  let [count, last]: [number, Head | undefined] = [0, undefined];
  for await (const row of rowsAfter(store, 0)) {
    if (row.time > Date.now() - retentionMs) break;
    [count, last] = [count + 1, row];
  }
  const through = last;
  if (!through) return 0;
  await core.write(async () => {
    await store.audit.append(core.owner, { op: 'prune', detail: { events: count } });
    await store.audit.pruneThrough(through);
  });
  return count;
}
