import { SqliteFile } from '../storage/sqlite/file.js';
import { migrateTables } from '../storage/sqlite/migration.js';
import { inspectSchema } from '../storage/sqlite/schema.js';
import { backUp } from './backup.js';
import { type KeyOptions, readKey } from './key.js';
import { LocalWorkspace } from './local.js';

export interface MigrateOptions extends KeyOptions {
  readonly dryRun?: boolean | undefined;
}

export interface Migration {
  /** AgentFS's schema versions. */
  readonly from: string;
  readonly to: string;
  /** The tables that were, or would be, rebuilt. None if the file is up to date. */
  readonly tables: readonly string[];
  /** A whole copy of the file as it was. */
  readonly backup: string | undefined;
}

/** Brings a file of an older AgentFS up to date, all at once or not at all. */
export async function migrate(path: string, options: MigrateOptions): Promise<Migration> {
  const file = await SqliteFile.connect(path, { create: false, encryption: readKey(options) });
  try {
    const { schema } = file;
    const migration = { from: schema.version, to: '0.4', tables: schema.outdated, backup: undefined };
    if (options.dryRun || schema.outdated.length === 0) return migration;
    const backup = await backUp(file, `${path}.backup`);
    // Dropping a table would otherwise delete the rows that refer to it.
    file.run('PRAGMA foreign_keys = OFF');
    await file.transaction(true, async () => migrateTables(file, await inspectSchema(file, path)));
    await file.close();
    await (await LocalWorkspace.open({ ...options, path, create: false })).close();
    return { ...migration, backup };
  } finally {
    await file.close();
  }
}
