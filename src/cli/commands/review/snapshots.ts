import type { Workspace } from '../../../sdk/node/workspace.js';
import type { Snapshot } from '../../../sdk/snapshot.js';
import { type Entry, findWorkspace, sizeOnDisk } from '../../../workspace/catalog/catalog.js';
import { withWorkspace, workspaceWord } from '../../open.js';
import { notice, print, printJsonArray, printTable } from '../../terminal/output.js';
import { occasionOf, titleOf } from '../../terminal/snapshots.js';
import { count, localTime, sizeOf } from '../../terminal/words.js';

interface Options {
  json?: boolean;
  delete?: string[];
  prune?: boolean;
}

export function snapshot(reference: string, name: string | undefined): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  return withWorkspace(entry, async (workspace) =>
    print(`Took snapshot ${titleOf(await workspace.snapshot(name))} of ${entry.id}`),
  );
}

export async function snapshots(reference: string | undefined, options: Options): Promise<void> {
  const removes = options.delete !== undefined || options.prune === true;
  const entry = findWorkspace(reference, { unique: removes });
  if (removes) return remove(entry, options);
  const all = await withWorkspace(entry, (workspace) => workspace.snapshots());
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

async function remove(entry: Entry, options: Options): Promise<void> {
  const size = sizeOnDisk(entry.path);
  const { removed, inUse } = await withWorkspace(entry, async (workspace) => {
    const removed = await removeChosen(workspace, options);
    await workspace.compact();
    return { removed, inUse: (await workspace.status()).inUse };
  });
  if (options.json) return printJsonArray(removed.map(toJson));
  const freed = inUse ? '' : `, ${sizeOf(Math.max(0, size - sizeOnDisk(entry.path)))} freed`;
  await print(`Removed ${count(removed.length, 'snapshot')} of ${entry.id}${freed}`);
  if (inUse) notice(`${entry.id} is in use, so its file can't shrink yet. Later: sluice gc`);
}

/** The named ones first, so that an unknown name removes nothing. */
async function removeChosen(workspace: Workspace, { delete: names = [], prune }: Options): Promise<Snapshot[]> {
  const named = await workspace.deleteSnapshots(names);
  return prune ? [...named, ...(await workspace.deleteSnapshots('automatic'))] : named;
}
