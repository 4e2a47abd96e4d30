import type { IncomingMessage, ServerResponse } from 'node:http';
import { FsError, SluiceError } from '../../base/errors.js';
import { isWithin, parentPath } from '../../base/paths.js';
import type { Actor, CallerDetails } from '../../fs/paths/actor.js';
import { stepsFor } from '../../fs/paths/path-call.js';
import type { PathOps } from '../../fs/paths/path-ops.js';
import { META_FILE } from '../../fs/policy/policy.js';
import { batching } from './batching.js';
import type { Gateway } from './gateway.js';
import { once } from './idempotency.js';
import type { Link } from './links/link.js';
import { noSuchWorkspace } from './problems.js';
import { RequestBody } from './request-body.js';
import { detailsOf, inRun, type Origin, originOf } from './runs/origin.js';
import type { Identity } from './tenants/admission.js';
import { checkByteLimit, recordExcess } from './tenants/byte-limit.js';
import type { OpenWorkspace } from './tenants/open-workspace.js';
import { type Principal, sha256 } from './tenants/tokens.js';
import type { WorkspaceRecord } from './tenants/workspace-record.js';
import { checkedPath } from './url-paths.js';

export const EXCHANGE = '/shared';
const READING_METHODS = new Set(['GET', 'HEAD']);
const IDEMPOTENCY_KEY = /^[\x20-\x7e]{1,255}$/;

export const crossesExchange = (): SluiceError =>
  new SluiceError('EXDEV', 'The exchange area is another workspace.', 'Read the file, and write it there.');

/** A path in the workspace that really holds it, and the caller's actor in that workspace. */
export interface Place {
  readonly opened: OpenWorkspace;
  readonly actor: Actor;
  readonly path: string;
  /** What the caller sees in front of `path`: nothing, or `/shared`. */
  readonly mount: '' | typeof EXCHANGE;
  /** Set for a request of a run that has its lease in this workspace. */
  readonly origin?: Origin | undefined;
}

/** One request whose token has been accepted. The workspaces that it opens stay open until it is answered. */
export class Call<Query = unknown, Body = unknown> {
  /** The parameters in the route, decoded. `path` starts with a slash. */
  params: Record<string, string> = {};
  query!: Query;
  /** The JSON that the route declares. Other routes read `content`. */
  body!: Body;
  readonly content: RequestBody;
  readonly principal: Principal;
  /** Set for a request that came by a signed link. */
  readonly link: Link | undefined;
  /** Set by an owner's route that must work for a tenant who is past its limit, as reading and deleting do. */
  makesRoom = false;
  /** Set by a route that a run needs in order to end well, whoever calls it. */
  ignoresByteLimit = false;
  /** Set by a route that changes no file, and so is answered before its commit is on the disk, as a read is. */
  skipsFlush = false;
  /** The Idempotency-Key, hashed with the token's id. */
  readonly requestKey: string | undefined;
  private readonly ownRecord: WorkspaceRecord | undefined;
  private hasEnded = false;
  private readonly releases: (() => unknown)[] = [];
  private readonly used = new Set<OpenWorkspace>();

  constructor(
    readonly gateway: Gateway,
    readonly incoming: IncomingMessage,
    readonly outgoing: ServerResponse,
    { principal, record, link }: Identity,
  ) {
    this.principal = principal;
    this.ownRecord = record;
    this.link = link;
    this.content = new RequestBody(incoming, gateway.settings.silenceMs, {
      memory: gateway.bodies,
      tenant: principal.tenant,
      onEnd: (release) => this.onEnd(release),
    });
    const key = this.header('idempotency-key');
    if (key !== undefined && !IDEMPOTENCY_KEY.test(key))
      throw new SluiceError('EINVAL', 'An Idempotency-Key has 1 to 255 ASCII characters.', 'Use a UUID.');
    this.requestKey = key && sha256(`${principal.id} ${key}`);
  }

  get record(): WorkspaceRecord {
    if (this.ownRecord) return this.ownRecord;
    throw noSuchWorkspace();
  }

  /** What makes this request the same as another. Only once its body has been read. */
  get fingerprint(): string {
    const { method, url, headers } = this.incoming;
    return sha256(JSON.stringify([method, url, headers['if-match'], headers['if-none-match'], this.content.sha256]));
  }

  header(name: string): string | undefined {
    return this.incoming.headers[name] as string | undefined;
  }

