import { z } from '@hono/zod-openapi';
import type { Gateway } from '../gateway.js';
import type { OpenWorkspace } from '../tenants/open-workspace.js';

/** So many of a tenant's workspaces in use are measured for an answer. The rest count as the sweep last found them. */
const MEASURED_AT_ONCE = 64;

const day = z.iso.date().optional();
export const PERIOD = z.object({
  since: day.describe('The first day whose requests and bytes moved count, in UTC'),
  until: day.describe('The last such day'),
});
const bytes = z.int().openapi({ format: 'int64' });
export const USAGE = z
  .object({
    storedBytes: bytes.describe('Files, keys, snapshots, tool calls and logs. A blob that forks share counts once'),
    reservedBytes: bytes.describe('What counts towards maxBytes'),
    workspaces: z.int(),
    requests: bytes,
    receivedBytes: bytes,
    sentBytes: bytes,
    maxBytes: bytes.nullable(),
    maxWorkspaces: z.int().nullable(),
    rate: z.int().nullable(),
  })
  .openapi('Usage');

export async function recordStored({ registry }: Gateway, { record, meter, core }: OpenWorkspace): Promise<void> {
  let stored = await meter.storedBytes();
  const shared = await registry.sharedBlobs.heldBy(record);
  if (shared.size > 0)
    for (const key of await core.read(() => core.store.blobs.keysInUse())) stored -= shared.get(key) ?? 0;
  await registry.usage.setStored(record.key, Math.max(0, stored));
}

export async function usageOf(
  gateway: Gateway,
  name: string,
  { since, until }: z.infer<typeof PERIOD>,
): Promise<z.infer<typeof USAGE>> {
  const { registry, cache, traffic, observer } = gateway;
  const { bytes, workspaces, maxBytes, maxWorkspaces, rate } = await registry.tenants.get(name);
  for (const record of await registry.active(name, MEASURED_AT_ONCE))
    await cache
      .using(record, (opened) => recordStored(gateway, opened))
      .catch((error) => observer.failure(error, 'measuring', { tenant: name, workspace: record.id }));
  await traffic.save();
  return {
    storedBytes: await registry.usage.storedBytes(name),
    reservedBytes: bytes,
    workspaces,
    ...(await registry.usage.traffic(name, since, until)),
    maxBytes,
    maxWorkspaces,
    rate,
  };
}
