import { randomInt } from 'node:crypto';
import pg from 'pg';
import { sleep } from '../../base/clock.js';
import { errorCode, errorMessage, FsError, SluiceError } from '../../base/errors.js';
import { AGENTFS_TABLES, FORMAT_VERSION, SLUICE_TABLES } from '../../fs/store/tables.js';
import type { Holders } from '../../fs/store/tree/holds.js';
import { createTable } from './sql.js';
import { isAboutTls, type Route, routesTo } from './tls.js';

const TABLES = [...AGENTFS_TABLES, ...SLUICE_TABLES];
const CHANNEL = 'sluice';
const POOL_SIZE = 20;
const CONNECT_TIMEOUT_MS = 5000;
/** Also how long a gateway that has stopped dead can keep a workspace locked. */
const STATEMENT_TIMEOUT_MS = 60_000;
/** Removing a workspace takes time by its size. */
const REMOVAL_TIMEOUT_MS = 3_600_000;
/** Statements rather than start-up parameters, which PgBouncer refuses. */
const SESSION = [
  // A writer waits for a row's lock and then reads on. At a stricter level, which a server can be set to, it would fail.
  "SET default_transaction_isolation = 'read committed'",
  `SET statement_timeout = ${STATEMENT_TIMEOUT_MS}`,
  `SET idle_in_transaction_session_timeout = ${STATEMENT_TIMEOUT_MS}`,
];
/** A column that differs after a restart or a failover. */
export const SERVER_START = 'extract(epoch FROM pg_postmaster_start_time())::text AS start';
const RECONNECT_MS = 500;
const HEARTBEAT_MS = 5000;
const NODE_LIFE_MS = 120_000;
/** An advisory lock's number, so that gateways which start together make the tables once. */
const SCHEMA_LOCK = 0x736c7569;

const SCHEMA = [
  'CREATE TABLE IF NOT EXISTS sluice_schema (version integer NOT NULL)',
  'CREATE TABLE IF NOT EXISTS sluice_workspace (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, version bigint NOT NULL DEFAULT 0)',
  'CREATE TABLE IF NOT EXISTS sluice_node (id text PRIMARY KEY, seen_at timestamptz NOT NULL)',
  ...TABLES.map(createTable),
  'CREATE INDEX IF NOT EXISTS sluice_dentry_ino ON fs_dentry (workspace, ino)',
  'CREATE INDEX IF NOT EXISTS sluice_history_epoch ON sluice_history (workspace, epoch, key)',
  'CREATE INDEX IF NOT EXISTS sluice_calls_started ON tool_calls (workspace, started_at, id)',
  // Contents are read by chunk, and compressing each would cost more than it saves.
  'ALTER TABLE fs_data ALTER data SET STORAGE EXTERNAL',
  `INSERT INTO sluice_schema VALUES (${FORMAT_VERSION})`,
];

/**
 * The failures that may pass, by SQLSTATE: the connection, the login, a transaction that lost to another, resources, a
 * lock's timeout, the operator, the system, and a server that has become a standby.
 */
const PASSING = /^(08|28|3D|40|53|55P03|57|58|25P03|25P04|25006)/;

/** What has no SQLSTATE never reached the server. */
function explain(error: unknown): unknown {
  const state = error instanceof pg.DatabaseError ? (error.code ?? '') : undefined;
  if (state === '54000') return new FsError('ENAMETOOLONG', 'on PostgreSQL a key or a path can have about 2,600 bytes');
  if (state?.startsWith('22')) return new FsError('EINVAL', 'a number is out of range, or a text holds a NUL');
  if (state === '42501')
    return new SluiceError(
      'EIO',
      `PostgreSQL's role lacks a right (${errorMessage(error)}).`,
      'Make it the owner of the database, or: GRANT CREATE ON SCHEMA public TO ROLE',
    );
  if (state !== undefined && !PASSING.test(state)) return error;
  const cause = errorMessage(error) || errorCode(error);
  return new SluiceError(
    'EAGAIN',
    `PostgreSQL can't be used just now (${cause}).`,
    'Check the server and the --store URL, and try again.',
  );
}

export const randomNumber = (): number => randomInt(1, 2 ** 48);

