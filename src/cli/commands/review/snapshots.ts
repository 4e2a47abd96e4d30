import type { RemoteWorkspace } from '../../../client/workspace.js';
import { findWorkspace, sizeOnDisk } from '../../../workspace/catalog/catalog.js';
import type { Snapshot } from '../../../workspace/snapshot.js';
import { withAnyWorkspace, withWorkspace, workspaceWord } from '../../open.js';
import { connectAsOwner, isUrl, type TokenOptions } from '../../remote.js';
import { notice, print, printJsonArray, printTable } from '../../terminal/output.js';
import { occasionOf, titleOf } from '../../terminal/snapshots.js';
import { count, localTime, sizeOf } from '../../terminal/words.js';

interface Options extends TokenOptions {
  json?: boolean;
  delete?: string[];
  prune?: boolean;
}

export function snapshot(reference: string, name: string | undefined, options: TokenOptions): Promise<void> {
  return withAnyWorkspace(reference, { ...options, unique: true }, async (workspace, entry) =>
    print(`Took snapshot ${titleOf(await workspace.snapshot(name))} of ${entry.id}`),
  );
}

export async function snapshots(reference: string | undefined, options: Options): Promise<void> {
  if (options.delete !== undefined || options.prune) return remove(reference, options);
  const { all, entry } = await withAnyWorkspace(reference, options, async (workspace, entry) => ({
    all: await workspace.snapshots(),
    entry,
  }));
  if (options.json) return printJsonArray(all.map(toJson));
  if (all.length === 0)
    return notice(`${entry.id} has no snapshots.`, [`Take one: sluice snapshot ${workspaceWord(entry)}`]);
  await printTable(
    ['ID', 'NAME', 'TAKEN', 'BEFORE'],
    all.map((each) => [
      each.isUsable ? String(each.id) : `${each.id} (unusable)`,
      each.name ?? '-',
      localTime(each.takenAt),
      each.kind === 'manual' ? '-' : occasionOf(each),
    ]),
  );
}

const toJson = (each: Snapshot): object => ({ ...each, name: each.name ?? null, label: each.label ?? null });

async function remove(reference: string | undefined, options: Options): Promise<void> {
  if (isUrl(reference)) {
    const remote = await connectAsOwner(reference, options);
    return report(await removeChosen(remote, options), remote.id, options);
  }
  const entry = findWorkspace(reference, { unique: true });
  const size = sizeOnDisk(entry.path);
  const { removed, inUse } = await withWorkspace(entry, async (workspace) => {
    const removed = await removeChosen(workspace, options);
    await workspace.compact();
    return { removed, inUse: (await workspace.status()).inUse };
  });
  const freed = inUse ? '' : `, ${sizeOf(Math.max(0, size - sizeOnDisk(entry.path)))} freed`;
  await report(removed, entry.id + freed, options);
  if (inUse && !options.json) notice(`${entry.id} is in use, so its file can't shrink yet. Later: sluice gc`);
}

function report(removed: readonly Snapshot[], of: string, { json }: Options): Promise<void> {
  return json ? printJsonArray(removed.map(toJson)) : print(`Removed ${count(removed.length, 'snapshot')} of ${of}`);
}

/** The named ones first, so that an unknown name removes nothing. */
async function removeChosen(
  workspace: Pick<RemoteWorkspace, 'deleteSnapshots'>,
  { delete: names = [], prune }: Options,
): Promise<Snapshot[]> {
  const named = await workspace.deleteSnapshots(names);
  return prune ? [...named, ...(await workspace.deleteSnapshots('automatic'))] : named;
}
