// Sends one push. The library holds a whole request in memory, so rows go to the remote's stage in batches, and the last
// batch's transaction moves them all into their tables.

import { AUDIT } from '../../fs/store/tables.js';
import type { Key, Table, Value } from '../../fs/store/transactions/driver.js';
import { TABLES } from '../../storage/sqlite/schema.js';
import { bytesOf, type Row, SYNCED_TABLES } from './content.js';
import { type Remote, type Step, stepOf } from './remote.js';
import type { RemoteState } from './remote-state.js';
import { CLIENT_NAME, CLIENTS, HEAD_QUERY, OTHERS_QUERY, PUSHES, STAGE, toWire } from './wire.js';

const BATCH_BYTES = 2 * 2 ** 20;
/** What the protocol adds to each row. */
const ROW_BYTES = 1024;
const ALL_TABLES = [...SYNCED_TABLES, AUDIT];
const CELLS = Array.from({ length: Math.max(...ALL_TABLES.map(({ columns }) => columns.length)) }, (_, i) => `c${i}`);
const SCHEMA = [
  `CREATE TABLE IF NOT EXISTS ${PUSHES} (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, digest TEXT, time INTEGER)`,
  `CREATE TABLE IF NOT EXISTS ${STAGE} (push TEXT, part INTEGER, ${CELLS.join(', ')})`,
  `CREATE INDEX IF NOT EXISTS ${STAGE}_part ON ${STAGE} (push, part)`,
];

/** Staged rows of one table that are all put, or all deleted. */
interface Part {
  readonly table: Table;
  readonly isGone: boolean;
}

const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;
/** Fails unless the condition holds, since an id can't be null. */
const requiring = (condition: string): string => `INSERT INTO ${PUSHES} (id) SELECT NULL WHERE NOT (${condition})`;

export class Outbox {
  readonly id = crypto.randomUUID();
  /** How many rows have been added. */
  count = 0;
  private readonly parts: Part[] = [];
  private batch: Value[][] = [];
  private batchBytes = 0;
  /** The batch's blobs, by the text that stands in for each. */
  private readonly blobs = new Map<unknown, Uint8Array>();
  private hasSent = false;

  constructor(
    private readonly remote: Remote,
    private readonly seen: RemoteState,
  ) {}

  put(table: Table, row: Row): Promise<void> {
    return this.add(
      { table, isGone: false },
      table.columns.map(({ field }) => toWire(row[field])),
    );
  }

  delete(table: Table, key: Key): Promise<void> {
    return this.add({ table, isGone: true }, key.map(toWire));
  }

  /** If it rejects, the remote has all of the push or none of it. Events up to `prunedThrough` are removed. */
  commit(digest: string, prunedThrough: number): Promise<void> {
    return this.send([
      requiring(`(SELECT count(*) FROM ${STAGE} WHERE push = '${this.id}') = ${this.count}`),
      ...ALL_TABLES.map(({ name }) => `CREATE TABLE IF NOT EXISTS ${name} (${TABLES[name]})`),
      ...this.parts.flatMap((part, number) => this.moving(part, number)),
      `DELETE FROM ${AUDIT.name} WHERE seq <= ${prunedThrough}`,
      `DELETE FROM ${STAGE}`,
      `DELETE FROM ${CLIENTS} WHERE client_id LIKE '${CLIENT_NAME}%'`,
      `INSERT INTO ${PUSHES} (id, digest, time) VALUES ('${this.id}', '${digest}', ${Date.now()})`,
    ]);
  }

  private async add(part: Part, values: Value[]): Promise<void> {
    if (this.batchBytes >= BATCH_BYTES) await this.send([]);
    const last = this.parts.at(-1);
    if (this.batch.length === 0 || last?.table !== part.table || last.isGone !== part.isGone) this.parts.push(part);
    this.batch.push([this.id, this.parts.length - 1, ...CELLS.map((_, i) => values[i] ?? null)]);
    this.batchBytes += ROW_BYTES + bytesOf(values);
    this.count++;
  }

