import type { Hashing } from '../../base/hashing.js';
import type { Caller, ProcessInfo } from '../vfs.js';
import { AUDIT, type AuditRow, META } from './tables.js';
import type { Awaitable } from './transactions/driver.js';
import type { Rows } from './transactions/rows.js';
import type { Backlog, Transactor } from './transactions/transactor.js';

export type Outcome = 'ok' | 'denied' | 'quota';
export type Priority = 'normal' | 'high';

export interface NewEvent {
  readonly op: string;
  readonly path?: string | undefined;
  readonly outcome?: Outcome;
  readonly size?: number | undefined;
  readonly sha256?: string | undefined;
  readonly priority?: Priority | undefined;
  readonly detail?: Readonly<Record<string, unknown>> | undefined;
  /** Overrides the caller's, for an event that is recorded after its process has gone. */
  readonly process?: ProcessInfo | undefined;
}

/** One line of the audit log. Some kinds of event have more fields, such as `mode` for an open and `to` for a rename. */
export interface AuditEvent {
  readonly seq: number;
  /** ISO 8601. */
  readonly time: string;
  readonly op: string;
  readonly path: string | null;
  readonly outcome: Outcome;
  readonly agent: string | null;
  readonly session: string | null;
  readonly run: string | null;
  /** The id of the tool call that caused it. */
  readonly call: number | null;
  readonly process: string | null;
  readonly pid: number | null;
  readonly size: number | null;
  readonly sha256: string | null;
  readonly priority: Priority;
  readonly [detail: string]: unknown;
}

const PAGE_EVENTS = 1000;
const MAX_UNCHAINED = 1024;
const HEAD_KEY = 'audit_head';
const START_KEY = 'audit_start';

type Unchained = Omit<AuditRow, 'hash'> & { hash: string };

export type Head = Pick<AuditRow, 'seq' | 'hash'>;

/**
 * The append-only record of a workspace. An event commits with the change that it describes. In a shared transaction it
 * is hashed into the chain only after its call has been answered.
 */
export class AuditLog implements Backlog {
  /** How many events are kept. It is right from a `recount` until rows are next reset. */
  count = 0;
  /** The last event in the chain. It is known whenever some are unchained. */
  private head: Head | undefined;
  private unchained: Unchained[] = [];
  private readonly takeBackLast = (): void => void this.unchained.pop();

  private readonly rows: Rows;
  private headIsSaved = true;

  constructor(
    private readonly transactor: Transactor,
    private readonly hashing: Hashing,
    private readonly session: string,
  ) {
    this.rows = transactor.rows;
    this.rows.onReset(() => {
      if (this.unchained.length === 0) this.head = undefined;
    });
    transactor.backlog = this;
    // Without this, the newest events could be cut off and the chain would still hold.
    transactor.beforeCommit(async () => {
      if (!this.headIsSaved) await this.saveMark(HEAD_KEY, await this.last());
      this.headIsSaved = true;
    });
  }

  get size(): number {
    return this.unchained.length;
  }

  append(
    caller: Caller,
    event: NewEvent,
    process = event.process ?? caller.process?.(),
    priority = event.priority,
  ): Awaitable<void> {
    if (!this.head) return this.loadHead().then(() => this.append(caller, event, process, priority));
    const row = {
      seq: this.head.seq + this.unchained.length + 1,
      time: Date.now(),
      op: event.op,
      path: event.path ?? null,
      outcome: event.outcome ?? 'ok',
      agent: caller.agent ?? null,
      session: this.session,
      run: caller.run ?? null,
      call: caller.call ?? null,
      process: process?.name ?? null,
      pid: process?.pid ?? null,
      size: event.size ?? null,
      sha256: event.sha256 ?? null,
      priority: priority ?? 'normal',
      detail: event.detail ? JSON.stringify(event.detail) : null,
      hash: '',
    };
    this.count++;
    this.headIsSaved = false;
    if (!this.transactor.isGrouped) return this.chain(row);
    this.rows.onUndo(this.takeBackLast);
    if (this.unchained.push(row) >= MAX_UNCHAINED) this.drain();
  }

