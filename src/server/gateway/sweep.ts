import { earliest } from '../../base/clock.js';
import { dropExpiredUploads } from '../../fs/paths/uploads.js';
import { eraseIfDue } from '../../workspace/erasure.js';
import { pruneLog } from '../../workspace/events.js';
import { ACTIVE_MS } from './activity.js';
import type { Gateway } from './gateway.js';
import { endLapsedRuns, liveRuns } from './runs/leases.js';
import { recordExcess } from './tenants/byte-limit.js';
import type { OpenWorkspace } from './tenants/open-workspace.js';
import { removeTenant } from './tenants/removal.js';
import type { WorkspaceRecord } from './tenants/workspace-record.js';
import { sweepBlobs } from './uploads/blob-sweep.js';
import { recordStored } from './usage/usage.js';

const IDLE_MS = 300_000;
const SETTLING_MS = 60_000;
const UNEXTRACTED_RECHECK_MS = 3_600_000;

/** Every node sweeps. The registry gives each workspace that is due to one of them. */
export async function sweep(gateway: Gateway): Promise<void> {
  const { registry, cache, observer, stopping } = gateway;
  const now = Date.now();
  const logged =
    ({ tenant, id }: Pick<WorkspaceRecord, 'tenant' | 'id'>) =>
    (error: unknown) =>
      observer.failure(error, 'sweeping', { tenant, workspace: id });
  while (!stopping.signal.aborted) {
    const due = await registry.claimDue(now);
    if (!due) break;
    const { record, claim } = due;
    await visit(gateway, record)
      .then((next) => registry.visited(record.key, claim, next))
      .catch(logged(record));
  }
  // After an upgrade every workspace waits for this, which must not hold up the next sweep's deadlines.
  for (const until = Date.now() + SETTLING_MS; !stopping.signal.aborted && Date.now() < until; ) {
    // So short a claim is renewed by the next request, which `markSettled` then sees.
    const record = await registry.claimQuiet(now, Date.now() + ACTIVE_MS / 4);
    if (!record) break;
    await settle(gateway, record).catch(logged(record));
  }
  for (const { name } of await registry.tenants.deleted())
    await removeTenant(gateway, name).catch(logged({ tenant: name, id: '' }));
  // Only now, when the store is known to be up: closing a workspace gives back what failed writes had taken.
  for (const record of await cache.closeIdle(now - IDLE_MS)) {
    const current = await registry.findByKey(record.key);
    if (!current) cache.retire(record.key);
    else
      await cache
        .peek(record.key, async (opened) => {
          await tidy(opened);
          await recordExcess(registry, current, opened);
          if (current.activeUntil !== null) await recordStored(gateway, opened);
        })
        .catch(logged(record));
  }
  await registry.events.prune(now);
  observer.setBytes(await registry.usage.storedBytes(), await registry.usage.reservedBytes());
}

/** Relays and measures what a workspace's last requests did. One with a run is left active, since that may lapse. */
async function settle(gateway: Gateway, record: WorkspaceRecord): Promise<void> {
  const isQuiet = await gateway.cache.using(record, async (opened) => {
    await tidy(opened);
    await opened.relay.checkpoint();
    await recordStored(gateway, opened);
    return !opened.relay.isWaiting && (await opened.core.read(() => liveRuns(opened.store))).length === 0;
  });
  if (isQuiet) await gateway.registry.markSettled(record);
}

/** The task has ended in any case, so a failure is left to the sweep. */
export async function eraseEndedTask(gateway: Gateway, opened: OpenWorkspace): Promise<void> {
  const { registry, observer } = gateway;
  const { key, tenant, id } = opened.record;
  await registry.visitBy(key, Date.now());
  try {
    await eraseIfDue(opened.core);
    await sweepBlobs(gateway, opened);
  } catch (error) {
    observer.failure(error, 'erasing a task', { tenant, workspace: id });
  }
}

/** Resolves to when the next visit is due, if ever. */
async function visit(gateway: Gateway, record: WorkspaceRecord): Promise<number | null> {
  const { id, tenant, expiresAt, deadlineAt } = record;
  // Past its deadline a workspace isn't even opened, so one that is damaged goes too.
  if (id !== '' && (deadlineAt === null || deadlineAt > Date.now())) {
    const dueAt = expiresAt === null ? null : expiresAt + gateway.settings.keepExpiredMs;
    const isDue = dueAt !== null && dueAt <= Date.now();
    const isWanted = await gateway.cache.using(record, async (opened) => {
      await tidy(opened);
      // The workspace knows its expiry first, if a change of it was cut short.
      if (!isDue || !(await opened.workspace.status()).expired) return true;
      return (await opened.workspace.unextracted()).length > 0 || (await gateway.registry.userOfExchange(record.key));
    });
    if (isWanted) {
      const forBlobs = await gateway.cache.using(record, (opened) => sweepBlobs(gateway, opened));
      const forExpiry = isDue ? Date.now() + UNEXTRACTED_RECHECK_MS : dueAt;
      return earliest(forBlobs, forExpiry, deadlineAt);
    }
  }
  if (!(await gateway.removeWorkspace(record, record))) return Date.now() + 1;
  gateway.observer.log.info({ tenant, workspace: id }, 'swept away');
  return null;
}

/** Gives back the quota that dead nodes and abandoned uploads hold, applies the log's retention, and finishes an erasure. */
async function tidy({ store, core, relay }: OpenWorkspace): Promise<void> {
  await endLapsedRuns(core);
  await store.clearAbandonedHolds();
  await core.write(() => dropExpiredUploads(store));
  await relay.catchUp();
  await pruneLog(core);
  await eraseIfDue(core);
}
