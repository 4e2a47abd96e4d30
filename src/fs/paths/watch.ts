import { canonicalPath, isWithin } from '../../base/paths.js';
import { toAuditEvent } from '../store/audit-log.js';
import type { Actor } from './actor.js';

const CHANGING_OPS = new Set([
  'create',
  'mkdir',
  'symlink',
  'link',
  'write',
  'truncate',
  'chmod',
  'rename',
  'delete',
  'inject',
  'discard',
  'restore',
  'end',
]);
/** Operations that can change everything below their path. */
const RECURSIVE_OPS = new Set(['rename', 'discard', 'restore', 'end']);

export interface FileEvent {
  /** Its place in the audit log. */
  readonly seq: number;
  readonly op: string;
  readonly path: string;
  /** Where a rename went. */
  readonly to?: string;
}

export interface WatchOptions {
  readonly signal?: AbortSignal | undefined;
  /** Starts after this event, instead of now. */
  readonly after?: number | undefined;
}

/** The changes at or below a path, by anybody in any process. An agent hears only of paths that it may see. */
export function watch(actor: Actor, path: string, { signal, after }: WatchOptions): AsyncIterable<FileEvent> {
  const area = canonicalPath(path);
  // The log's position is read at once, so that nothing done between this call and the first read is missed.
  const start = after ?? actor.transact('read', async () => (await actor.store.audit.last()).seq);
  Promise.resolve(start).catch(() => {});
  return (async function* () {
    const seq = await (after === undefined ? start : actor.transact('read', async () => after));
    for await (const page of actor.store.audit.pagesAfter(seq, true, signal)) {
      const events = page.filter(({ op, outcome }) => outcome === 'ok' && CHANGING_OPS.has(op)).map(toAuditEvent);
      yield* await actor.transact('read', async () => {
        actor.admit();
        return events.flatMap(({ seq, op, ...event }): FileEvent[] => {
          const known = [event.path, event.to].filter(
            (each): each is string => typeof each === 'string' && actor.mayKnow(each),
          );
          if (!known.some((each) => isWithin(each, area) || (RECURSIVE_OPS.has(op) && isWithin(area, each)))) return [];
          const [first, to] = known as [string, string?];
          if (op !== 'rename' || to) return [{ seq, op, path: first, ...(to && { to }) }];
          return [{ seq, op: first === event.path ? 'delete' : 'create', path: first }];
        });
      });
    }
  })();
}
