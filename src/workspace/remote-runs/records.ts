// What the gateways know of a workspace's remote runs and mounts. It is in the workspace, so that every node sees it.
// Only inside a transaction.
import type { Store } from '../../fs/store/store.js';
import { META } from '../../fs/store/tables.js';
import type { Ino } from '../../fs/vfs.js';

export interface Run {
  readonly id: string;
  /** Null for the owner. */
  readonly agent: string | null;
  /** Null for a mount, which has no command, and so no status. */
  readonly command: readonly string[] | null;
  readonly leaseMs: number;
  /** Unix milliseconds. */
  readonly expiresAt: number;
  /** How many files it has open, by the prefix of each limit on them. */
  readonly openFiles: Readonly<Record<string, number>>;
  /** The first directory whose listing left out what other processes made. */
  readonly listedShort?: string | undefined;
}

export interface RunFile {
  /** Chosen by the client, and never used twice in a run. */
  readonly number: number;
  /** The last path at which the rules were checked. */
  readonly path: string;
  /** The file that it may read without another event in the log. */
  readonly reads?: Ino | undefined;
  readonly isReadable: boolean;
  readonly isWritable: boolean;
  /** For one that only reads: the stored file, which counts as open so that others can't write to it in `output/`. */
  readonly guards?: Ino | undefined;
  /** The stored file, which counts as open for writing. */
  readonly writes?: Ino | undefined;
  /** Some of its writes have arrived. */
  readonly isStored?: boolean | undefined;
  /** Why the file was unfinished at the open. A change in place arrives as a whole new file, and must not end that. */
  readonly fault?: string | undefined;
  /** A nameless file that takes up the quota for bytes that the client has yet to send. */
  readonly reservation?: Ino | undefined;
  /** The limits on open files that count it. */
  readonly prefixes: readonly string[];
}

/** Rows of JSON whose keys share a beginning. */
function rowsUnder<Row>({ rows }: Store, prefix: string) {
  return {
    async get(id: string | number): Promise<Row | undefined> {
      const row = await rows.get(META, `${prefix}:${id}`);
      return row && (JSON.parse(row.value) as Row);
    },
    async all(): Promise<Row[]> {
      const found = await rows.scan(META, { from: `${prefix}:`, below: `${prefix};` });
      return found.map(({ value }) => JSON.parse(value) as Row);
    },
    put: (id: string | number, row: Row) => rows.put(META, { key: `${prefix}:${id}`, value: JSON.stringify(row) }),
    delete: (id: string | number) => rows.delete(META, `${prefix}:${id}`),
  };
}

export const runsOf = (store: Store) => rowsUnder<Run>(store, 'remote_run');
export const filesOf = (store: Store, { id }: Run) => rowsUnder<RunFile>(store, `remote_file:${id}`);

/** Keeps apart the holds that end in the same millisecond. A run's own has the number 0. */
export const tagOf = ({ id }: Run, number = 0): string =>
  `${String(Number.parseInt(id, 16)).padStart(10, '0')}${number}`;
