import { FIRST_PROJECT_INO } from '../fs/store/tables.js';
import { type Attr, ROOT } from '../fs/vfs.js';

/**
 * For a mount that only its maker can use. What a browser, `agentfs-sdk` or another machine stored belongs to a user
 * who means nothing here, and the kernel would keep the workspace's owner from changing it. The project's entries
 * keep their owners, and root needs no help.
 */
export function showStoredAsOwn(hasProject: boolean): ((attr: Attr) => Attr) | undefined {
  const [uid, gid, groups] = [process.geteuid?.(), process.getegid?.() ?? 0, process.getgroups?.()];
  if (!uid) return undefined;
  return (attr) =>
    attr.uid === uid || attr.ino >= FIRST_PROJECT_INO || (hasProject && attr.ino === ROOT)
      ? attr
      : { ...attr, uid, gid: groups?.includes(attr.gid) ? attr.gid : gid };
}

/** Root may write anyone's files, but its sandboxed command has no such power. So they show as root's. */
export const ownerForRoot = (): { uid?: number; gid?: number } =>
  process.geteuid?.() === 0 ? { uid: 0, gid: process.getegid?.() ?? 0 } : {};
