// The way to a Turso database: its address, its token, the library, and what each failure means.
import { createRequire } from 'node:module';
import type { Database } from '@tursodatabase/sync';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';

type Library = typeof import('@tursodatabase/sync');
type LibraryOptions = Parameters<Library['connect']>[0];

const LIBRARY = '@tursodatabase/sync';
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const SHOWN_OF_ANSWER = 200;
const RETRY = 'Both sides are whole. Check the address and the network, and run the command again.';

export interface Access {
  readonly token: string | undefined;
  /** Hears how many bytes have been sent and received so far. */
  readonly onProgress?: ((bytes: number) => void) | undefined;
}

/** A step of a batch in Hrana, Turso's protocol for SQL over HTTP. */
export interface Step {
  readonly stmt: { readonly sql: string; readonly args: readonly { type: string; value?: unknown }[] };
  readonly condition?: object | null;
}

interface BatchResult {
  readonly step_results: readonly ({ readonly rows: readonly (readonly { value?: string }[])[] } | null)[];
  readonly step_errors: readonly ({ readonly message: string } | null)[];
}

export const stepOf = (sql: string, wantsRows = false): Step =>
  ({ stmt: { sql, args: [], named_args: [], want_rows: wantsRows } }) as Step;

/** The one spelling of a remote's address. No message repeats a wrong one, which may hold a secret. */
export function remoteUrl(text: string): string {
  const url = URL.parse(text.replace(/^(libsql|turso):\/\//i, 'https://'));
  if (!url || !/^https?:$/.test(url.protocol))
    throw new SluiceError(
      'usage',
      "That is not a remote's URL.",
      'Give one that begins with libsql://, https:// or http://.',
    );
  if (url.username || url.password || url.search || url.hash)
    throw new SluiceError(
      'usage',
      "A remote's URL is stored, so it takes no password or query.",
      'Put the token in TURSO_DB_AUTH_TOKEN.',
    );
  return url.origin + url.pathname.replace(/\/+$/, '');
}

function loadLibrary(): Library {
  try {
    return createRequire(import.meta.url)(LIBRARY) as Library;
  } catch (error) {
    const why =
      errorCode(error) === 'MODULE_NOT_FOUND'
        ? 'is not installed'
        : `does not load (${errorMessage(error).split('\n')[0]})`;
    throw new SluiceError(
      'missing-package',
      `Sync needs the package ${LIBRARY}, which ${why}.`,
      `Beside a global Sluice: npm install -g ${LIBRARY}@0.7`,
      `In a project:           npm install ${LIBRARY}@0.7`,
    );
  }
}

export class Remote {
  readonly traffic = { sentBytes: 0, receivedBytes: 0 };
  private readonly library = loadLibrary();
  /** The library passes on only the text of what its `fetch` throws. */
  private failure: SluiceError | undefined;

  constructor(
    readonly url: string,
    private readonly access: Access,
  ) {
    const { token } = access;
    const { protocol, hostname } = new URL(url);
    if (token !== undefined && !/^[\x21-\x7e]+$/.test(token))
      throw new SluiceError('bad-token', 'A token is one word, and TURSO_DB_AUTH_TOKEN is not.', 'Set it anew.');
    if (token !== undefined && protocol === 'http:' && !LOOPBACK.test(hostname))
      throw new SluiceError(
        'bad-token',
        `The token would travel to ${url} in the clear.`,
        'Use https://, or unset TURSO_DB_AUTH_TOKEN.',
      );
  }

  connect(options: LibraryOptions): Promise<Database> {
    return this.library.connect({
      url: this.url,
      fetch: (url, init) => this.post(String(url), init?.body as Uint8Array, init?.headers),
      ...options,
    });
  }

  /** For calls into the library, so that a failure of the network is thrown as it was explained. */
  async through<T>(work: () => Promise<T>): Promise<T> {
    this.failure = undefined;
    try {
      return await work();
    } catch (error) {
      throw this.failure ?? error;
    }
  }

  /** The first value that a query gives on the server itself. Nothing if its table is not there. */
  async ask(sql: string): Promise<string | undefined> {
    const { step_results, step_errors } = await this.batch([stepOf(sql, true)]);
    const [error] = step_errors;
    if (error && !/no such table/i.test(error.message)) throw this.refusal(error.message);
    return step_results[0]?.rows[0]?.[0]?.value;
  }

  async batch(steps: readonly Step[]): Promise<BatchResult> {
    const body = Buffer.from(JSON.stringify({ baton: null, requests: [{ type: 'batch', batch: { steps } }] }));
    const text = await (
      await this.post(`${this.url}/v2/pipeline`, body, { 'content-type': 'application/json' })
    ).text();
    let answer: { error?: { message: string }; response?: { result?: BatchResult } } | undefined;
    try {
      answer = (JSON.parse(text) as { results: (typeof answer)[] }).results[0];
    } catch {
      throw this.fail('bad-remote', `${this.url} does not answer as a Turso database does.`, 'Check the address.');
    }
    if (answer?.response?.result?.step_errors) return answer.response.result;
    throw this.refusal(answer?.error?.message ?? 'no result');
  }

  refusal(reason: string): SluiceError {
    const cure = 'Both sides are whole. Check that the database has room and that the token may write, and try again.';
    return this.fail('remote-refused', `${this.url} refused: ${this.quote(reason)}`, cure);
  }

  fail(code: string, cause: string, ...cures: string[]): SluiceError {
    this.failure = new SluiceError(code, cause, ...cures);
    return this.failure;
  }

  async post(url: string, body: Uint8Array, given: RequestInit['headers']): Promise<Response> {
    const { token } = this.access;
    const headers = new Headers(given);
    if (token !== undefined) headers.set('authorization', `Bearer ${token}`);
    const response = await fetch(url, { method: 'POST', body, headers, redirect: 'manual' } as RequestInit).catch(
      (error) => {
        throw this.lost(error);
      },
    );
    this.count('sentBytes', body.length);
    const { status } = response;
    if (response.ok) return new Response(this.counted(response));
    const said = await response.text().catch(() => '');
    if (status === 401 || status === 403) {
      const cause = token === undefined ? 'needs a token' : 'refused the token';
      throw this.fail('bad-token', `${this.url} ${cause} (${status}).`, 'Put a valid one in TURSO_DB_AUTH_TOKEN.');
    }
    throw this.fail('bad-remote', `${this.url} answered ${status}: ${this.quote(said)}`, RETRY);
  }

  private counted({ body }: Response): ReadableStream<Uint8Array> {
    const reader = body?.getReader();
    return new ReadableStream({
      pull: async (controller) => {
        const piece = await reader?.read().catch((error) => {
          throw this.lost(error);
        });
        if (!piece || piece.done) return controller.close();
        this.count('receivedBytes', piece.value.length);
        controller.enqueue(piece.value);
      },
    });
  }

  private count(direction: keyof Remote['traffic'], bytes: number): void {
    this.traffic[direction] += bytes;
    this.access.onProgress?.(this.traffic.sentBytes + this.traffic.receivedBytes);
  }

  private lost(error: unknown): SluiceError {
    const cause = (error as Error).cause ?? error;
    return this.fail(
      'unreachable',
      `The connection to ${this.url} failed (${errorMessage(cause) || errorCode(cause)}).`,
      RETRY,
    );
  }

  /** A server may repeat the token in its answer. */
  private quote(text: string): string {
    const { token } = this.access;
    return (token === undefined ? text : text.replaceAll(token, '...')).slice(0, SHOWN_OF_ANSWER).trim();
  }
}
