import type { Value } from '../store/driver.js';

/** What the worker does with its one database. It takes one call at a time. */
export interface Calls {
  /** With `source`, the database starts as a copy of that file. */
  open(directory: string, source: Blob | undefined): Promise<void>;
  all(sql: string, parameters: readonly Value[]): Value[][];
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
