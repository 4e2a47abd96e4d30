import { lstatSync } from 'node:fs';
import { hostPath } from '../overlay/host-path.js';
import type { Layers } from '../overlay/layers.js';
import { isDirectory } from '../vfs/mode.js';
import { parentPath } from '../vfs/paths.js';

/**
 * What the person has changed in the project since a run began. Nobody saw the command's reads, so it must be taken
 * to have worked from the older version.
 */
export class HostEdits {
  private readonly sinceNs: bigint;
  private readonly movedDirectories = new Map<string, boolean>([['/', false]]);

  constructor(
    private readonly layers: Layers | undefined,
    startedAt: number,
  ) {
    this.sinceNs = BigInt(startedAt) * 1_000_000n;
  }

  /** Whether the project's entry has changed in any way, and the workspace had no version of its own before. */
  async isTouched(path: string): Promise<boolean> {
    const stat = this.layers?.project.stat(path);
    if (!stat || stat.raw.ctimeNs <= this.sinceNs) return false;
    const original = await this.layers?.originals.get(path);
    return !original || original.stamp === stat.stamp;
  }

  /** Call just before replacing or deleting an entry. If the person changed it, apply then reports a conflict. */
  protect(path: string): void {
    const stat = this.layers?.project.stat(path);
    if (!this.layers || !stat) return;
    // What changes inside a directory is judged entry by entry.
    const file = hostPath(this.layers.project.locate(path));
    const changedAt = isDirectory(stat) ? lstatSync(file, { bigint: true }).birthtimeNs : stat.raw.ctimeNs;
    const isNewer = changedAt > this.sinceNs;
    const stamp = isNewer || this.mayHaveMoved(parentPath(path)) ? 'older' : stat.stamp;
    this.layers.originals.noteRead(path, { ...stat, stamp });
  }

  /** Moving a directory changes its ctime but not its mtime, and leaves the times of all that is in it alone. */
  private mayHaveMoved(directory: string): boolean {
    let moved = this.movedDirectories.get(directory);
    if (moved === undefined) {
      const stat = this.layers?.project.stat(directory);
      const { ctimeNs = 0n, mtimeNs } = stat?.raw ?? {};
      moved = (ctimeNs > this.sinceNs && ctimeNs !== mtimeNs) || this.mayHaveMoved(parentPath(directory));
      this.movedDirectories.set(directory, moved);
    }
    return moved;
  }
}
