import { existsSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { SluiceError } from '../../../base/errors.js';
import { flush } from '../../../platform/files.js';
import { cannotEncrypt } from '../../../storage/cannot-encrypt.js';
import { PostgresDriver } from '../../../storage/postgres/driver.js';
import type { Postgres } from '../../../storage/postgres/postgres.js';
import type { Encryption } from '../../../storage/sqlite/cipher.js';
import { FILE_SUFFIXES } from '../../../storage/sqlite/file.js';
import { sluiceHome } from '../../../workspace/catalog/home.js';
import type { OpenOptions } from '../../../workspace/local.js';
import { Registry } from './registry.js';
import { postgresSql, sqliteSql } from './sql.js';
import type { WorkspaceRecord } from './workspace-record.js';

export interface StorageOptions {
  /** A directory for SQLite files, and for blobs unless they go elsewhere. */
  readonly data?: string | undefined;
  /** A PostgreSQL URL, to use in place of SQLite files. */
  readonly store?: string | undefined;
}

/** Where the registry and the workspaces are kept. Closing the registry closes it. */
export interface Storage {
  readonly registry: Registry;
  readonly postgres?: Postgres;
  readonly encryption?: Encryption | undefined;
  /** Makes room for a new workspace, and resolves to its record's `number`. */
  allocate(key: string): Promise<number | null>;
  locate(record: WorkspaceRecord): Pick<OpenOptions, 'path' | 'backend' | 'key' | 'cipher'>;
  /** Removing what isn't there succeeds. */
  remove(record: WorkspaceRecord): Promise<void>;
}

const dataDirectory = ({ data }: StorageOptions): string => resolve(data ?? join(sluiceHome(), 'gateway'));

export const blobLocation = (options: StorageOptions & { readonly blobs?: string | undefined }): string =>
  options.blobs ?? join(dataDirectory(options), 'blobs');

/** Work on tenants and tokens needs no `encryption`. */
export async function openStorage(options: StorageOptions, encryption?: Encryption): Promise<Storage> {
  if (options.store === undefined) return inFiles(dataDirectory(options), encryption);
  if (encryption) throw cannotEncrypt('PostgreSQL', 'Give --data in place of --store.');
  return inPostgres(options.store);
}

async function inFiles(directory: string, encryption: Encryption | undefined): Promise<Storage> {
  const pathOf = (key: string): string => join(directory, 'workspaces', key.slice(0, 2), `${key}.db`);
  return {
    registry: await Registry.open(sqliteSql(directory), encryption?.key),
    encryption,
    async allocate(key) {
      await mkdir(dirname(pathOf(key)), { recursive: true, mode: 0o700 });
      // SQLite flushes only the directory that holds the file.
      await Promise.all([directory, join(directory, 'workspaces')].map(flush));
      return null;
    },
    locate: ({ key }) => ({ path: pathOf(key), ...encryption }),
    async remove({ key }) {
      for (const suffix of FILE_SUFFIXES) await rm(pathOf(key) + suffix, { force: true });
      // Or a power cut could bring back a file that the registry has forgotten, and that nothing would remove.
      if (existsSync(dirname(pathOf(key)))) await flush(dirname(pathOf(key)));
    },
  };
}

async function inPostgres(url: string): Promise<Storage> {
  if (!/^postgres(ql)?:\/\//.test(url))
    throw new SluiceError('usage', '--store takes a PostgreSQL URL.', 'Write it like postgres://user@host/database.');
  const postgres = await (await import('../../../storage/postgres/postgres.js')).Postgres.connect(url);
  return {
    registry: await Registry.open(postgresSql(postgres)),
    postgres,
    allocate: () => postgres.createWorkspace(),
    locate: ({ number }) => ({
      backend: { driver: new PostgresDriver(postgres, number as number), holders: postgres.holders() },
    }),
    remove: ({ number }) => postgres.deleteWorkspace(number as number),
  };
}
