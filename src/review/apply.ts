import type { Layers } from '../overlay/layers.js';
import { ORIGINALS } from '../store/tables.js';
import { errorCode, errorMessage, SluiceError } from '../vfs/errors.js';
import { isDirectory } from '../vfs/mode.js';
import { isWithin } from '../vfs/paths.js';
import type { Caller } from '../vfs/vfs.js';
import { ApplyJournal } from './apply-journal.js';
import { type Plan, Planner } from './apply-plan.js';
import { stage } from './apply-staging.js';
import { ProjectChanged, type Step, signatureOf } from './apply-steps.js';
import { type Change, readWhole } from './change.js';
import { Comparison, type Departure, toChange } from './comparison.js';
import { findUntrusted } from './git-trust.js';
import { ApplyRefused, type Objection } from './refusal.js';
import { settle } from './settle.js';

const ATTEMPTS = 3;
const STEPS_PER_TURN = 256;

export interface ApplyOptions {
  /** Only these files and directories, from the workspace's root. */
  readonly paths?: readonly string[] | undefined;
  readonly dryRun?: boolean | undefined;
  /** Allows git hooks, and git configuration that could run a program. */
  readonly trust?: boolean | undefined;
  /** Stops the apply, which takes back what it has written and rejects. */
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

export interface ApplyResult {
  readonly applied: Change[];
  /** The files that now hold both sides' edits. */
  readonly merged: string[];
  readonly skipped: Objection[];
  /** An interrupted apply was rolled back first. */
  readonly recovered: boolean;
}

/** The only code that writes the project. It changes all the chosen paths or none. */
export class Apply {
  private readonly journal: ApplyJournal;
  private readonly comparison: Comparison;

  constructor(
    private readonly layers: Layers,
    private readonly owner: Caller,
  ) {
    this.journal = new ApplyJournal(layers.host);
    this.comparison = new Comparison(layers.store, layers);
  }

  async run(areas: readonly string[], options: ApplyOptions): Promise<ApplyResult> {
    for (let attempt = 1, recovered = false; ; attempt++) {
      if (options.dryRun && this.journal.exists()) {
        throw new SluiceError(
          'EBUSY',
          'An apply is under way in this project, or was interrupted.',
          'Finish it: sluice apply',
          'Undo it:   sluice apply --abort',
        );
      }
      recovered = (await this.recover()) || recovered;
      try {
        const result = await this.attempt(areas, options);
        if (result) return { ...result, recovered };
      } catch (error) {
        if (!(error instanceof ProjectChanged) || attempt >= ATTEMPTS) throw this.explain(error);
      }
    }
  }

  /** Resolves to whether there was an interrupted apply to roll back. */
  async recover(): Promise<boolean> {
    const steps = await this.journal.recover();
    await this.restamp(steps);
    return steps.length > 0;
  }

  /** Resolves to nothing if another apply came first. */
  private async attempt(
    areas: readonly string[],
    options: ApplyOptions,
  ): Promise<Omit<ApplyResult, 'recovered'> | undefined> {
    const all = await this.comparison.departures(areas);
    // A directory above the chosen paths comes along only if they need it made.
    const isChosen = ({ path, before, after }: Departure): boolean =>
      areas.some((area) => isWithin(path, area)) || (isDirectory(after) && !isDirectory(before));
    const chosen = all.filter((departure) => departure.isChange && isChosen(departure));
    const plan = await new Planner(this.layers, this.comparison).make(all, chosen);
    const untrusted = options.trust ? [] : await findUntrusted(chosen, this.layers.host.root);
    if (plan.conflicts.length + untrusted.length > 0) {
      if (this.journal.exists() && !options.dryRun) return undefined;
      throw new ApplyRefused(plan.conflicts, untrusted);
    }
    const skipped = new Set(plan.skipped.map(({ path }) => path));
    const done = all.filter(
      (departure) => !skipped.has(departure.path) && (!departure.isChange || isChosen(departure)),
    );
    const applied = done.filter(({ isChange }) => isChange).map(toChange);
    if (!options.dryRun && !(await this.write(plan, done, options))) return undefined;
    return {
      applied,
      merged: plan.placements.filter(({ merged }) => merged).map(({ path }) => path),
      skipped: plan.skipped,
    };
  }

  private async write(plan: Plan, done: readonly Departure[], { onProgress, signal }: ApplyOptions): Promise<boolean> {
    const { store, host: project } = this.layers;
    const mergedFrom = new Map<string, Buffer>();
    for (const { path, merged, version } of plan.placements)
      if (merged) mergedFrom.set(path, (await readWhole(version)) as Buffer);
    if (!this.journal.claim()) return false;
    const total = 2 * (plan.placements.length + plan.directories.size) + plan.removals.size + plan.modes.size;
    let progress = 0;
    const advance = (): Promise<void> | undefined => {
      if (signal?.aborted)
        throw new SluiceError(
          'interrupted',
          'The apply was stopped. Nothing was applied.',
          'The changes are still in the workspace: sluice apply',
        );
      onProgress?.(Math.min(++progress, total), total);
      // A mount served by this process goes on meanwhile.
      return progress % STEPS_PER_TURN === 0 ? new Promise(setImmediate) : undefined;
    };
    try {
      await this.journal.execute(await stage(plan, project, this.journal.directory, advance), advance);
      this.journal.commit();
    } catch (error) {
      await this.restamp(this.journal.rollBack());
      throw error;
    }
    try {
      // If this is lost, the next apply finds the project already as it should be.
      await store.transactor.run('write', async () => {
        await settle(this.layers, done, mergedFrom);
        for (const departure of done.filter(({ isChange }) => isChange)) {
          await store.audit.append(this.owner, {
            op: 'apply',
            path: departure.path,
            detail: { change: toChange(departure).status },
          });
          await store.rows.relieve();
        }
      });
    } finally {
      this.journal.remove();
    }
    return true;
  }

  /** Moving a file away and back changes its stamp, which would pass for an edit by the person. */
  private async restamp(undone: readonly Step[]): Promise<void> {
    if (undone.length === 0) return;
    const { store, host: project, originals } = this.layers;
    await store.transactor.run('write', async () => {
      for (const step of undone) {
        if (step.kind !== 'put' && step.kind !== 'remove') continue;
        const [original, current] = [await originals.get(step.path), project.stat(step.path)];
        if (original?.sha256 !== null || original.stamp !== step.stamp || !current) continue;
        if (signatureOf(current.raw) === step.expect)
          await store.rows.put(ORIGINALS, { ...original, stamp: current.stamp });
      }
    });
  }

  private explain(error: unknown): unknown {
    const code = errorCode(error);
    if (error instanceof SluiceError || code === undefined) return error;
    const isFull = code === 'ENOSPC' || code === 'EDQUOT';
    return new SluiceError(
      code,
      `${isFull ? "The project's disk is full" : `The project could not be written (${errorMessage(error)})`}. Nothing was applied.`,
      isFull
        ? 'Free some space, then apply again.'
        : 'Mend that, then apply again. The changes are still in the workspace.',
    );
  }
}
