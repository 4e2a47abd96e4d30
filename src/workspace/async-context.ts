import type { AsyncLocalStorage } from 'node:async_hooks';

const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');
/** Workers have no `disable`, and no cost to avoid. */
const IS_WORKER = (globalThis as { navigator?: { userAgent?: string } }).navigator?.userAgent === 'Cloudflare-Workers';

/**
 * A value that follows a piece of async work, on runtimes that can do that. Elsewhere it is always absent. While an
 * AsyncLocalStorage is on, Node slows every promise of the process, so it is on only while it is needed.
 */
export class AsyncContext<T> {
  private readonly storage: AsyncLocalStorage<T> | undefined = hooks && new hooks.AsyncLocalStorage<T>();
  private users = 0;

  get current(): T | undefined {
    return this.storage?.getStore();
  }

  async during<R>(value: T, work: () => Promise<R>): Promise<R> {
    if (!this.storage) return work();
    this.users++;
    try {
      return await this.storage.run(value, work);
    } finally {
      this.leave();
    }
  }

  /** Lets what is still running keep its value until `ms` after `work` has ended, even after `during` has. */
  linger(work: Promise<unknown>, ms: number): void {
    if (!this.storage || IS_WORKER) return;
    this.users++;
    const leaveLater = (): void => void setTimeout(() => this.leave(), ms).unref();
    work.then(leaveLater, leaveLater);
  }

  private leave(): void {
    if (--this.users === 0 && !IS_WORKER) this.storage?.disable();
  }
}
