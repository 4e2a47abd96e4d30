import type { NewEvent } from '../fs/store/audit-log.js';
import type { Limits } from './limits/limits.js';
import { Network } from './network/network.js';
import type { RunOptions } from './options.js';
import type { Sandbox } from './sandbox/sandbox-process.js';
import type { Confines } from './sandbox/spec.js';

const GRACE_MS = 2_000;

/** The network, resources and time that a command gets. */
export class Confinement {
  readonly network: Network;
  limits: Limits | undefined;
  hasTimedOut = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly options: RunOptions,
    isChannel: boolean,
    private readonly record: (event: NewEvent) => void,
  ) {
    this.network = new Network(options, isChannel, record);
  }

  async prepare(scratch: string): Promise<Confines> {
    const { memory, cpus, pids } = this.options;
    if ((memory ?? cpus ?? pids) !== undefined) {
      this.limits = await (await import('./limits/limits.js')).prepareLimits({ memory, cpus, pids });
    }
    return { network: await this.network.prepare(scratch), limits: this.limits };
  }

  /** Starts the clock. */
  watch(sandbox: Sandbox): void {
    const { timeoutMs, onNotice } = this.options;
    if (timeoutMs === undefined) return;
    this.#timer = setTimeout(() => {
      this.hasTimedOut = true;
      this.#timer = setTimeout(sandbox.kill, GRACE_MS);
      sandbox.deliver('SIGTERM', false);
      this.record({ op: 'timeout', detail: { timeoutMs } });
      onNotice?.(`The command reached its timeout of ${timeoutMs / 1000} s, and was ended.`);
    }, timeoutMs);
  }

  /** The sandbox has ended. */
  finish(hasFailed: boolean): void {
    clearTimeout(this.#timer);
    const strays = this.network.explainStrays(hasFailed);
    if (strays) this.options.onNotice?.(strays);
    const reason = this.limits?.exceeded();
    if (reason === undefined) return;
    this.record({ op: 'limit', outcome: 'quota', detail: { reason } });
    this.options.onNotice?.(reason);
  }

  async close(): Promise<void> {
    await Promise.all([this.network.close(), this.limits?.close()]);
  }
}
