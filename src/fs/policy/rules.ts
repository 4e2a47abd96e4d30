import { Glob } from '../../base/globs.js';
import { ancestorsOf, baseName, isWithin, OUTSIDE, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import type { ReadLimits } from './host-links.js';
import { OPS, type Op, type Rule, type Verdict } from './policy.js';

/** A set of ops, one bit each. */
type Ops = number;

const bitOf = (op: Op): Ops => 1 << OPS.indexOf(op);
const setOf = (ops: readonly Op[] = []): Ops => ops.reduce((set, op) => set | bitOf(op), 0);
const ALL_OPS = setOf(OPS);

/** What the rules say of one path. */
interface Grant {
  /** The longest prefix rule that covers it. */
  readonly area: Rule | undefined;
  /** Granted, outright or with approval. */
  readonly ops: Ops;
  readonly ask: Ops;
  /** A directory here leads to a granted prefix, so it can be crossed. */
  readonly isOnTheWay: boolean;
  /** The globs that match it or a directory above. */
  readonly globs: readonly Rule[];
}

const GRANTS_KEPT = 20_000;
const grantedBy = (rule: Rule | undefined): Ops => setOf(rule?.ops) | setOf(rule?.ask);
const limitsReading = (rule: Rule): boolean => !rule.ops?.includes('read') || !!rule.ask?.includes('read');

type GlobRule = readonly [Rule, Glob];
const matching = (globs: readonly GlobRule[], text: string): Rule[] =>
  globs.filter(([, glob]) => glob.matches(text)).map(([rule]) => rule);

/** A policy's rules, ready to judge canonical paths. The longest prefix wins, and globs only take away. */
export class Rules implements ReadLimits {
  /** Everything is allowed everywhere. */
  readonly isOpen: boolean;
  private readonly prefixes = new Map<string, Rule>();
  private readonly ways = new Set<string>(['/']);
  private readonly nameGlobs: GlobRule[] = [];
  private readonly pathGlobs: GlobRule[] = [];
  private readonly hasGlobs: boolean;
  private readonly readLimiting: readonly Rule[];
  private readonly grants = new Map<string, Grant>();

  constructor(rules: readonly Rule[]) {
    for (const rule of rules) {
      const { prefix, glob } = rule;
      if (prefix !== undefined) this.prefixes.set(prefix, rule);
      if (prefix !== undefined && grantedBy(rule) !== 0) for (const above of ancestorsOf(prefix)) this.ways.add(above);
      if (glob === undefined) continue;
      // A name is cheaper to test than a path, and a glob covers all below its match anyway.
      const name = glob.replace(/^\*\*\/(.+?)(\/\*\*)?$/s, (whole, middle: string) =>
        middle.includes('/') ? whole : middle,
      );
      if (name.includes('/')) this.pathGlobs.push([rule, new Glob(glob)]);
      else this.nameGlobs.push([rule, new Glob(name)]);
    }
    this.hasGlobs = this.nameGlobs.length + this.pathGlobs.length > 0;
    this.readLimiting = rules.filter(limitsReading);
    this.isOpen = this.prefixes.has('/') && rules.every((rule) => setOf(rule.ops) === ALL_OPS && !rule.ask?.length);
  }

  at(path: string): Grant {
    let grant = this.grants.get(path);
    if (!grant) {
      // A rule for `.git` covers the repository that such a file points to.
      grant = isWithin(path, OUTSIDE)
        ? this.at(`/.git${path.slice(OUTSIDE_GIT.length)}`)
        : this.judge(path, path === '/' ? undefined : this.at(parentPath(path)));
      if (this.grants.size >= GRANTS_KEPT) this.grants.clear();
      this.grants.set(path, grant);
    }
    return grant;
  }

  verdict(path: string, op: Op): Verdict {
    const { ops, ask } = this.at(path);
    return !(ops & bitOf(op)) ? 'deny' : ask & bitOf(op) ? 'ask' : 'allow';
  }

  /** Whether something below this directory could be judged otherwise than the directory. */
  variesBelow(path: string): boolean {
    return this.hasGlobs || [...this.prefixes.keys()].some((prefix) => prefix !== path && isWithin(prefix, path));
  }

  mayLimit(path: string): boolean {
    return this.verdict(path, 'read') !== 'allow';
  }

  mayLimitBelow(directory: string): boolean {
    return (
      this.mayLimit(directory) ||
      isWithin(directory, OUTSIDE) ||
      this.readLimiting.some(({ prefix }) => prefix === undefined || isWithin(prefix, directory))
    );
  }

  private judge(path: string, above: Grant | undefined): Grant {
    const own = this.prefixes.get(path);
    const byName = above ? matching(this.nameGlobs, baseName(path)) : [];
    const byPath = above ? matching(this.pathGlobs, path.slice(1)) : [];
    const isWay = this.ways.has(path);
    if (above && !own && !isWay && !above.isOnTheWay && byName.length + byPath.length === 0) return above;
    const area = own ?? above?.area;
    const globs = [...new Set([...(above?.globs ?? []), ...byName, ...byPath])];
    const left = globs.reduce((ops, rule) => ops & grantedBy(rule), ALL_OPS);
    const ask = globs.reduce((ops, rule) => ops | setOf(rule.ask), setOf(area?.ask));
    return { area, globs, ops: grantedBy(area) & left, ask, isOnTheWay: isWay && left !== 0 };
  }
}
