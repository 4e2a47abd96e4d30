import { type AuditEvent, toAuditEvent } from '../store/audit-log.js';
import type { Store } from '../store/store.js';
import { canonicalPath, isWithin } from '../vfs/paths.js';

const PAGE_EVENTS = 1000;

export interface EventFilter {
  /** Events at or below this path, including renames to there. */
  readonly path?: string | undefined;
  readonly op?: string | undefined;
  /** Only what was refused, by a rule or a quota. */
  readonly denied?: boolean | undefined;
  /** Only events with a higher `seq`. */
  readonly after?: number | undefined;
}

/** Oldest first. */
export async function* readEvents(store: Store, filter: EventFilter): AsyncGenerator<AuditEvent> {
  const area = filter.path === undefined ? undefined : canonicalPath(filter.path);
  const isInArea = (path: unknown): boolean => area === undefined || (typeof path === 'string' && isWithin(path, area));
  for (let after = filter.after ?? 0; ; ) {
    const page = await store.transactor.run('read', () => store.audit.page(after, PAGE_EVENTS));
    for (const row of page) {
      after = row.seq;
      if ((filter.op !== undefined && row.op !== filter.op) || (filter.denied && row.outcome === 'ok')) continue;
      const event = toAuditEvent(row);
      if (isInArea(event.path) || isInArea(event.to)) yield event;
    }
    if (page.length < PAGE_EVENTS) return;
  }
}
