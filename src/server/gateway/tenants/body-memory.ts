import { HttpProblem } from '../problems.js';
import { Shares } from './shares.js';

/** A tenant may fill this part of what the other tenants leave. */
const SHARE = 1 / 4;
/** Each takes some memory before it has asked for any: Node's buffers, and its first bytes. */
const MAX_UNFINISHED = 1024;

interface Waiter {
  readonly tenant: string;
  readonly bytes: number;
  grant(): void;
}

/** The memory for requests' bodies. A body that finds no room is left unread, which holds its sender back. */
export class BodyMemory {
  private readonly unfinished = new Shares(MAX_UNFINISHED, 'unfinished bodies', 'Send fewer at once.');
  private readonly usedByTenant = new Map<string, number>();
  private used = 0;
  /** Oldest first. */
  private readonly waiters = new Set<Waiter>();

  constructor(private readonly room: number) {}

  /** Counts a body that is still arriving, until the function returned is called. */
  begin(tenant: string): () => void {
    this.unfinished.check(tenant);
    this.unfinished.add(tenant, 1);
    return () => this.unfinished.add(tenant, -1);
  }

  /**
   * Waits for room until `signal` aborts, and resolves to the function that gives it back. A body takes all that it
   * needs at once, since bodies that each held a part could wait for each other.
   */
  take(tenant: string, bytes: number, signal: AbortSignal): Promise<() => void> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.waiters.delete(waiter);
        reject(this.refusal(tenant));
        this.grantWhatFits();
      };
      const grant = (): void => {
        signal.removeEventListener('abort', giveUp);
        resolve(() => {
          this.add(tenant, -bytes);
          this.grantWhatFits();
        });
      };
      const waiter = { tenant, bytes, grant };
      signal.addEventListener('abort', giveUp);
      this.waiters.add(waiter);
      this.grantWhatFits();
    });
  }

  /** In order within a tenant, so that small bodies don't starve a large one. No tenant waits behind another. */
  private grantWhatFits(): void {
    const heldBack = new Set<string>();
    for (const waiter of this.waiters) {
      const { tenant, bytes } = waiter;
      if (heldBack.has(tenant) || !this.fits(tenant, bytes)) {
        heldBack.add(tenant);
        continue;
      }
      this.waiters.delete(waiter);
      this.add(tenant, bytes);
      waiter.grant();
    }
  }

  private fits(tenant: string, bytes: number): boolean {
    const own = this.usedByTenant.get(tenant) ?? 0;
    const left = this.room - (this.used - own);
    return own + bytes <= (own === 0 ? left : SHARE * left);
  }

  private add(tenant: string, bytes: number): void {
    const own = (this.usedByTenant.get(tenant) ?? 0) + bytes;
    if (own === 0) this.usedByTenant.delete(tenant);
    else this.usedByTenant.set(tenant, own);
    this.used += bytes;
  }

  private refusal(tenant: string): HttpProblem {
    const [status, cause] = this.usedByTenant.has(tenant)
      ? [429, "The tenant's other bodies fill its share of this gateway's memory."]
      : [503, "Other bodies fill this gateway's memory."];
    // To keep the connection, the rest of the body would have to be read after all.
    const headers = { 'Retry-After': '1', Connection: 'close' };
    return new HttpProblem(status, 'EAGAIN', cause, 'Try again, with fewer at once.').with(headers);
  }
}
