import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { errorCode, errorMessage, invalidArgument, remedy, SluiceError } from '../../base/errors.js';
import { allAbove } from '../../base/paths.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { interruptedApplyCures } from '../../workspace/apply-lock.js';
import type { ProjectWorkspace } from '../../workspace/core.js';
import { BeingChanged } from '../../workspace/stored-files.js';
import { type Change, readWhole, toChange, type Version } from '../diff/change.js';
import { Comparison, type DiffEntry } from '../diff/comparison.js';
import { RESOLUTIONS } from '../diff/merge.js';
import type { DivergedRepository } from '../git/arrival.js';
import type { HeadMove } from '../git/delivery.js';
import type { NewBranch } from './branch.js';
import { type Delivered, dropApplied } from './drop-applied.js';
import { type Proposal, type ProposalOptions, propose } from './proposal.js';
import { ApplyRecord, fitsUndoLimit, type LastApply, UNDO_LIMIT } from './record.js';
import { ApplyRefused, changedSinceShown, type Objection } from './refusal.js';
import { Reinstatement } from './reinstate.js';
import { ProjectChanged, type Step } from './steps.js';
import { UndoPlanner } from './undo.js';
import { ProjectWriter, type WriteOptions } from './writer.js';

const ATTEMPTS = 3;
/** Counts applies and undos. A plan from before one would take the files that it delivered for deleted. */
const APPLY_COUNT_KEY = 'apply_count';
const LOSES_A_SIDE = 'Settling conflicts drops one side, and this apply could not be undone';

export interface UndoApplyOptions extends WriteOptions {
  readonly dryRun?: boolean | undefined;
}

export interface ApplyOptions extends UndoApplyOptions, ProposalOptions {
  /** Only these files and directories, from the workspace's root. */
  readonly paths?: readonly string[] | undefined;
  /** The `digest` of a dry run with the same options. If the plan is another by now, nothing is applied. */
  readonly digest?: string | undefined;
}

export interface ApplyResult {
  readonly applied: Change[];
  /** The changes that stay in the workspace, because git ignores them. */
  readonly ignored: Change[];
  /** Stands for all that the apply does, contents included. */
  readonly digest: string;
  /** The checkouts that end up on another branch. */
  readonly headMoves: HeadMove[];
  /** What `branch` made: one in the project's repository, and one in each submodule that has work. */
  readonly branches: NewBranch[];
  /** The files that now hold both sides' edits. */
  readonly merged: string[];
  /** The conflicts that `conflicts` settled. */
  readonly settled: Objection[];
  readonly diverged: DivergedRepository[];
  readonly skipped: Objection[];
  /** False if what it displaced is past the limit, or the workspace had no room for it. */
  readonly canUndo: boolean;
  /** An interrupted apply was rolled back first. */
  readonly recovered: boolean;
}

/** Resolves to nothing if another apply came first. */
type Attempt<T> = (isOvertaken: () => Promise<boolean>) => Promise<T | undefined>;

/** The only code that writes the project. It changes all the chosen paths or none. */
export class Apply {
  private readonly writer: ProjectWriter;
  private readonly comparison: Comparison;
  private readonly record: ApplyRecord;
  private readonly layers: Layers;

  constructor(private readonly workspace: ProjectWorkspace) {
    this.layers = workspace.layers;
    this.writer = new ProjectWriter(workspace);
    this.comparison = new Comparison(workspace);
    this.record = new ApplyRecord(this.layers, this.comparison);
  }

  async run(areas: readonly string[], options: ApplyOptions): Promise<ApplyResult> {
    if (options.conflicts !== undefined && !RESOLUTIONS.includes(options.conflicts))
      throw invalidArgument(`conflicts must be one of ${RESOLUTIONS.join(', ')}.`);
    if (options.branch !== undefined && (options.conflicts !== undefined || options.hunks !== undefined))
      throw invalidArgument('A branch takes whole files, and has no conflicts to settle.');
    return this.persist(options, async (isOvertaken) => {
      const directory = mkdtempSync(join(tmpdir(), 'sluice-apply-'));
      try {
        const proposing = propose(this.workspace, this.comparison, areas, options, directory);
        const proposal = await proposing.catch((error) => this.refuse(error, options, isOvertaken));
        return proposal && (await this.carryOut(proposal, options, isOvertaken));
      } finally {
        rmSync(directory, { recursive: true, force: true });
      }
    });
  }

