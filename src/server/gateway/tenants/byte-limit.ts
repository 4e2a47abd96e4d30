// A workspace counts towards its tenant's limit for its quotas, or for all that it stores if that is more.

import { SluiceError } from '../../../base/errors.js';
import { type Policy, withDefaults } from '../../../fs/policy/policy.js';
import type { OpenWorkspace } from './open-workspace.js';
import type { Registry } from './registry.js';
import type { Principal } from './tokens.js';
import type { WorkspaceRecord } from './workspace-record.js';

/** An excess is rounded down to this, so that not every event of the log is a write to the registry. */
const STEP_BYTES = 2 ** 16;

/** The sum of a channel's byte quotas, without those that lie within another. */
export function reservedBytes(policy: Policy | undefined): number {
  const outermost = withDefaults(policy, true).quotas.filter(({ prefix, isApart }) => prefix === '/' || isApart);
  return outermost.reduce((sum, quota) => sum + (quota.bytes ?? 0), 0);
}

/** `tenantBytes` is what all of the tenant's workspaces count for, if this has changed it. */
export async function recordExcess(
  registry: Registry,
  record: WorkspaceRecord,
  { meter }: OpenWorkspace,
): Promise<{ excess: number; tenantBytes?: number }> {
  const excess = Math.max(0, Math.floor(((await meter.storedBytes()) - record.bytes) / STEP_BYTES) * STEP_BYTES);
  return excess === record.excess ? { excess } : { excess, tenantBytes: await registry.setExcess(record, excess) };
}

/** A workspace that is within its quotas has its room reserved, and so is never refused. */
export async function checkByteLimit(
  registry: Registry,
  principal: Principal,
  record: WorkspaceRecord,
  opened: OpenWorkspace,
): Promise<void> {
  const { maxBytes } = principal;
  if (maxBytes === null) return;
  const { excess, tenantBytes = principal.tenantBytes } = await recordExcess(registry, record, opened);
  if (excess === 0 || tenantBytes <= maxBytes) return;
  throw new SluiceError(
    'EDQUOT',
    `With its snapshots, tool calls and log, the workspace stores ${excess} bytes more than its quotas, and that takes the tenant past its limit.`,
    'Its owner can delete snapshots, files or another workspace.',
  );
}
