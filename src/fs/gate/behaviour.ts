import { regeneratedTreeOf } from '../../base/tool-trees.js';
import { CHANNEL } from '../policy/policy.js';
import type { NewEvent } from '../store/audit-log.js';
import type { ProcessInfo } from '../vfs.js';

/** What an agent has been seen to do in its earlier runs. */
export interface Baseline {
  readonly runs: number;
  /** The most in one run. */
  readonly deletions: number;
  /** The most within one window. */
  readonly denials: number;
  /** Where it has written: a project's delicate places, or else top-level directories, with `/` for the files beside them. */
  readonly places: readonly string[];
}

export interface Anomaly {
  readonly kind: 'mass-deletion' | 'denial-burst' | 'unusual-place';
  readonly path: string;
  readonly reason: string;
}

export interface Counts {
  readonly deletions: number;
  readonly recentDenials: readonly number[];
  readonly probes: readonly string[];
}

export const NO_BASELINE: Baseline = { runs: 0, deletions: 0, denials: 0, places: [] };

const MIN_DELETIONS = 100;
const MIN_DENIALS = 20;
const DENIAL_WINDOW_MS = 10_000;
const TIMES_USUAL = 3;
const RUNS_TO_LEARN_PLACES = 3;
const MAX_PLACES = 1000;
const WRITING_OPS = new Set(['create', 'write', 'mkdir', 'symlink', 'link', 'truncate', 'rename', 'chmod']);
const GIT_PROCESS = /^git(-|$)/;
/** The places in a project that say what git or CI runs, or that hold keys. Work may go anywhere else. */
const DELICATE_PLACE =
  /^\/(\.github|\.circleci|\.buildkite|\.ssh|\.aws|\.gnupg|\.kube)(?=\/)|^\/\.gitlab-ci\.yml$|^.*?\/\.git\/hooks(?=\/(?!.*\.sample$))/s;

/** Watches one run of an agent for what is unlike its earlier ones. It is a heuristic, never a guard. */
export class Behaviour {
  /** Flagged and not yet approved. Such a run is not learnt from. */
  isSuspect = false;
  private deletions = 0;
  private mostDenials = 0;
  private recentDenials: number[] = [];
  private readonly places: Set<string>;
  private probes = new Set<string>();
  private readonly flagged = new Set<string>();

  constructor(
    private readonly baseline: Baseline,
    private readonly hasProject: boolean,
    /** Whether other processes count the same agent's calls. */
    readonly isShared = false,
  ) {
    this.places = new Set(baseline.places);
    // Results are what a channel is for, even if earlier runs had none.
    if (!hasProject) this.places.add(CHANNEL.output);
  }

  get counts(): Counts {
    return { deletions: this.deletions, recentDenials: this.recentDenials, probes: [...this.probes] };
  }

  set counts({ deletions, recentDenials, probes }: Counts) {
    [this.deletions, this.recentDenials, this.probes] = [deletions, [...recentDenials], new Set(probes)];
  }

  /** `isOwnFile` says that this very run made the file. Each kind of anomaly is reported once. */
  observe(event: NewEvent, process: ProcessInfo | undefined, isOwnFile: boolean): Anomaly | undefined {
    const path = (event.detail?.to as string | undefined) ?? event.path ?? '/';
    if (event.outcome === 'denied') return this.isRepeatedProbe(event.op, path) ? undefined : this.denied(path);
    const deletes = event.op === 'delete' && !isOwnFile;
    // A checkout deletes and writes anywhere.
    if (event.outcome === 'quota' || !(deletes || WRITING_OPS.has(event.op)) || GIT_PROCESS.test(process?.name ?? ''))
      return undefined;
    if (!deletes) return this.wrote(path);
    if (regeneratedTreeOf(path) || ++this.deletions <= Math.max(MIN_DELETIONS, TIMES_USUAL * this.baseline.deletions))
      return undefined;
    return this.flag('mass-deletion', path, `${this.deletions} files deleted that this run did not make`);
  }

  learnt(): Baseline {
    const { runs, deletions, denials } = this.baseline;
    return {
      runs: runs + 1,
      deletions: Math.max(deletions, this.deletions),
      denials: Math.max(denials, this.mostDenials),
      places: [...this.places],
    };
  }

  /** Tools look in every directory above them for `package.json` and its like, and a channel's root refuses them. */
  private isRepeatedProbe(op: string, path: string): boolean {
    if (this.hasProject || op !== 'lookup' || path.lastIndexOf('/') > 0) return false;
    if (this.probes.has(path)) return true;
    if (this.probes.size < MAX_PLACES) this.probes.add(path);
    return false;
  }

  private denied(path: string): Anomaly | undefined {
    const time = Date.now();
    const usual = Math.max(MIN_DENIALS, TIMES_USUAL * this.baseline.denials);
    this.recentDenials.push(time);
    while (this.recentDenials.length > usual + 1 || (this.recentDenials[0] as number) < time - DENIAL_WINDOW_MS)
      this.recentDenials.shift();
    this.mostDenials = Math.max(this.mostDenials, this.recentDenials.length);
    if (this.recentDenials.length <= usual) return undefined;
    return this.flag('denial-burst', path, `more than ${usual} calls refused within 10 seconds`);
  }

  private wrote(path: string): Anomaly | undefined {
    const place = this.hasProject ? DELICATE_PLACE.exec(path)?.[0] : path.slice(0, Math.max(1, path.indexOf('/', 1)));
    if (!place || this.places.has(place) || this.places.size >= MAX_PLACES || regeneratedTreeOf(path)) return undefined;
    this.places.add(place);
    if (this.baseline.runs < RUNS_TO_LEARN_PLACES || place === '/') return undefined;
    return this.flag(
      'unusual-place',
      path,
      `a write in ${place}, where none of ${this.baseline.runs} earlier runs wrote`,
    );
  }

  private flag(kind: Anomaly['kind'], path: string, reason: string): Anomaly | undefined {
    if (this.flagged.has(kind)) return undefined;
    this.flagged.add(kind);
    this.isSuspect = true;
    return { kind, path, reason };
  }
}
