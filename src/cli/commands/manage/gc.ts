import { errorCode } from '../../../base/errors.js';
import { removeTree } from '../../../platform/runtime-directory.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { deleteWorkspace, type Entry, listWorkspaces, sizeOnDisk } from '../../../workspace/catalog/catalog.js';
import { orphanedHomes } from '../../../workspace/catalog/private-homes.js';
import { lossOnRemoval } from '../../losses.js';
import { ANY_KIND, refuseIfLive, withWorkspace } from '../../open.js';
import { showActivity } from '../../terminal/activity.js';
import { explain } from '../../terminal/failure.js';
import { notice, print } from '../../terminal/output.js';
import { count, sizeOf } from '../../terminal/words.js';

const NO_FAULT = new Set(['workspace-in-use', 'needs-key', 'wrong-key']);

interface Options {
  force?: boolean;
  dryRun?: boolean;
}

export async function gc(options: Options): Promise<void> {
  let didSomething = false;
  for (const entry of listWorkspaces()) {
    showActivity(`Going through ${entry.id}`);
    const done = await collect(entry, options).catch((error) => {
      const { message, cures } = explain(error);
      notice(`Kept ${entry.id}. ${message}`, cures);
      if (!NO_FAULT.has(errorCode(error) ?? '')) process.exitCode = 1;
    });
    if (done) await print(done);
    didSomething ||= Boolean(done);
  }
  const orphans = orphanedHomes();
  if (!options.dryRun) for (const home of orphans) await removeTree(home);
  if (orphans.length > 0)
    await print(
      `${options.dryRun ? 'Would remove' : 'Removed'} the homes of ${count(orphans.length, 'deleted workspace')}`,
    );
  else if (!didSomething) await print('Nothing to remove');
}

/** Removes or compacts one workspace. Resolves to a line that says what was done, if anything. */
async function collect(entry: Entry, { force, dryRun }: Options): Promise<string | undefined> {
  const size = sizeOnDisk(entry.path);
  const { expired, deadline } = await withWorkspace(entry, (workspace) => workspace.status(), ANY_KIND);
  if (expired) {
    const isPastDeadline = deadline !== undefined && deadline.getTime() <= Date.now();
    const loss = isPastDeadline ? undefined : await lossOnRemoval(entry);
    if (!loss || force) {
      refuseIfLive(entry);
      if (!dryRun) await deleteWorkspace(entry.path);
      const why = isPastDeadline ? 'is past its deadline' : 'has expired';
      return `${dryRun ? 'Would remove' : 'Removed'} ${entry.id}, which ${why} (${sizeOf(size)})`;
    }
    notice(`Kept although it has expired: ${loss.cause}`, [loss.cure, 'Remove anyway: sluice gc --force']);
  }
  const snapshots = await withWorkspace(entry, (workspace) => pruneSnapshots(workspace, dryRun), ANY_KIND);
  const automatic = count(snapshots, 'automatic snapshot');
  if (dryRun) return snapshots === 0 ? undefined : `Would remove ${automatic} of ${entry.id}`;
  const { prunedEvents } = await withWorkspace(entry, (workspace) => workspace.compact(), ANY_KIND);
  const freed = Math.max(0, size - sizeOnDisk(entry.path));
  if (snapshots === 0 && prunedEvents === 0 && freed === 0) return undefined;
  const removed = snapshots === 0 ? '' : `${automatic} removed, `;
  return `Compacted ${entry.id}: ${removed}${count(prunedEvents, 'old event')} dropped, ${sizeOf(freed)} freed`;
}

/** Automatic snapshots keep deleted files on disk. Resolves to how many snapshots go. */
async function pruneSnapshots(workspace: Workspace, dryRun: boolean | undefined): Promise<number> {
  const { inUse, hasInterruptedApply } = await workspace.status();
  if (inUse || hasInterruptedApply) return 0;
  return (await workspace.deleteSnapshots('automatic', { dryRun, keepUndo: true })).length;
}
