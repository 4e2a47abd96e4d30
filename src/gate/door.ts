import type { NewEvent } from '../store/audit-log.js';
import { QuotaExceeded } from '../store/usage.js';
import { isDirectory } from '../vfs/mode.js';
import { ancestorsOf, parentPath } from '../vfs/paths.js';
import type { Attr, Caller, Ino, Invalidation, TransactionMode, Vfs, Volume } from '../vfs/vfs.js';
import { Audited } from './audited.js';
import type { Anomaly, Behaviour } from './behaviour.js';
import { duringDirectRun } from './direct-run-guard.js';
import type { Gate } from './gate.js';
import { Judge } from './judge.js';
import { Limited } from './limited.js';
import { MetaFile } from './meta-file.js';
import { type Op, underWorkspace, type Verdict } from './policy.js';
import { Recorder } from './recorder.js';
import { Denied, logIsFull, MustAsk, type Question, questionKey } from './refusal.js';
import { refusing } from './refusing.js';
import { Ruled } from './ruled.js';
import type { Terms } from './terms.js';

export interface DoorOptions {
  /** Without one, this is the owner's door: no rules apply. */
  readonly agent?: string | undefined;
  /** This door gathers a direct run, and is the only one that can change files until that is done. */
  readonly isGathering?: boolean | undefined;
  /** Its clients keep what isn't committed, and send it again if it is lost. */
  readonly resendsLostWrites?: boolean | undefined;
  readonly behaviour?: Behaviour | undefined;
  /** Hears of what a person should know now: a waiting request, a soft limit, an anomaly. */
  readonly onNotice?: ((text: string) => void) | undefined;
}

