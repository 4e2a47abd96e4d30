import { errorMessage } from '../../../base/errors.js';
import type { Span } from '../../../client/review-routes.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import type { Change } from '../../../review/diff/change.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { type Entry, findWorkspace } from '../../../workspace/catalog/catalog.js';
import type { Snapshot } from '../../../workspace/snapshot.js';
import { withAnyWorkspace, withWorkspace, workspaceWord } from '../../open.js';
import type { TokenOptions } from '../../remote.js';
import { overview, tally } from '../../terminal/changes.js';
import { notice, print } from '../../terminal/output.js';
import { occasionOf, titleOf } from '../../terminal/snapshots.js';

export function restore(reference: string, wanted: string, options: TokenOptions): Promise<void> {
  return withAnyWorkspace(reference, { ...options, unique: true }, async (workspace, entry) => {
    // Beforehand, since a restore can push the oldest automatic snapshot out.
    const target = (await workspace.snapshots()).find(({ id, name }) => String(id) === wanted || name === wanted);
    const before = await workspace.restore(wanted);
    await print(`Restored ${entry.id} to snapshot ${titleOf(target as Snapshot)}`);
    await report(workspace, entry, target as Snapshot, before);
  });
}

export function undo(reference: string | undefined, options: { run?: boolean }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  return withWorkspace(entry, async (workspace) => {
    const { undone, redo } = await workspace.undo(options);
    await print(`Took back in ${entry.id}: ${occasionOf(undone)}`);
    await report(workspace, entry, undone, redo);
  });
}

async function report(
  workspace: Workspace | RemoteWorkspace,
  entry: Entry,
  target: Snapshot,
  before: Snapshot,
): Promise<void> {
  const name = workspaceWord(entry);
  const wayBack = `Bring it back: sluice restore ${name} ${before.id}`;
  const changesOf = (span: Span): Promise<Change[]> =>
    'url' in workspace ? workspace.changes(span) : workspace.changes({ ...span, ignored: true });
  try {
    // What was applied since the snapshot differs from it too, but stays.
    const differing = new Set((await changesOf({ from: before.id })).map(({ path }) => path));
    const since = await changesOf({ from: target.id, to: before.id });
    const changes = since.filter(({ path }) => differing.has(path));
    notice(changes.length === 0 ? 'No file had changed since' : `Took back ${tally(changes)}`, [
      ...(await overview(changes, 'base' in workspace ? workspace.base : undefined)),
      wayBack,
    ]);
  } catch (error) {
    // The restore itself has succeeded, so the command must not fail.
    notice(`Could not list what was taken back: ${errorMessage(error)}`, [wayBack]);
  }
  if (await wasAppliedSince(workspace, target))
    notice('Changes were applied since then, and the project still has them.', [
      `Take them out of it: sluice apply --undo ${name}`,
    ]);
}

async function wasAppliedSince(workspace: Pick<Workspace, 'events'>, { takenAt }: Snapshot): Promise<boolean> {
  const standing = new Map<unknown, number>();
  for await (const { op, path } of workspace.events({ since: takenAt })) {
    const times = standing.get(path) ?? 0;
    if (op === 'apply') standing.set(path, times + 1);
    else if (op === 'undo-apply' && times > 0) standing.set(path, times - 1);
  }
  return [...standing.values()].some((times) => times > 0);
}
