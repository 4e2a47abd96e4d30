import { keyPartsOf } from '../../fs/store/snapshots/history.js';
import type { Store } from '../../fs/store/store.js';
import type { Awaitable, Table } from '../../fs/store/transactions/driver.js';

/** Small, since each row can hold a chunk. */
const PAGE_ROWS = 256;

export interface Problem {
  readonly kind: 'file' | 'tree' | 'links' | 'contents' | 'quota' | 'log' | 'blob';
  /** In the workspace, if it is known. It can hold an agent's names, and so can `what`. */
  readonly path: string | null;
  readonly what: string;
  /** What a repair does about it. Null if it can do nothing. */
  readonly remedy: string | null;
}

type Mend = readonly [remedy: string, mend: () => Awaitable<unknown>];

/** One pass over a store, inside one transaction. Later checks go on as if each problem had been mended. */
export class Inspection {
  readonly problems: Problem[] = [];
  /** The first problem that is more than wasted room or a count that nothing relies on. */
  firstHarm: Problem | undefined;
  private rowsSeen = 0;

  constructor(
    readonly store: Store,
    readonly mends: boolean,
    private readonly onProgress?: ((rows: number) => void) | undefined,
    readonly chunkSize = store.tree.inodes.content.chunkSize,
  ) {}

  report(kind: Problem['kind'], path: string | undefined, what: string, cure?: Mend): Promise<void> {
    const mending = this.reportHarmless(kind, path, what, cure);
    this.firstHarm ??= this.problems.at(-1);
    return mending;
  }

  async reportHarmless(kind: Problem['kind'], path: string | undefined, what: string, cure?: Mend): Promise<void> {
    this.problems.push({ kind, path: path ?? null, what, remedy: cure?.[0] ?? null });
    if (!this.mends || !cure) return;
    await cure[1]();
    await this.store.rows.flush();
  }

  /** In the order of its key, past the cache. */
  async *rowsOf<Row extends object>(table: Table<Row>, limit = PAGE_ROWS): AsyncGenerator<Row> {
    const { transaction } = this.store.rows;
    let page = await transaction.scan(table, { limit });
    while (page.length > 0) {
      yield* page;
      this.rowsSeen += page.length;
      this.onProgress?.(this.rowsSeen);
      const [first, second] = keyPartsOf(table, page.at(-1) as Row);
      page = second === undefined ? [] : await transaction.scan(table, { equal: [first], above: second, limit });
      if (page.length === 0) page = await transaction.scan(table, { above: first, limit });
    }
  }
}
