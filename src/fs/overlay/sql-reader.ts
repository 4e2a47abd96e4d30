/**
 * Synchronous queries on the workspace's file. A lower layer answers `stat` and `read` without waiting, so one that is
 * kept in the workspace can't go through the store's transactions.
 */
export interface SqlReader {
  all(sql: string, parameters?: readonly (string | number | Uint8Array)[]): unknown[][];
}
