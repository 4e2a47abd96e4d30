import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, SluiceError } from '../../base/errors.js';

const PACKAGE = 'better-sqlite3-multiple-ciphers';

/** The library is loaded on use. Told where its addon is, it skips a search that costs a tenth of a command's start. */
export function connectSqlite(path: string, options: Sqlite.Options): Sqlite.Database {
  const require = createRequire(import.meta.url);
  const Database = require(PACKAGE) as typeof Sqlite;
  try {
    return new Database(path, {
      ...options,
      nativeBinding: require.resolve(`${PACKAGE}/build/Release/better_sqlite3.node`),
    });
  } catch (error) {
    if (errorCode(error) !== 'MODULE_NOT_FOUND' && errorCode(error) !== 'ERR_DLOPEN_FAILED') throw error;
    throw new SluiceError(
      'no-sqlite',
      `SQLite is not built for Node ${process.version}: its install script was held back, or ran under another Node.`,
      `Build it: cd '${dirname(require.resolve(`${PACKAGE}/package.json`))}' && npm run install`,
    );
  }
}
