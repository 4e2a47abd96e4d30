import { randomInt } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { FsError } from '../../base/errors.js';
import type { WorkspaceCore } from '../../workspace/core.js';

const VERIFIERS = 2 ** 47;
const SYNC_DELAY_MS = 1000;

/** `commit` survives the server's death, and `sync` a power cut too. A sync follows each commit within a second. */
type FlushLevel = 'commit' | 'sync';

/** Makes changes last before they are acknowledged. Calls that arrive together share one commit or sync. */
export class Durability {
  private readonly firstVerifier = randomInt(VERIFIERS);
  private readonly next: Partial<Record<FlushLevel, Promise<void> | undefined>> = {};
  private reportedLosses: number;
  private lateSync: NodeJS.Timeout | undefined;

  constructor(
    private readonly workspace: WorkspaceCore,
    private readonly onFault: (error: unknown) => void,
  ) {
    this.reportedLosses = workspace.lostCommits;
  }

  /** Differs whenever unstable writes may have been lost, which makes a client send them again. */
  get verifier(): number {
    return this.firstVerifier + this.workspace.lostCommits;
  }

  /** Fails if what `change` did was lost with its group. */
  async durably<T>(level: FlushLevel, change: () => Promise<T>): Promise<T> {
    const { verifier } = this;
    const result = await change();
    await this.flush(level);
    if (this.verifier !== verifier) throw new FsError('EIO');
    return result;
  }

  flush(level: FlushLevel): Promise<void> {
    this.next[level] ??= nextTurn().then(() => {
      this.next[level] = undefined;
      if (level === 'sync') this.cancelLateSync();
      else this.lateSync ??= setTimeout(() => this.flush('sync').catch(this.onFault), SYNC_DELAY_MS).unref();
      return this.store(level);
    });
    return this.next[level];
  }

  cancelLateSync(): void {
    clearTimeout(this.lateSync);
    this.lateSync = undefined;
  }

  private async store(level: FlushLevel): Promise<void> {
    try {
      await this.workspace[level]();
    } catch (error) {
      if (this.reportedLosses === this.workspace.lostCommits) throw error;
      // Clients learn of a lost group from the verifier. What came after it is still to be stored.
      this.reportedLosses = this.workspace.lostCommits;
      this.onFault(error);
      await this.store(level);
    }
  }
}
