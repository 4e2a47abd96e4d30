import { createHash } from 'node:crypto';
import type { Change } from '../review/change.js';
import { ApplyRefused, changedSinceShown } from '../review/refusal.js';
import type { Workspace } from '../sdk/workspace.js';
import { SluiceError } from '../vfs/errors.js';
import { ChangeTree } from './change-tree.js';
import type { Input, Marks, Output, Preview, Some, TreePage } from './protocol.js';
import { logVersion } from './timeline.js';

const MAX_LISTED = 100;
const MAX_AREAS = 2000;
/** While a run goes on, listing its changes again takes a fifth of the time at most. */
const REST_FACTOR = 4;

/** Rejects if these changes can't be discarded now, and otherwise says what would be lost with them. */
export type CheckDiscard = (workspace: Workspace, changes: readonly Change[]) => Promise<string[]>;

interface Known {
  readonly file: string;
  readonly version: string;
  readonly tree: Promise<ChangeTree>;
  keptUntil: number;
}

const some = <T>(all: readonly T[]): Some<T> => ({ first: all.slice(0, MAX_LISTED), total: all.length });
const NONE = some<never>([]);

/** Listing, applying and discarding changes. Nothing is done that was not previewed just so. */
export class Review {
  private known: Known | undefined;

  constructor(private readonly checkDiscard: CheckDiscard) {}

  /** After the page itself has changed a workspace. */
  forget(): void {
    this.known = undefined;
  }

  async tree(workspace: Workspace, { opened, offset, limit }: Input<'tree'>): Promise<TreePage> {
    const known = this.current(workspace, await logVersion(workspace));
    const tree = await known.tree;
    return { version: known.version, tally: tree.tally, offset, ...tree.page(opened, offset, limit) };
  }

  async preview(workspace: Workspace, { action, chosen }: Input<'preview'>): Promise<Preview> {
    const { paths, changes, fingerprint } = await choose(workspace, chosen);
    const preview = { fingerprint, changes: some(changes), conflicts: NONE, untrusted: NONE, notes: NONE };
    if (action === 'discard') return { ...preview, notes: some(await this.checkDiscard(workspace, changes)) };
    try {
      return { ...preview, notes: notesOn(await workspace.apply({ paths, dryRun: true })) };
    } catch (error) {
      if (!(error instanceof ApplyRefused)) throw error;
      return { ...preview, conflicts: some(error.conflicts), untrusted: some(error.untrusted) };
    }
  }

  async apply(workspace: Workspace, { chosen, fingerprint, trust }: Input<'apply'>): Promise<Output<'apply'>> {
    const { paths } = await choose(workspace, chosen, fingerprint);
    const result = await workspace.apply({ paths, trust });
    this.forget();
    return { count: result.applied.length, notes: notesOn(result) };
  }

  async discard(workspace: Workspace, { chosen, fingerprint }: Input<'discard'>): Promise<Output<'discard'>> {
    const { paths, changes } = await choose(workspace, chosen, fingerprint);
    await this.checkDiscard(workspace, changes);
    const discarded = await workspace.discard({ paths });
    this.forget();
    return { count: discarded.length };
  }

  private current(workspace: Workspace, version: string): Known {
    const { known } = this;
    if (known?.file === workspace.path && (known.version === version || Date.now() < known.keptUntil)) return known;
    const started = Date.now();
    const tree = workspace.changes().then((changes) => new ChangeTree(changes));
    const fresh = { file: workspace.path, version, tree, keptUntil: Infinity };
    tree.then(
      () => {
        fresh.keptUntil = Date.now() + REST_FACTOR * (Date.now() - started);
      },
      () => this.forget(),
    );
    this.known = fresh;
    return fresh;
  }
}

async function choose(
  workspace: Workspace,
  chosen: Marks,
  expected?: string,
): Promise<{ paths: string[]; changes: Change[]; fingerprint: string }> {
  const tree = new ChangeTree(await workspace.changes());
  const paths = tree.areas(chosen);
  if (paths.length > MAX_AREAS) {
    const cause = `The selection has more than ${MAX_AREAS} separate parts.`;
    throw new SluiceError('E2BIG', cause, 'Select whole directories, or deal with the exceptions first.');
  }
  const changes = paths.flatMap((path) => tree.changesWithin(path));
  const fingerprint = createHash('sha256').update(JSON.stringify(changes)).digest('hex');
  if (expected !== undefined && fingerprint !== expected) {
    throw changedSinceShown();
  }
  if (changes.length === 0) throw new SluiceError('no-changes', 'Nothing that is selected differs any more.');
  return { paths, changes, fingerprint };
}

function notesOn({ merged, skipped, diverged, canUndo }: Awaited<ReturnType<Workspace['apply']>>): Some<string> {
  return some([
    ...diverged.map(
      ({ path, branch }) =>
        `You have both changed ${path}. Your HEAD stays${branch ? `, and the agent's commits go to ${branch}` : ''}.`,
    ),
    ...(canUndo ? [] : ["This apply can't be undone: it is too large, or the workspace's disk is full."]),
    ...skipped.map(({ path, reason }) => `Left out: ${path} ${reason}`),
    ...merged.map((path) => `Merged with your own edits: ${path}`),
  ]);
}
