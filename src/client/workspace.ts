import { sleep } from '../base/clock.js';
import { SluiceError } from '../base/errors.js';
import type { AnswerOptions, ApprovalRequest } from '../fs/approval-request.js';
import type { AuditEvent } from '../fs/store/audit-log.js';
import { type Change, toChange } from '../review/diff/change.js';
import type { EventFilter, LogVerdict } from '../workspace/events.js';
import type { Snapshot, SnapshotReference } from '../workspace/snapshot.js';
import { type LogSummary, type SummaryFilter, summarizeEvents } from '../workspace/summary/summary.js';
import { streamed } from './download.js';
import { FileRoutes } from './file-routes.js';
import { RemoteFilesystem } from './filesystem.js';
import { RemoteKvStore } from './kv-store.js';
import { ReviewRoutes, type Span } from './review-routes.js';
import { RemoteToolCalls } from './tool-calls.js';
import { type ClientOptions, Transport } from './transport.js';
import { encodePath, encodeSegment, pathOf } from './wire.js';
import type {
  Fork,
  GrantedToken,
  Link,
  LinkRequest,
  TokenRequest,
  WorkspaceChange,
  WorkspaceInfo,
  WorkspaceSummary,
} from './workspace-terms.js';

const FOLLOW_POLL_MS = 500;

/** As JSON carries it. */
type Sent<T> = { readonly [Field in keyof T]: T[Field] extends Date ? string : T[Field] };

const snapshotFrom = ({ id, name, kind, label, takenAt, isUsable }: Sent<Snapshot>): Snapshot => ({
  id,
  name,
  kind,
  label,
  takenAt: new Date(takenAt),
  isUsable,
});

/** Returns the URL without a trailing slash. The error never quotes the URL, which might hold a token. */
export function checkedUrl(given: string, path: RegExp, example: string): string {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  const pathname = url?.pathname.replace(/\/+$/, '') ?? '';
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname && path.test(pathname))
    return url.origin + pathname;
  throw new SluiceError('usage', `The URL must look like ${example}.`, 'Leave out any user, password and query.');
}

/** A workspace on a gateway, as its token's holder sees it. It holds no connection, and needs no closing. */
export class RemoteWorkspace {
  readonly url: string;
  readonly id: string;
  readonly fs: RemoteFilesystem;
  readonly kv: RemoteKvStore;
  readonly tools: RemoteToolCalls;
  /** @internal */
  readonly routes: FileRoutes;
  /** @internal */
  readonly review: ReviewRoutes;
  private readonly transport: Transport;
  readonly #options: ClientOptions;

  /** @internal */
  constructor(url: string, options: ClientOptions) {
    this.url = checkedUrl(url, /\/v1\/workspaces\/[\w-]+$/, 'http://HOST/v1/workspaces/ID');
    this.id = this.url.slice(this.url.lastIndexOf('/') + 1);
    this.transport = new Transport(this.url, options);
    this.#options = options;
    this.routes = new FileRoutes(this.transport);
    this.review = new ReviewRoutes(this.transport);
    this.fs = new RemoteFilesystem(this.routes);
    this.kv = new RemoteKvStore(this.transport);
    this.tools = new RemoteToolCalls(this.transport);
  }

  info(): Promise<WorkspaceInfo> {
    return this.transport.json('GET', '');
  }

  /** A URL for one file that needs no token, and acts as this one. A link to get a directory gives its zip. */
  async createLink(path: string, request: LinkRequest = {}): Promise<Link> {
    return this.transport.json('POST', '/links', {
      json: { ...request, path: pathOf(path), method: request.method ?? 'GET' },
    });
  }

  /** A directory as a zip, in pieces. With `partial` it has the unfinished files of `output/` too. */
  async *archive(
    path: string,
    { partial, signal }: { partial?: boolean | undefined; signal?: AbortSignal | undefined } = {},
  ): AsyncGenerator<Uint8Array> {
    yield* streamed(this.transport, `/archive${encodePath(path)}`, { query: { partial }, signal });
  }

  /** This and the calls below need the tenant's token. */
  update(change: WorkspaceChange): Promise<WorkspaceSummary> {
    return this.transport.json('PATCH', '', { json: change });
  }

