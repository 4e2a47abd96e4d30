import { SluiceError } from '../../../base/errors.js';
import type { RemoteStatus } from '../../../client/review-routes.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import type { Listing, Waiting } from '../protocol.js';
import type { Reviewed, ReviewedPool } from '../reviewed.js';
import { HistoryCopy } from './history-copy.js';
import { type Remembered, ReviewedRemote } from './reviewed-remote.js';

/** One workspace of a gateway. Its token stays in this process: the page gets only answers. */
export class RemotePool implements ReviewedPool {
  private readonly remembered: Remembered;

  private constructor(
    private readonly remote: RemoteWorkspace,
    status: RemoteStatus,
  ) {
    this.remembered = { status, stamps: new Map(), history: new HistoryCopy(remote.review) };
  }

  /** Rejects unless the token is that of the workspace's owner. */
  static async open(remote: RemoteWorkspace): Promise<RemotePool> {
    return new RemotePool(remote, await remote.review.status());
  }

  list(): Listing {
    const { id, url: path } = this.remote;
    const { inUse: isLive, storedBytes: size, usedAt } = this.remembered.status;
    const gateway = new URL(path).host;
    return { workspaces: [{ id, path, base: null, gateway, isEncrypted: false, isLive, size, usedAt }], first: path };
  }

  async waiting(): Promise<Waiting> {
    const { length } = await this.remote.approvals();
    return length > 0 ? { [this.remote.url]: length } : {};
  }

  async use<T>(path: string, work: (workspace: Reviewed) => Promise<T>): Promise<T> {
    if (path === this.remote.url) return work(new ReviewedRemote(this.remote, this.remembered));
    throw new SluiceError('unknown-workspace', `There is no workspace ${path}.`, 'Choose one from the list.');
  }
}
