import { ancestorsOf, parentPath } from '../../base/paths.js';
import { isDirectory } from '../mode.js';
import type { AccessConfig } from '../policy/access-config.js';
import { type Op, underWorkspace, type Verdict } from '../policy/policy.js';
import { PolicyEvaluator } from '../policy/policy-evaluator.js';
import { Denied, logIsFull, MustAsk, type Question, questionKey } from '../policy/refusal.js';
import type { NewEvent } from '../store/audit-log.js';
import { MustPrepare } from '../store/transactions/long-work.js';
import { QuotaExceeded } from '../store/usage.js';
import type { Attr, Caller, Ino, Invalidation, TransactionMode, Vfs, Volume } from '../vfs.js';
import { AuditVfs } from './audit-vfs.js';
import type { Anomaly, Behaviour } from './behaviour.js';
import { duringDirectRun } from './direct-run-guard.js';
import type { Gate } from './gate.js';
import { MetaFile } from './meta-file.js';
import { OpenFileLimitVfs } from './open-file-limit-vfs.js';
import { OutputVfs } from './output-vfs.js';
import { describeShortListing } from './own-output.js';
import { PolicyVfs } from './policy-vfs.js';
import { Preparing } from './preparing.js';
import { Recorder } from './recorder.js';
import { refusing } from './refusing.js';

export interface VolumeOptions {
  /** Without an agent, this is the owner's volume: no rules apply. */
  readonly agent?: string | undefined;
  /** This volume imports a direct run, and is the only one that can change files until that is done. */
  readonly isImporting?: boolean | undefined;
  /** The front end's clients keep uncommitted writes, and send them again if they are lost, as NFS clients do. */
  readonly resendsLostWrites?: boolean | undefined;
  readonly behaviour?: Behaviour | undefined;
  /** Hears of what a person should know now: a waiting request, a soft limit, an anomaly. */
  readonly onNotice?: ((text: string) => void) | undefined;
}

/**
 * A workspace as one agent, or the owner, reaches it. Each mount has its own, so that it hears of everyone's changes
 * but its own. The methods that ask the policy, from `admit` to `requireGranted`, are only for inside `transact`.
 */