  /** Resolves to what the apply had done to the project. */
  async undo(options: UndoApplyOptions): Promise<Change[]> {
    const { store } = this.layers;
    const { undone } = await this.persist(options, async (isOvertaken) => {
      const undoing = await new UndoPlanner(this.layers, this.comparison, this.record).make();
      const beforeCommit = async (): Promise<void> => {
        await this.workspace.write(async () => {
          await store.snapshots.findWhole(undoing.snapshot.id);
          await new Reinstatement(this.layers, undoing).run();
          await this.record.forget();
          await this.log('undo-apply', undoing.undone);
        });
        // The workspace is about to have the only copy.
        await this.workspace.sync();
      };
      const stages = { isOvertaken, beforeCommit };
      return options.dryRun || (await this.writer.write(undoing.plan, options, stages)) ? undoing : undefined;
    });
    return undone;
  }

  /** Resolves to whether there was an interrupted apply to roll back. */
  recover(): Promise<boolean> {
    return this.writer.recover();
  }

  /** The lease keeps a direct run out from the plan to the last step. A dry run writes nothing, not even that. */
  private persist<T extends object>(
    options: UndoApplyOptions,
    attempt: Attempt<T>,
  ): Promise<T & { recovered: boolean }> {
    const work = (): Promise<T & { recovered: boolean }> => this.retry(options, attempt);
    return options.dryRun ? work() : this.workspace.withLease(work);
  }

  private async retry<T extends object>(
    { dryRun }: UndoApplyOptions,
    attempt: Attempt<T>,
  ): Promise<T & { recovered: boolean }> {
    const count = (): Promise<unknown> => this.workspace.read(() => this.layers.store.setting(APPLY_COUNT_KEY));
    for (let attempts = 1, recovered = false; ; attempts++) {
      if (dryRun && this.writer.journal.exists()) {
        throw new SluiceError(
          'EBUSY',
          'An apply is under way in this project, or was interrupted.',
          ...interruptedApplyCures(),
        );
      }
      recovered = (await this.writer.recover()) || recovered;
      try {
        const seen = await count();
        const result = await attempt(async () => (await count()) !== seen);
        if (result) return { ...result, recovered };
      } catch (error) {
        // Another apply of this workspace may have dropped the stored files since the plan.
        const mayPass = error instanceof ProjectChanged || error instanceof BeingChanged;
        if (!mayPass || attempts >= ATTEMPTS) throw this.explain(error);
      }
    }
  }

  /** A plan made while another apply moved files proves nothing, so then it is made again. */
  private async refuse(
    error: unknown,
    { dryRun }: ApplyOptions,
    isOvertaken: () => Promise<boolean>,
  ): Promise<undefined> {
    if (!dryRun && (this.writer.journal.exists() || (await isOvertaken()))) return undefined;
    throw error;
  }

  private async carryOut(
    proposal: Proposal,
    options: ApplyOptions,
    isOvertaken: () => Promise<boolean>,
  ): Promise<Omit<ApplyResult, 'recovered'> | undefined> {
    const { layers } = this;
    const { plan, conflicts, untrusted, digest, diverged, headMoves, branches } = proposal;
    if (options.digest !== undefined && options.digest !== digest) throw changedSinceShown();
    if (conflicts.length + untrusted.length > 0)
      return this.refuse(new ApplyRefused(conflicts, untrusted), options, isOvertaken);
    const applied = proposal.applied.map(toChange);
    let canUndo = fitsUndoLimit(plan);
    const mustUndo = plan.settled.length > 0;
    if (mustUndo && !canUndo) throw tooLargeToSettle(layers.store.id);
    if (!options.dryRun) {
      const delivered = await this.deliveredBy(proposal);
      const beforeCommit = async (steps: readonly Step[]): Promise<void> => {
        if (!mustUndo) return;
        if (!(await this.remember(proposal, steps))) throw noRoomToSettle();
        // The workspace is about to have the only copy.
        await this.workspace.sync();
      };
      const afterCommit = async (steps: readonly Step[]): Promise<void> => {
        if (!mustUndo && (branches.length > 0 || proposal.done.some(({ isChange }) => isChange))) {
          await this.workspace.write(() => this.record.forget());
          canUndo &&= await this.remember(proposal, steps);
        }
        const pin = await this.pinAfter(proposal);
        // If this is lost, the next apply finds the project already as it should be.
        await this.workspace.write(async () => {
          if (options.branch === undefined) await dropApplied(layers, { ...delivered, pin });
          if (options.branch === undefined) await this.log('apply', applied);
          for (const { name, path } of branches)
            await layers.store.audit.append(this.workspace.owner, { op: 'branch', path, detail: { name } });
        });
      };
      if (!(await this.writer.write(plan, options, { isOvertaken, beforeCommit, afterCommit }))) return undefined;
    }
    const { settled, skipped } = plan;
    const ignored = proposal.choice.ignored.map(toChange);
    return {
      applied,
      ignored,
      digest,
      merged: [...plan.merged],
      settled,
      diverged,
      headMoves,
      branches,
      skipped,
      canUndo,
    };
  }