  /** A part leaves the stage at once, so that the next one reuses its pages. */
  private moving({ table: { name, columns, keyLength }, isGone }: Part, number: number): string[] {
    const isInPart = `push = '${this.id}' AND part = ${number}`;
    const names = columns.map((column) => column.name);
    const key = names.slice(0, keyLength);
    const matches = key.map((column, i) => `t.${column} = s.c${i}`).join(' AND ');
    const updates = names.slice(keyLength).map((column) => `${column} = excluded.${column}`);
    return [
      isGone
        ? `DELETE FROM ${name} WHERE rowid IN (SELECT t.rowid FROM ${STAGE} s CROSS JOIN ${name} t ON ${matches} WHERE ${isInPart})`
        : `INSERT INTO ${name} (${names}) SELECT ${CELLS.slice(0, names.length)} FROM ${STAGE} WHERE ${isInPart}
            ON CONFLICT (${key}) DO UPDATE SET ${updates}`,
      `DELETE FROM ${STAGE} WHERE ${isInPart}`,
    ];
  }

  /** Through a replica in memory that never pulls, so that a failure leaves no rows waiting anywhere. */
  private async send(ending: readonly string[]): Promise<void> {
    const { remote, seen } = this;
    const opening = [
      ...SCHEMA,
      requiring(
        `coalesce((${HEAD_QUERY}), '') = ${literal(seen.head ?? '')} AND (${OTHERS_QUERY}) = ${seen.othersPushes}`,
      ),
      // What is there was abandoned. If it wasn't, its push notices by its count.
      ...(this.hasSent ? [] : [`DELETE FROM ${STAGE}`]),
    ];
    let url: string | null = null;
    const database = await remote.connect({
      path: ':memory:',
      url: () => url,
      clientName: CLIENT_NAME,
      fetch: (_url, init) => this.deliver(init?.body as Uint8Array, opening, ending),
    });
    try {
      await database.exec(`${SCHEMA[1]}; BEGIN`);
      const insert = await database.prepare(`INSERT INTO ${STAGE} VALUES (?, ?, ${CELLS.map(() => '?')})`);
      for (const values of this.batch) await insert.run(...values.map((value) => this.bound(value)));
      insert.close();
      await database.exec('COMMIT');
      url = remote.url;
      await remote.through(() => database.push());
    } finally {
      await database.close();
    }
    [this.batch, this.batchBytes, this.hasSent] = [[], 0, true];
    this.blobs.clear();
  }

  /** The library copies bytes one at a time, which would take most of a push. So blobs join the request after it. */
  private bound(value: Value): Value | bigint {
    if (!(value instanceof Uint8Array)) return typeof value === 'number' ? BigInt(value) : value;
    const standIn = `${this.id}/${this.blobs.size}`;
    this.blobs.set(standIn, value);
    return standIn;
  }

  private withBlobs({ stmt }: Step): Step {
    const args = stmt.args.map((argument) => {
      const blob = this.blobs.get(argument.value);
      return blob ? { type: 'blob', base64: Buffer.from(blob).toString('base64').replace(/=+$/, '') } : argument;
    });
    return { stmt: { ...stmt, args } };
  }

  /**
   * The library's transaction goes on after a failed statement, and commits the rest. So each step is made to depend on
   * the one before, and a transaction that is still open at the end is rolled back.
   */
  private async deliver(body: Uint8Array, opening: readonly string[], ending: readonly string[]): Promise<Response> {
    const { remote } = this;
    const request = JSON.parse(new TextDecoder().decode(body)) as { requests: { batch?: { steps: Step[] } }[] };
    const given = request.requests[0]?.batch?.steps ?? [];
    if (given.every(({ stmt }) => stmt.sql.startsWith('SELECT')))
      return remote.post(`${remote.url}/v2/pipeline`, body, { 'content-type': 'application/json' });
    const steps = given.flatMap((step, i) => {
      // The first two begin the transaction and make the table of clients.
      const added = i === 2 ? opening : i === given.length - 1 ? ending : [];
      return [...added.map((sql) => stepOf(sql)), this.withBlobs(step)];
    });
    const result = await remote.batch([
      ...steps.map((step, i) => ({ ...step, condition: i === 0 ? null : { type: 'ok', step: i - 1 } })),
      { ...stepOf('ROLLBACK'), condition: { type: 'not', cond: { type: 'is_autocommit' } } },
    ]);
    const error = result.step_errors.find((each) => each);
    if (error?.message.includes(`${PUSHES}.id`))
      throw remote.fail(
        'sync-raced',
        `Another push to ${remote.url} came first. This one changed nothing.`,
        'Push again to see where things stand.',
      );
    if (error || !result.step_results[steps.length - 1]) throw remote.refusal(error?.message ?? 'it did not commit');
    return Response.json({
      baton: null,
      base_url: null,
      results: [{ type: 'ok', response: { type: 'batch', result } }],
    });
  }
}
