import { closeSync, existsSync, openSync, rmSync } from 'node:fs';
import { SqliteFile } from '../drivers/sqlite-file.js';
import { migrateTables } from '../drivers/sqlite-migration.js';
import { inspectSchema } from '../drivers/sqlite-schema.js';
import { flushToDisk } from '../review/host-files.js';
import { parentPath } from '../vfs/paths.js';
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
  let backup: string | undefined;
  try {
    const { schema } = file;
    const migration = { from: schema.version, to: '0.4', tables: schema.outdated, backup };
    if (options.dryRun || schema.outdated.length === 0) return migration;
    for (let n = 1; backup === undefined || existsSync(backup); n++) backup = `${path}.backup${n > 1 ? `-${n}` : ''}`;
    await backUp(file, backup);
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

async function backUp(file: SqliteFile, backup: string): Promise<void> {
  closeSync(openSync(backup, 'wx', 0o600));
  try {
    file.run('VACUUM INTO ?', [backup]);
    flushToDisk([backup, parentPath(backup)], backup);
  } catch (error) {
    rmSync(backup);
    throw error;
  }
}
