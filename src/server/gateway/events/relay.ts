// A workspace's log is its outbox: a tenant's event is worked out from what has committed there, so none is lost with
// a node, and no request waits for one.

import { mutex } from '../../../base/mutex.js';
import { isWithin } from '../../../base/paths.js';
import { STILL_OPEN, whyHeldBack } from '../../../channel/output.js';
import { RUN_UNDER_WAY } from '../../../channel/unfinished.js';
import { ANSWER_WITHIN_MS } from '../../../fs/gate/approvals.js';
import { isFile } from '../../../fs/mode.js';
import { CHANNEL } from '../../../fs/policy/policy.js';
import { type AuditEvent, toAuditEvent } from '../../../fs/store/audit-log.js';
import type { Store } from '../../../fs/store/store.js';
import type { AuditRow } from '../../../fs/store/tables.js';
import type { Attr } from '../../../fs/vfs.js';
import type { WorkspaceCore } from '../../../workspace/core.js';
import { storedBelow } from '../../../workspace/stored-files.js';
import { etagOf } from '../etags.js';
import { sha256 } from '../tenants/tokens.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';
import type { EventStore, EventType, NewEvent } from './event-store.js';

const PAGE_ROWS = 1000;
const APPENDED_AT_ONCE = 100;
/** Each gives a file a new version, with another ETag. */
const VERSIONING_OPS = new Set('create write truncate link chmod chown utimes setxattr removexattr'.split(' '));

/** What a file of `output/` waits for before it is finished. */
type Wait = 'close' | 'exit';

interface Waiting {
  /** The event that changed it. */
  readonly seq: number;
  readonly wait: Wait;
}

/** Most of a log is work elsewhere, and needs no closer look. */
const mayMatter = ({ op, path, outcome }: AuditRow): boolean =>
  outcome === 'ok' && op !== 'open' && (!VERSIONING_OPS.has(op) || isWithin(path ?? '', CHANNEL.output));

function announcementOf(event: AuditEvent): [EventType, object] | undefined {
  const { op, path, agent, run, request, asked, reason } = event;
  switch (op) {
    case 'ask': {
      const expiresAt = new Date(Date.parse(event.time) + ANSWER_WITHIN_MS);
      return ['approval.requested', { request, op: asked, path, agent, reason, expiresAt }];
    }
    case 'approve':
    case 'deny':
      // The others follow from an earlier answer for a directory.
      return event.priority === 'high' ? ['approval.answered', { request, op: asked, path, answer: op }] : undefined;
    case 'anomaly':
      return ['anomaly.detected', { kind: event.kind, reason, path, agent }];
    case 'quota-warning': {
      const { prefix, resource, limit } = event;
      return ['quota.warning', { prefix, resource, limit, path, agent }];
    }
    case 'exit':
      return ['run.ended', { run, agent, exitCode: event.exitCode }];
    case 'end':
      return ['task.ended', {}];
    default:
      return undefined;
  }
}

/** Finished is what an extract would take. Nothing for a file that won't be without another write. */
async function stateOf(store: Store, path: string, attr: Attr): Promise<Wait | 'finished' | undefined> {
  if (!isFile(attr)) return undefined;
  const reason = await whyHeldBack(store, path, attr);
  if (reason === STILL_OPEN) return 'close';
  return reason === undefined ? 'finished' : reason === RUN_UNDER_WAY ? 'exit' : undefined;
}

/** Turns one workspace's log into its tenant's events. Several nodes may do so at once. */
export class Relay {
  private readonly exclusively = mutex();
  private readonly waiting = new Map<string, Waiting>();
  private cursor: number | null;
  private saved: number | null;
  private seenCommits: number;

  constructor(
    private readonly record: WorkspaceRecord,
    private readonly core: WorkspaceCore,
    private readonly events: EventStore,
  ) {
    this.cursor = record.relayed;
    this.saved = record.relayed;
    this.seenCommits = core.commits;
  }

  get isBehind(): boolean {
    return this.seenCommits !== this.core.commits;
  }

  /** Whether a file that has been written has yet to be announced. */
  get isWaiting(): boolean {
    return this.waiting.size > 0;
  }