/** It begins with the time, so that others count the node as alive before its first heartbeat. */
const newNodeId = (): string => `${Date.now()}-${crypto.randomUUID().slice(0, 8)}`;

/** A PostgreSQL database that holds many workspaces, as one process uses it. */
export class Postgres {
  /** This process's id. */
  private node = newNodeId();
  private serverStart: string | undefined;
  private readonly newServerListeners: (() => void)[] = [];
  private livingNodes = new Set<string>();
  private heardAt = 0;
  private readonly pool: pg.Pool;
  private readonly statementNames = new Map<string, string>();
  private readonly listeners = new Map<number, Set<() => void>>();
  private readonly stopping = new AbortController();
  private readonly settings: pg.ClientConfig;
  private background: Promise<void> | undefined;
  /** Statements sent so far, for measuring. */
  statements = 0;

  private constructor(route: Route) {
    this.settings = {
      ...route,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      application_name: 'sluice',
      query_timeout: STATEMENT_TIMEOUT_MS + CONNECT_TIMEOUT_MS,
    };
    // A connection that breaks says so to the query that uses it, or else leaves the pool.
    this.pool = new pg.Pool({ ...this.settings, max: POOL_SIZE, onConnect: (client) => this.beginSession(client) })
      .on('error', () => {})
      .on('connect', (client) => client.on('error', () => {}));
  }

  /** Makes the tables if they are missing. */
  static async connect(url: string): Promise<Postgres> {
    const [first, second] = routesTo(url, process.env);
    return Postgres.connectBy(first as Route).catch((error) => {
      if (!second || !isAboutTls(errorMessage(error))) throw error;
      return Postgres.connectBy(second);
    });
  }

  private static async connectBy(route: Route): Promise<Postgres> {
    const server = new Postgres(route);
    try {
      await server.prepareSchema();
      await server.beat();
    } catch (error) {
      await server.close();
      throw error;
    }
    server.background = server.keepListening();
    return server;
  }

  /** Resolves to the new workspace's number. After a failover, a sequence could give out one that a gateway has open. */
  async createWorkspace(): Promise<number> {
    const text = 'INSERT INTO sluice_workspace (id) OVERRIDING SYSTEM VALUE VALUES ($1) ON CONFLICT DO NOTHING';
    const number = randomNumber();
    return (await this.query(text, [number])).rowCount === 1 ? number : this.createWorkspace();
  }

  /** `listener` runs after a restart or a failover, before any query is answered. Workspaces must be opened afresh. */
  onNewServer(listener: () => void): void {
    this.newServerListeners.push(listener);
  }

  async deleteWorkspace(workspace: number): Promise<void> {
    // Several statements in one message are one transaction.
    const deletions = TABLES.map(({ name }) => `DELETE FROM ${name} WHERE workspace = ${workspace}`);
    const text = [
      `SET LOCAL statement_timeout = ${REMOVAL_TIMEOUT_MS}`,
      `DELETE FROM sluice_workspace WHERE id = ${workspace} RETURNING ${this.notification(workspace)}`,
      ...deletions,
    ].join('; ');
    await this.withClient((client) => this.ask(client, { text, query_timeout: REMOVAL_TIMEOUT_MS }));
  }

  /** While this process can't hear from the database, everybody counts as alive. */
  holders(): Holders {
    return {
      self: `${this.node} ${crypto.randomUUID().slice(0, 8)}`,
      isAlive: (holder) =>
        this.livingNodes.has(holder.split(' ')[0] as string) ||
        Number.parseInt(holder, 10) > this.heardAt - NODE_LIFE_MS,
    };
  }

  query(text: string, values: unknown[] = []): Promise<pg.QueryResult> {
    return this.withClient((client) => this.ask(client, { text, values }));
  }

  /** Rolls back whatever transaction `work` leaves open by failing. */
  async withClient<T>(work: (client: pg.PoolClient) => Promise<T>): Promise<T> {
    const client = await this.pool.connect().catch((error) => Promise.reject(explain(error)));
    let isBroken = false;
    try {
      return await work(client);
    } catch (error) {
      isBroken =
        errorCode(error) === 'EAGAIN' ||
        (await client.query('ROLLBACK').then(
          () => false,
          () => true,
        ));
      throw error;
    } finally {
      client.release(isBroken);
    }
  }

