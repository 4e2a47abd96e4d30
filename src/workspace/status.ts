import { SluiceError } from '../base/errors.js';
import type { WorkspaceCore } from './core.js';

export interface QuotaStatus {
  readonly prefix: string;
  readonly bytes?: number | undefined;
  readonly inodes?: number | undefined;
  readonly usedBytes: number;
  readonly usedInodes: number;
}

export interface WorkspaceStatus {
  readonly scope: 'session' | 'task';
  readonly expiresAt: Date | undefined;
  /** When its policy has it removed, whatever it holds. From then on it counts as expired. */
  readonly deadline: Date | undefined;
  readonly expired: boolean;
  /** Its task has ended, and only its log is left. */
  readonly ended: boolean;
  /** Some process has it mounted, is applying or exporting it, or has one of its files open. */
  readonly inUse: boolean;
  readonly quotas: QuotaStatus[];
}

export function readStatus(core: WorkspaceCore): Promise<WorkspaceStatus> {
  const { store, gate } = core;
  return core.read(async () => {
    const { stored, policy, hasExpired } = await gate.accessConfig.refresh();
    const quotas: QuotaStatus[] = [];
    for (const { prefix, bytes, inodes } of policy.quotas) {
      const used = await store.usage.used(prefix);
      quotas.push({ prefix, bytes, inodes, usedBytes: used.bytes, usedInodes: used.inodes });
    }
    return {
      scope: stored.scope ?? 'session',
      expiresAt: stored.expiresAt === undefined ? undefined : new Date(stored.expiresAt),
      deadline: stored.deadlineAt === undefined ? undefined : new Date(stored.deadlineAt),
      expired: hasExpired,
      ended: stored.hasEnded ?? false,
      inUse: await store.leases.isInUse(),
      quotas,
    };
  });
}

export async function checkAdmitsAgents(core: WorkspaceCore): Promise<void> {
  const { closure, stored, isPastDeadline } = await core.accessConfig();
  if (!closure) return;
  const extend = stored.hasEnded || isPastDeadline ? [] : ['Or give it more time, with --ttl.'];
  throw new SluiceError(
    stored.hasEnded ? 'ended' : 'expired',
    `${core.store.id} takes no more work: ${closure}.`,
    'Use a new workspace.',
    ...extend,
  );
}