  catchUp(): Promise<void> {
    const { core, events, record } = this;
    return this.exclusively(async () => {
      const commits = core.commits;
      this.cursor ??= await events.beginRelaying(record.key, (await core.read(() => core.store.audit.last())).seq);
      for (let isFull = true; isFull; ) isFull = await this.relayPage(this.cursor);
      this.seenCommits = commits;
    });
  }

  whenIdle(): Promise<void> {
    return this.exclusively(async () => {});
  }

  /** Also stores how far it has come, so that the next to open the workspace need not read the same log. */
  async checkpoint(): Promise<void> {
    await this.catchUp();
    await this.exclusively(async () => {
      if (this.handled(this.cursor as number) !== this.saved) await this.append([], this.cursor as number);
    });
  }

  private async relayPage(after: number): Promise<boolean> {
    const { store } = this.core;
    const { page, found, examined } = await this.core.read(async () => {
      const page = await store.audit.page(after, PAGE_ROWS);
      const events = page.filter(mayMatter).map(toAuditEvent);
      const { found, examined } = await this.examineOutput(events);
      for (const event of events) {
        const [type, data] = announcementOf(event) ?? [];
        if (type && data) found.push(this.eventOf(type, [event.seq, event.time], event.time, data));
      }
      return { page, found, examined };
    });
    const last = page.at(-1)?.seq ?? after;
    // The cursor stays behind the whole page until all of it is stored, and behind whatever still waits.
    for (let start = 0; start < found.length; start += APPENDED_AT_ONCE)
      await this.append(found.slice(start, start + APPENDED_AT_ONCE), after);
    for (const [path, waiting] of examined) waiting ? this.waiting.set(path, waiting) : this.waiting.delete(path);
    this.cursor = last;
    return page.length === PAGE_ROWS;
  }

  /** Looks at the files that these events changed, and at those that may have stopped waiting. */
  private async examineOutput(
    events: readonly AuditEvent[],
  ): Promise<{ found: NewEvent[]; examined: Map<string, Waiting | undefined> }> {
    const { store } = this.core;
    const hasExit = events.some(({ op }) => op === 'exit');
    const changed = new Map<string, number>();
    for (const [path, { seq, wait }] of this.waiting) if (wait === 'close' || hasExit) changed.set(path, seq);
    for (const { op, seq, path, to = path } of events) {
      const top = op === 'restore' ? CHANNEL.output : to;
      if (typeof top !== 'string' || !isWithin(top, CHANNEL.output)) continue;
      const isRecursive = op === 'rename' || op === 'restore';
      if (isRecursive || VERSIONING_OPS.has(op)) changed.set(top, seq);
      if (isRecursive) for (const below of (await storedBelow(store, top)).keys()) changed.set(below, seq);
    }
    // A restore brings back versions that have been announced before, and were no longer the latest.
    const restore = events.findLast(({ op }) => op === 'restore')?.seq;

    const [found, examined] = [[] as NewEvent[], new Map<string, Waiting | undefined>()];
    for (const [path, seq] of changed) {
      const attr = await store.entryAt(path);
      const state = attr && (await stateOf(store, path, attr));
      examined.set(path, state === 'close' || state === 'exit' ? { seq, wait: state } : undefined);
      if (!attr || state !== 'finished') continue;
      const data = { path, size: attr.size, etag: etagOf(attr) };
      found.push(this.eventOf('output.finished', [path, data.etag, restore], new Date().toISOString(), data));
    }
    return { found, examined };
  }

  private eventOf(type: EventType, identity: unknown[], timestamp: string, data: object): NewEvent {
    const { key, id: workspace } = this.record;
    const id = `evt_${sha256(JSON.stringify([key, type, ...identity])).slice(0, 32)}`;
    return { id, type, timestamp, data: { workspace, ...data } };
  }

  private handled(cursor: number): number {
    let last = cursor;
    for (const { seq } of this.waiting.values()) last = Math.min(last, seq - 1);
    return last;
  }

  private async append(found: readonly NewEvent[], cursor: number): Promise<void> {
    // Or a power cut could take back what has been announced.
    await this.core.flush();
    const handled = this.handled(cursor);
    await this.events.append(this.record, found, handled);
    this.saved = handled;
  }
}