  ask(
    client: pg.ClientBase,
    query: pg.QueryConfig & { rowMode?: 'array'; query_timeout?: number },
  ): Promise<pg.QueryResult> {
    this.statements++;
    return client.query(query).catch((error) => Promise.reject(explain(error)));
  }

  /** A named statement is planned once for each connection. */
  nameFor(text: string): string {
    if (!this.statementNames.has(text)) this.statementNames.set(text, `s${this.statementNames.size}`);
    return this.statementNames.get(text) as string;
  }

  /** SQL that tells every process of a commit, once it has happened. */
  notification(workspace: number): string {
    return `pg_notify('${CHANNEL}', '${workspace}')`;
  }

  listen(workspace: number, listener: () => void): () => void {
    const listeners = this.listeners.get(workspace) ?? new Set();
    this.listeners.set(workspace, listeners.add(listener));
    return () => listeners.delete(listener) && listeners.size === 0 && this.listeners.delete(workspace);
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.background;
    await this.pool.end();
  }

  private async beginSession(client: pg.ClientBase): Promise<void> {
    const results: unknown = await client.query([...SESSION, `SELECT ${SERVER_START}`].join('; '));
    const start = (results as pg.QueryResult<{ start: string }>[]).at(-1)?.rows[0]?.start;
    const before = this.serverStart ?? start;
    this.serverStart = start;
    if (start === before) return;
    // A workspace that was open may be unable to let go of its files. They are cleared away like a dead gateway's.
    this.node = newNodeId();
    for (const listener of this.newServerListeners) listener();
  }

  private prepareSchema(): Promise<void> {
    return this.withClient(async (client) => {
      const run = async (text: string): Promise<pg.QueryResult> => this.ask(client, { text });
      await run(`BEGIN; SELECT pg_advisory_xact_lock(${SCHEMA_LOCK}); ${SCHEMA[0]}`);
      const version = (await run('SELECT max(version) FROM sluice_schema')).rows[0].max as number | null;
      if ((version ?? 0) < FORMAT_VERSION) await run(SCHEMA.slice(1).join('; '));
      else if (version !== FORMAT_VERSION)
        throw new SluiceError(
          'newer-format',
          `The database was set up by a newer Sluice (format ${version}).`,
          'Upgrade: npm install -g sluicefs@latest',
        );
      await run('COMMIT');
    });
  }

  private async beat(): Promise<void> {
    const life = `now() - interval '${NODE_LIFE_MS} milliseconds'`;
    const { rows } = await this.query(
      `WITH mine AS (INSERT INTO sluice_node VALUES ($1, now()) ON CONFLICT (id) DO UPDATE SET seen_at = now()),
        gone AS (DELETE FROM sluice_node WHERE seen_at < ${life} - interval '1 day' AND id <> $1)
      SELECT id FROM sluice_node WHERE seen_at > ${life}`,
      [this.node],
    );
    this.livingNodes = new Set([this.node, ...rows.map(({ id }) => id as string)]);
    this.heardAt = Date.now();
  }

  /** Reconnects for as long as it takes. What was announced meanwhile is lost, so everybody is then told to look. */
  private async keepListening(): Promise<void> {
    const { signal } = this.stopping;
    const tell = (listeners: Iterable<() => void> = []): void => {
      for (const listener of listeners) listener();
    };
    while (!signal.aborted) {
      const client = new pg.Client(this.settings).on('notification', ({ payload }) =>
        tell(this.listeners.get(Number(payload))),
      );
      let hangUp = (): void => {};
      const ended = new Promise<void>((resolve) => {
        hangUp = resolve;
      });
      client.on('error', hangUp).on('end', hangUp);
      signal.addEventListener('abort', hangUp);
      const heartbeat = setInterval(
        () => void Promise.all([this.beat(), client.query('SELECT')]).catch(hangUp),
        HEARTBEAT_MS,
      );
      try {
        await client.connect();
        await client.query(`LISTEN ${CHANNEL}`);
        for (const listeners of this.listeners.values()) tell(listeners);
        await ended;
      } catch {
        await sleep(RECONNECT_MS);
      }
      clearInterval(heartbeat);
      signal.removeEventListener('abort', hangUp);
      await client.end().catch(() => {});
    }
  }
}
