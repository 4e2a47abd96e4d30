import { isWithin } from '../../base/paths.js';
import type { NewEvent } from '../store/audit-log.js';
import type { Ino } from '../vfs.js';
import type { AccessConfigStore } from './access-config.js';
import { ANYWHERE, type HostLinks, type ReadLimits } from './host-links.js';
import { CHANNEL, type Decide, META_FILE, OPS, type Op, type Verdict } from './policy.js';
import { Denied, MustAsk, type Question, questionKey } from './refusal.js';

const LAYOUT = new Set<string>([...Object.values(CHANNEL), META_FILE]);

/** The call being checked, as the log and an approval request name it. */
export type Attempt = NewEvent & { readonly path: string };

/** Applies the rules, and the embedding program's `decide` callback, to one agent. */
export class PolicyEvaluator {
  /** What the owner has approved for the call in hand. */
  approved: ReadonlySet<string> | undefined;

  /** The paths that the process of the call in hand has made in a channel's `output/`. */
  own: ReadonlySet<string> | undefined;

  constructor(
    private readonly accessConfig: AccessConfigStore,
    private readonly agent: string,
    private readonly decide: Decide | undefined,
    private readonly links?: HostLinks | undefined,
  ) {}

  /** False when nothing could be refused, so that paths need not even be found. */
  get isActive(): boolean {
    const accessConfig = this.accessConfig.current;
    return accessConfig.rules !== undefined || this.decide !== undefined || accessConfig.isChannel;
  }

  get isChannel(): boolean {
    return this.accessConfig.current.isChannel;
  }

  verdict(path: string, op: Op): Verdict {
    const { rules, isChannel } = this.accessConfig.current;
    if (isChannel && op !== 'read' && op !== 'list' && isWithin(path, CHANNEL.meta)) return 'deny';
    let byRules = rules?.verdict(path, op) ?? 'allow';
    if (byRules === 'deny' && this.own?.has(path) && this.isWriteOnlyOutput(path)) byRules = 'allow';
    if (byRules === 'deny' || !this.decide) return byRules;
    const own = this.consult(this.decide, path, op);
    return own === 'allow' ? byRules : own;
  }

  /** Where a process gets the other ops on what it has made. */
  isWriteOnlyOutput(path: string): boolean {
    const { rules, isChannel } = this.accessConfig.current;
    if (!isChannel || !rules || !isWithin(path, CHANNEL.output)) return false;
    return (
      rules.verdict(path, 'read') === 'deny' &&
      rules.verdict(path, 'write') !== 'deny' &&
      rules.verdict(path, 'create') !== 'deny'
    );
  }

  /** Any granted op allows stat. */
  isGranted(path: string): boolean {
    if (this.decide) return OPS.some((op) => this.verdict(path, op) !== 'deny');
    return this.accessConfig.current.rules?.at(path).ops !== 0;
  }

  isOnTheWay(path: string): boolean {
    return path === '/' || (this.accessConfig.current.rules?.at(path).isOnTheWay ?? false);
  }

  /** No policy lets an agent remove or replace a part of the channel's layout. */
  isChannelLayout(path: string): boolean {
    return this.accessConfig.current.isChannel && LAYOUT.has(path);
  }

  isSameArea(a: string, b: string): boolean {
    const { rules } = this.accessConfig.current;
    return rules?.at(a).area === rules?.at(b).area;
  }

  variesBelow(path: string): boolean {
    return this.decide !== undefined || (this.accessConfig.current.rules?.variesBelow(path) ?? false);
  }

  /** False when no file can have a twin that matters, so that none need be looked for. */
  get mindsTwins(): boolean {
    return this.readLimits !== undefined;
  }

  /** A twin is another hard link that the project has to a file. These are the twins that can't be read unasked. */
  async limitedTwinsOf(ino: Ino): Promise<string[]> {
    const limits = this.readLimits;
    return this.limited(limits && (await this.links?.twinsOf(ino, limits)));
  }

  limitedTwinsAt(path: string): string[] {
    const limits = this.readLimits;
    return this.limited(limits && this.links?.twinsAt(path, limits));
  }

  mayHaveTwinsBelow(directory: string): boolean {
    return this.mindsTwins && (this.links?.hasDirectory(directory) ?? false);
  }

  /** The fast path: true if every op is allowed, so that the caller need not build an `Attempt`. */
  allowsOutright(path: string | undefined, ops: readonly Op[]): boolean {
    return path !== undefined && ops.every((op) => this.verdict(path, op) === 'allow');
  }

  /** Nobody is asked about a call that would be refused anyway, and one yes covers the whole call. */
  require(attempt: Attempt, needs: Iterable<readonly [path: string, op: Op]>): void {
    let asked: Op | undefined;
    for (const [path, op] of needs) {
      const verdict = this.verdict(path, op);
      if (verdict === 'deny') throw this.denial(attempt, `${op} is not granted on ${path}`);
      if (verdict === 'ask') asked ??= op;
    }
    if (!asked) return;
    const target = attempt.detail?.to ?? attempt.detail?.target;
    const isTwoSided = attempt.op === 'rename' || attempt.op === 'link';
    const question: Question = isTwoSided
      ? { op: attempt.op, path: attempt.path, reason: `with ${target}, which needs ${asked}` }
      : { op: asked, path: attempt.path };
    if (!this.approved?.has(questionKey(question))) throw new MustAsk(question);
  }

  denial(attempt: Attempt, reason: string): Denied {
    return new Denied({ ...attempt, detail: { ...attempt.detail, reason } });
  }

  private get readLimits(): ReadLimits | undefined {
    if (!this.links) return undefined;
    if (this.decide) return ANYWHERE;
    const { rules } = this.accessConfig.current;
    return rules?.mayLimitBelow('/') ? rules : undefined;
  }

  private limited(paths: readonly string[] = []): string[] {
    return paths.filter((path) => this.verdict(path, 'read') !== 'allow');
  }

  /** Anything but a clear yes or ask is a no. */
  private consult(decide: Decide, path: string, op: Op): Verdict {
    try {
      const verdict = decide({ path, op, agent: this.agent });
      return verdict === 'allow' || verdict === 'ask' ? verdict : 'deny';
    } catch {
      return 'deny';
    }
  }
}