/** One way into a workspace. Each mount has its own, so that it hears of everyone's changes but its own. */
export class Door implements Volume {
  readonly recorder: Recorder;
  private readonly judge: Judge | undefined;
  /** The layers in use depend on the terms, so that a workspace pays only for those that it has. */
  private readonly open: Vfs;
  private guarded: { terms: Terms; vfs: Vfs } | undefined;
  /** Set while an anomaly awaits the owner's answer. */
  private pause: Question | undefined;
  private pauseAnswer: Promise<string | undefined> | undefined;
  private ban: string | undefined;
  private readonly earlierLoss: Error | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly options: DoorOptions,
  ) {
    const { store, terms, backing } = gate;
    this.recorder = new Recorder(store, terms, options.behaviour, (anomaly) => this.flagged(anomaly));
    this.judge = options.agent === undefined ? undefined : new Judge(terms, options.agent, gate.options.decide);
    this.earlierLoss = store.transactor.latestLoss;
    this.open = new Audited(backing.vfs, store, this.recorder, gate.digests);
  }

  get reportsAllChanges(): boolean {
    return this.gate.backing.reportsAllChanges;
  }

  async transact<T>(caller: Caller, mode: TransactionMode, work: (vfs: Vfs) => Promise<T>): Promise<T> {
    const { store, terms } = this.gate;
    for (let approved: Set<string> | undefined; ; ) {
      // A mount's call does one thing, so a failed one has read nothing.
      const reads: NewEvent[] | undefined = this.judge && mode === 'write' ? [] : undefined;
      const attempt = async (): Promise<T> => {
        this.recorder.reads = reads;
        if (terms.isStale) await terms.refresh();
        if (this.judge) this.judge.approved = approved;
        const result = await work(mode === 'grouped-write' && this.loss ? this.afterLoss() : this.currentVfs());
        if (store.usage.warnings.length > 0) await this.recordWarnings(caller);
        return result;
      };
      try {
        return await store.transactor.run(mode, attempt, this);
      } catch (error) {
        if (reads?.length && !(error instanceof MustAsk)) await this.recordAgain(caller, reads);
        if (!(error instanceof MustAsk)) throw await this.recorded(caller, mode, error);
        const { question } = error;
        const reason = await (question === this.pause ? this.resume(caller, question) : this.ask(caller, question));
        if (reason)
          throw await this.recorded(
            caller,
            mode,
            new Denied({ op: question.op, path: question.path, detail: { reason } }),
          );
        approved = new Set(approved).add(questionKey(question));
      }
    }
  }

  /** For work that doesn't go through the Vfs, such as keys. Only inside `transact`. */
  admit(): void {
    const refusal = this.refusal();
    if (refusal) throw refusal;
  }

  /** Whether the rules let this door's agent know of a path. Only inside `transact`. */
  mayKnow(path: string): boolean {
    const { judge } = this;
    const parent = parentPath(path);
    return (
      !judge ||
      (judge.isGranted(path) && (judge.verdict(parent, 'list') === 'allow' || !judge.isSameArea(parent, path)))
    );
  }

  /** Whether the agent could find a path by listing, and read it unasked under all of `names`. Only inside `transact`. */
  mayBrowse(path: string, names: readonly string[]): boolean {
    const { judge } = this;
    if (!judge) return true;
    const parent = parentPath(path);
    const isListed =
      judge.verdict(parent, 'list') === 'allow' || (judge.isOnTheWay(parent) && !judge.isSameArea(path, parent));
    const isReached = [...ancestorsOf(path)].every((above) => judge.isGranted(above) || judge.isOnTheWay(above));
    return isListed && isReached && [path, ...names].every((name) => judge.verdict(name, 'read') === 'allow');
  }

  /** The strictest of what the rules say to an op under an inode's names. Only inside `transact`. */
  async verdict(ino: Ino, op: Op): Promise<Verdict> {
    const { judge } = this;
    if (!judge?.isActive) return 'allow';
    const verdicts = (await this.gate.backing.vfs.paths(ino)).map((path) => judge.verdict(path, op));
    return verdicts.includes('deny') ? 'deny' : verdicts.includes('ask') ? 'ask' : 'allow';
  }

  /** Refuses an inode that a lookup would now refuse, for clients that keep inodes for good. Only inside `transact`. */
  async requireGranted(attr: Attr): Promise<void> {
    const { judge } = this;
    if (!judge?.isActive) return;
    const paths = await this.gate.backing.vfs.paths(attr.ino);
    if (!paths.some((path) => judge.isGranted(path) || (isDirectory(attr) && judge.isOnTheWay(path))))
      throw judge.denial({ op: 'lookup', path: paths[0] ?? '/' }, 'no op is granted here');
  }

  async sync(): Promise<void> {
    await this.gate.store.transactor.sync();
    if (this.loss) throw this.loss;
  }

  watch(listener: (change: Invalidation) => void): () => void {
    const stops = [this.gate.backing.watch(listener), this.gate.store.transactor.watch(listener, this)];
    return () => {
      for (const stop of stops) stop();
    };
  }

  forget(ino: Ino): void {
    this.gate.backing.forget(ino);
  }

  private get loss(): Error | undefined {
    const { latestLoss } = this.gate.store.transactor;
    return latestLoss === this.earlierLoss || this.options.resendsLostWrites ? undefined : latestLoss;
  }

  /** Programs were told of changes that are gone. What they built on those would make a tree that never was. */
  private afterLoss(): Vfs {
    return refusing(this.currentVfs(), () => this.loss as Error);
  }

  private currentVfs(): Vfs {
    const { isChannel, stored } = this.gate.terms.current;
    const vfs = isChannel || stored.policy || this.judge?.isActive ? this.guardedVfs() : this.open;
    const refusal = this.refusal();
    if (refusal) return refusing(vfs, () => refusal);
    return stored.hasDirectRun && !this.options.isGathering ? duringDirectRun(vfs, this.gate.store.id) : vfs;
  }

  private guardedVfs(): Vfs {
    const { store, terms, backing, options, openFiles, digests } = this.gate;
    if (this.guarded?.terms === terms.current) return this.guarded.vfs;
    let vfs = terms.current.isChannel ? new MetaFile(backing.vfs, store, terms, options.endpoint) : backing.vfs;
    if (this.judge) vfs = new Ruled(new Limited(vfs, store, terms, openFiles), this.judge, store.tree.entries);
    this.guarded = { terms: terms.current, vfs: new Audited(vfs, store, this.recorder, digests) };
    return this.guarded.vfs;
  }

  private refusal(): Error | undefined {
    if (!this.judge) return undefined;
    const { logEvents = Infinity } = this.gate.terms.current.policy;
    // Not logged, unlike every other refusal.
    if (this.gate.store.audit.count >= logEvents) return logIsFull(logEvents);
    const reason = this.ban ?? this.gate.terms.current.closure;
    if (reason) return new Denied({ op: 'access', detail: { reason } }, reason);
    return this.pause && new MustAsk(this.pause);
  }

  private flagged({ path, reason }: Anomaly): void {
    this.options.onNotice?.(`Unusual for ${this.options.agent}: ${reason}.`);
    if (this.gate.terms.current.policy.anomalies === 'ask') this.pause = { op: 'continue', path, reason };
  }

  private ask(caller: Caller, question: Question): Promise<string | undefined> {
    return this.gate.approvals.ask(caller, question, ({ id, agent, op, path }) => {
      const wish = op === 'continue' ? 'is paused' : `asks to ${op} ${path}`;
      this.options.onNotice?.(`${agent} ${wish}. Within 60 s: sluice approve ${id}, or sluice deny ${id}`);
    });
  }

  /** All of the agent's calls wait for one answer. */
  private resume(caller: Caller, question: Question): Promise<string | undefined> {
    this.pauseAnswer ??= this.ask(caller, question)
      .then((reason) => {
        if (reason) this.ban = `the agent was paused, and ${reason}`;
        else if (this.options.behaviour) this.options.behaviour.isSuspect = false;
        if (this.pause === question) this.pause = undefined;
        return reason;
      })
      .finally(() => {
        this.pauseAnswer = undefined;
      });
    return this.pauseAnswer;
  }

  /** Logs a refusal, whose own transaction has been taken back, and resolves to the error. */
  private async recorded(caller: Caller, mode: TransactionMode, error: unknown): Promise<unknown> {
    let event: NewEvent;
    if (error instanceof Denied) {
      event = { ...error.event, outcome: 'denied' };
    } else if (error instanceof QuotaExceeded) {
      const { path, op = 'write', ...detail } = error.notice;
      event = { op, path, outcome: 'quota', detail };
    } else {
      return error;
    }
    const logMode = mode.startsWith('grouped') ? 'grouped-write' : 'write';
    await this.gate.store.transactor.run(logMode, () => this.recorder.record(caller, event), this);
    return error;
  }

  private recordAgain(caller: Caller, reads: readonly NewEvent[]): Promise<void> {
    const { transactor, audit } = this.gate.store;
    return transactor.run(
      'write',
      async () => {
        for (const event of reads) await audit.append(caller, event);
      },
      this,
    );
  }

  private async recordWarnings(caller: Caller): Promise<void> {
    for (const { path, ...detail } of this.gate.store.usage.warnings.splice(0)) {
      await this.recorder.record(caller, { op: 'quota-warning', path, detail });
      this.options.onNotice?.(
        `${underWorkspace(detail.prefix)} is nearing its quota of ${detail.limit} ${detail.resource}.`,
      );
    }
  }
}
