import { childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS } from '../../fs/mode.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { Overlay } from '../../fs/overlay/overlay.js';
import { PathOps } from '../../fs/paths/path-ops.js';
import { type Attr, type Caller, ROOT } from '../../fs/vfs.js';
import { followBelow } from '../../workspace/follow.js';
import { hashStored } from '../../workspace/stored-files.js';
import { mergeModes, type Plan } from '../apply/plan.js';
import { readWhole } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';

/** Writes an update's outcome into the workspace. Only inside a transaction, once the newer project shows below it. */
export class FileUpdate {
  private readonly texts = new Map<string, Uint8Array>();

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
    private readonly owner: Caller,
  ) {}

  /** `diffEntries` are sorted by path: those at which the project has changed, and the deleted directories. */
  async merge(diffEntries: readonly DiffEntry[], plan: Plan, all: readonly DiffEntry[]): Promise<void> {
    await this.carryModes(diffEntries, all);
    const followed: string[] = [];
    for (const { path, version } of plan.placements)
      if (plan.merged.has(path)) this.texts.set(path, (await readWhole(version)) as Buffer);
    const isMounted = await this.layers.store.leases.isHeld('serve');
    for (const diffEntry of diffEntries.toReversed()) {
      const { path, stored, isChange } = diffEntry;
      const follows = !isChange || plan.declined.has(path);
      if (follows && isFile(stored) && !path.includes('/.git/')) followed.push(path);
      if (follows) await followBelow(this.layers, path, isMounted);
      else if (stored) await this.keepStored(diffEntry, stored);
      else await this.keepDeleted(path);
    }
    if (isMounted) await this.layers.originals.noteMergedUnderRun([...this.texts.keys(), ...followed]);
  }

  /** As the owner, and past the gate: a policy is for agents, and these are git's own files. */
  async write(path: string, bytes: Uint8Array | undefined): Promise<void> {
    const { originals, project } = this.layers;
    const { uid, gid } = await this.layers.tree.inodes.get(ROOT);
    const ops = new PathOps(new Overlay(this.layers), { ...this.owner, uid, gid });
    const [wasChanged, below] = [await originals.get(path), project.stat(path)];
    if (bytes) await ops.writeFile(path, bytes, { existing: 'truncate', makeParents: true });
    else await ops.unlink(path);
    // This process may have read an older version for an agent, which says nothing of this write.
    if (!wasChanged && below) await originals.rebase(path, below, !bytes);
  }

  /** The person's change of permissions under a file's old name goes to its new one. */
  private async carryModes(affected: readonly DiffEntry[], all: readonly DiffEntry[]): Promise<void> {
    const sources = new Map(affected.map(({ path, before }) => [path, before]));
    for (const { from, isCopy, after, stored } of all) {
      const before = from === undefined || isCopy ? undefined : sources.get(from);
      const current = before && this.layers.project.stat(from as string);
      if (current && after && stored && current.mode !== before.mode)
        await this.layers.tree.setattr(this.owner, stored.ino, { mode: mergeModes(before, after, current) });
    }
  }

  private async keepDeleted(path: string): Promise<void> {
    const { originals, project } = this.layers;
    const current = project.stat(path);
    // As in git, a directory comes back for a file that the project has put in it.
    let holdsMore = false;
    for (const name of isDirectory(current) ? project.list(path) : [])
      holdsMore ||= !(await originals.get(childPath(path, name)));
    const isCovered =
      holdsMore &&
      (await this.layers.tree.entries.at(parentPath(path)).then((parent) => parent && !isDirectory(parent)));
    if (!current || (holdsMore && !isCovered)) await originals.forget(path);
    else await originals.rebase(path, current, true);
  }

  private async keepStored({ path, original, before, after }: DiffEntry, stored: Attr): Promise<void> {
    const { store, tree, originals, project } = this.layers;
    const current = project.stat(path);
    const text = this.texts.get(path);
    const isOnlyModeChanged = async (): Promise<boolean> =>
      isFile(stored) && original?.size === stored.size && original.sha256 === (await hashStored(store, stored));
    if (text) await this.overwrite(stored, [text]);
    else if (current && isFile(current) && (await isOnlyModeChanged()))
      await this.overwrite(stored, this.comparison.piecesInProject(path, current));
    const mode = after && mergeModes(before, after, current);
    if (current && before && mode !== undefined && before.mode !== current.mode && mode !== (stored.mode & PERMISSIONS))
      await tree.setattr(this.owner, stored.ino, { mode });
    await originals.rebase(path, current);
    if (isDirectory(current) && !isDirectory(stored))
      for (const name of project.list(path)) await this.layers.deleteTree(childPath(path, name));
  }

  private async overwrite({ ino }: Attr, pieces: Iterable<Uint8Array>): Promise<void> {
    const { tree } = this.layers;
    await tree.setattr(this.owner, ino, { size: 0 });
    for (const piece of pieces) await tree.write({ ino, access: { read: false, write: true } }, 'end', piece);
  }
}
