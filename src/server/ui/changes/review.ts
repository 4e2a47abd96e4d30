import { isDirectory } from '../../../fs/mode.js';
import { changedSinceShown, UpdateRefused } from '../../../review/apply/refusal.js';
import type { Change } from '../../../review/diff/change.js';
import type { UpdateResult } from '../../../review/update/update.js';
import type { ChangeLine, Input, Outcome, Output, Preview, Settlement, Some } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { some } from '../some.js';
import { countOf } from './change-tree.js';
import { ChangeListing } from './listing.js';
import { choose, notesOn, type Planned, planApply, planUndo } from './plans.js';

const PREVIEWS_KEPT = 4;
const NONE = some<never>([]);

interface FoldedRow extends Pick<Change, 'path' | 'status' | 'type'> {
  readonly folded?: readonly Change[];
  readonly renamed?: { readonly path: string } | undefined;
}

/** What the page checks and says just as the command line does. */
export interface CommandLine {
  /** Rejects if these changes can't be discarded now, and otherwise says what would be lost with them. */
  checkDiscard(workspace: Reviewed, changes: readonly Change[]): Promise<string[]>;
  /** A row for each rename, `.git` and ignored tree. */
  fold(changes: readonly Change[], project: string | undefined): Promise<readonly FoldedRow[]>;
  /** The outcome, and then any remarks. */
  reportUpdate(workspace: Reviewed, result: UpdateResult, settlement: Settlement | undefined): string[];
}

/** Applying, discarding, undoing and updating. An action is refused unless it still matches its preview. */
export class Review {
  readonly listing = new ChangeListing();
  /** By fingerprint, the stamp of each change in the latest previews. */
  private readonly previews = new Map<string, Map<string, string>>();

  constructor(private readonly commandLine: CommandLine) {}

  /** After the page itself has changed a workspace. */
  forget(): void {
    this.listing.forget();
  }

  async preview(workspace: Reviewed, request: Input<'preview'>): Promise<Preview> {
    // Before the plan, so that a write between the two counts as news later.
    const stored = await workspace.stamps();
    const { fingerprint, changes, conflicts = [], untrusted = [], notes = [] } = await this.plan(workspace, request);
    const stamps = new Map(changes.map(({ path }) => [path, stored.get(path) ?? 'deleted']));
    const earlier = request.since === fingerprint ? undefined : this.previews.get(request.since ?? '');
    const news = earlier ? changes.filter(({ path }) => earlier.get(path) !== stamps.get(path)) : [];
    if (fingerprint !== '') this.previews.set(fingerprint, stamps);
    for (const old of [...this.previews.keys()].slice(0, -PREVIEWS_KEPT)) this.previews.delete(old);
    const isApply = request.action === 'apply';
    return {
      fingerprint,
      count: countOf(changes),
      lines: await this.linesOf(workspace, changes, isApply),
      news: news.length > 0 ? await this.linesOf(workspace, news, isApply) : NONE,
      conflicts: some(conflicts),
      untrusted: some(untrusted),
      notes: some(notes),
    };
  }

  async apply(workspace: Reviewed, { chosen, branch, fingerprint, trust }: Input<'apply'>): Promise<Outcome> {
    const { paths } = await choose(workspace, chosen);
    const result = await workspace.apply({ paths, branch, trust, digest: fingerprint });
    this.forget();
    return { count: countOf(result.applied), notes: some(notesOn(result)) };
  }

  async discard(workspace: Reviewed, { chosen, fingerprint }: Input<'discard'>): Promise<Outcome> {
    const { paths, changes } = await choose(workspace, chosen);
    await this.commandLine.checkDiscard(workspace, changes);
    const discarded = await workspace.discard({ paths, digest: fingerprint });
    this.forget();
    return { count: countOf(discarded), notes: NONE };
  }

  async undoApply(workspace: Reviewed, { fingerprint }: Input<'undoApply'>): Promise<Outcome> {
    if ((await planUndo(workspace)).fingerprint !== fingerprint) throw changedSinceShown();
    const undone = await workspace.undoApply();
    this.forget();
    return { count: countOf(undone), notes: NONE };
  }

  async update(workspace: Reviewed, { settlement, shown = '' }: Input<'update'>): Promise<Output<'update'>> {
    try {
      const result = await workspace.update({ conflicts: settlement, shown: settlement && shown });
      this.forget();
      const [text = '', ...notes] = this.commandLine.reportUpdate(workspace, result, settlement);
      return { text, notes: some(notes), conflicts: NONE };
    } catch (error) {
      if (!(error instanceof UpdateRefused)) throw error;
      return { text: error.message, notes: NONE, conflicts: some(error.conflicts), shown: error.digest };
    }
  }

  private async plan(workspace: Reviewed, { action, chosen, branch }: Input<'preview'>): Promise<Planned> {
    if (action === 'apply') return planApply(workspace, chosen, branch);
    if (action === 'undo') return planUndo(workspace);
    const { paths } = await choose(workspace, chosen);
    const { digest, changes } = await workspace.planDiscard({ paths });
    return { fingerprint: digest, changes, notes: await this.commandLine.checkDiscard(workspace, changes) };
  }

  private async linesOf(workspace: Reviewed, changes: readonly Change[], isApply: boolean): Promise<Some<ChangeLine>> {
    const rows = await this.commandLine.fold(changes, workspace.base);
    // When not all fit, what is new can't crowd out what is deleted or edited.
    const gravestFirst = ['deleted', 'modified', 'added'].flatMap((kind) =>
      rows.filter(({ status }) => status === kind),
    );
    const { first, total } = some(rows.length > some(rows).first.length ? gravestFirst : rows);
    const lines = first.map(({ path, status, type, folded, renamed }): ChangeLine => {
      const current = isApply && status === 'modified' && !folded ? workspace.core?.layers?.host.stat(path) : undefined;
      const isReplaced = current && isDirectory(current) !== (type === 'directory');
      return {
        path,
        status: renamed ? 'renamed' : status,
        from: renamed?.path ?? null,
        isDirectory: type === 'directory',
        count: folded?.length ?? 1,
        replaces: isReplaced ? (isDirectory(current) ? 'directory' : 'file') : null,
      };
    });
    return { first: lines, total };
  }
}
