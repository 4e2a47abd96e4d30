import { SluiceError } from '../base/errors.js';
import type { Limits } from './limits/limits.js';
import type { Network } from './network/network.js';
import type { Sandbox } from './sandbox/sandbox-process.js';
import type { RunSpec } from './sandbox/spec.js';

/** The longest that a timer can wait. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const GRACE_MS = 2_000;

export function checkConfinement({ net, allowHosts, timeoutMs }: RunSpec): void {
  if (net !== undefined && net !== 'host' && net !== 'none') {
    throw new SluiceError('usage', `The network is "host" or "none", not ${JSON.stringify(net)}.`);
  }
  if (net === 'host' && allowHosts?.length) {
    throw new SluiceError('usage', "A list of hosts can't hold on the host's network.", 'Leave out --net host.');
  }
  if (timeoutMs !== undefined && !(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    const cause = `A timeout is above zero and at most 24 days, and ${timeoutMs} ms is not.`;
    throw new SluiceError('usage', cause, 'For example: --timeout 10m');
  }
}

/** The network, resources and time that a command gets. What a run does not ask for is never loaded. */
export class Confinement {
  readonly hasHostNetwork: boolean;
  network: Network | undefined;
  limits: Limits | undefined;
  hasTimedOut = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly spec: RunSpec) {
    this.hasHostNetwork = !spec.allowHosts?.length && (spec.net ?? (spec.channel ? 'none' : 'host')) === 'host';
  }

  async prepare(scratch: string): Promise<void> {
    const { allowHosts, memory, cpus, pids, record } = this.spec;
    if ((memory ?? cpus ?? pids) !== undefined) {
      this.limits = await (await import('./limits/limits.js')).prepareLimits({ memory, cpus, pids });
    }
    if (allowHosts?.length) {
      this.network = await (await import('./network/network.js')).prepareNetwork({
        allowHosts,
        scratch,
        onRefused: (refusal) => record({ op: 'connect', outcome: 'denied', detail: { ...refusal } }),
      });
    }
  }

  /** Starts the clock. */
  watch(sandbox: Sandbox): void {
    const { timeoutMs, record, notice } = this.spec;
    if (timeoutMs === undefined) return;
    this.#timer = setTimeout(() => {
      this.hasTimedOut = true;
      this.#timer = setTimeout(sandbox.kill, GRACE_MS);
      sandbox.deliver('SIGTERM', false);
      record({ op: 'timeout', detail: { timeoutMs } });
      notice(`The command reached its timeout of ${timeoutMs / 1000} s, and was ended.`);
    }, timeoutMs);
  }

  /** The sandbox has ended. */
  finish(): void {
    clearTimeout(this.#timer);
    const reason = this.limits?.exceeded();
    if (reason === undefined) return;
    this.spec.record({ op: 'limit', outcome: 'quota', detail: { reason } });
    this.spec.notice(reason);
  }

  async close(): Promise<void> {
    await Promise.all([this.network?.close(), this.limits?.close()]);
  }
}
