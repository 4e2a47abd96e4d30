import { type DestinationStream, destination, type Logger, pino } from 'pino';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { errorCode } from '../../base/errors.js';
import type { BlobObserver } from '../../storage/blobs/observed.js';

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
/** For a token, a rule, a size, a lock, a rate and a quota. */
const REFUSALS = new Set([401, 403, 413, 423, 429, 507]);
/** A write for each line costs a tenth of a small request. Lines that nobody takes are dropped past `maxLength`. */
const LOG_WRITING = { fd: 2, sync: false, minLength: 8192, periodicFlush: 100, maxLength: 64 * 2 ** 20 };

/** Logs and metrics. They hold a route's pattern and never its URL or headers, where secrets and file names are. */
export class Observer implements BlobObserver {
  readonly log: Logger;
  readonly metrics = new Registry();
  private readonly requests = new Histogram({
    name: 'sluice_http_request_duration_seconds',
    help: 'Time until the answer begins',
    labelNames: ['method', 'route', 'status'],
    buckets: SECONDS,
    registers: [this.metrics],
  });
  private readonly blobCalls = new Histogram({
    name: 'sluice_blob_call_duration_seconds',
    help: 'Calls of the blob store',
    labelNames: ['operation', 'outcome'],
    buckets: SECONDS,
    registers: [this.metrics],
  });
  private readonly refusals = this.labelled('sluice_refusals_total', 'Requests that were refused', 'status', 'code');
  private readonly received = this.labelled('sluice_received_bytes_total', 'Bytes that came in', 'way');
  private readonly sent = this.labelled('sluice_sent_bytes_total', 'Bytes that went out', 'way');
  private readonly events = this.labelled('sluice_events_total', "Tenants' events, such as quota warnings", 'type');
  private readonly deliveries = this.labelled('sluice_webhook_attempts_total', 'Calls of webhooks', 'outcome');
  private bytes = { stored: 0, reserved: 0 };

  constructor(level: string, logTo: DestinationStream = destination(LOG_WRITING)) {
    this.log = pino({ level }, logTo);
    collectDefaultMetrics({ register: this.metrics });
    this.gauge('sluice_stored_bytes', 'What all tenants stored at the last sweep', () => this.bytes.stored);
    this.gauge('sluice_quota_bytes', "What their workspaces' quotas came to then", () => this.bytes.reserved);
  }

  /** Returns what to call with the outcome. */
  begin(method: string, route: string): (status: number, caller: object, error?: unknown) => void {
    const start = performance.now();
    return (status, caller, error) => {
      const ms = performance.now() - start;
      this.requests.observe({ method, route, status }, ms / 1000);
      const line = { method, route, status, ms: Math.round(ms * 10) / 10, ...caller, code: errorCode(error) };
      if (REFUSALS.has(status)) this.refusals.inc({ status, code: line.code ?? '' });
      if (status === 500 || status === 503) this.failure(error, 'request', line);
      else this.log.info(line, 'request');
    };
  }

  /** Only the message and the stack: a database's error can carry the row that caused it. */
  failure(error: unknown, during: string, context: object = {}): void {
    this.log.error({ ...context, error: error instanceof Error ? error.stack : String(error) }, during);
  }

  /** `http` is clients' requests, `direct` what they move by S3's URLs, and `blobs` its own calls of the blob store. */
  countBytes(way: 'http' | 'direct' | 'blobs', received: number, sent: number): void {
    this.received.inc({ way }, received);
    this.sent.inc({ way }, sent);
  }

  countEvent(type: string): void {
    this.events.inc({ type });
  }

  countDelivery(outcome: 'delivered' | 'failed'): void {
    this.deliveries.inc({ outcome });
  }

  blobCall(operation: string, outcome: string, seconds: number): void {
    this.blobCalls.observe({ operation, outcome }, seconds);
  }

  setBytes(stored: number, reserved: number): void {
    this.bytes = { stored, reserved };
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.metrics], collect: () => gauge.set(read()) });
  }

  counter(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      counter.reset();
      counter.inc(read());
    };
    const counter: Counter = new Counter({ name, help, registers: [this.metrics], collect });
  }

  private labelled(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.metrics] });
  }
}
