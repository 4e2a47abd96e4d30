// Sends events to webhooks, as the Standard Webhooks specification says. Every node takes part.
import { createHmac } from 'node:crypto';
import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { version } from '../../../platform/version.js';
import type { Observer } from '../observer.js';
import { pause } from '../pause.js';
import type { Registry } from '../tenants/registry.js';
import type { StoredEvent } from './event-store.js';
import type { Receivers } from './receivers.js';
import { type Delivery, SECRET_PREFIX, type Webhook } from './webhooks.js';

const ANSWER_WITHIN_MS = 15_000;
const CLAIM_MS = 2 * ANSWER_WITHIN_MS;
/** The last one repeats, for as long as the event is kept. */
const RETRY_SECONDS = [5, 30, 120, 300, 1800, 7200, 18_000, 36_000, 86_400];
const MAX_RETRY_MS = 86_400_000;
/** Each webhook has senders of its own, so a slow one delays no other. */
const MAX_SENDERS = 8;
/** Keeps a receiver that is down from being tried, and the registry from being written, as fast as can be. */
const REST_AFTER_FAILURE_MS = 1000;

interface Failure {
  readonly reason: string;
  readonly status?: number | undefined;
  readonly retryAfter?: string | undefined;
}

function signedHeaders({ secret }: Webhook, { id, body }: StoredEvent): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64');
  return {
    'content-type': 'application/json',
    'user-agent': `sluice/${version}`,
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
  };
}

function retryDelay({ attempts }: Delivery, { retryAfter = '' }: Failure): number {
  const scheduled = 1000 * (RETRY_SECONDS.at(Math.min(attempts, RETRY_SECONDS.length) - 1) as number);
  const asked = /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now();
  return Math.round(Math.max(scheduled * (1 + Math.random() / 10), Math.min(asked || 0, MAX_RETRY_MS)));
}

export class Dispatcher {
  private readonly senders = new Map<string, Set<Promise<void>>>();

  constructor(
    private readonly gateway: { registry: Registry; observer: Observer; stopping: AbortController },
    readonly receivers: Receivers,
  ) {}

  /** Starts on what is due, and doesn't wait for it. */
  async dispatch(): Promise<void> {
    for (const webhook of await this.gateway.registry.webhooks.due(Date.now())) this.addSender(webhook);
  }

  /** Once the node is stopping. */
  async whenIdle(): Promise<void> {
    await Promise.all([...this.senders.values()].flatMap((running) => [...running]));
  }

  private addSender(webhook: Webhook): void {
    const { observer, stopping } = this.gateway;
    const running = this.senders.get(webhook.id) ?? new Set();
    if (running.size >= MAX_SENDERS || stopping.signal.aborted) return;
    const sender = this.sendAll(webhook)
      .catch((error) => observer.failure(error, 'sending webhooks', { tenant: webhook.tenant }))
      .finally(() => {
        running.delete(sender);
        if (running.size === 0) this.senders.delete(webhook.id);
      });
    this.senders.set(webhook.id, running.add(sender));
  }

  private async sendAll(webhook: Webhook): Promise<void> {
    const { registry, observer, stopping } = this.gateway;
    while (!stopping.signal.aborted) {
      const delivery = await registry.webhooks.claim(webhook, Date.now() + CLAIM_MS);
      if (!delivery) return;
      const [event] = await registry.events.page(webhook.tenant, delivery.seq - 1, 1);
      // It was pruned just now.
      if (event?.seq !== delivery.seq) continue;
      const failure = await this.send(webhook, event);
      observer.countDelivery(failure ? 'failed' : 'delivered');
      if (!failure) await registry.webhooks.delivered(webhook, delivery);
      else {
        const { reason, status } = failure;
        const retryAt = Date.now() + retryDelay(delivery, failure);
        await registry.webhooks.failed(webhook, delivery, { reason, retryAt, disables: status === 410 });
        observer.log.info({ tenant: webhook.tenant, webhook: webhook.id, reason }, 'a webhook failed');
        await pause(REST_AFTER_FAILURE_MS, stopping.signal);
      }
    }
  }

  private async send(webhook: Webhook, event: StoredEvent): Promise<Failure | undefined> {
    const [patience, { signal: stopping }] = [new AbortController(), this.gateway.stopping];
    const giveUp = (): void => patience.abort();
    const timer = setTimeout(giveUp, ANSWER_WITHIN_MS);
    stopping.addEventListener('abort', giveUp);
    try {
      const message = { headers: signedHeaders(webhook, event), body: event.body, signal: patience.signal };
      const { statusCode: status = 0, headers } = await this.receivers.post(
        webhook.tenant,
        new URL(webhook.url),
        message,
      );
      if (status >= 200 && status < 300) return undefined;
      return { reason: `It answered ${status}.`, status, retryAfter: headers['retry-after'] };
    } catch (error) {
      if (patience.signal.aborted) return { reason: 'It did not answer in time.' };
      if (error instanceof SluiceError) return { reason: error.message };
      return { reason: `It could not be reached (${errorCode(error) ?? errorMessage(error)}).` };
    } finally {
      clearTimeout(timer);
      stopping.removeEventListener('abort', giveUp);
    }
  }
}