  /** A workspace that takes the person's HEAD must take their files too, or its next commit would undo theirs. */
  private async pinAfter({ repositories }: Proposal): Promise<Delivered['pin']> {
    const { pins } = this.layers;
    if (!pins?.current || repositories.length === 0) return undefined;
    return pins.capture().catch((error) => {
      if (error instanceof SluiceError) return undefined;
      throw error;
    });
  }

  private async deliveredBy({ plan, done, accepted, partial, diverged }: Proposal): Promise<Delivered> {
    const appliedTexts = new Map<string, Buffer>();
    for (const { path, after } of accepted) {
      if (plan.merged.has(path) || partial.has(path))
        appliedTexts.set(path, (await readWhole(after as Version)) as Buffer);
    }
    const written = new Set(accepted.map(({ path }) => path));
    return {
      done,
      written,
      appliedTexts,
      partial,
      diverged: diverged.map(({ path }) => path),
      merged: [...plan.merged],
    };
  }

  /** Replaces the record of the apply before. Resolves to whether that worked. */
  private async remember(
    { plan, choice, done, accepted, diverged }: Proposal,
    steps: readonly Step[],
  ): Promise<boolean> {
    try {
      const states: LastApply['repositories'] = [];
      for (const path of choice.repositories.group([...accepted, ...done.filter(({ isChange }) => isChange)]).keys())
        states.push({
          path,
          state: await this.record.stateOf(path),
          hasDiverged: diverged.some((each) => each.path === path),
        });
      await this.workspace.write(async () => {
        await this.record.forget();
        await this.record.save(
          this.workspace.owner,
          { plan, steps, done: withDirectoriesAbove(done, choice.all) },
          states,
        );
      });
      return true;
    } catch (error) {
      if (errorCode(error) === undefined) throw error;
      return false;
    }
  }

  private async log(op: 'apply' | 'undo-apply', changes: readonly Change[]): Promise<void> {
    const { store } = this.layers;
    const { audit, rows } = store;
    await store.saveSetting(APPLY_COUNT_KEY, ((await store.setting<number>(APPLY_COUNT_KEY)) ?? 0) + 1);
    for (const { path, status } of changes) {
      await audit.append(this.workspace.owner, { op, path, detail: { change: status } });
      await rows.relieve();
    }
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

function tooLargeToSettle(id: string): SluiceError {
  return new SluiceError(
    'conflict',
    `${LOSES_A_SIDE}: it replaces or deletes over ${UNDO_LIMIT / 2 ** 20} MiB. Nothing was applied.`,
    remedy('Apply the large files first, without --conflicts', 'apply-paths', { workspace: id }),
    'If a large file is itself in conflict, move yours out of the project first.',
  );
}

function noRoomToSettle(): SluiceError {
  return new SluiceError(
    'conflict',
    `${LOSES_A_SIDE}: the workspace could not store what it replaces. Nothing was applied.`,
    "Free some space on the workspace's disk, then apply again.",
  );
}

/** An undo needs the way to each path, also where a directory on it has a change that was not chosen. */
function withDirectoriesAbove(done: readonly DiffEntry[], all: readonly DiffEntry[]): DiffEntry[] {
  const paths = done.map(({ path }) => path);
  const areas = new Set([...paths, ...allAbove(paths)]);
  return all.filter(({ path }) => areas.has(path));
}
