import { invalidArgument } from '../base/errors.js';
import type { AnswerOptions, ApprovalRequest } from '../fs/approval-request.js';
import type { Actor } from '../fs/paths/actor.js';
import { type Explanation, explainPolicy } from '../fs/policy/explain.js';
import type { AuditEvent } from '../fs/store/audit-log.js';
import { latestUndo } from '../fs/store/snapshots/latest-undo.js';
import type { Store } from '../fs/store/store.js';
import type { SnapshotRow } from '../fs/store/tables.js';
import type { Caller } from '../fs/vfs.js';
import type { Difference } from '../review/diff/change.js';
import { CONSISTENT, type Precondition, type WorkspaceCore } from '../workspace/core.js';
import { type EventFilter, type LogVerdict, readEvents, verifyLog } from '../workspace/events.js';
import { type QuotaUse, readQuotaUse } from '../workspace/quota-use.js';
import { type Snapshot, type SnapshotReference, toSnapshot } from '../workspace/snapshot.js';
import { readStatus, type WorkspaceStatus } from '../workspace/status.js';
import { type LogSummary, type SummaryFilter, summarizeEvents } from '../workspace/summary/summary.js';
import { apiOf, type Filesystem, type KvStore, type ToolCalls, type WorkspaceApi } from './workspace-api.js';

/** What an agent gets: everything behind the gate, and no way to the owner's side. */
export interface Agent extends WorkspaceApi {
  readonly name: string;
  /** @internal The changes at or below a path that this agent could find and read by itself. Only on Node. */
  differences?(path: string): Promise<Difference[]>;
}

export function checkAgentName(name: string): void {
  if (typeof name !== 'string' || name === '')
    throw invalidArgument("An agent's name must be a string, and not empty.");
}

/** What an owner can do with a workspace on any runtime. */
export class PortableWorkspace {
  readonly id: string;
  readonly isChannel: boolean;
  readonly fs: Filesystem;
  readonly kv: KvStore;
  readonly tools: ToolCalls;
  /** @internal Hears what a person should know of an agent now, such as a call that waits for approval. */
  onNotice: ((text: string) => void) | undefined;
  /** @internal For front ends that join a check, a change and a record in one transaction. */
  readonly core: WorkspaceCore;
  readonly #agents = new Map<string, Agent>();

  protected constructor(core: WorkspaceCore) {
    this.core = core;
    this.id = core.id;
    this.isChannel = core.isChannel;
    ({ fs: this.fs, kv: this.kv, tools: this.tools } = apiOf(core.actor()));
  }

  agent(name: string): Agent {
    checkAgentName(name);
    let agent = this.#agents.get(name);
    if (!agent) {
      const onNotice = (text: string): void => this.onNotice?.(text);
      agent = this.newAgent(name, this.core.actor({ agent: name, behaviour: this.core.behaviourOf(name), onNotice }));
      this.#agents.set(name, agent);
    }
    return agent;
  }

  /**
   * All that `work` does to files, keys and tool calls takes effect together, or not at all if it rejects.
   * Everybody else waits meanwhile, so it may take 30 s at most.
   */
  transaction<T>(work: (api: WorkspaceApi) => T | Promise<T>): Promise<T> {
    return this.core.transaction((actor) => work(apiOf(actor)));
  }

  /** Captures files, keys and the overlay's state, also during a FUSE run. A snapshot costs the same at any size. */
  async snapshot(name?: string): Promise<Snapshot> {
    return toSnapshot(
      await this.write(({ snapshots }, owner) => snapshots.take(owner, 'manual', { name }), ['no-direct-run']),
    );
  }

  /** @internal A snapshot that `undo` goes back to. Resolves to its number. */
  async snapshotBeforeCall(label: string): Promise<number> {
    return (await this.write(({ snapshots }, owner) => snapshots.take(owner, 'call', { label }), ['no-direct-run'])).id;
  }

  /** Oldest first. */
  async snapshots(): Promise<Snapshot[]> {
    return (await this.core.read(() => this.core.store.snapshots.list())).map(toSnapshot);
  }

  /** Takes a snapshot first, and resolves to that. The log and the tool calls are never rewound. */
  async restore(snapshot: SnapshotReference): Promise<Snapshot> {
    return toSnapshot(
      await this.write(async ({ snapshots }, owner) => {
        const target = await snapshots.findWhole(snapshot);
        const before = await snapshots.restore(owner, target);
        await this.afterRestore(target, before);
        return before;
      }, CONSISTENT),
    );
  }

