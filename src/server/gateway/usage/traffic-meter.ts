import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { mutex } from '../../../base/mutex.js';
import type { Observer } from '../observer.js';
import type { Traffic, UsageStore } from './usage-store.js';

/** Counts tenants' requests and bytes in memory, until `save` adds them to the registry. */
export class TrafficMeter {
  private unsaved = new Map<string, Traffic>();
  private readonly counted = new WeakMap<Socket, { read: number; written: number }>();
  private readonly exclusively = mutex();

  constructor(
    private readonly store: UsageStore,
    private readonly observer: Observer,
  ) {}

  /** Counts a request when it ends, by what its connection has carried since the one before. */
  watch({ socket }: IncomingMessage, outgoing: ServerResponse, tenantOf: () => string | undefined): void {
    outgoing.once('close', () => {
      const [before, now] = [this.counted.get(socket), { read: socket.bytesRead, written: socket.bytesWritten }];
      this.counted.set(socket, now);
      const [receivedBytes, sentBytes] = [now.read - (before?.read ?? 0), now.written - (before?.written ?? 0)];
      this.observer.countBytes('http', receivedBytes, sentBytes);
      const tenant = tenantOf();
      if (tenant) this.add(tenant, { requests: 1, receivedBytes, sentBytes });
    });
  }

  /** For bytes that go between a client and the blob store. */
  addDirect(tenant: string, receivedBytes: number, sentBytes: number): void {
    this.observer.countBytes('direct', receivedBytes, sentBytes);
    this.add(tenant, { requests: 0, receivedBytes, sentBytes });
  }

  save(): Promise<void> {
    return this.exclusively(async () => {
      const taken = this.unsaved;
      if (taken.size === 0) return;
      this.unsaved = new Map();
      try {
        await this.store.addTraffic(new Date().toISOString().slice(0, 10), taken);
      } catch (error) {
        for (const [tenant, traffic] of taken) this.add(tenant, traffic);
        throw error;
      }
    });
  }

  private add(tenant: string, more: Traffic): void {
    const sums = this.unsaved.get(tenant);
    if (!sums) return void this.unsaved.set(tenant, more);
    sums.requests += more.requests;
    sums.receivedBytes += more.receivedBytes;
    sums.sentBytes += more.sentBytes;
  }
}
