// AgentFS must still open the file, so no triggers, CHECK constraints, generated columns, partial indexes or
// auto_vacuum: each makes its engine refuse or corrupt the database.

import { remedy, SluiceError } from '../../base/errors.js';
import { AGENT_STATE, FORMAT_VERSION, SEEN_BY_AGENTFS_KEY, SLUICE_TABLES } from '../../fs/store/tables.js';
import type { ColumnKind, Table } from '../../fs/store/transactions/driver.js';
import type { SqlEngine } from './dialect.js';

const SQL_TYPES: Record<ColumnKind, string> = { integer: 'INTEGER', text: 'TEXT', name: 'TEXT', blob: 'BLOB' };
const COUNTER = 'INTEGER NOT NULL DEFAULT 0';
const SETTINGS = 'key TEXT PRIMARY KEY, value TEXT NOT NULL';

function columnsOf({ columns, keyLength }: Table): string {
  const definitions = columns.map(({ name, kind }) => `${name} ${SQL_TYPES[kind]}`);
  if (keyLength === 1) return definitions.with(0, `${definitions[0]} PRIMARY KEY`).join(', ');
  const key = columns.slice(0, keyLength).map(({ name }) => name);
  return `${definitions.join(', ')}, PRIMARY KEY (${key.join(', ')})`;
}

export const TABLES: Record<string, string> = {
  fs_config: SETTINGS,
  fs_inode: `ino INTEGER PRIMARY KEY AUTOINCREMENT, mode INTEGER NOT NULL, nlink ${COUNTER}, uid ${COUNTER},
    gid ${COUNTER}, size ${COUNTER}, atime INTEGER NOT NULL, mtime INTEGER NOT NULL, ctime INTEGER NOT NULL,
    rdev ${COUNTER}, atime_nsec ${COUNTER}, mtime_nsec ${COUNTER}, ctime_nsec ${COUNTER}`,
  fs_dentry: `id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, parent_ino INTEGER NOT NULL,
    ino INTEGER NOT NULL, UNIQUE(parent_ino, name)`,
  fs_data: 'ino INTEGER NOT NULL, chunk_index INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (ino, chunk_index)',
  fs_symlink: 'ino INTEGER PRIMARY KEY, target TEXT NOT NULL',
  fs_whiteout: 'path TEXT PRIMARY KEY, created_at INTEGER NOT NULL',
  fs_origin: 'delta_ino INTEGER PRIMARY KEY, base_ino INTEGER NOT NULL',
  fs_overlay_config: SETTINGS,
  kv_store: `${SETTINGS}, created_at INTEGER DEFAULT (unixepoch()), updated_at INTEGER DEFAULT (unixepoch())`,
  tool_calls: `id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, parameters TEXT, result TEXT, error TEXT,
    status TEXT NOT NULL DEFAULT 'pending', started_at INTEGER NOT NULL, completed_at INTEGER, duration_ms INTEGER`,
  ...Object.fromEntries([...SLUICE_TABLES, AGENT_STATE].map((table) => [table.name, columnsOf(table)])),
};

/** AgentFS adds these whenever it opens a file. Nothing needs them, so they are dropped and serve as its footprint. */
const AGENTFS_INDEXES = ['idx_fs_dentry_parent', 'idx_kv_store_created_at'];

const INDEXES: Record<string, string> = {
  idx_tool_calls_name: 'tool_calls(name)',
  idx_tool_calls_started_at: 'tool_calls(started_at)',
  sluice_history_epoch: 'sluice_history(epoch, key)',
  sluice_dentry_ino: 'fs_dentry(ino)',
};

export interface SchemaState {
  readonly isEmpty: boolean;
  readonly isWorkspace: boolean;
  /** The statements that would complete the schema. */
  readonly missing: readonly string[];
  /** AgentFS's version, and the tables that have an older shape. */
  readonly version: string;
  readonly outdated: readonly string[];
}

/** Only reads. Rejects a workspace that this release must not touch. `renamed` maps the names of tables and indexes. */
export async function inspectSchema(
  engine: SqlEngine,
  label: string,
  renamed = (name: string): string => name,
): Promise<SchemaState> {
  const present = new Set((await engine.all('SELECT name FROM sqlite_master', [])).map(([name]) => name));
  if (present.has('sluice_meta')) {
    const [row] = await engine.all("SELECT value FROM sluice_meta WHERE key = 'version'", []);
    if (Number(row?.[0]) > FORMAT_VERSION) {
      throw new SluiceError(
        'newer-format',
        `${label} was written by a newer Sluice (format ${row?.[0]}; this one reads up to ${FORMAT_VERSION}).`,
        'Upgrade: npm install -g sluicefs@latest',
      );
    }
  }
  const footprints = AGENTFS_INDEXES.map(renamed).filter((index) => present.has(index));
  const old = present.has('sluice_meta') ? { version: '0.4', outdated: [] } : await oldShapes(engine, renamed);
  const absent = (objects: Record<string, string>): [string, string][] =>
    Object.entries(objects)
      .map(([name, columns]): [string, string] => [renamed(name), columns])
      .filter(([name]) => !present.has(name));
  const missing = [
    ...absent(TABLES).map(([name, columns]) => `CREATE TABLE IF NOT EXISTS ${name} (${columns})`),
    ...absent(INDEXES).map(([name, columns]) => `CREATE INDEX IF NOT EXISTS ${name} ON ${renamed(columns)}`),
    ...footprints.map((index) => `DROP INDEX IF EXISTS ${index}`),
    ...footprints.slice(0, 1).map(() => `INSERT OR REPLACE INTO sluice_meta VALUES ('${SEEN_BY_AGENTFS_KEY}', 'true')`),
  ];
  return { isEmpty: present.size === 0, isWorkspace: present.has('fs_inode'), missing, ...old };
}

export function requireCurrent({ outdated }: SchemaState, path: string): void {
  if (outdated.length === 0) return;
  throw new SluiceError(
    'old-format',
    `${path} has an older schema of AgentFS. It has not been changed.`,
    remedy('Migrate it, with a backup kept', 'migrate', { workspace: path }),
  );
}

async function oldShapes(
  engine: SqlEngine,
  renamed: (name: string) => string,
): Promise<Pick<SchemaState, 'version' | 'outdated'>> {
  const has = async (table: string, column: string): Promise<boolean | undefined> => {
    const columns = await engine.all(`SELECT name FROM pragma_table_info('${renamed(table)}')`, []);
    return columns.length === 0 ? undefined : columns.some(([name]) => name === column);
  };
  const isOld = {
    fs_inode: (await has('fs_inode', 'ctime_nsec')) === false || (await has('fs_inode', 'rdev')) === false,
    tool_calls: (await has('tool_calls', 'status')) === false,
    fs_whiteout: await has('fs_whiteout', 'parent_path'),
  };
  const version = !isOld.fs_inode ? '0.4' : (await has('fs_inode', 'nlink')) ? '0.2' : '0.0';
  return { version, outdated: Object.entries(isOld).flatMap(([table, old]) => (old ? [table] : [])) };
}
