// Stores a large file's chunks as Sluice does, with SQLite alone: `node bare-sqlite.js FILE MEBIBYTES`.
import { randomBytes } from 'node:crypto';
import Database from 'better-sqlite3-multiple-ciphers';

const [path, mebibytes] = process.argv.slice(2);
const [CHUNK_BYTES, CHUNKS_PER_COMMIT] = [65_536, 512];
const database = new Database(path);
database.exec(`PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768;
  CREATE TABLE fs_data (ino INTEGER, chunk_index INTEGER, data BLOB, PRIMARY KEY (ino, chunk_index))`);
const insert = database.prepare('INSERT INTO fs_data VALUES (2, ?, ?)');
const [chunk, count] = [randomBytes(CHUNK_BYTES), (mebibytes * 2 ** 20) / CHUNK_BYTES];
const store = database.transaction((from) => {
  for (let index = from; index < Math.min(count, from + CHUNKS_PER_COMMIT); index++) insert.run(index, chunk);
});
for (let from = 0; from < count; from += CHUNKS_PER_COMMIT) store(from);
database.close();
