// The audit log is no reason for a conflict: events that only this side has are chained on after the remote's.
import type { Store } from '../../fs/store/store.js';
import { AUDIT, type AuditRow, META } from '../../fs/store/tables.js';
import type { LocalWorkspace } from '../local.js';
import { checkRow, pageRows, type Row } from './content.js';
import type { Ledger } from './ledger.js';
import type { Outbox } from './outbox.js';
import type { RemoteState } from './remote-state.js';

async function hashHere({ audit, rows }: Store, seq: number): Promise<string | undefined> {
  const start = await audit.start();
  return seq === start.seq ? start.hash : (await rows.get(AUDIT, seq))?.hash;
}

async function hashThere({ replica, log }: RemoteState, seq: number): Promise<unknown> {
  return seq === log.start.seq ? log.start.hash : (await replica.get(AUDIT, [seq]))?.hash;
}

async function* pagesAfter({ audit }: Store, seq: number): AsyncGenerator<AuditRow[]> {
  for (let page = await audit.page(seq, pageRows(AUDIT)); page.length > 0; ) {
    yield page;
    page = await audit.page((page.at(-1) as AuditRow).seq, pageRows(AUDIT));
  }
}

/**
 * Makes the log the remote's, followed by this side's own events. `synced` is the last event that both had at the last
 * sync. Events up to `forked` are safe in a fork, and leave this log. Only inside a transaction.
 */
export async function takeLog(
  { store, gate }: LocalWorkspace,
  there: RemoteState,
  ledger: Ledger,
  synced: number,
  forked = 0,
): Promise<void> {
  const { audit, rows, transactor } = store;
  const [start, head] = [await audit.start(), await audit.last()];
  const isLevel = there.log.head.seq <= head.seq && (await hashHere(store, there.log.head.seq)) === there.log.head.hash;
  const isPrunedHere = there.log.head.seq === synced && synced < start.seq;
  if (forked === 0 && (isLevel || isPrunedHere || there.log.head.seq === 0)) return;

  const common = (await hashThere(there, head.seq)) === head.hash ? head.seq : synced;
  const [ours, theirs] = [await hashHere(store, common), await hashThere(there, common)];
  const isPruned = common < Math.max(start.seq, there.log.start.seq);
  const isJoined = ours !== undefined && ours === theirs;
  const shared = Math.max(forked, isJoined || isPruned ? common : 0);
  // Only the policy's retention removes events, whatever the remote says that it has dropped.
  const { retentionMs = Infinity } = (await gate.accessConfig.refresh()).policy;
  const isOnlyHere = ({ seq, time }: AuditRow): boolean =>
    seq > shared || (seq <= there.log.start.seq && time > Date.now() - retentionMs);
  for await (const page of pagesAfter(store, there.log.start.seq > start.seq ? forked : shared))
    ledger.park(page.filter(isOnlyHere));

  const kept = isJoined ? common : there.log.start.seq;
  await rows.deleteRange(AUDIT, { above: isJoined ? common : 0 });
  if (!isJoined || there.log.start.seq > start.seq) await audit.pruneThrough(there.log.start);
  let bytes = 0;
  for await (const event of there.replica.rows(AUDIT, kept)) {
    if ((event.seq as number) > there.log.head.seq) break;
    checkRow(AUDIT, event, 'The remote');
    bytes += JSON.stringify(event).length;
    transactor.reserve(bytes);
    await rows.transaction.put(AUDIT, [event as unknown as AuditRow]);
  }
  let last = there.log.head;
  for (const parked of ledger.unpark()) {
    const event = { ...parked, seq: last.seq + 1 };
    event.hash = audit.chainHash(last.hash, event);
    await rows.transaction.put(AUDIT, [event]);
    last = event;
  }
  await audit.endAt(last);
}

/** For a log that `takeLog` has made an extension of the remote's. Only inside a transaction. */
export async function sendLog(store: Store, there: RemoteState, outbox: Outbox): Promise<void> {
  for await (const page of pagesAfter(store, there.log.head.seq))
    for (const event of page) await outbox.put(AUDIT, event as unknown as Row);
  const marks = [
    ['audit_start', await store.audit.start(), there.log.start],
    ['audit_head', await store.audit.last(), there.log.head],
  ] as const;
  for (const [key, { seq, hash }, theirs] of marks)
    if (seq > theirs.seq) await outbox.put(META, { key, value: JSON.stringify({ seq, hash }) });
}
