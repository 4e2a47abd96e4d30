import type { TenantEventType } from './tenant-events.js';
import type { Transport } from './transport.js';
import { encodeSegment } from './wire.js';

export interface Webhook {
  readonly id: string;
  readonly url: string;
  /** Null is all of them. */
  readonly types: TenantEventType[] | null;
  readonly createdAt: string;
  /** It gets nothing until `retry`. Its events are kept meanwhile. */
  readonly disabled: boolean;
  /** How many events it has yet to take. */
  readonly pending: number;
  readonly lastError: string | null;
}

/** The URLs that a tenant's events are sent to. */
export class Webhooks {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  /** The `secret` signs each delivery, as Standard Webhooks says. It is not shown again. */
  create(wanted: {
    url: string;
    types?: readonly TenantEventType[] | undefined;
  }): Promise<Omit<Webhook, 'pending'> & { readonly secret: string }> {
    return this.transport.json('POST', '/webhooks', { json: wanted });
  }

  async list(): Promise<Webhook[]> {
    return (await this.transport.json<{ webhooks: Webhook[] }>('GET', '/webhooks')).webhooks;
  }

  /** Enables it, and sends it now what it has yet to take. */
  async retry(id: string): Promise<void> {
    await this.transport.json('POST', `/webhooks/${encodeSegment(id)}/retry`);
  }

  async delete(id: string): Promise<void> {
    await this.transport.json('DELETE', `/webhooks/${encodeSegment(id)}`);
  }
}
