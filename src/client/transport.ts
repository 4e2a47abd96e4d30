// Requests to a gateway, with retries that are safe. The token is sent to the gateway's routes and nowhere else.
import { sleep } from '../base/clock.js';
import { errorCode, errorMessage, invalidArgument, SluiceError } from '../base/errors.js';
import { encodeText, failureOf, readJson } from './wire.js';

const RETRIES = 9;
/** An address that has never answered is more likely wrong than restarting. */
const RETRIES_BEFORE_CONTACT = 2;
const FIRST_PAUSE_MS = 100;
const MAX_PAUSE_MS = 5000;
const MAX_RETRY_AFTER_MS = 60_000;
/** Longer than an approval may take. */
const TIMEOUT_MS = 90_000;
const SLOWEST_BYTES_PER_MS = 8;
const MAX_TIMER_MS = 2 ** 31 - 1;
const TRANSIENT_STATUSES = new Set([408, 429, 502, 503, 504]);

export interface ClientOptions {
  /** A tenant's token, an agent's or an admin's. */
  readonly token: string;
  /** How often a request is repeated when the gateway is away or busy. The default of 9 lasts about 15 seconds. */
  readonly retries?: number | undefined;
  readonly fetch?: typeof fetch | undefined;
}

/** An array repeats its parameter. */
export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

interface RequestOptions {
  readonly query?: Query;
  readonly headers?: Record<string, string | undefined>;
  readonly json?: unknown;
  readonly body?: Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
  /** How many bytes the server must process before it answers, if not the body's. The timeout grows with them. */
  readonly bytes?: number | undefined;
}

/** A failure that a retry may get past. */
export class TransientError extends SluiceError {
  constructor(
    cause: string,
    readonly pauseMs?: number,
  ) {
    super('EAGAIN', cause, 'Check the address, and that the gateway is running. Then try again.');
  }
}

function retryAfterMs(response: Response): number | undefined {
  const text = response.headers.get('retry-after');
  if (!text) return undefined;
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), MAX_RETRY_AFTER_MS);
}

export function connectionFailure(url: string, error: unknown): TransientError {
  const cause = (error as { cause?: unknown } | undefined)?.cause ?? error;
  const isPlain = errorCode(cause) === 'ERR_SSL_WRONG_VERSION_NUMBER';
  const reason = isPlain ? 'it does not speak HTTPS' : errorMessage(cause) || errorCode(cause);
  return new TransientError(`${new URL(url).origin} did not answer: ${reason}.`);
}

export class Transport {
  /** Shared with the transports that are made from this one. */
  private contact = { hasAnswered: false };
  private headers: RequestOptions['headers'];
  readonly #token: string;
  private readonly retries: number | undefined;
  private readonly fetch: typeof fetch;

  constructor(
    readonly base: string,
    options: ClientOptions,
  ) {
    // Otherwise fetch would quote the token in its error.
    if (typeof options?.token !== 'string' || !/^[\x21-\x7e]+$/.test(options.token))
      throw invalidArgument('A token must be one word of printable ASCII.');
    this.#token = options.token;
    this.retries = options.retries;
    const send = options.fetch ?? fetch;
    this.fetch = (url, init) => send(url, init);
  }

  /** The same connection, with these headers on every request to the gateway. */
  withHeaders(headers: RequestOptions['headers']): Transport {
    const made = new Transport(this.base, { token: this.#token, retries: this.retries, fetch: this.fetch });
    made.contact = this.contact;
    made.headers = headers;
    return made;
  }

  /** Every attempt carries the same Idempotency-Key, so a change has one effect however often it is sent. */
  json<T>(method: string, route: string, call: RequestOptions = {}): Promise<T> {
    const key = method === 'GET' ? undefined : randomKey();
    return this.retrying(async () => {
      const response = await this.request(method, route, {
        ...call,
        headers: { ...call.headers, 'idempotency-key': key },
      });
      return (await readJson(response).catch((error: unknown) => {
        throw error instanceof SluiceError ? error : connectionFailure(this.base, error);
      })) as T;
    }, call.signal);
  }

  /** The entries under `field` of a listing, page after page. */
  async *paged<T>(route: string, field: string, query: Query = {}): AsyncGenerator<T> {
    for (let after: string | null = ''; after !== null; ) {
      const page: Record<string, T[]> & { next: string | null } = await this.json('GET', route, {
        query: { ...query, after },
      });
      yield* page[field] ?? [];
      after = page.next;
    }
  }

  /** Resolves to a success or a redirect, which is never followed with the token. */
  async request(method: string, route: string, call: RequestOptions): Promise<Response> {
    const query = Object.entries(call.query ?? {}).flatMap(([name, value]) =>
      [value ?? []].flat().map((one) => `${name}=${encodeText(String(one))}`),
    );
    const search = query.join('&');
    const isJson = call.json !== undefined;
    const body = isJson ? new TextEncoder().encode(JSON.stringify(call.json)) : call.body;
    const type = body && (isJson ? 'application/json' : 'application/octet-stream');
    const headers = { 'content-type': type, ...this.headers, ...call.headers, authorization: `Bearer ${this.#token}` };
    const response = await this.fetchWithoutToken(method, `${this.base}${route}${search && `?${search}`}`, {
      ...call,
      headers,
      body,
    });
    if (response.status >= 400) throw await failureOf(response);
    return response;
  }

  /** Without the token, as for a presigned URL. Throws only a transient failure. */
  async fetchWithoutToken(
    method: string,
    url: string,
    { headers = {}, body, signal, bytes }: RequestOptions,
  ): Promise<Response> {
    const timeout = new AbortController();
    const waitMs = Math.min(TIMEOUT_MS + (bytes ?? body?.length ?? 0) / SLOWEST_BYTES_PER_MS, MAX_TIMER_MS);
    const timer = setTimeout(() => timeout.abort(new Error('it took too long')), waitMs);
    let response: Response;
    try {
      response = await this.fetch(url, {
        method,
        headers: Object.entries(headers).filter((header): header is [string, string] => header[1] !== undefined),
        body: body as Uint8Array<ArrayBuffer> | undefined,
        // Where a redirect could be followed, fetch keeps a second copy of the body.
        ...(body ? { redirect: 'error', window: null } : { redirect: 'manual' }),
        signal: signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal,
      });
    } catch (error) {
      signal?.throwIfAborted();
      throw connectionFailure(url, error);
    } finally {
      clearTimeout(timer);
    }
    this.contact.hasAnswered = true;
    const pauseMs = retryAfterMs(response);
    if (!TRANSIENT_STATUSES.has(response.status) && (response.status < 400 || pauseMs === undefined)) return response;
    throw new TransientError((await failureOf(response)).message, pauseMs);
  }

  async retrying<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let failures = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        await this.backOff(error, failures, signal);
      }
    }
  }

  /** Waits before the next attempt, or throws if there should be none. */
  async backOff(error: unknown, failures: number, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const retries = this.retries ?? (this.contact.hasAnswered ? RETRIES : RETRIES_BEFORE_CONTACT);
    if (!(error instanceof TransientError) || failures >= retries) throw error;
    const backoff = Math.min(FIRST_PAUSE_MS * 2 ** failures, MAX_PAUSE_MS) * (0.5 + Math.random() / 2);
    const until = Date.now() + Math.max(backoff, error.pauseMs ?? 0);
    while (Date.now() < until && !signal?.aborted) await sleep(Math.min(until - Date.now(), FIRST_PAUSE_MS));
    signal?.throwIfAborted();
  }
}

/** `randomUUID` is missing from pages that aren't served over HTTPS. */
const randomKey = (): string => Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join('-');
