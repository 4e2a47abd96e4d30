import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3-multiple-ciphers';
import { VICTIM } from '../place.js';
import { reopen } from './writes.js';

const FILES = 300;

const OLDEST_SCHEMA = `
  PRAGMA journal_mode = WAL;
  CREATE TABLE fs_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE fs_inode (ino INTEGER PRIMARY KEY AUTOINCREMENT, mode, uid, gid, size, atime, mtime, ctime);
  CREATE TABLE fs_dentry (id INTEGER PRIMARY KEY, name TEXT, parent_ino INTEGER, ino INTEGER, UNIQUE(parent_ino, name));
  CREATE TABLE fs_data (ino INTEGER, chunk_index INTEGER, data BLOB, PRIMARY KEY (ino, chunk_index));
  INSERT INTO fs_config VALUES ('chunk_size', '4096');
  WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i <= ${FILES})
    INSERT INTO fs_inode SELECT i, iif(i = 1, 16877, 33188), 0, 0, iif(i = 1, 0, length(i)), 1, 1, 1 FROM n;
  INSERT INTO fs_dentry SELECT NULL, ino, 1, ino FROM fs_inode WHERE ino > 1;
  INSERT INTO fs_data SELECT ino, 0, CAST(name AS BLOB) FROM fs_dentry`;

export async function migration(place, trial) {
  new Sqlite(place.path).exec(OLDEST_SCHEMA).close();
  await trial.start([VICTIM, 'migrate', place.path, place.seed, '0']).ended;
  await place.sluice('migrate', place.path);
  const backups = readdirSync(place.disk).filter((name) => /\.backup(-\d+)?$/.test(name));
  assert(backups.length > 0, 'No backup was kept');
  for (const name of backups) {
    const backup = new Sqlite(join(place.disk, name));
    assert.equal(backup.prepare('SELECT count(*) FROM fs_data').pluck().get(), FILES, `${name} is not whole`);
    backup.close();
  }
  await reopen(place, async ({ fs }) => {
    const names = await fs.readdir('/');
    assert.equal(names.length, FILES);
    for (const name of names) assert.equal(await fs.readFile(`/${name}`, 'utf8'), name);
  });
}
