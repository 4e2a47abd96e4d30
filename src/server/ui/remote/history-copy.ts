// The page searches the log with SQLite's SQL. A gateway may be on PostgreSQL, and its one thread serves all tenants,
// so the search runs here, on a copy that follows the gateway's log and tool calls.

import { mutex } from '../../../base/mutex.js';
import type { HistoryPage, ReviewRoutes } from '../../../client/review-routes.js';
import { AUDIT, CALL_NOTES, TOOL_CALLS } from '../../../fs/store/tables.js';
import type { Value } from '../../../fs/store/transactions/driver.js';
import { SqliteTables } from '../../../storage/sqlite/dialect.js';
import { connectSqlite } from '../../../storage/sqlite/library.js';
import type { SqlResult } from '../../../workspace/sql.js';

const TABLES = [AUDIT, TOOL_CALLS, CALL_NOTES];
/** As many as the gateway takes in one request. */
const PENDING_AT_ONCE = 500;

export class HistoryCopy {
  private readonly database = connectSqlite(':memory:', {});
  private readonly tables = new SqliteTables({
    run: (sql, parameters) => this.database.prepare(sql).run(...parameters),
    all: (sql, parameters) => this.select(sql, parameters).rows,
  });
  private readonly exclusively = mutex();
  private isWhole = false;

  constructor(private readonly routes: ReviewRoutes) {
    // What outgrows SQLite's cache goes to a temporary file that has no name, so even a kill leaves nothing.
    this.database.exec('PRAGMA temp_store = FILE');
    for (const { name, columns } of TABLES) {
      const declared = columns.map(({ name, kind }, at) =>
        kind === 'integer' ? `${name} INTEGER${at === 0 ? ' PRIMARY KEY' : ''}` : `${name} TEXT`,
      );
      this.database.exec(`CREATE TEMP TABLE ${name} (${declared.join(', ')})`);
    }
    this.database.exec(`CREATE INDEX pending ON tool_calls (id) WHERE status = 'pending'`);
  }

  /** With `isStale`, the copy first catches up. No query sees it while it does, when "never" could be a wrong answer. */
  query(sql: string, parameters: readonly Value[], isStale: boolean): Promise<SqlResult> {
    return this.exclusively(async () => {
      if (isStale || !this.isWhole) await this.catchUp();
      return this.select(sql, parameters);
    });
  }

  private async catchUp(): Promise<void> {
    this.isWhole = false;
    for (let askedThrough = 0; !this.isWhole; ) {
      const [last] = await this.tables.scan(AUDIT, { descending: true, limit: 1 });
      const [lastCall = 0] = this.numbers('SELECT id FROM tool_calls ORDER BY id DESC LIMIT 1');
      const pending = this.numbers(
        `SELECT id FROM tool_calls WHERE status = 'pending' AND id > ? ORDER BY id LIMIT ${PENDING_AT_ONCE}`,
        askedThrough,
      );
      // The last event comes again. If it differs, this is another log: the id has been given to a new workspace.
      const page = await this.routes.history(last ? last.seq - 1 : 0, lastCall, pending);
      if (last && page.events[0]?.hash !== last.hash) {
        for (const { name } of TABLES) this.database.exec(`DELETE FROM ${name}`);
        continue;
      }
      await this.store(page);
      // The end of a task erases what its calls said, so they are fetched anew.
      if (lastCall > 0 && page.events.slice(last ? 1 : 0).some(({ op, path }) => op === 'end' && path === '/'))
        this.database.exec('DELETE FROM tool_calls');
      else if (!page.hasMore) {
        askedThrough = pending.at(-1) ?? askedThrough;
        this.isWhole = pending.length < PENDING_AT_ONCE;
      }
    }
  }

  private async store({ events, calls, prunedThrough }: HistoryPage): Promise<void> {
    await this.tables.put(AUDIT, events);
    await this.tables.put(
      TOOL_CALLS,
      calls.map((call) => ({ ...call, result: null })),
    );
    await this.tables.put(
      CALL_NOTES,
      calls.flatMap(({ id, agent, startedMs }) => (startedMs === null ? [] : [{ id, agent, startedMs }])),
    );
    await this.tables.deleteRange(AUDIT, { below: prunedThrough + 1 });
  }

  private numbers(sql: string, ...parameters: Value[]): number[] {
    return this.select(sql, parameters).rows.map(([value]) => Number(value));
  }

  private select(sql: string, parameters: readonly Value[]): SqlResult {
    const statement = this.database.prepare(sql).raw();
    return { columns: statement.columns().map(({ name }) => name), rows: statement.all(...parameters) as Value[][] };
  }
}
