import { lstatSync } from 'node:fs';
import { parentPath } from '../../base/paths.js';
import { isDirectory } from '../../fs/mode.js';
import type { Layers } from '../../fs/overlay/layers.js';
import type { HostStat } from '../../fs/overlay/project.js';
import { hostPath } from '../../platform/host-path.js';
import type { Manifest } from './run-directory.js';

/**
 * What the person has changed in the project since a run began. Nobody saw the command's reads, so it must be taken
 * to have worked from the older version. This matters only where no pin shows that version: for ignored files, and
 * in a project without git.
 */
export class HostEdits {
  /** What the command would have deleted, had it been there from the start. */
  readonly spared = new Set<string>();
  private readonly sinceNs: bigint;
  private readonly newDirectories = new Map<string, boolean>([['/', false]]);
  private readonly movedDirectories = new Map<string, boolean>([['/', false]]);

  constructor(
    private readonly layers: Layers | undefined,
    private readonly manifest: Manifest,
  ) {
    this.sinceNs = BigInt(manifest.startedAt) * 1_000_000n;
  }

  /** Whether the project's entry has changed in any way, and the workspace had no version of its own before. */
  async isTouched(path: string): Promise<boolean> {
    const stat = this.layers?.project.stat(path);
    if (!stat || stat.raw.ctimeNs <= this.sinceNs) return false;
    const original = await this.layers?.originals.get(path);
    return !original || original.stamp === stat.stamp;
  }

  /**
   * Runs `work`, which replaces or deletes an entry. If the person changed it, apply then reports a conflict. If they
   * put it there, it gets no original, so that no apply deletes it.
   */
  async displace<T>(path: string, work: () => Promise<T>): Promise<T> {
    const stat = this.layers?.project.stat(path);
    if (!this.layers || !stat) return work();
    const { originals } = this.layers;
    const isAddition = this.hasArrived(path, stat) && !(await originals.get(path));
    // What changes inside a directory is judged entry by entry.
    const isEdited = !isDirectory(stat) && stat.raw.ctimeNs > this.sinceNs;
    const stamp = isEdited || this.mayHaveMoved(parentPath(path)) ? 'older' : stat.stamp;
    originals.noteRead(path, { ...stat, stamp });
    const result = await work();
    if (!isAddition) return result;
    const isDeleted = await originals.isDeleted(path);
    await originals.forget(path);
    if (isDeleted) {
      await originals.markDeleted(path);
      this.spared.add(path);
    }
    return result;
  }

  /** Whether the entry was made during the run, or looks moved here: it and its directory changed, but not its contents. */
  private hasArrived(path: string, stat: HostStat): boolean {
    if (isDirectory(stat)) return this.isNewDirectory(path);
    if (this.isNewDirectory(parentPath(path))) return true;
    if (stat.raw.ctimeNs <= this.sinceNs) return false;
    const listChangedAt = this.layers?.project.stat(parentPath(path))?.raw.mtimeNs ?? 0n;
    return this.isNewborn(path) || (stat.raw.mtimeNs <= this.sinceNs && listChangedAt > this.sinceNs);
  }

  private isNewDirectory(path: string): boolean {
    const isNew = this.newDirectories.get(path) ?? (this.isNewborn(path) || this.isNewDirectory(parentPath(path)));
    this.newDirectories.set(path, isNew);
    return isNew;
  }

  private isNewborn(path: string): boolean {
    const file = hostPath((this.layers as Layers).project.locate(path));
    return (lstatSync(file, { bigint: true, throwIfNoEntry: false })?.birthtimeNs ?? 0n) > this.sinceNs;
  }

  /** Moving a directory leaves the times of all that is in it alone. */
  private mayHaveMoved(directory: string): boolean {
    const moved =
      this.movedDirectories.get(directory) ??
      (this.mayBeAnother(directory) || this.mayHaveMoved(parentPath(directory)));
    this.movedDirectories.set(directory, moved);
    return moved;
  }

  /** Of one that wasn't seen at the start, all that is known is that a move changes both it and its new parent. */
  private mayBeAnother(directory: string): boolean {
    const { project } = this.layers as Layers;
    const atStart = this.manifest.directories?.[directory];
    if (atStart !== undefined) return atStart !== `${project.stat(directory)?.raw.ino}`;
    return [directory, parentPath(directory)].every((path) => (project.stat(path)?.raw.ctimeNs ?? 0n) > this.sinceNs);
  }
}
