// A stand-in for a Turso database: Hrana 3 over HTTP with JSON (libSQL's docs/HRANA_3_SPEC.md), on real SQLite.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { connectSqlite } from '../../src/storage/sqlite/library.js';
import { temporaryDirectory } from './temporary.js';

export const TOKEN = 'right-token';
/** libSQL's default for the answer to a pipeline. */
const MAX_RESPONSE_BYTES = 10e6;

function fromWire({ type, value, base64 }) {
  if (type === 'blob') return Buffer.from(base64, 'base64');
  return type === 'integer' ? BigInt(value) : (value ?? null);
}

function toWire(value) {
  if (value === null) return { type: 'null' };
  if (typeof value === 'bigint') return { type: 'integer', value: String(value) };
  if (value instanceof Uint8Array) return { type: 'blob', base64: value.toString('base64').replace(/=+$/, '') };
  return { type: typeof value === 'number' ? 'float' : 'text', value };
}

const toError = ({ message, code }) => ({ message, code });

const columnsOf = (statement) => statement.columns().map(({ name, type }) => ({ name, decltype: type }));

/** The clients read only the columns. */
const describe = (statement) => ({
  params: [],
  cols: statement.reader ? columnsOf(statement) : [],
  is_readonly: statement.readonly,
});

function execute(database, { sql, args = [], named_args: named = [] }) {
  const statement = database.prepare(sql).safeIntegers();
  const byName = Object.fromEntries(named.map(({ name, value }) => [name, fromWire(value)]));
  const values = named.length > 0 ? [byName] : args.map(fromWire);
  if (statement.reader) {
    const cols = columnsOf(statement);
    const rows = statement
      .raw()
      .all(...values)
      .map((row) => row.map(toWire));
    return { cols, rows, affected_row_count: 0, last_insert_rowid: null };
  }
  const { changes, lastInsertRowid } = statement.run(...values);
  return { cols: [], rows: [], affected_row_count: changes, last_insert_rowid: String(lastInsertRowid) };
}

function batch(database, { steps }) {
  const [results, errors] = [steps.map(() => null), steps.map(() => null)];
  const holds = ({ type, step, cond, conds }) =>
    ({
      ok: () => results[step] !== null,
      error: () => errors[step] !== null,
      not: () => !holds(cond),
      and: () => conds.every(holds),
      or: () => conds.some(holds),
      is_autocommit: () => !database.inTransaction,
    })[type]();
  for (const [i, { condition, stmt }] of steps.entries()) {
    try {
      if (!condition || holds(condition)) results[i] = execute(database, stmt);
    } catch (error) {
      errors[i] = toError(error);
    }
  }
  return { step_results: results, step_errors: errors };
}

function streamResult(database, request) {
  try {
    const fields = {
      close: () => void database.close(),
      execute: () => ({ result: execute(database, request.stmt) }),
      batch: () => ({ result: batch(database, request.batch) }),
      describe: () => ({ result: describe(database.prepare(request.sql)) }),
      sequence: () => void database.exec(request.sql),
      get_autocommit: () => ({ is_autocommit: !database.inTransaction }),
    }[request.type]();
    return { type: 'ok', response: { type: request.type, ...fields } };
  } catch (error) {
    return { type: 'error', error: toError(error) };
  }
}

function cursorEntries({ step_results: results, step_errors: errors }) {
  return results.flatMap((result, step) => {
    if (!result) return errors[step] ? [{ type: 'step_error', step, error: errors[step] }] : [];
    const { cols, rows, ...end } = result;
    return [
      { type: 'step_begin', step, cols },
      ...rows.map((row) => ({ type: 'row', row })),
      { type: 'step_end', ...end },
    ];
  });
}

/**
 * `fault` is asked about each request. It can have the socket cut `before` or `after` the request is carried out,
 * the stream `expire` first, or the answer `end` the stream with a null baton.
 */
export async function startHranaServer() {
  const path = join(temporaryDirectory(), 'remote.db');
  const database = connectSqlite(path, {});
  database.pragma('journal_mode = WAL');
  const streams = new Map();
  const expire = (baton) => {
    streams.get(baton)?.close();
    streams.delete(baton);
  };
  const state = { path, database, streams, url: '', requests: 0, maxPages: 2 ** 30, fault: (_body) => undefined };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const refuse = (status, message, code) => response.writeHead(status).end(JSON.stringify({ message, code }));
    if (body.requests?.[0].type !== 'close') state.requests++;
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return refuse(401, 'Unauthorized: the JWT is invalid');
    const fault = state.fault(body);
    // A real server ends an abandoned stream after some seconds.
    const cut = (baton) => {
      response.destroy();
      setTimeout(expire, 30, baton);
    };
    if (fault === 'before') return cut(body.baton);
    if (fault === 'expire') expire(body.baton);
    const stream = body.baton ? streams.get(body.baton) : connectSqlite(path, { timeout: 0 });
    if (!stream) return refuse(400, 'The stream has expired due to inactivity', 'STREAM_EXPIRED');
    streams.delete(body.baton);
    if (!body.baton) stream.exec(`PRAGMA synchronous = OFF; PRAGMA max_page_count = ${state.maxPages}`);
    const results = body.requests?.map((each) => streamResult(stream, each));
    const entries = body.batch ? cursorEntries(batch(stream, body.batch)) : [];
    if (fault === 'end') stream.close();
    const baton = stream.open ? randomUUID() : null;
    if (baton) streams.set(baton, stream);
    if (fault === 'after') return cut(baton);
    const text = [{ baton, base_url: null, results }, ...entries].map((line) => `${JSON.stringify(line)}\n`).join('');
    if (results && text.length > MAX_RESPONSE_BYTES) return refuse(400, 'Response is too large', 'RESPONSE_TOO_LARGE');
    response.end(text);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
    for (const baton of streams.keys()) expire(baton);
    database.close();
  });
  state.url = `http://127.0.0.1:${server.address().port}`;
  return state;
}
