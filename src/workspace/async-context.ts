/** A value that follows a piece of async work, on runtimes that can do that. Elsewhere it is always absent. */
export class AsyncContext<T> {
  private storage: { getStore(): T | undefined; run<R>(value: T, work: () => R): R } | undefined;
  private disable: (() => void) | undefined;
  private users = 0;

  get current(): T | undefined {
    return this.storage?.getStore();
  }

  /** What is still running keeps its value from now on, even after `during` has ended. */
  persist(): void {
    this.users = Infinity;
  }

  async during<R>(value: T, work: () => Promise<R>): Promise<R> {
    const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');
    if (!hooks) return work();
    if (!this.storage) {
      const storage = new hooks.AsyncLocalStorage<T>();
      this.storage = storage;
      // Workers have no `disable`, and no cost to avoid.
      this.disable = navigatorIsWorker() ? undefined : () => storage.disable();
    }
    this.users++;
    try {
      return await this.storage.run(value, work);
    } finally {
      // While one is enabled, Node slows every promise of the process.
      if (--this.users === 0) this.disable?.();
    }
  }
}

const navigatorIsWorker = (): boolean =>
  (globalThis as { navigator?: { userAgent?: string } }).navigator?.userAgent === 'Cloudflare-Workers';
