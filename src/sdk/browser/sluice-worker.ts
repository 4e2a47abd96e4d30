// SQLite, in a worker because only there can a file of the origin be used synchronously.
import startSqlite, {
  type Database,
  type PreparedStatement,
  type SAHPoolUtil,
  type Sqlite3Static,
} from '@sqlite.org/sqlite-wasm';
import type { Value } from '../../fs/store/transactions/driver.js';
import { hasName, isHeld, whenReleased } from './held-files.js';
import type { Calls, Failure, Reply, Request, Statement } from './protocol.js';

const FILE = '/workspace.db';
const PIECE_BYTES = 4 * 2 ** 20;
const JOURNAL_ROOM_BYTES = 2 ** 20;
const SQLITE_TEXT = 3;
const SQLITE_CORRUPT = 11;
const SQLITE_NOTADB = 26;

// With a write-ahead log, full storage could strand commits in the log and then refuse even a deletion. A journal
// that is kept between commits keeps its room.
const SETTINGS = `PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 16384; PRAGMA journal_mode = PERSIST;
  PRAGMA journal_size_limit = ${2 * JOURNAL_ROOM_BYTES}; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY`;

const statements = new Map<string, PreparedStatement>();
/** SQLite's own decoding drops a byte order mark, which would merge different keys. */
const text = new TextDecoder('utf-8', { ignoreBOM: true });
let sqlite: Sqlite3Static;
let pool: SAHPoolUtil;
let database: Database;
let isFull = false;
let hasJournalRoom = false;

/** Some browsers report full storage as a short write. */
const meansFull = (error: unknown): boolean =>
  hasName(error, 'QuotaExceededError') || /Unknown write\(\) failure|Expected to write/.test(String(error));

Object.assign(globalThis, {
  sqlite3ApiConfig: {
    disable: { vfs: { opfs: true, 'opfs-wl': true, kvvfs: true } },
    // The pool gives SQLite only "I/O error", and logs the cause.
    error: (...logged: unknown[]): void => {
      isFull ||= logged.some(meansFull);
    },
    warn: (): void => {},
  },
});

function column(statement: PreparedStatement, index: number): Value {
  const isText = sqlite.capi.sqlite3_column_type(statement, index) === SQLITE_TEXT;
  return isText ? text.decode(statement.getBlob(index) ?? undefined) : (statement.get(index) as Value);
}

/** A deletion needs room in the journal before it frees any. Only just after a commit, when the journal is idle. */
function reserveJournalRoom(): boolean {
  const { capi, wasm } = sqlite;
  const start = wasm.pstack.pointer;
  try {
    const found = wasm.pstack.allocPtr();
    capi.sqlite3_file_control(database, 'main', capi.SQLITE_FCNTL_JOURNAL_POINTER, found);
    const journal = wasm.peekPtr(found);
    const methods = new capi.sqlite3_file(journal).$pMethods;
    if (!methods) return false;
    const { $xWrite } = new capi.sqlite3_io_methods(methods) as unknown as { $xWrite: number };
    return wasm.functionEntry($xWrite)?.(journal, wasm.pstack.alloc(1), 1, BigInt(JOURNAL_ROOM_BYTES)) === 0;
  } finally {
    wasm.pstack.restore(start);
  }
}

function execute([sql, parameters]: Statement): Value[][] {
  const statement = statements.get(sql) ?? database.prepare(sql);
  statements.set(sql, statement);
  const rows: Value[][] = [];
  try {
    if (parameters.length > 0) statement.bind(parameters);
    while (statement.step()) {
      rows.push(Array.from({ length: statement.columnCount }, (_, i) => column(statement, i)));
    }
    if (sql === 'COMMIT' && !hasJournalRoom) hasJournalRoom = reserveJournalRoom();
    return rows;
  } finally {
    statement.reset(true);
  }
}

const calls: Calls = {
  async open(directory, source) {
    sqlite = await startSqlite();
    // Without `preserveOnInitFailure`, a pool that fails to start deletes its files.
    const options = { directory, initialCapacity: 2, preserveOnInitFailure: true, forceReinitIfPreviouslyFailed: true };
    pool = await whenReleased(() => sqlite.installOpfsSAHPoolVfs(options));
    await pool.reserveMinimumCapacity(2);
    let offset = -PIECE_BYTES;
    if (source) {
      await pool.importDb(FILE, async () => {
        offset += PIECE_BYTES;
        return offset < source.size ? source.slice(offset, offset + PIECE_BYTES).arrayBuffer() : undefined;
      });
    }
    database = new pool.OpfsSAHPoolDb(FILE);
    database.exec(SETTINGS);
  },

  all: (list) => list.map(execute).at(-1) ?? [],

  read: () => pool.exportFile(FILE) as unknown as Uint8Array<ArrayBuffer>,

  close() {
    database?.close();
    pool?.pauseVfs();
  },
};

function codeOf(error: unknown): Failure['code'] {
  if (!sqlite) return 'no-worker';
  const result = ((error as { resultCode?: number }).resultCode ?? 0) & 0xff;
  if (isFull || meansFull(error)) return 'ENOSPC';
  if (result === SQLITE_CORRUPT || result === SQLITE_NOTADB) return 'damaged';
  return isHeld(error) ? 'EBUSY' : 'EIO';
}

globalThis.onmessage = async ({ data: [call, ...parameters] }: MessageEvent<Request>): Promise<void> => {
  isFull = false;
  try {
    const value = await (calls[call] as (...parameters: unknown[]) => unknown)(...parameters);
    postMessage({ value } satisfies Reply, { transfer: value instanceof Uint8Array ? [value.buffer] : [] });
  } catch (error) {
    postMessage({ failure: { code: codeOf(error), message: String(error) } } satisfies Reply);
  }
};
