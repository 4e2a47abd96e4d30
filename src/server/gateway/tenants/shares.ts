import { SluiceError } from '../../../base/errors.js';
import { HttpProblem } from '../problems.js';

/** So a tenant alone gets three quarters of the room, and the next gets three quarters of the rest. */
const HELD_FOR_EACH_FREE = 3;

/** Room that all tenants draw on. The more of it one holds, the more it must leave for the others. */
export class Shares {
  private readonly held = new Map<string, number>();
  private taken = 0;

  /** `what` is in the plural. */
  constructor(
    private readonly room: number,
    private readonly what: string,
  ) {}

  /** Refuses a tenant that may not take one more. */
  check(tenant: string): void {
    const [own, free] = [this.held.get(tenant) ?? 0, this.room - this.taken];
    if (own < HELD_FOR_EACH_FREE * free) return;
    const cure = 'Try again, or start the gateway with a higher --max-open.';
    if (free <= 0) throw new SluiceError('EAGAIN', `This gateway has ${this.taken} ${this.what}, its limit.`, cure);
    const cause = `The tenant has ${own} ${this.what}, which is its share of this gateway.`;
    throw new HttpProblem(429, 'EAGAIN', cause, cure).with({ 'Retry-After': '1' });
  }

  add(tenant: string, step: 1 | -1): void {
    const own = (this.held.get(tenant) ?? 0) + step;
    if (own === 0) this.held.delete(tenant);
    else this.held.set(tenant, own);
    this.taken += step;
  }
}
