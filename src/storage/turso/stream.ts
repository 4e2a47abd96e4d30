// One Hrana stream, through Turso's own client. The client holds the baton; this knows what its failures mean.

import { errorCode, errorMessage, invalidArgument, SluiceError } from '../../base/errors.js';
import type { Value } from '../../fs/store/transactions/driver.js';

export interface Statement {
  readonly sql: string;
  readonly args: readonly Value[];
}

/** What `connect()` of `@tursodatabase/serverless` gives. */
export interface ServerlessConnection {
  exec(sql: string): Promise<unknown>;
  close(): Promise<void>;
}

interface Result {
  readonly columns: string[];
  readonly rows: Value[][];
  readonly rowsAffected: number;
  readonly lastInsertRowid?: number;
}

/** Release 0.2 has `execute`, and a `batch` that takes no arguments and goes on after an error. */
export interface Client extends ServerlessConnection {
  readonly config: { readonly url: string };
  execute?(sql: string, args: unknown): Promise<Result>;
  batch(statements: readonly { sql: string; args: unknown }[], options: { raw: true }): Promise<Result[]>;
}

const ANSWER_WITHIN_MS = 60_000;
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

export function asClient(connection: ServerlessConnection): Client {
  const client = connection as Client | undefined;
  if (typeof client?.batch === 'function' && typeof client.config?.url === 'string') return client;
  throw invalidArgument('This takes a connection, as connect() of @tursodatabase/serverless gives.');
}

export async function execute(client: Client, sql: string, args: unknown): Promise<Result> {
  return client.execute
    ? client.execute(sql, args)
    : ((await client.batch([{ sql, args }], { raw: true }))[0] as Result);
}

function literal(value: Value): string {
  if (value === null || typeof value === 'number') return String(value);
  if (typeof value !== 'string') return `x'${Array.from(value, (byte) => HEX[byte]).join('')}'`;
  return `CAST(${literal(new TextEncoder().encode(value))} AS TEXT)`;
}

/** The SQL is all ours, so each question mark in it is a parameter. */
function inlined({ sql, args }: Statement): string {
  let next = 0;
  return sql.replaceAll('?', () => literal(args[next++] as Value));
}

/** Servers differ in their error codes, and the client drops most of an HTTP error, so messages count too. */
function explain(error: unknown, url: string): SluiceError {
  const message = errorMessage(error);
  const says = (pattern: RegExp): boolean => pattern.test(`${errorCode(error)} ${message}`);
  // A URL may hold a token.
  const database = `The database at ${/^\w+:\/\/(?:[^/@]*@)?([^/?#]*)/.exec(url)?.[1] ?? 'that URL'}`;
  if (says(/status: 40[13]|unauthori[sz]ed|forbidden|\bJWT\b/i))
    return new SluiceError(
      'unauthorized',
      `${database} refused the token (${message}).`,
      'Give connect() an authToken that is valid for it.',
    );
  if (says(/SQLITE_BUSY|database is (locked|busy)/i))
    return new SluiceError('EBUSY', `${database} is kept locked by another client.`, 'Try again.');
  if (says(/SQLITE_FULL|disk is full/i))
    return new SluiceError(
      'ENOSPC',
      `${database} is full. Nothing of this call was saved.`,
      'Delete some data, or raise its limit.',
    );
  if (says(/SQLITE_READONLY|BLOCKED|readonly database/))
    return new SluiceError(
      'EROFS',
      `${database} takes no writes (${message}).`,
      "Check the token's rights and the account's limits.",
    );
  if (says(/^SQL/) && !says(/fs_config\.value/)) return new SluiceError('EIO', `${database} failed: ${message}`);
  return new SluiceError(
    'connection-lost',
    `${database} could not be reached, or the connection was lost (${says(/fs_config\.value/) ? 'the server ended the transaction' : message}).`,
    'Check the URL and the network, and try again.',
  );
}

/** A stream of our own, so that the program's statements never land in our transactions. */
export class TursoStream {
  private readonly client: Client;
  /** After a failure the client may begin a new stream unasked, where every statement would commit by itself. */
  private failure: SluiceError | undefined;

  constructor(model: Client) {
    const connect = model.constructor as new (config: object) => Client;
    this.client = new connect({ defaultQueryTimeout: ANSWER_WITHIN_MS, ...model.config });
  }

  /** Runs the statements in order, up to the first that fails, and resolves to the rows of `query`, which comes last. */
  async send(statements: readonly Statement[], query?: Statement): Promise<Value[][]> {
    if (this.failure) throw this.failure;
    const { client } = this;
    try {
      if (!client.execute) {
        const results = await client.batch(query ? [...statements, query] : statements, { raw: true });
        return results.at(-1)?.rows ?? [];
      }
      if (statements.length > 0) await client.exec(statements.map(inlined).join(';'));
      return query ? (await client.execute(query.sql, query.args)).rows : [];
    } catch (error) {
      this.failure = explain(error, client.config.url);
      throw this.failure;
    }
  }

  /** The server rolls back what is open. It ends a stream that can't be reached by itself, after some seconds. */
  async close(): Promise<void> {
    if (this.failure?.code !== 'connection-lost' || !this.client.execute) await this.client.close().catch(() => {});
  }
}