  drain(count = this.unchained.length): void {
    const { head } = this;
    if (count === 0 || !head) return;
    const taken = this.unchained.splice(0, count);
    this.rows.onUndo(() => {
      this.unchained.unshift(...taken);
      this.head = head;
    });
    for (const row of taken) this.chain(row);
  }

  discard(): void {
    this.unchained = [];
  }

  async last(): Promise<Head> {
    this.drain();
    return this.head ?? (this.headIsSaved ? undefined : await this.newest()) ?? this.mark(HEAD_KEY);
  }

  async recount(): Promise<void> {
    this.count = (await this.last()).seq - (await this.start()).seq;
  }

  page(after: number, limit: number): Promise<AuditRow[]> {
    this.drain();
    return this.rows.scan(AUDIT, { above: after, limit });
  }

  /** Oldest first, each page in a transaction of its own. To `follow` is to wait for more until `signal` aborts. */
  async *pagesAfter(start: number, follow = false, signal?: AbortSignal): AsyncGenerator<AuditRow[]> {
    const { transactor } = this;
    for (let after = start; ; ) {
      const [waits, seen] = [follow && !signal?.aborted, transactor.commits.count];
      const page = await transactor.run('read', () => this.page(after, PAGE_EVENTS));
      if (page.length > 0) yield page;
      after = page.at(-1)?.seq ?? after;
      if (page.length === PAGE_EVENTS) continue;
      if (!waits) return;
      await transactor.commits.after(seen, signal);
    }
  }

  /** The last event that retention has removed: the chain goes on from it. */
  start(): Promise<Head> {
    return this.mark(START_KEY);
  }

  /** Removes events up to and including this one. */
  async pruneThrough(last: Head): Promise<void> {
    await this.rows.deleteRange(AUDIT, { below: last.seq + 1 });
    await this.saveMark(START_KEY, last);
    await this.recount();
  }

  /** For a log whose rows were written directly, as a sync does. */
  async endAt(last: Head): Promise<void> {
    this.head = undefined;
    await this.saveMark(HEAD_KEY, last);
  }

  private chain(row: Unchained): void {
    row.hash = this.chainHash((this.head as Head).hash, row);
    this.rows.insert(AUDIT, row);
    this.head = row;
  }

  private async loadHead(): Promise<void> {
    this.head = await this.last();
  }

  private async newest(): Promise<Head | undefined> {
    return (await this.rows.scan(AUDIT, { descending: true, limit: 1 }))[0];
  }

  private async mark(key: string): Promise<Head> {
    const row = await this.rows.get(META, key);
    return row ? (JSON.parse(row.value) as Head) : (key === HEAD_KEY && (await this.newest())) || { seq: 0, hash: '' };
  }

  private saveMark(key: string, { seq, hash }: Head): Promise<void> {
    return this.rows.put(META, { key, value: JSON.stringify({ seq, hash }) });
  }

  chainHash(previous: string, row: AuditRow): string {
    const { seq, time, op, path, outcome, agent, session, run, process, pid, size, sha256, priority, detail } = row;
    const texts = `${quoted(path)}\0${quoted(agent)}\0${quoted(session)}\0${quoted(run)}\0${quoted(process)}\0${quoted(sha256)}\0${quoted(detail)}`;
    return this.hashing.of(
      `${previous}\0${seq}\0${time}\0${op}\0${outcome}\0${row.call}\0${pid}\0${size}\0${priority}\0${texts}`,
    );
  }
}

/** With its length, so that no text can pass for two fields. UTF-8 has no lone surrogates, so text with any is spelled as JSON. */
const quoted = (text: string | null): string =>
  text === null ? '' : text.isWellFormed() ? `${text.length}:${text}` : JSON.stringify(text);

export function toAuditEvent({ detail, hash: _hash, ...row }: AuditRow): AuditEvent {
  const details = detail === null ? {} : (JSON.parse(detail) as object);
  return { ...row, time: new Date(row.time).toISOString(), ...details } as AuditEvent;
}
