import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { encodeName } from '../../../base/names.js';
import { canonicalPath } from '../../../base/paths.js';
import type { RemoteDifference, RemoteSide, RemoteStatus, Span } from '../../../client/review-routes.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import { type Change, type Difference, toChange, type Version, versionOf } from '../../../review/diff/change.js';
import { formatPatch } from '../../../review/diff/patch.js';
import { BeingChanged } from '../../../workspace/stored-files.js';
import type { Reviewed } from '../reviewed.js';
import type { HistoryCopy } from './history-copy.js';

/** What outlasts a call of the page. */
export interface Remembered {
  status: RemoteStatus;
  /** Those of the latest list of all changes, which is the one that the page's tree shows. */
  stamps: Map<string, string>;
  readonly history: HistoryCopy;
}

/** The gateway gives errno codes. The page tells a late answer by its own. */
function explainLateAnswer(error: unknown): never {
  const isLate = errorCode(error) === 'ENOENT' && errorMessage(error).startsWith('No request ');
  throw isLate ? new SluiceError('unknown-request', errorMessage(error)) : error;
}

/** A gateway's workspace, for the length of one call of the page. */
export class ReviewedRemote implements Reviewed {
  readonly id: string;
  readonly path: string;
  readonly base = undefined;
  readonly isChannel = true;
  private hasQueried = false;

  constructor(
    private readonly remote: RemoteWorkspace,
    private readonly remembered: Remembered,
  ) {
    this.id = remote.id;
    this.path = remote.url;
  }

  readonly snapshots: Reviewed['snapshots'] = () => this.remote.snapshots();
  readonly snapshot: Reviewed['snapshot'] = (name) => this.remote.snapshot(name);
  readonly restore: Reviewed['restore'] = (snapshot) => this.remote.restore(snapshot);
  readonly unextracted: Reviewed['unextracted'] = () => this.remote.unextracted();
  readonly approvals: Reviewed['approvals'] = () => this.remote.approvals();
  readonly approve: Reviewed['approve'] = (...answer) => this.remote.approve(...answer).catch(explainLateAnswer);
  readonly deny: Reviewed['deny'] = (...answer) => this.remote.deny(...answer).catch(explainLateAnswer);
  readonly quotaUse: Reviewed['quotaUse'] = async () => (await this.status()).quotas;
  /** A gateway logs each write in the transaction that makes it. */
  readonly version: Reviewed['version'] = async () => (await this.status()).version;
  readonly review: Reviewed['review'] = async (span) => ({ changes: await this.changes(span), ignored: [] });
  readonly planDiscard: Reviewed['planDiscard'] = ({ paths = ['/'] } = {}) => this.remote.review.discard(paths);
  readonly discard: Reviewed['discard'] = async ({ paths = ['/'], digest = '' } = {}) =>
    (await this.remote.review.discard(paths, digest)).changes;
  readonly conflict: Reviewed['conflict'] = async () => undefined;
  readonly apply = async (): Promise<never> => {
    throw new SluiceError('no-base', `The workspace ${this.id} has no project.`);
  };
  readonly undoApply = this.apply;
  readonly update = this.apply;

  readonly sql: Reviewed['sql'] = (query, ...parameters) => {
    const isFirst = !this.hasQueried;
    this.hasQueried = true;
    return this.remembered.history.query(query, parameters, isFirst);
  };

  async status(): Promise<RemoteStatus> {
    this.remembered.status = await this.remote.review.status();
    return this.remembered.status;
  }

  async changes(span: Span = {}): Promise<Change[]> {
    const listed = await this.remote.review.differences(span);
    if ((span.from ?? span.to) === undefined)
      this.remembered.stamps = new Map(listed.map(({ path, stamp = '' }) => [path, stamp]));
    return listed.map(toChange);
  }

  async stamps(paths?: readonly string[]): Promise<Map<string, string>> {
    if (!paths) await this.changes();
    return this.remembered.stamps;
  }

  async difference(path: string): Promise<Difference | undefined> {
    const found = (await this.remote.review.differences({}, path)).find((each) => each.path === canonicalPath(path));
    return found && this.withContents(found, {});
  }

  async *patch({ paths: [path], ...span }: Span & { paths: [string] }): AsyncIterable<Uint8Array> {
    const differences = (await this.remote.review.differences(span, path)).map((each) => this.withContents(each, span));
    yield* formatPatch(differences, () => {});
  }

  private withContents({ path, before, after }: RemoteDifference, { from, to }: Span): Difference {
    return { path, before: before && this.sideAt(path, before, from), after: after && this.sideAt(path, after, to) };
  }

  /** The page names snapshots by their numbers. */
  private sideAt(path: string, { mode, size, target }: RemoteSide, at: Span['from']): Version {
    if (target !== undefined) return versionOf(mode, encodeName(target));
    const { review } = this.remote;
    async function* pieces(): AsyncGenerator<Uint8Array> {
      try {
        yield* review.read(path, size, { snapshot: at === undefined ? undefined : Number(at) });
      } catch (error) {
        throw errorCode(error) === 'ESTALE' || errorCode(error) === 'ENOENT' ? new BeingChanged(path) : error;
      }
    }
    return { mode, size, content: async () => pieces() };
  }
}
