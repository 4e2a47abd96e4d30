import { underWorkspace } from '../../fs/policy/policy.js';

/** What tells an agent's sandbox of its channel. `expiresAt` is in Unix milliseconds. */
export function channelVariables(
  id: string,
  quotas: readonly { readonly prefix: string; readonly bytes?: number | undefined }[],
  expiresAt: number | null | undefined,
): Record<string, string> {
  return {
    WORKSPACE_ROOT: underWorkspace('/'),
    WORKSPACE_ID: id,
    WORKSPACE_QUOTA_BYTES: String(quotas.find(({ prefix }) => prefix === '/')?.bytes),
    WORKSPACE_EXPIRES_AT: String(Math.floor((expiresAt ?? 0) / 1000)),
  };
}