export class GatedVolume implements Volume {
  readonly recorder: Recorder;
  private readonly evaluator: PolicyEvaluator | undefined;
  /** The layers that suffice without a policy: only the audit. `guarded` adds those that check and limit calls. */
  private readonly open: Vfs;
  private guarded: { accessConfig: AccessConfig; vfs: Vfs } | undefined;
  private marked: { inner: Vfs; vfs: Vfs } | undefined;
  /** Set while an anomaly awaits the owner's answer. */
  private pause: Question | undefined;
  private pauseAnswer: Promise<string | undefined> | undefined;
  private hasListedShort = false;
  private ban: string | undefined;
  private readonly earlierLoss: Error | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly options: VolumeOptions,
  ) {
    const { store, accessConfig, backing } = gate;
    this.recorder = new Recorder(store, accessConfig, options.behaviour, (anomaly) => this.flagged(anomaly));
    this.evaluator =
      options.agent === undefined
        ? undefined
        : new PolicyEvaluator(accessConfig, options.agent, gate.options.decide, gate.links);
    this.earlierLoss = store.transactor.latestLoss;
    this.open = new AuditVfs(backing.vfs, store, this.recorder, gate.digests);
  }

  get reportsAllChanges(): boolean {
    return this.gate.backing.reportsAllChanges;
  }

  get tellsProcessesApart(): boolean {
    return this.evaluator !== undefined && this.gate.accessConfig.current.isChannel;
  }

  async transact<T>(caller: Caller, mode: TransactionMode, work: (vfs: Vfs) => Promise<T>): Promise<T> {
    const { store, accessConfig } = this.gate;
    let preparing: Preparing | undefined;
    for (let approved: Set<string> | undefined; ; ) {
      // Reads to log again if this call fails. A mount's call does one thing, so a failed one has read nothing.
      const reads: NewEvent[] | undefined = this.evaluator && mode === 'write' ? [] : undefined;
      let refusedOp: string | undefined;
      const attempt = async (): Promise<T> => {
        this.recorder.attempted = undefined;
        this.recorder.reads = reads;
        store.transactor.mayPrepare = mode === 'grouped-write' && preparing?.mayGoOn !== false;
        if (accessConfig.isStale) await accessConfig.refresh();
        if (this.evaluator) this.evaluator.approved = approved;
        const vfs = mode === 'grouped-write' && this.loss ? this.afterLoss() : this.currentVfs();
        let result: T;
        try {
          // Outermost, so that it hears of every refusal.
          result = await work(this.tellsProcessesApart ? this.marking(vfs) : vfs);
        } catch (error) {
          if (error instanceof QuotaExceeded) refusedOp = this.recorder.attempted;
          throw error;
        }
        if (store.usage.warnings.length > 0) await this.recordWarnings(caller);
        return result;
      };
      try {
        const result = await store.transactor.run(mode, attempt, this);
        if (preparing) await preparing.finish();
        return result;
      } catch (thrown) {
        let error = thrown;
        if (error instanceof MustPrepare && preparing?.mayGoOn !== false) {
          preparing ??= new Preparing(store.transactor, caller, this);
          error = await preparing.prepare(error).catch((failure: unknown) => failure);
          if (error === undefined) continue;
        }
        await preparing?.finish();
        if (reads?.length && !(error instanceof MustAsk)) await this.recordAgain(caller, reads);
        if (!(error instanceof MustAsk)) throw await this.recorded(caller, mode, error, refusedOp);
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

  /** Throws if the agent is shut out or paused. For work that doesn't go through the Vfs, such as keys. */
  admit(): void {
    const refusal = this.refusal();
    if (refusal) throw refusal;
  }

  /** Whether the rules let this volume's agent know of a path. */
  mayKnow(path: string): boolean {
    const { evaluator } = this;
    const parent = parentPath(path);
    return (
      !evaluator ||
      (evaluator.isGranted(path) &&
        (evaluator.verdict(parent, 'list') === 'allow' || !evaluator.isSameArea(parent, path)))
    );
  }

  /** Whether the agent could find a path by listing, and read it unasked under all of `names`. */
  mayBrowse(path: string, names: readonly string[]): boolean {
    const { evaluator } = this;
    if (!evaluator) return true;
    const parent = parentPath(path);
    const isListed =
      evaluator.verdict(parent, 'list') === 'allow' ||
      (evaluator.isOnTheWay(parent) && !evaluator.isSameArea(path, parent));
    const isReached = [...ancestorsOf(path)].every(
      (above) => evaluator.isGranted(above) || evaluator.isOnTheWay(above),
    );
    const isReadable = [path, ...names].every((name) => evaluator.verdict(name, 'read') === 'allow');
    return isListed && isReached && isReadable && evaluator.limitedTwinsAt(path).length === 0;
  }

  /** The strictest of what the rules say to an op under an inode's names. */
  async verdict(ino: Ino, op: Op): Promise<Verdict> {
    const { evaluator } = this;
    if (!evaluator?.isActive) return 'allow';
    const verdicts = (await this.gate.backing.vfs.paths(ino)).map((path) => evaluator.verdict(path, op));
    for (const twin of await evaluator.limitedTwinsOf(ino)) verdicts.push(evaluator.verdict(twin, 'read'));
    return verdicts.includes('deny') ? 'deny' : verdicts.includes('ask') ? 'ask' : 'allow';
  }

  /** Refuses an inode that a lookup would now refuse, for clients that keep inodes for good. */
  async requireGranted(attr: Attr): Promise<void> {
    const { evaluator } = this;
    if (!evaluator?.isActive) return;
    const paths = await this.gate.backing.vfs.paths(attr.ino);
    if (!paths.some((path) => evaluator.isGranted(path) || (isDirectory(attr) && evaluator.isOnTheWay(path))))
      throw evaluator.denial({ op: 'lookup', path: paths[0] ?? '/' }, 'no op is granted here');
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

  catchUp(): Promise<void> | undefined {
    return this.gate.store.transactor.catchUp();
  }

  private get loss(): Error | undefined {
    const { latestLoss } = this.gate.store.transactor;
    return latestLoss === this.earlierLoss || this.options.resendsLostWrites ? undefined : latestLoss;
  }

  /**
   * A commit failed after programs were told that their changes were made. Further changes could depend on the lost
   * ones, so they are refused.
   */
  private afterLoss(): Vfs {
    return refusing(this.currentVfs(), () => this.loss as Error);
  }

  private currentVfs(): Vfs {
    const { isChannel, stored } = this.gate.accessConfig.current;
    const vfs = isChannel || stored.policy || this.evaluator?.isActive ? this.guardedVfs() : this.open;
    const refusal = this.refusal();
    if (refusal) return refusing(vfs, () => refusal);
    return stored.hasDirectRun && !this.options.isImporting ? duringDirectRun(vfs, this.gate.store.id) : vfs;
  }

  private marking(inner: Vfs): Vfs {
    if (this.marked?.inner !== inner) this.marked = { inner, vfs: new OutputVfs(inner, this.gate.store) };
    return this.marked.vfs;
  }

  private guardedVfs(): Vfs {
    const { store, accessConfig, backing, options, openFiles, digests } = this.gate;
    if (this.guarded?.accessConfig === accessConfig.current) return this.guarded.vfs;
    let vfs = accessConfig.current.isChannel
      ? new MetaFile(backing.vfs, store, accessConfig, options.endpoint)
      : backing.vfs;
    if (this.evaluator)
      vfs = new PolicyVfs(new OpenFileLimitVfs(vfs, store, accessConfig, openFiles), this.evaluator, store, (path) =>
        this.listedShort(path),
      );
    this.guarded = { accessConfig: accessConfig.current, vfs: new AuditVfs(vfs, store, this.recorder, digests) };
    return this.guarded.vfs;
  }

  private refusal(): Error | undefined {
    if (!this.evaluator) return undefined;
    const { logEvents = Infinity } = this.gate.accessConfig.current.policy;
    // Not logged, unlike every other refusal.
    if (this.gate.store.audit.count >= logEvents) return logIsFull(logEvents);
    const reason = this.ban ?? this.gate.accessConfig.current.closure;
    if (reason) return new Denied({ op: 'access', detail: { reason } }, reason);
    return this.pause && new MustAsk(this.pause);
  }

  /** Once, since a program that packs the directory would otherwise miss files without a sign. */
  private listedShort(path: string): void {
    if (this.hasListedShort) return;
    this.hasListedShort = true;
    this.options.onNotice?.(describeShortListing(path));
  }

  private flagged({ path, reason }: Anomaly): void {
    this.options.onNotice?.(`Unusual for ${this.options.agent}: ${reason}.`);
    if (this.gate.accessConfig.current.policy.anomalies === 'ask') this.pause = { op: 'continue', path, reason };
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

  /** Logs a refusal in a new transaction, since the refused one was rolled back. Resolves to the error. */
  private async recorded(caller: Caller, mode: TransactionMode, error: unknown, attempted = 'write'): Promise<unknown> {
    let event: NewEvent;
    if (error instanceof Denied) {
      event = { ...error.event, outcome: 'denied' };
    } else if (error instanceof QuotaExceeded) {
      const { path, op = attempted, ...detail } = error.notice;
      event = { op, path, outcome: 'quota', detail };
    } else {
      return error;
    }
    const logMode = mode.startsWith('grouped') ? 'grouped-write' : 'write';
    await this.gate.store.transactor.run(logMode, async () => this.recorder.record(caller, event), this);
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
