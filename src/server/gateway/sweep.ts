import { setTimeout as sleep } from 'node:timers/promises';
import { earliest } from '../../base/clock.js';
import { dropExpiredUploads } from '../../fs/paths/uploads.js';
import { eraseIfDue } from '../../workspace/erasure.js';
import { pruneLog } from '../../workspace/events.js';
import type { Gateway } from './gateway.js';
import { endLapsedRuns } from './runs/leases.js';
import { recordExcess } from './tenants/byte-limit.js';
import type { OpenWorkspace } from './tenants/open-workspace.js';
import type { WorkspaceRecord } from './tenants/registry.js';
import { sweepBlobs } from './uploads/blob-sweep.js';

const IDLE_MS = 300_000;
const UNEXTRACTED_RECHECK_MS = 3_600_000;

/** Every node sweeps. The registry gives each workspace that is due to one of them. */
export async function keepSweeping(gateway: Gateway): Promise<void> {
  const { signal } = gateway.stopping;
  while (await sleep(gateway.settings.sweepMs, true, { signal }).catch(() => false))
    await sweep(gateway).catch((error) => gateway.observer.failure(error, 'sweeping'));
}

export async function sweep(gateway: Gateway): Promise<void> {
  const { registry, cache, observer, stopping } = gateway;
  const now = Date.now();
  const logged = (record: WorkspaceRecord) => (error: unknown) =>
    observer.failure(error, 'sweeping', { tenant: record.tenant, workspace: record.id });
  for (let due = await registry.claimDue(now); due; ) {
    const { record, claim } = due;
    await visit(gateway, record)
      .then((next) => registry.visited(record.key, claim, next))
      .catch(logged(record));
    due = stopping.signal.aborted ? undefined : await registry.claimDue(now);
  }
  // Only now, when the store is known to be up: closing a workspace gives back what failed writes had taken.
  for (const record of await cache.closeIdle(now - IDLE_MS)) {
    const current = await registry.findByKey(record.key);
    if (!current) cache.retire(record.key);
    else
      await cache
        .peek(record.key, async (opened) => {
          await tidy(opened);
          await recordExcess(registry, current, opened);
        })
        .catch(logged(record));
  }
}

/** The task has ended in any case, so a failure is left to the sweep. */
export async function eraseEndedTask({ registry, blobs, observer }: Gateway, opened: OpenWorkspace): Promise<void> {
  const { key, tenant, id } = opened.record;
  await registry.visitBy(key, Date.now());
  try {
    await eraseIfDue(opened.core);
    await sweepBlobs(blobs, opened);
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
      return !isDue || (await opened.workspace.unextracted()).length > 0;
    });
    if (isWanted) {
      const forBlobs = await gateway.cache.using(record, (opened) => sweepBlobs(gateway.blobs, opened));
      const forExpiry = isDue ? Date.now() + UNEXTRACTED_RECHECK_MS : dueAt;
      return earliest(forBlobs, forExpiry, deadlineAt);
    }
  }
  await gateway.removeWorkspace(record);
  gateway.observer.log.info({ tenant, workspace: id }, 'swept away');
  return null;
}

/** Gives back the quota that dead nodes and abandoned uploads hold, applies the log's retention, and finishes an erasure. */
async function tidy({ store, core }: OpenWorkspace): Promise<void> {
  await endLapsedRuns(core);
  await store.clearAbandonedHolds();
  await core.write(() => dropExpiredUploads(store));
  await pruneLog(core);
  await eraseIfDue(core);
}
