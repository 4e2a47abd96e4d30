import { MOVES } from '../store/tables.js';
import type { Rows } from '../store/transactions/rows.js';
import { below } from './originals.js';

type Move = NonNullable<typeof MOVES.row>;

/**
 * Records the project's path from which each stored entry was renamed. The record is by path, not by inode, so it lasts
 * through a save that replaces the file.
 */
export class Moves {
  constructor(private readonly rows: Rows) {}

  /** The entry at `path` is about to be renamed, or has been. An earlier source stands. */
  async noteMovedFrom(source: string, path = source): Promise<void> {
    if (!(await this.rows.get(MOVES, path))) this.rows.insert(MOVES, { path, source });
  }

  async rename(from: string, to: string, hasChildren: boolean, isExchange: boolean): Promise<void> {
    const arriving = await this.take(from, hasChildren);
    const returning = isExchange ? await this.take(to, hasChildren) : [];
    for (const { path, source } of arriving) await this.put(to + path.slice(from.length), source);
    for (const { path, source } of returning) await this.put(from + path.slice(to.length), source);
  }

  forget(path: string): Promise<void> {
    return this.rows.delete(MOVES, path);
  }

  forgetBelow(path: string): Promise<void> {
    return this.rows.deleteRange(MOVES, below(path));
  }

  async put(path: string, source: string): Promise<void> {
    await (path === source ? this.forget(path) : this.rows.put(MOVES, { path, source }));
  }

  private async take(path: string, hasChildren: boolean): Promise<Move[]> {
    const own = await this.rows.get(MOVES, path);
    const moves = [...(own ? [own] : []), ...(hasChildren ? await this.rows.scan(MOVES, below(path)) : [])];
    for (const move of moves) await this.forget(move.path);
    return moves;
  }
}
