import type { Value } from '../../fs/store/transactions/driver.js';

export type Statement = readonly [sql: string, parameters: readonly Value[]];

/** What the worker does with its one database. It takes one call at a time. */
export interface Calls {
  /** With `source`, the database starts as a copy of that file. */
  open(directory: string, source: Blob | undefined): Promise<void>;
  /** Runs them in order, up to the first that fails, and gives the rows of the last. */
  all(statements: readonly Statement[]): Value[][];
  read(): Uint8Array<ArrayBuffer>;
  close(): void;
}

export type Request = [call: keyof Calls, ...parameters: unknown[]];

export interface Failure {
  readonly code: 'ENOSPC' | 'EBUSY' | 'EIO' | 'damaged' | 'no-worker';
  readonly message: string;
}

export interface Reply {
  readonly value?: unknown;
  readonly failure?: Failure;
}
