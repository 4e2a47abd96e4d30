import { type DestinationStream, destination, type Logger, pino } from 'pino';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { errorCode } from '../../base/errors.js';

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
/** A write for each line costs a tenth of a small request. Lines that nobody takes are dropped past `maxLength`. */
const LOG_WRITING = { fd: 2, sync: false, minLength: 8192, periodicFlush: 100, maxLength: 64 * 2 ** 20 };

/** Logs and metrics. They hold a route's pattern and never its URL or headers, where secrets and file names are. */
export class Observer {
  readonly log: Logger;
  readonly metrics = new Registry();
  private readonly requests = new Histogram({
    name: 'sluice_http_request_duration_seconds',
    help: 'Time until the answer begins',
    labelNames: ['method', 'route', 'status'],
    buckets: SECONDS,
    registers: [this.metrics],
  });

  constructor(level: string, logTo: DestinationStream = destination(LOG_WRITING)) {
    this.log = pino({ level }, logTo);
    collectDefaultMetrics({ register: this.metrics });
  }

  /** Returns what to call with the outcome. */
  begin(method: string, route: string): (status: number, caller: object, error?: unknown) => void {
    const start = performance.now();
    return (status, caller, error) => {
      const ms = performance.now() - start;
      this.requests.observe({ method, route, status }, ms / 1000);
      const line = { method, route, status, ms: Math.round(ms * 10) / 10, ...caller, code: errorCode(error) };
      if (status === 500 || status === 503) this.failure(error, 'request', line);
      else this.log.info(line, 'request');
    };
  }

  /** Only the message and the stack: a database's error can carry the row that caused it. */
  failure(error: unknown, during: string, context: object = {}): void {
    this.log.error({ ...context, error: error instanceof Error ? error.stack : String(error) }, during);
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
}
