import { childPath } from '../../base/paths.js';
import { isDirectory } from '../mode.js';
import { underWorkspace } from '../policy/policy.js';
import type { Store } from '../store/store.js';
import type { Access, Caller, Ino, Name } from '../vfs.js';

let latest: { key: string; digest: string } | undefined;

/** Only a digest is stored, since whoever knows a process's key can pass for it. */
export function makerOf({ hashing }: Store, caller: Caller): string | undefined {
  const key = caller.maker?.();
  if (key && key !== latest?.key) latest = { key, digest: hashing.of(key).slice(0, 32) };
  return key && latest?.digest;
}

/** A handle that empties a file may read back what it writes, unless others are writing too. */
export async function needsRead({ tree }: Store, ino: Ino, { read, write, truncate }: Access): Promise<boolean> {
  return read && (!write || !truncate || tree.inodes.holds.isOpenForWriting(ino));
}

export const describeShortListing = (directory: string): string =>
  `A listing of ${underWorkspace(directory)} left out what other processes made. To pack their files, work in scratch/.`;

/** What one process has made in a channel's `output/`, which it may reopen, list and delete. */
export class OwnOutput {
  private readonly maker: string | undefined;

  constructor(
    private readonly store: Store,
    caller: Caller,
  ) {
    this.maker = makerOf(store, caller);
  }

  async has(ino: Ino): Promise<boolean> {
    return this.maker !== undefined && (await this.store.outputMarks.of(ino)).maker === this.maker;
  }

  /** The entries of a directory that are its own, or lead to what is. */
  async namesIn(directory: Ino): Promise<Name[]> {
    const names: Name[] = [];
    if (this.maker === undefined) return names;
    for (const { name, ino } of await this.store.tree.entries.list(directory)) {
      if ((await this.has(ino)) || ((await this.isDirectory(ino)) && (await this.namesIn(ino)).length > 0))
        names.push(name);
    }
    return names;
  }

  /** `path` and all paths below it, if all are its own. Otherwise none, since a move would take the others along. */
  async wholeTree(ino: Ino, path: string): Promise<string[]> {
    if (!(await this.has(ino))) return [];
    const trees = [[path]];
    for (const child of (await this.isDirectory(ino)) ? await this.store.tree.entries.list(ino) : []) {
      trees.push(await this.wholeTree(child.ino, childPath(path, child.name)));
      if (trees.at(-1)?.length === 0) return [];
    }
    return trees.flat();
  }

  private async isDirectory(ino: Ino): Promise<boolean> {
    return isDirectory(await this.store.tree.inodes.get(ino));
  }
}
