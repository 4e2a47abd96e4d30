import { createRequire } from 'node:module';
import type Sqlite from 'better-sqlite3-multiple-ciphers';

const PACKAGE = 'better-sqlite3-multiple-ciphers';

/** The library is loaded on use. Told where its addon is, it skips a search that costs a tenth of a command's start. */
export function connectSqlite(path: string, options: Sqlite.Options): Sqlite.Database {
  const require = createRequire(import.meta.url);
  const Database = require(PACKAGE) as typeof Sqlite;
  return new Database(path, {
    ...options,
    nativeBinding: require.resolve(`${PACKAGE}/build/Release/better_sqlite3.node`),
  });
}
