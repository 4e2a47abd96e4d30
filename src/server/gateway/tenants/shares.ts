import { SluiceError } from '../../../base/errors.js';
import { HttpProblem } from '../problems.js';

/** With this ratio, a tenant alone gets three quarters of the room, and the next gets three quarters of the rest. */
const USED_FOR_EACH_FREE = 3;

/** Room that all tenants draw on. The more of it one holds, the more it must leave for the others. */
export class Shares {
  private readonly usedByTenant = new Map<string, number>();
  private taken = 0;

  /** `what` is in the plural. */
  constructor(
    private readonly room: number,
    private readonly what: string,
    private readonly cure = 'Try again, or start the gateway with a higher --max-open.',
  ) {}

  /** Refuses a tenant that may not take one more. */
  check(tenant: string): void {
    const [own, free] = [this.usedByTenant.get(tenant) ?? 0, this.room - this.taken];
    if (own < USED_FOR_EACH_FREE * free) return;
    const { cure } = this;
    if (free <= 0) throw new SluiceError('EAGAIN', `This gateway has ${this.taken} ${this.what}, its limit.`, cure);
    const cause = `The tenant has ${own} ${this.what}, which is its share of this gateway.`;
    throw new HttpProblem(429, 'EAGAIN', cause, cure).with({ 'Retry-After': '1' });
  }

  add(tenant: string, step: 1 | -1): void {
    const own = (this.usedByTenant.get(tenant) ?? 0) + step;
    if (own === 0) this.usedByTenant.delete(tenant);
    else this.usedByTenant.set(tenant, own);
    this.taken += step;
  }
}
