import { ancestorsOf, childPath } from '../base/paths.js';
import { isFile } from '../fs/mode.js';
import { checkoutAt, nameIn } from '../fs/overlay/git/checkouts.js';
import { GitIndex, INDEX_LIMIT } from '../fs/overlay/git/git-index.js';
import type { Layers } from '../fs/overlay/layers.js';
import { storedBytes } from './stored-files.js';

/** The files that the workspace has staged or committed since it took its copy of git's index. Only inside a transaction. */
export class StagedFiles {
  /** By directory. Nothing for one that is no checkout's top. */
  private readonly names = new Map<string, ReadonlySet<string> | undefined>();

  constructor(private readonly layers: Layers) {}

  async has(path: string): Promise<boolean> {
    for (const root of new Set([...ancestorsOf(path), '/'])) {
      if (!this.names.has(root)) this.names.set(root, await this.stagedIn(root));
      if (this.names.get(root)?.has(nameIn(root, path))) return true;
    }
    return false;
  }

  private async stagedIn(root: string): Promise<ReadonlySet<string> | undefined> {
    const { project, store, originals } = this.layers;
    const checkout = checkoutAt(project, root);
    if (!checkout) return undefined;
    const path = childPath(checkout.gitDir, 'index');
    const stored = await store.tree.entries.at(path);
    if (!stored || !isFile(stored) || stored.size > INDEX_LIMIT) return undefined;
    const [before, after] = [await originals.text(path), await storedBytes(store, stored)].map((bytes) =>
      GitIndex.parse(bytes),
    );
    return before && after?.differences(before);
  }
}
