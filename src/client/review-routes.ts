// The gateway's routes that the review page, `restore`, `export` and `rm` are built on.

import { FsError } from '../base/errors.js';
import type { AuditRow, ToolCallRow } from '../fs/store/tables.js';
import type { Change } from '../review/diff/change.js';
import type { QuotaUse } from '../workspace/quota-use.js';
import type { SnapshotReference } from '../workspace/snapshot.js';
import { type DownloadOptions, download } from './download.js';
import type { Transport } from './transport.js';

export interface RemoteStatus {
  readonly inUse: boolean;
  /** One of the workspaces that have it as their exchange area. */
  readonly exchangeOf: string | null;
  /** Differs after every event. */
  readonly version: string;
  readonly usedAt: string;
  readonly storedBytes: number;
  readonly quotas: QuotaUse[];
}

export interface Span {
  readonly from?: SnapshotReference | undefined;
  readonly to?: SnapshotReference | undefined;
}

export interface RemoteSide {
  readonly mode: number;
  readonly size: number;
  readonly target?: string;
}

export interface RemoteDifference {
  readonly path: string;
  readonly before?: RemoteSide;
  readonly after?: RemoteSide;
  readonly stamp?: string;
}

export interface HistoryPage {
  readonly events: AuditRow[];
  readonly calls: (Omit<ToolCallRow, 'result'> & { agent: string | null; startedMs: number | null })[];
  readonly prunedThrough: number;
  readonly hasMore: boolean;
}

export class ReviewRoutes {
  constructor(private readonly transport: Transport) {}

  status(): Promise<RemoteStatus> {
    return this.transport.json('GET', '/status');
  }

  async differences({ from, to }: Span, path?: string): Promise<RemoteDifference[]> {
    const query = { from, to, path };
    return (await this.transport.json<{ changes: RemoteDifference[] }>('GET', '/changes', { query })).changes;
  }

  /** Without a `digest` it drops nothing, and gives the digest to come back with. */
  discard(paths: readonly string[], digest?: string): Promise<{ changes: Change[]; digest: string }> {
    return this.transport.json('POST', '/discard', { json: { paths, digest } });
  }

  history(afterEvent: number, afterCall: number, pending: readonly number[]): Promise<HistoryPage> {
    const query = { afterEvent, afterCall, pending: pending.join() || undefined };
    return this.transport.json('GET', '/history', { query });
  }

  /**
   * A file that was listed with `size`. It fails with ESTALE if it has another, and always before its last byte, so
   * that what came of it never looks whole.
   */
  async *read(
    path: string,
    size: number,
    options: Pick<DownloadOptions, 'snapshot' | 'signal'>,
  ): AsyncGenerator<Uint8Array> {
    if (size === 0) return;
    let [left, held]: [number, Uint8Array | undefined] = [size, undefined];
    for await (const piece of download(this.transport, path, { ...options, isStored: true })) {
      left -= piece.length;
      if (left < 0) break;
      if (piece.length === 0) continue;
      if (held) yield held;
      held = piece;
    }
    if (left !== 0 || !held) throw new FsError('ESTALE', 'it changed meanwhile');
    yield held;
  }
}
