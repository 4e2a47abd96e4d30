import type { SqlEngine } from './dialect.js';
import { type SchemaState, TABLES } from './schema.js';

/** What a column that an old schema lacks starts with, where its default would be wrong. */
const FILLED: Record<string, string> = {
  'fs_inode.nlink': 'max(ino = 1, (SELECT count(*) FROM fs_dentry WHERE fs_dentry.ino = sluice_old.ino))',
  'tool_calls.status': "CASE WHEN coalesce(error, '') = '' THEN 'success' ELSE 'error' END",
};

/** Rebuilds each outdated table in today's shape, with all of its rows. Only inside a transaction. */
export async function migrateTables(engine: SqlEngine, { outdated }: SchemaState): Promise<void> {
  const columnsOf = async (table: string): Promise<string[]> =>
    (await engine.all(`SELECT name FROM pragma_table_info('${table}')`, [])).map(([name]) => String(name));
  const run = async (sql: string): Promise<unknown> => engine.run(sql, []);
  await run('CREATE INDEX IF NOT EXISTS sluice_dentry_ino ON fs_dentry(ino)');
  // Otherwise other tables' references would follow the rename to the copy that is dropped.
  await run('PRAGMA legacy_alter_table = ON');
  for (const table of outdated) {
    await run(`ALTER TABLE ${table} RENAME TO sluice_old`);
    await run(`CREATE TABLE ${table} (${TABLES[table]})`);
    const old = await columnsOf('sluice_old');
    const copied = (await columnsOf(table)).filter((column) => old.includes(column) || FILLED[`${table}.${column}`]);
    const values = copied.map((column) => (old.includes(column) ? column : FILLED[`${table}.${column}`]));
    await run(`INSERT INTO ${table} (${copied.join(', ')}) SELECT ${values.join(', ')} FROM sluice_old`);
    await run('DROP TABLE sluice_old');
  }
  await run('PRAGMA legacy_alter_table = OFF');
}
