import { SluiceError } from '../../../base/errors.js';
import type { ApplyResult } from '../../../review/apply/apply.js';
import { ApplyRefused } from '../../../review/apply/refusal.js';
import type { Change } from '../../../review/diff/change.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { logVersion } from '../history/timeline.js';
import type { Input, Marks, Output, Preview, Some, TreePage } from '../protocol.js';
import { some } from '../some.js';
import { ChangeTree } from './change-tree.js';

const MAX_AREAS = 2000;
/** While a run goes on, listing its changes again takes a fifth of the time at most. */
const REST_FACTOR = 4;

/** Rejects if these changes can't be discarded now, and otherwise says what would be lost with them. */
export type CheckDiscard = (workspace: Workspace, changes: readonly Change[]) => Promise<string[]>;

interface CachedTree {
  readonly file: string;
  readonly version: string;
  readonly tree: Promise<ChangeTree>;
  keptUntil: number;
}

const NONE = some<never>([]);

/** Listing, applying and discarding changes. An action is refused unless it still matches its preview. */
export class Review {
  private cached: CachedTree | undefined;

  constructor(private readonly checkDiscard: CheckDiscard) {}

  /** After the page itself has changed a workspace. */
  forget(): void {
    this.cached = undefined;
  }

  async tree(workspace: Workspace, { opened, offset, limit }: Input<'tree'>): Promise<TreePage> {
    const cached = this.current(workspace, await logVersion(workspace));
    const tree = await cached.tree;
    return { version: cached.version, tally: tree.tally, offset, ...tree.page(opened, offset, limit) };
  }

  async preview(workspace: Workspace, { action, chosen }: Input<'preview'>): Promise<Preview> {
    const { paths, changes } = await choose(workspace, chosen);
    const blank = { fingerprint: '', changes: some(changes), conflicts: NONE, untrusted: NONE, notes: NONE };
    if (action === 'discard') {
      const plan = await workspace.planDiscard({ paths });
      const notes = some(await this.checkDiscard(workspace, plan.changes));
      return { ...blank, fingerprint: plan.digest, changes: some(plan.changes), notes };
    }
    const tryOut = (trust: boolean): Promise<ApplyResult | ApplyRefused> =>
      workspace.apply({ paths, trust, dryRun: true }).catch((error) => {
        if (error instanceof ApplyRefused) return error;
        throw error;
      });
    const first = await tryOut(false);
    const untrusted = first instanceof ApplyRefused ? some(first.untrusted) : NONE;
    const plan = first instanceof ApplyRefused && first.conflicts.length === 0 ? await tryOut(true) : first;
    if (plan instanceof ApplyRefused) return { ...blank, conflicts: some(plan.conflicts), untrusted };
    return { ...blank, fingerprint: plan.digest, changes: some(plan.applied), untrusted, notes: notesOn(plan) };
  }

  async apply(workspace: Workspace, { chosen, fingerprint, trust }: Input<'apply'>): Promise<Output<'apply'>> {
    const { paths } = await choose(workspace, chosen);
    const result = await workspace.apply({ paths, trust, digest: fingerprint });
    this.forget();
    return { count: result.applied.length, notes: notesOn(result) };
  }

  async discard(workspace: Workspace, { chosen, fingerprint }: Input<'discard'>): Promise<Output<'discard'>> {
    const { paths, changes } = await choose(workspace, chosen);
    await this.checkDiscard(workspace, changes);
    const discarded = await workspace.discard({ paths, digest: fingerprint });
    this.forget();
    return { count: discarded.length };
  }

  private current(workspace: Workspace, version: string): CachedTree {
    const { cached } = this;
    if (cached?.file === workspace.path && (cached.version === version || Date.now() < cached.keptUntil)) return cached;
    const started = Date.now();
    const tree = workspace.changes().then((changes) => new ChangeTree(changes));
    const fresh = { file: workspace.path, version, tree, keptUntil: Infinity };
    tree.then(
      () => {
        fresh.keptUntil = Date.now() + REST_FACTOR * (Date.now() - started);
      },
      () => this.forget(),
    );
    this.cached = fresh;
    return fresh;
  }
}

async function choose(workspace: Workspace, chosen: Marks): Promise<{ paths: string[]; changes: Change[] }> {
  const tree = new ChangeTree(await workspace.changes());
  const paths = tree.areas(chosen);
  if (paths.length > MAX_AREAS) {
    const cause = `The selection has more than ${MAX_AREAS} separate parts.`;
    throw new SluiceError('E2BIG', cause, 'Select whole directories, or deal with the exceptions first.');
  }
  const changes = paths.flatMap((path) => tree.changesWithin(path));
  if (changes.length === 0) throw new SluiceError('no-changes', 'Nothing that is selected differs any more.');
  return { paths, changes };
}

function notesOn({ merged, skipped, diverged, headMoves, ignored, canUndo }: ApplyResult): Some<string> {
  return some([
    ...diverged.map(
      ({ path, branch }) =>
        `You have both changed ${path}. Your HEAD stays${branch ? `, and the agent's commits go to ${branch}` : ''}.`,
    ),
    ...headMoves.map(({ from, to }) => `This moves your HEAD from ${from} to ${to}.`),
    ...(ignored.length > 0 ? [`Changes that git ignores stay in the workspace: ${ignored.length}.`] : []),
    ...(canUndo ? [] : ["This apply can't be undone: it is too large, or the workspace's disk is full."]),
    ...skipped.map(({ path, reason }) => `Left out: ${path} ${reason}`),
    ...merged.map((path) => `Merged with your own edits: ${path}`),
  ]);
}
