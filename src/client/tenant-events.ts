import { invalidArgument } from '../base/errors.js';

/** What each type of event says, besides the id of its workspace. */
interface EventData {
  'approval.requested': {
    request: string;
    op: string;
    path: string;
    agent: string;
    reason?: string;
    expiresAt: string;
  };
  'approval.answered': { request: string; op: string; path: string; answer: 'approve' | 'deny' };
  'anomaly.detected': { kind: string; reason: string; path: string | null; agent: string | null };
  'quota.warning': {
    prefix: string;
    resource: string;
    used: number;
    limit: number;
    path: string | null;
    agent: string | null;
  };
  'output.finished': { path: string; size: number; etag: string };
  'run.ended': { run: string; agent: string | null; exitCode: number | null };
  'task.ended': object;
}

export type TenantEventType = keyof EventData;

/** An event of a tenant's stream, or the body that a webhook gets. Its `type` tells what its `data` is. */
export type TenantEvent<Type extends TenantEventType = TenantEventType> = {
  [Each in Type]: {
    readonly id: string;
    /** Counts the tenant's events. A stream can start after any. */
    readonly seq: number;
    readonly type: Each;
    readonly timestamp: string;
    readonly data: Readonly<{ workspace: string } & EventData[Each]>;
  };
}[Type];

/** In a query, no types would mean all of them. */
export function checkTypes(types: readonly TenantEventType[] | undefined): void {
  if (types?.length === 0) throw invalidArgument('Name at least one type of event, or leave `types` out for all.');
}
