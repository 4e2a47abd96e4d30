import { baseName, parentPath } from '../../base/paths.js';
import { S_IFDIR, S_IFREG } from '../../fs/mode.js';
import { CHANNEL, META_FILE } from '../../fs/policy/policy.js';
import { EXTRACTED, KEY_VALUES } from '../../fs/store/tables.js';
import { evictChildren } from '../../fs/store/transactions/evict.js';
import { type Attr, ROOT } from '../../fs/vfs.js';
import { clearAgentState } from '../agent-state.js';
import type { WorkspaceCore } from '../core.js';
import { scheduleErasure } from '../erasure.js';

/** Makes whatever is missing of the channel's layout. Only inside a transaction. */
export async function layOutChannel({ store, owner, gate }: WorkspaceCore): Promise<void> {
  const { tree } = store;
  const ensure = async (path: string, mode: number): Promise<Attr> =>
    (await tree.entries.at(path)) ??
    tree.mknod(owner, ((await tree.entries.at(parentPath(path))) as Attr).ino, baseName(path), { mode });
  // The modes allow everything, so that each attempt reaches the gate and is logged.
  for (const directory of Object.values(CHANNEL)) await ensure(directory, S_IFDIR | 0o755);
  await gate.accessConfig.change({ metaIno: (await ensure(META_FILE, S_IFREG | 0o644)).ino });
}

/** The output has been handed over. Only inside a transaction, after which the caller calls `eraseIfDue`. */
export async function endTask({ store, owner, gate }: WorkspaceCore): Promise<void> {
  const isLast = (await gate.accessConfig.refresh()).stored.scope === 'task';
  const emptied = isLast ? ROOT : (await store.tree.entries.at(CHANNEL.scratch))?.ino;
  if (emptied !== undefined) await evictChildren(store, emptied);
  if (isLast) {
    await store.rows.deleteRange(EXTRACTED, {});
    // Keys, tool calls and an agent's conversation can all quote the files.
    await store.rows.deleteRange(KEY_VALUES, {});
    await store.setQuotas(await store.usage.all());
    await store.toolCalls.dropTexts();
    await clearAgentState(store);
    await gate.accessConfig.change({ hasEnded: true });
  }
  // Snapshots would keep what was just removed.
  await store.snapshots.remove(({ kind }) => isLast || kind !== 'manual');
  await scheduleErasure(store);
  store.invalidateCaches();
  await store.audit.append(owner, { op: 'end', path: isLast ? '/' : CHANNEL.scratch });
}