  /** A new workspace that starts with this one's files and keys. Large files are not copied. */
  async fork(fork: Fork): Promise<RemoteWorkspace> {
    const all = this.url.slice(0, this.url.lastIndexOf('/'));
    await new Transport(all, this.#options).json('POST', '', { json: { ...fork, from: this.id } });
    return new RemoteWorkspace(`${all}/${fork.id}`, this.#options);
  }

  createToken(request: TokenRequest): Promise<GrantedToken> {
    return this.transport.json('POST', '/tokens', { json: request });
  }

  async revokeToken(id: string): Promise<void> {
    await this.transport.json('DELETE', `/tokens/${encodeSegment(id)}`);
  }

  /** The audit log, oldest first. */
  async *events(filter: EventFilter = {}): AsyncGenerator<AuditEvent> {
    const { path, op, denied, agent, run, priority, since, follow, signal } = filter;
    const chosen = { path, op, denied: denied || undefined, agent, run, priority, since: since?.toISOString() };
    for (let after = filter.after ?? 0; ; ) {
      const waits = follow && !signal?.aborted;
      const page = await this.transport.json<{ events: AuditEvent[]; next: number | null }>('GET', '/audit', {
        query: { ...chosen, after },
      });
      yield* page.events;
      const reached = page.next ?? page.events.at(-1)?.seq ?? after;
      const hasMore = page.next !== null && reached > after;
      after = reached;
      if (!hasMore && !waits) return;
      if (!hasMore) await sleep(FOLLOW_POLL_MS);
    }
  }

  /** Fetches every event that passes the filter, and sums them up here. */
  summarizeLog(filter: SummaryFilter = {}): Promise<LogSummary> {
    return summarizeEvents(this.events({ ...filter, follow: false }));
  }

  verifyLog(): Promise<LogVerdict> {
    return this.transport.json('GET', '/audit/verify');
  }

  /** The calls that wait for an answer. */
  async approvals(): Promise<ApprovalRequest[]> {
    const { approvals } = await this.transport.json<{ approvals: Sent<ApprovalRequest>[] }>('GET', '/approvals');
    return approvals.map((each) => ({
      ...each,
      requestedAt: new Date(each.requestedAt),
      expiresAt: new Date(each.expiresAt),
    }));
  }

  approve(request: string, options: AnswerOptions = {}): Promise<void> {
    return this.answer(request, 'approve', options);
  }

  deny(request: string, options: AnswerOptions = {}): Promise<void> {
    return this.answer(request, 'deny', options);
  }

  async snapshot(name?: string): Promise<Snapshot> {
    return snapshotFrom(await this.transport.json('POST', '/snapshots', { json: { name } }));
  }

  /** Oldest first. */
  async snapshots(): Promise<Snapshot[]> {
    return (await this.transport.json<{ snapshots: Sent<Snapshot>[] }>('GET', '/snapshots')).snapshots.map(
      snapshotFrom,
    );
  }

  /** Takes a snapshot first, and resolves to that. */
  async restore(snapshot: SnapshotReference): Promise<Snapshot> {
    return snapshotFrom(await this.transport.json('POST', `/snapshots/${encodeSegment(String(snapshot))}/restore`));
  }

  /** Removes these snapshots, or with `'automatic'` all that nobody asked for. */
  async deleteSnapshots(which: readonly SnapshotReference[] | 'automatic'): Promise<Snapshot[]> {
    const json = which === 'automatic' ? { automatic: true } : { snapshots: which };
    const { snapshots } = await this.transport.json<{ snapshots: Sent<Snapshot>[] }>('POST', '/snapshots/remove', {
      json,
    });
    return snapshots.map(snapshotFrom);
  }

  /** What differs from the snapshot `from`, or from nothing, to the snapshot `to`, or to now. Sorted by path. */
  async changes(span: Span = {}): Promise<Change[]> {
    return (await this.review.differences(span)).map(toChange);
  }

  /** What is in `output/` and has not been extracted as it is now. */
  async unextracted(): Promise<string[]> {
    return (await this.transport.json<{ paths: string[] }>('GET', '/unextracted')).paths;
  }

  /** Without `force`, it refuses while it is in use, also as an exchange area, or has output that was never extracted. */
  async delete(options: { force?: boolean | undefined } = {}): Promise<void> {
    await this.transport.json('DELETE', '', { query: { force: options.force } });
  }

  private async answer(request: string, answer: 'approve' | 'deny', { below }: AnswerOptions): Promise<void> {
    await this.transport.json('POST', `/approvals/${encodeSegment(request)}`, { json: { answer, below } });
  }
}

/** `url` is `http://HOST/v1/workspaces/ID`. Nothing is sent until the first call. */
export const connect = (url: string, options: ClientOptions): RemoteWorkspace => new RemoteWorkspace(url, options);
