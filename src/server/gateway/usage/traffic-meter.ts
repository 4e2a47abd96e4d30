import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { mutex } from '../../../base/mutex.js';
import type { Observer } from '../observer.js';
import type { Payer, Traffic, UsageStore } from './usage-store.js';

/** Counts tenants' requests and bytes in memory, until `save` adds them to the registry. */
export class TrafficMeter {
  private unsaved = new Map<string, Payer & Traffic>();
  private readonly payers = new WeakMap<IncomingMessage, Payer>();
  private readonly counted = new WeakMap<Socket, { read: number; written: number }>();
  private readonly exclusively = mutex();

  constructor(
    private readonly store: UsageStore,
    private readonly observer: Observer,
  ) {}

  /** Counts a request when it ends, by what its connection has carried since the one before. */
  watch(incoming: IncomingMessage, outgoing: ServerResponse): void {
    const { socket } = incoming;
    outgoing.once('close', () => {
      const [before, now] = [this.counted.get(socket), { read: socket.bytesRead, written: socket.bytesWritten }];
      this.counted.set(socket, now);
      const [receivedBytes, sentBytes] = [now.read - (before?.read ?? 0), now.written - (before?.written ?? 0)];
      this.observer.countBytes('http', receivedBytes, sentBytes);
      const payer = this.payers.get(incoming);
      if (payer) this.add(payer, { requests: 1, receivedBytes, sentBytes });
    });
  }

  charge(incoming: IncomingMessage, payer: Payer): void {
    this.payers.set(incoming, payer);
  }

  /** For bytes that go between a client and S3. */
  addDirect(payer: Payer, receivedBytes: number, sentBytes: number): void {
    this.observer.countBytes('direct', receivedBytes, sentBytes);
    this.add(payer, { requests: 0, receivedBytes, sentBytes });
  }

  save(): Promise<void> {
    return this.exclusively(async () => {
      const taken = [...this.unsaved.values()];
      if (taken.length === 0) return;
      this.unsaved = new Map();
      try {
        await this.store.addTraffic(new Date().toISOString().slice(0, 10), taken);
      } catch (error) {
        for (const each of taken) this.add(each, each);
        throw error;
      }
    });
  }

  private add({ tenant, tenantKey }: Payer, more: Traffic): void {
    const key = `${tenant} ${tenantKey}`;
    const sums = this.unsaved.get(key);
    if (!sums) return void this.unsaved.set(key, { ...more, tenant, tenantKey });
    sums.requests += more.requests;
    sums.receivedBytes += more.receivedBytes;
    sums.sentBytes += more.sentBytes;
  }
}
