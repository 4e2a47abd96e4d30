import { existsSync } from 'node:fs';
import { errorCode, errorMessage, remedy, SluiceError } from '../../base/errors.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { ORIGINALS } from '../../fs/store/tables.js';
import { interruptedApplyCures } from '../../workspace/apply-lock.js';
import type { ProjectWorkspace } from '../../workspace/core.js';
import { ApplyJournal } from './journal.js';
import type { Plan } from './plan.js';
import { stage } from './staging.js';
import { type Step, signatureOf } from './steps.js';

const STEPS_PER_SLICE = 256;

export interface WriteOptions {
  /** Stops the work, which takes back what it has written and rejects. */
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

interface Stages {
  /** Asked once no other apply can write: whether one has ended since the plan was begun. */
  readonly isOvertaken: () => Promise<boolean>;
  /** All steps are taken, and a failure still rolls them back. */
  readonly beforeCommit?: (steps: readonly Step[]) => Promise<void>;
  /** The steps stand, and what they displaced is still in the staging directory. */
  readonly afterCommit?: (steps: readonly Step[]) => Promise<void>;
}

const halfApplied = (error: unknown): SluiceError =>
  new SluiceError(
    'interrupted-apply',
    `An apply failed and could not be taken back (${errorMessage(error)}), so the project holds only part of it.`,
    'Nothing is lost. Mend that, and leave .sluice-apply where it is. Then:',
    ...interruptedApplyCures(),
  );

/** Carries out a plan through the journal: all of it or none. */
export class ProjectWriter {
  readonly journal: ApplyJournal;

  private readonly layers: Layers;

  constructor(private readonly workspace: ProjectWorkspace) {
    this.layers = workspace.layers;
    this.journal = new ApplyJournal(this.layers.host);
  }

  /** Resolves to whether there was an interrupted apply to roll back. */
  async recover(): Promise<boolean> {
    const steps = await this.journal.recover().catch((error) => {
      throw error instanceof SluiceError || !this.journal.hasSteps() ? error : halfApplied(error);
    });
    await this.restamp(steps);
    return steps.length > 0;
  }

  /** Resolves to false if another apply has the project, or has overtaken the plan. */
  async write(plan: Plan, { onProgress, signal }: WriteOptions, stages: Stages): Promise<boolean> {
    if (!this.journal.claim()) return false;
    const total = 2 * (plan.placements.length + plan.directories.size) + plan.removals.size + plan.modes.size;
    let progress = 0;
    const advance = (): Promise<void> | undefined => {
      if (signal?.aborted)
        throw new SluiceError(
          'interrupted',
          'The apply was stopped. Nothing was applied.',
          remedy('The changes are still in the workspace', 'apply'),
        );
      onProgress?.(Math.min(++progress, total), total);
      // A mount served by this process goes on meanwhile.
      return progress % STEPS_PER_SLICE === 0 ? new Promise(setImmediate) : undefined;
    };
    let steps: Step[];
    try {
      if (await stages.isOvertaken()) {
        await this.takeBack();
        return false;
      }
      this.journal.lock.noteWorkspace(this.workspace.id);
      steps = await stage(plan, this.layers.host, advance);
      await this.journal.execute(steps, advance);
      await stages.beforeCommit?.(steps);
      this.journal.commit();
    } catch (error) {
      await this.takeBack();
      throw error;
    }
    await this.finish(steps, stages);
    return true;
  }

  private async takeBack(): Promise<void> {
    let undone: readonly Step[];
    try {
      undone = this.journal.rollBack();
    } catch (error) {
      // With the project itself gone, nobody can tell.
      if (this.journal.hasSteps() || !existsSync(this.layers.host.root)) throw halfApplied(error);
      return;
    } finally {
      this.journal.leave();
    }
    await this.restamp(undone);
  }

  private async finish(steps: readonly Step[], { afterCommit }: Stages): Promise<void> {
    try {
      this.journal.flushCommit();
      await afterCommit?.(steps);
      this.journal.remove();
    } catch (error) {
      throw new SluiceError(
        errorCode(error) ?? 'EIO',
        `All was applied to the project, but that could not be recorded, and may not be undoable: ${errorMessage(error)}`,
        'Mend that, then apply again to bring the workspace up to date.',
      );
    } finally {
      this.journal.leave();
    }
  }

  /** Moving a file away and back changes its stamp, which would pass for an edit by the person. */
  private async restamp(undone: readonly Step[]): Promise<void> {
    if (undone.length === 0) return;
    const { store, host: project, originals } = this.layers;
    await this.workspace.write(async () => {
      for (const step of undone) {
        if (step.kind !== 'put' && step.kind !== 'remove') continue;
        const [original, current] = [await originals.get(step.path), project.stat(step.path)];
        if (original?.sha256 !== null || original.stamp !== step.stamp || !current) continue;
        if (signatureOf(current.raw) === step.expect)
          await store.rows.put(ORIGINALS, { ...original, stamp: current.stamp });
      }
    });
  }
}
