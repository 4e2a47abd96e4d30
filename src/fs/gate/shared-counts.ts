// An agent's requests can reach any gateway, so what `Behaviour` counts of it is kept in the workspace.
import type { NewEvent } from '../store/audit-log.js';
import type { Store } from '../store/store.js';
import { FIRST_PROJECT_INO, META } from '../store/tables.js';
import type { Ino, ProcessInfo } from '../vfs.js';
import type { Anomaly, Behaviour, Counts } from './behaviour.js';

/** An agent has no run that the gateway could trust, so its counts start afresh after this long without a change. */
const FORGOTTEN_AFTER_MS = 300_000;
const COUNTED_OPS = new Set(['create', 'mkdir', 'symlink', 'delete']);

interface Shared extends Counts {
  readonly firstOwnIno: Ino;
  /** The kinds of anomaly that some gateway has logged. */
  readonly logged: readonly string[];
}

const NOTHING: Shared = { deletions: 0, recentDenials: [], probes: [], firstOwnIno: FIRST_PROJECT_INO, logged: [] };

/** Each gateway gets an anomaly once, so that each can pause the agent. Only the first has to log it. */
export async function observeShared(
  { rows }: Store,
  behaviour: Behaviour,
  agent: string,
  seen: { event: NewEvent; process: ProcessInfo | undefined; ino: Ino; firstOwnIno: Ino },
): Promise<(Anomaly & { isLogged: boolean }) | undefined> {
  const { event, process, ino } = seen;
  if (event.outcome !== 'denied' && !COUNTED_OPS.has(event.op)) return undefined;
  const key = `behaviour:${agent}`;
  const row = await rows.get(META, key);
  const stored = row && (JSON.parse(row.value) as { at: number; shared: Shared });
  const old = stored && stored.at > Date.now() - FORGOTTEN_AFTER_MS ? stored.shared : NOTHING;
  const firstOwnIno = Math.min(old.firstOwnIno, seen.firstOwnIno);
  behaviour.counts = old;
  const anomaly = behaviour.observe(event, process, ino >= firstOwnIno);
  const isLogged = anomaly !== undefined && old.logged.includes(anomaly.kind);
  const logged = anomaly && !isLogged ? [...old.logged, anomaly.kind] : old.logged;
  const shared: Shared = { ...behaviour.counts, firstOwnIno, logged };
  if (JSON.stringify(shared) !== JSON.stringify(old))
    await rows.put(META, { key, value: JSON.stringify({ at: Date.now(), shared }) });
  return anomaly && { ...anomaly, isLogged };
}
