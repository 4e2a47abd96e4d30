// Writes wait on this machine until their file is closed. Their quota is taken on the gateway before each is accepted.

import { errorCode } from '../../base/errors.js';
import type { RunLease } from '../../client/run-lease.js';
import type { Node, Nodes } from './nodes.js';

/** Asked for at each open, so that a small file's writes need no request. */
export const FIRST_AHEAD_BYTES = 2 ** 18;
const MAX_AHEAD_BYTES = 64 * 2 ** 20;

export class Reservations {
  /** What each file's writes need, which is less than what is set aside for it. */
  private readonly needs = new WeakMap<Node, number>();

  constructor(
    private readonly lease: RunLease,
    private readonly nodes: Nodes,
  ) {}

  /** Fails with EDQUOT unless the file could be stored at this size. The caller holds the node's mutex. */
  async cover(node: Node, size: number, appends: boolean): Promise<void> {
    const [file] = node.leasedWriters;
    if (!file || file.reserved === null) return;
    const stored = node.pendingCreate || node.isUnlinked ? 0 : node.stat.size;
    const limit = await this.lease.routesFor(undefined).largeFileBytes();
    // An upload lies beside the old file until it is whole.
    const isUpload = size > limit && !(appends && node.spool?.onlyAppends && size - stored <= limit);
    const bytes = isUpload ? size : Math.max(0, size - stored);
    if (bytes > file.reserved) {
      const ask = (): Promise<void> =>
        this.lease.reserve(file, node.path, bytes, Math.min(Math.max(bytes, FIRST_AHEAD_BYTES), MAX_AHEAD_BYTES));
      await ask().catch(async (error: unknown) => {
        if (errorCode(error) !== 'EDQUOT' || !(await this.giveBackSpare(node))) throw error;
        await ask();
      });
    }
    this.needs.set(node, bytes);
  }

  /** Storing a file uses up what was set aside for it. */
  spent(node: Node): void {
    this.needs.delete(node);
    for (const file of node.leasedWriters) file.reserved &&= 0;
  }

  /** Resolves to whether the other open files had more room than they need. */
  private async giveBackSpare(asker: Node): Promise<boolean> {
    let hadSpare = false;
    for (const node of this.nodes.open.values()) {
      if (node === asker) continue;
      for (const [index, file] of node.leasedWriters.entries()) {
        const needed = index === 0 ? (this.needs.get(node) ?? 0) : 0;
        if (file.reserved === null || file.reserved <= needed) continue;
        hadSpare = true;
        // At once, so that no write of that file counts on the room while it is being given back.
        file.reserved = needed;
        await this.lease.reserve(file, node.path, needed, 0).catch(() => {});
      }
    }
    return hadSpare;
  }
}
