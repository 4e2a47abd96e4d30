// What a workspace knows of itself.
import { table } from './define.js';

interface Setting {
  readonly key: string;
  readonly value: string;
}

export const CONFIG = table<Setting>('fs_config', 1, true, { key: 'text', value: 'text' });
export const OVERLAY_CONFIG = table<Setting>('fs_overlay_config', 1, true, { key: 'text', value: 'text' });
export const META = table<Setting>('sluice_meta', 1, true, { key: 'text', value: 'text' });

/** Set from when a driver finds that AgentFS has had the file open, until the store has caught up. */
export const SEEN_BY_AGENTFS_KEY = 'seen_by_agentfs';
/** Set once every changed path has its original. An overlay that AgentFS wrote has none. */
export const HAS_ORIGINALS_KEY = 'has_originals';
/** Signs NFS handles. Whatever gives inode numbers to other files removes it, so that old handles go stale. */
export const HANDLE_SECRET_KEY = 'nfs-secret';