  /** Without a path, the root of the route's own workspace. */
  async place(given = '/', agent = this.principal.agent): Promise<Place> {
    const { home } = this.principal;
    const { exchange, id } = this.record;
    const path = checkedPath(given);
    const origin = originOf(this.incoming.headers);
    if (exchange === null || !isWithin(path, EXCHANGE)) {
      const opened = await this.open(this.record);
      const [plain, endpoint] = [opened.actor(agent ?? undefined, home), this.absolute(`/v1/workspaces/${id}`)];
      if (origin) {
        const stores = this.incoming.method !== 'GET';
        return { opened, actor: inRun(plain, origin, endpoint, stores), path, mount: '', origin };
      }
      // Other requests keep the plain actor, since only those of one actor share a transaction.
      const actor = isWithin(path, parentPath(META_FILE)) ? withDetails(plain, { endpoint }) : plain;
      return { opened, actor, path, mount: '' };
    }
    const record = await this.gateway.registry.findByKey(exchange);
    if (!record) throw new FsError('ENOENT', 'the exchange area has been removed');
    const opened = await this.open(record);
    const plain = opened.actor(agent === null ? undefined : `${id}/${agent}`);
    // The run has no lease in the exchange area, where its marks on results would never be cleared.
    const actor = origin ? withDetails(plain, { ...detailsOf(origin), run: undefined }) : plain;
    return { opened, actor, path: path.slice(EXCHANGE.length) || '/', mount: EXCHANGE };
  }

  /** One read transaction as the caller, which other requests of the same actor may share. */
  read<T>(place: Place, syscall: string, work: (ops: PathOps) => Promise<T>): Promise<T> {
    return stepsFor(batching(place.actor), syscall, place.mount + place.path)('read', work);
  }

  /**
   * The transaction that holds this request's effect; a request has one. A retry with the same Idempotency-Key
   * resolves to what the first did, so the result must be JSON.
   */
  change<T>(place: Place, syscall: string, work: (ops: PathOps) => Promise<T>): Promise<T> {
    const { requestKey } = this;
    const step = stepsFor(place.actor, syscall, place.mount + place.path);
    if (requestKey === undefined) return step('write', work);
    return step('write', (ops) => once(place.actor.store, requestKey, this.fingerprint, () => work(ops)));
  }

  /** Waits until what the request changed is on the disk. A read doesn't wait for its line in the log. */
  async flush(): Promise<void> {
    if (this.skipsFlush || READING_METHODS.has(this.incoming.method ?? '')) return;
    for (const opened of this.used) {
      await opened.core.flush().catch((error) => {
        // Closing the workspace writes its log out anew.
        this.gateway.cache.retire(opened.record.key);
        throw error;
      });
    }
  }

  /** Like `change`, for work that does no harm when a retry repeats it, and so needs no record. */
  changeAgain<T>(place: Place, syscall: string, work: (ops: PathOps) => Promise<T>): Promise<T> {
    return stepsFor(place.actor, syscall, place.mount + place.path)('write', work);
  }

  /** Runs after the answer has been sent, or the client has gone. */
  onEnd(release: () => unknown): void {
    this.releases.push(release);
    // A streamed answer may still be at work when its client goes.
    if (this.hasEnded) void this.end();
  }

  /** Latest first, so that a workspace is still open for what was begun in it. */
  async end(): Promise<void> {
    this.hasEnded = true;
    for (const release of this.releases.splice(0).reverse()) {
      try {
        await release();
      } catch (error) {
        this.gateway.observer.failure(error, 'ending a request');
      }
    }
  }

  /** For a URL of the gateway's own that has no host. Others stay as they are. */
  absolute(url: string): string {
    return url.startsWith('/') ? (this.gateway.settings.publicUrl ?? `http://${this.header('host')}`) + url : url;
  }

  /** Keeps a workspace of the tenant's open until the request ends. */
  async open(record: WorkspaceRecord): Promise<OpenWorkspace> {
    const { opened, release } = await this.gateway.cache.acquire(record);
    this.onEnd(release);
    this.used.add(opened);
    // An agent's reads add to the log.
    const [isOwner, { method = '' }] = [this.principal.agent === null, this.incoming];
    if (!isOwner || !READING_METHODS.has(method)) this.onEnd(await this.gateway.activity.begin(record, opened));
    const isFree = isOwner && (this.makesRoom || READING_METHODS.has(method) || method === 'DELETE');
    if (!isFree && !this.ignoresByteLimit) await checkByteLimit(this.gateway.registry, this.principal, record, opened);
    else if (method === 'DELETE' && record.excess > 0)
      this.onEnd(() => recordExcess(this.gateway.registry, record, opened));
    return opened;
  }
}

export const withDetails = (actor: Actor, details: CallerDetails): Actor => ({
  ...actor,
  transact: (mode, work, more) => actor.transact(mode, work, { ...details, ...more }),
});

/** An actor whose calls are part of the transaction that `ops` is in. */
export const within = (actor: Actor, { vfs, caller }: PathOps): Actor => ({
  ...actor,
  transact: (_mode, work) => work(vfs, caller),
});
