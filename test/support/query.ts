import Database from 'better-sqlite3-multiple-ciphers';

/** The rows of one statement, straight from a workspace's file. */
export function query(path, sql) {
  const database = new Database(path);
  try {
    return database.prepare(sql).raw().all();
  } finally {
    database.close();
  }
}
