// Tells a gateway that a run or a mount is live, and which files it has open.
import { errorCode } from '../base/errors.js';
import type { Access } from '../fs/vfs.js';
import type { FileRoutes } from './file-routes.js';
import type { Transport } from './transport.js';
import { encodeText, pathOf } from './wire.js';

const LEASE_SECONDS = 60;
const RENEWALS_PER_LEASE = 4;
const AFTER_LISTING_MS = 1000;
const MAX_CLOSED_AT_ONCE = 1000;
const MAX_NAMED_FILES = 64;

export interface LeaseOptions {
  /** Without a command it is a mount's lease, which is taken again if it lapses. */
  readonly command?: readonly string[] | undefined;
  readonly seconds?: number | undefined;
  /** Told once, of the first directory whose listing left out what other processes made. */
  readonly onShortListing?: ((directory: string) => void) | undefined;
}

/** A file that the gateway knows to be open. */
export interface LeasedFile {
  readonly run: string;
  readonly number: number;
  readonly access: Access;
  /** The key of the process that opened it. */
  readonly maker: string | undefined;
  /** The bytes of quota that are set aside for it. Null where the gateway sets none aside. */
  reserved: number | null;
}

export interface Ending {
  /** Why the file is unfinished, if it is. */
  readonly cutShort?: string | undefined;
  /** Nothing is left of what the file held at the open. */
  readonly wasEmptied?: boolean | undefined;
}

type Closed = Ending & { readonly number: number };

export class RunLease {
  private nextNumber = 1;
  /** Closes that the gateway has not confirmed. Each open repeats them, so that they don't count against its limit. */
  private readonly closed = new Set<Closed>();
  private renewal: Promise<void> | undefined;
  private readonly timers: ReturnType<typeof setInterval>[];
  /** From a listing of `output/` until the next renewal begins. */
  private mayHaveListedShort = false;
  private hasListedShort = false;

  private constructor(
    private readonly routes: FileRoutes,
    private readonly options: LeaseOptions,
    public id: string,
  ) {
    this.timers = [
      setInterval(() => this.renew(), ((options.seconds ?? LEASE_SECONDS) * 1000) / RENEWALS_PER_LEASE),
      setInterval(() => this.mayHaveListedShort && this.renew(), AFTER_LISTING_MS),
    ];
    for (const timer of this.timers) timer.unref();
  }

  static async take(routes: FileRoutes, options: LeaseOptions = {}): Promise<RunLease> {
    await routes.largeFileBytes();
    return new RunLease(routes, options, await begin(routes.transport, options));
  }

  /** The file routes, for the calls of one process, or for reading or storing files that are open. */
  routesFor(maker: string | undefined, files: readonly LeasedFile[] = []): FileRoutes {
    const numbers = files.slice(0, MAX_NAMED_FILES).map(({ number }) => number);
    const headers = { 'sluice-run': this.id, 'sluice-process': maker, 'sluice-files': numbers.join() || undefined };
    return this.routes.through(this.routes.transport.withHeaders(headers));
  }

  /** Rejects as the open would on the gateway. A small file's contents come along. */
  async open(
    maker: string | undefined,
    path: string,
    access: Access,
    more: { readonly etag?: string | undefined; readonly ahead: number },
  ): Promise<{ file: LeasedFile; contents: Uint8Array | undefined }> {
    const [run, number, { read, write, truncate }] = [this.id, this.nextNumber++, access];
    const json = { number, path: pathOf(path), read, write, truncate, ...more, closed: this.unconfirmed() };
    const { reserved, contents } = await this.post<{ reserved: number | null; contents?: string }>(maker, 'open', json);
    return {
      file: { run, number, access, maker, reserved },
      contents: contents === undefined ? undefined : Buffer.from(contents, 'base64'),
    };
  }

  /** Fails with EDQUOT unless `bytes` fit. The gateway adds up to `ahead`, to spare the next writes a request. */
  async reserve(file: LeasedFile, path: string, bytes: number, ahead: number): Promise<void> {
    if (file.reserved === null || file.run !== this.id) return;
    const json = { number: file.number, path: pathOf(path), bytes, ahead };
    file.reserved = (await this.post<{ reserved: number }>(file.maker, 'reserve', json)).reserved;
  }

  /** Never fails: a close that doesn't arrive goes along with the next open or renewal. */
  async close({ run, number }: LeasedFile, ending: Ending): Promise<void> {
    if (run !== this.id) return;
    const closed = { number, ...ending };
    this.closed.add(closed);
    await this.confirm([closed]).catch(() => {});
  }

  /** A renewal's answer says whether a listing left files out, so one follows within a second, or at the end. */
  listedOutput(): void {
    this.mayHaveListedShort = !this.hasListedShort;
  }

  /** Without a status, the run has failed. */
  async end(exitCode: number | undefined): Promise<void> {
    for (const timer of this.timers) clearInterval(timer);
    await this.renewal;
    if (this.mayHaveListedShort) await this.renew();
    await this.confirm(this.unconfirmed());
    await this.post(undefined, 'end', { exitCode });
  }

  /** A mount's lease lapses when its machine sleeps. `work` then runs again, under a new one. */
  async retaking<T>(work: () => Promise<T>): Promise<T> {
    const { id } = this;
    try {
      return await work();
    } catch (error) {
      if (errorCode(error) !== 'ENOTCONN') throw error;
      await this.renew();
      if (this.id === id) throw error;
      return work();
    }
  }

  /** A failure is left to the next renewal, or shows in the calls that need the lease. */
  private renew(): Promise<void> {
    if (this.renewal) return this.renewal;
    this.mayHaveListedShort = false;
    this.renewal = this.post<{ listedShort?: unknown }>(undefined, 'renew', undefined)
      .then(
        ({ listedShort }) => {
          if (typeof listedShort === 'string' && !this.hasListedShort) {
            this.hasListedShort = true;
            this.options.onShortListing?.(listedShort);
          }
          return this.confirm(this.unconfirmed());
        },
        async (error: unknown) => {
          if (errorCode(error) !== 'ENOTCONN' || this.options.command) return;
          this.id = await begin(this.routes.transport, this.options);
          this.closed.clear();
        },
      )
      .catch(() => {})
      .finally(() => {
        this.renewal = undefined;
      });
    return this.renewal;
  }

  private unconfirmed(): Closed[] {
    return [...this.closed].slice(0, MAX_CLOSED_AT_ONCE);
  }

  private async confirm(closed: readonly Closed[]): Promise<void> {
    if (closed.length > 0) await this.post(undefined, 'close', { closed });
    for (const each of closed) this.closed.delete(each);
  }

  private post<T>(maker: string | undefined, action: string, json: object | undefined): Promise<T> {
    // The gateway must answer a repeated `end`, although the run is over by then.
    const { transport } = action === 'end' ? this.routes : this.routesFor(maker);
    return transport.json<T>('POST', `/runs/${encodeText(this.id)}/${action}`, { json });
  }
}

async function begin(transport: Transport, { command, seconds = LEASE_SECONDS }: LeaseOptions): Promise<string> {
  return String((await transport.json<{ id: string }>('POST', '/runs', { json: { command, ttl: seconds } })).id);
}
