import { childPath } from '../../../base/paths.js';
import { isFile } from '../../mode.js';
import { type Attr, type Ino, ROOT } from '../../vfs.js';
import type { Store } from '../store.js';
import { DENTRIES, type Dentry, FIRST_PROJECT_INO, HISTORY, INODES, type Past, type SnapshotRow } from '../tables.js';
import { fromPast, historyKey, isNewerThan } from './history.js';

/** Estimates the room that snapshots take, by path. It lasts for one transaction. */
export class OldContents {
  readonly #paths = new Map<Ino, string | undefined>([[ROOT, '/']]);
  #oldNames: Map<Ino, Dentry> | undefined;

  constructor(private readonly store: Store) {}

  /**
   * The bytes that were replaced or deleted from the epoch `from` up to `below`. What the earlier snapshot `staying`
   * needs is left out, since no other snapshot's removal would free it.
   */
  async *between(
    from: number,
    below: number,
    staying: SnapshotRow | undefined,
  ): AsyncGenerator<{ path: string; bytes: number }> {
    const { history, rows } = this.store;
    const byOwner = new Map<Ino | string, number>();
    for await (const past of history.within(from, below)) {
      const { table, first, row } = fromPast(past);
      if (!row) continue;
      const owner = table === DENTRIES ? (row as Dentry).ino : first;
      const leftBehind = table === INODES && (await this.leavesChunks(past, row as Attr)) ? (row as Attr).size : 0;
      const isNeeded =
        staying &&
        !isNewerThan(staying.nextIno, owner) &&
        (leftBehind > 0 || !(await history.oldest(past.key, staying.id, past.epoch)));
      const bytes = (past.fields?.length ?? 0) + (past.data?.length ?? 0) + leftBehind;
      if (!isNeeded) byOwner.set(owner, (byOwner.get(owner) ?? 0) + bytes);
      await rows.relieve();
    }
    for (const [owner, bytes] of byOwner) {
      // The overlay's rows go by path, and keys by a name that is no path.
      const path = typeof owner === 'string' ? owner : await this.pathOf(owner);
      if (path?.startsWith('/')) yield { path, bytes };
    }
  }

  /** A deleted file's chunks stay in place, outside the history. They count with its inode's last version. */
  private async leavesChunks({ key, epoch }: Past, attr: Attr): Promise<boolean> {
    const { history, rows } = this.store;
    if (!isFile(attr) || attr.ino >= FIRST_PROJECT_INO || (await rows.get(INODES, attr.ino))) return false;
    return !(await history.oldest(key, epoch + 1));
  }

  /** Where an inode is, or else where it was last. */
  private async pathOf(ino: Ino): Promise<string | undefined> {
    if (this.#paths.has(ino)) return this.#paths.get(ino);
    // Names from different times can form a cycle.
    this.#paths.set(ino, undefined);
    const { tree } = this.store;
    if (await tree.inodes.find(ino)) this.#paths.set(ino, (await tree.paths(ino))[0]);
    else {
      const entry = (await this.oldNames()).get(ino);
      const directory = entry && (await this.pathOf(entry.parent));
      if (entry && directory) this.#paths.set(ino, childPath(directory, entry.name));
    }
    return this.#paths.get(ino);
  }

  private async oldNames(): Promise<Map<Ino, Dentry>> {
    if (this.#oldNames) return this.#oldNames;
    // An entry's key goes on with its parent's number, and `:` follows the digits.
    const range = { from: historyKey(DENTRIES), below: historyKey(DENTRIES, ':') };
    const pasts = await this.store.rows.transaction.scan(HISTORY, range);
    const entries = pasts.sort((a, b) => a.epoch - b.epoch).flatMap((past) => (fromPast(past).row as Dentry) ?? []);
    this.#oldNames = new Map(entries.map((entry) => [entry.ino, entry]));
    return this.#oldNames;
  }
}
