import { childPath } from '../../../base/paths.js';
import { regeneratedTreeOf } from '../../../base/tool-trees.js';
import { isDirectory } from '../../../fs/mode.js';
import { type Ino, ROOT } from '../../../fs/vfs.js';
import type { ServingOptions } from '../../options.js';
import type { KnownTree } from './known-tree.js';

/** Each takes about a kilobyte here, and as much in the kernel. */
const MAX_ENTRIES = 50_000;

/**
 * The directories that the kernel has yet to be shown, from the top down. An agent rests for seconds before its first
 * command, which then finds names and attributes in the kernel's cache.
 */
export class WarmUp {
  private waiting: { readonly ino: Ino; readonly path: string }[] = [];
  private entries = 0;

  constructor(
    private readonly known: KnownTree,
    private readonly isIgnored: ServingOptions['isIgnored'],
  ) {
    this.restart();
  }

  get isDone(): boolean {
    return this.waiting.length === 0 || this.entries >= MAX_ENTRIES;
  }

  restart(): void {
    this.waiting = [{ ino: ROOT, path: '/' }];
    this.entries = 0;
  }

  /** `show` has the kernel list a directory, if it has no more entries than that. */
  async step(show: (ino: Ino, path: string, room: number) => Promise<void>): Promise<void> {
    const { waiting, known } = this;
    const directory = waiting.shift();
    if (!directory) return;
    await show(directory.ino, directory.path, MAX_ENTRIES - this.entries);
    for (const [name, ino] of known.directories.get(directory.ino)?.names ?? []) {
      this.entries++;
      if (name === '.git' || !isDirectory(known.at({ parent: directory.ino, name }))) continue;
      const path = childPath(directory.path, name);
      if (!(this.isIgnored?.(path) ?? regeneratedTreeOf(path))) waiting.push({ ino, path });
    }
  }
}
