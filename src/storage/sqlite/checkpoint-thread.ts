import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';

const PROGRAM = `
const { library, path, unlocking } = require('node:worker_threads').workerData;
const database = new (require(library))(path, { fileMustExist: true });
try {
  database.exec(unlocking);
  database.exec('PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)');
} finally {
  database.close();
}`;

/** Copies the log into the file through a connection of its own. If that fails, the next commit does it. */
export async function checkpointOnThread(path: string, unlocking: string): Promise<void> {
  try {
    const library = createRequire(import.meta.url).resolve('better-sqlite3-multiple-ciphers');
    await once(new Worker(PROGRAM, { eval: true, execArgv: [], workerData: { library, path, unlocking } }), 'exit');
  } catch {}
}