  /**
   * Takes back the latest prompt, run, snapshotted tool call, update or restore that still stands; with `run`, the latest
   * run and all since. Restoring `redo` brings it back.
   */
  async undo(options: { run?: boolean | undefined } = {}): Promise<{ undone: Snapshot; redo: Snapshot }> {
    const { target, before } = await this.write(async ({ snapshots }, owner) => {
      const undone = await snapshots.undo(owner, options.run);
      await this.afterRestore(undone.target, undone.before);
      return undone;
    }, CONSISTENT);
    return { undone: toSnapshot(target), redo: toSnapshot(before) };
  }

  /** Files and keys as they were, to read. What the workspace had not changed shows as it was pinned, or else as it is today. */
  async at(snapshot: SnapshotReference): Promise<Pick<WorkspaceApi, 'fs' | 'kv'>> {
    const { fs, kv } = apiOf((await this.core.at(snapshot)).reader());
    return { fs, kv };
  }

  /** Which rule decides an op on a path. */
  async explain(path: string, op: string): Promise<Explanation> {
    const { stored, isChannel } = await this.core.accessConfig();
    return explainPolicy(stored.policy, isChannel, path, op);
  }

  /** The calls that wait for an answer, in any process. */
  approvals(): Promise<ApprovalRequest[]> {
    return this.core.gate.approvals.waiting();
  }

  approve(request: string, options?: AnswerOptions): Promise<void> {
    return this.core.gate.approvals.answer(request, 'approve', options);
  }

  deny(request: string, options?: AnswerOptions): Promise<void> {
    return this.core.gate.approvals.answer(request, 'deny', options);
  }

  /** Checks the audit log's hash chain. */
  verifyLog(): Promise<LogVerdict> {
    return verifyLog(this.core.store);
  }

  /** What agents did: prompts, commands, files changed and read, hosts, and what was refused. */
  summarizeLog(filter: SummaryFilter = {}): Promise<LogSummary> {
    return summarizeEvents(this.events({ ...filter, follow: false }));
  }

  /** The audit log, oldest first. */
  events(filter: EventFilter = {}): AsyncIterable<AuditEvent> {
    return readEvents(this.core.store, filter);
  }

  /**
   * Removes these snapshots, or with `'automatic'` all that nobody asked for, except that of an apply which resolved
   * conflicts and, with `keepUndo`, those of the latest undo. `compact` returns their space to the disk.
   */
  async deleteSnapshots(
    which: readonly SnapshotReference[] | 'automatic',
    options: { dryRun?: boolean | undefined; keepUndo?: boolean | undefined } = {},
  ): Promise<Snapshot[]> {
    const removed = await this.write(async (store) => {
      const all = await store.snapshots.list();
      const kept = options.keepUndo ? latestUndo(all) : undefined;
      const chosen = which === 'automatic' ? (await this.prunableSnapshots()).filter(({ id }) => !kept?.has(id)) : [];
      for (const reference of which === 'automatic' ? [] : which)
        chosen.push(await store.snapshots.find(reference, all));
      return options.dryRun ? chosen : this.removeSnapshots(new Set(chosen.map(({ id }) => id)));
    });
    return removed.map(toSnapshot);
  }

  /** @internal */
  quotaUse(): Promise<QuotaUse[]> {
    return readQuotaUse(this.core);
  }

  status(): Promise<WorkspaceStatus> {
    return readStatus(this.core);
  }

  close(): Promise<void> {
    return this.core.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected newAgent(name: string, actor: Actor): Agent {
    return { name, ...apiOf(actor) };
  }

  /** @internal Inside the restore's transaction. */
  protected async afterRestore(_target: SnapshotRow, _before: SnapshotRow): Promise<void> {}

  /** @internal */
  protected async prunableSnapshots(): Promise<SnapshotRow[]> {
    return (await this.core.store.snapshots.list()).filter(({ kind }) => kind !== 'manual');
  }

  /** @internal */
  protected removeSnapshots(ids: ReadonlySet<number>): Promise<SnapshotRow[]> {
    return this.core.store.snapshots.remove(({ id }) => ids.has(id));
  }

  /** @internal */
  protected write<T>(
    work: (store: Store, owner: Caller) => Promise<T>,
    preconditions?: readonly Precondition[],
  ): Promise<T> {
    return this.core.write(() => work(this.core.store, this.core.owner), preconditions);
  }
}
