// Copies what SQLite can still read of a damaged file into a new one, a row at a time.
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode } from '../../base/errors.js';

const LAST_ROWID = 2n ** 63n - 1n;
const UNREADABLE = Symbol('unreadable');

const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

function attempt<T>(read: () => T): T | typeof UNREADABLE {
  try {
    return read();
  } catch (error) {
    // An encrypted page that fails its check counts as no database at all.
    if (/^SQLITE_(CORRUPT|NOTADB|IOERR|TOOBIG|NOMEM)/.test(errorCode(error) ?? '')) return UNREADABLE;
    throw error;
  }
}

/** Returns the tables that lost rows. `target` has a workspace's own tables already, and empty. */
export function salvage(source: Sqlite.Database, target: Sqlite.Database): string[] {
  const schema = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'";
  const present = new Set(target.prepare(schema).pluck().all());
  const tables = source.prepare<[], { name: string; sql: string }>(schema).all();
  return target.transaction(() => {
    for (const { name, sql } of tables) if (!present.has(name)) target.exec(sql);
    return tables.map(({ name }) => name).filter((name) => !copyTable(source, target, name));
  })();
}

function copyTable(source: Sqlite.Database, target: Sqlite.Database, table: string): boolean {
  const names = source.prepare('SELECT name FROM pragma_table_info(?)').pluck().all(table) as string[];
  const columns = names.map(quoted);
  // Text travels as bytes, since a name needn't be UTF-8.
  const selection = columns.map((c) => `typeof(${c}) = 'text', iif(typeof(${c}) = 'text', CAST(${c} AS BLOB), ${c})`);
  const values = columns.map((_, i) => `iif(:t${i}, CAST(:v${i} AS TEXT), :v${i})`);
  const from = `FROM ${quoted(table)} NOT INDEXED`;
  const next = source.prepare(`SELECT rowid ${from} WHERE rowid >= ? ORDER BY rowid LIMIT 1`).pluck().safeIntegers();
  const read = source.prepare(`SELECT ${selection} ${from} WHERE rowid = ?`).raw().safeIntegers();
  const write = target.prepare(`INSERT OR IGNORE INTO ${quoted(table)} (${columns}) VALUES (${values})`);
  const firstFrom = (rowid: bigint): bigint | undefined | typeof UNREADABLE => {
    const found = attempt(() => next.get(rowid) as bigint | undefined);
    return typeof found === 'bigint' && found < rowid ? UNREADABLE : found;
  };
  let isWhole = true;
  for (let start = 0n; start <= LAST_ROWID; ) {
    const rowid = firstFrom(start);
    if (rowid === undefined) break;
    if (rowid === UNREADABLE) {
      isWhole = false;
      start = pastDamage(start, (probe) => firstFrom(probe) !== UNREADABLE);
      continue;
    }
    const row = attempt(() => read.get(rowid) as unknown[] | undefined);
    const named = Array.isArray(row) && row.map((value, i) => [`${i % 2 ? 'v' : 't'}${i >> 1}`, value]);
    if (!named || write.run(Object.fromEntries(named)).changes === 0) isWhole = false;
    start = rowid + 1n;
  }
  return isWhole;
}

/** Strides ever further until a row can be read, then closes in on where the damage ends. */
function pastDamage(start: bigint, isReadable: (rowid: bigint) => boolean): bigint {
  let [bad, good] = [start, start + 1n];
  while (good <= LAST_ROWID && !isReadable(good)) [bad, good] = [good, good + (good - start) / 8n + 1n];
  while (good <= LAST_ROWID && good - bad > 1n) {
    const middle = (good + bad) / 2n;
    if (isReadable(middle)) good = middle;
    else bad = middle;
  }
  return good;
}
