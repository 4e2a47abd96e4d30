import { SluiceError } from '../../../base/errors.js';
import { ApplyRefused } from '../../../review/apply/refusal.js';
import type { Input, Output, TreePage } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { Cache } from './cache.js';
import { ChangeTree, type Conflicts } from './change-tree.js';
import { hashOf, isProjectTouched, projectVersion } from './stamps.js';

interface Listed {
  readonly version: string;
  readonly tree: ChangeTree;
  readonly canUndo: boolean;
}

interface Found {
  readonly version: string;
  readonly conflicts: Conflicts;
}

/** A plan for more changes than this holds up other calls, so it is made only once the project has moved on. */
const MAX_ALWAYS_PLANNED = 5000;
const NONE_FOUND: Found = { version: '', conflicts: new Map() };

/** The tree of changes, and the conflicts in it. While a run goes on, both take only a small share of the time. */
export class ChangeListing {
  private readonly trees = new Cache<Listed>(4);
  private readonly projectVersions = new Cache<string>(10);
  private readonly plans = new Cache<Found>(10);
  private readonly found = new Map<string, Found>();

  forget(): void {
    for (const cache of [this.trees, this.projectVersions, this.plans]) cache.forget();
  }

  async page(workspace: Reviewed, request: Input<'tree'>): Promise<TreePage> {
    const { version, tree, canUndo } = await this.listed(workspace);
    const found = this.foundIn(workspace);
    const { total, rows } = tree.page(request, found.conflicts);
    const stamps = await workspace.stamps(rows.map(({ path }) => path));
    return {
      version: version + found.version,
      tally: tree.tally,
      conflicts: found.conflicts.size,
      canUndo,
      total,
      offset: request.offset,
      rows: rows.map((row) => ({ ...row, stamp: stamps.get(row.path) ?? 'deleted' })),
    };
  }

  async matching(workspace: Reviewed, { path, filter }: Input<'matching'>): Promise<Output<'matching'>> {
    const { tree } = await this.listed(workspace);
    return { paths: tree.matching(path, filter, this.foundIn(workspace).conflicts) };
  }

  /** Plans again only when the workspace has changed, or the project at one of the changed paths. */
  async findConflicts(workspace: Reviewed): Promise<Output<'findConflicts'>> {
    const { path } = workspace;
    const { version, tree } = await this.listed(workspace);
    const project = await this.projectVersions.get(path, undefined, () => projectVersion(workspace, tree));
    const found = await this.plans.get(path, version + project, async () => {
      if (tree.size > MAX_ALWAYS_PLANNED && !(await isProjectTouched(workspace, tree))) return NONE_FOUND;
      const conflicts = await conflictsOf(workspace);
      // A conflict's view shows the project's side too.
      return { version: conflicts.size > 0 ? hashOf([project, ...conflicts]) : '', conflicts };
    });
    this.found.set(path, found);
    return { version: found.version };
  }

  private foundIn({ path }: Reviewed): Found {
    return this.found.get(path) ?? NONE_FOUND;
  }

  private async listed(workspace: Reviewed): Promise<Listed> {
    const version = hashOf(await workspace.version());
    return this.trees.get(workspace.path, version, async () => ({
      version,
      tree: new ChangeTree(await workspace.changes()),
      canUndo: (await workspace.snapshots()).some(({ kind }) => kind === 'apply'),
    }));
  }
}

async function conflictsOf(workspace: Reviewed): Promise<Conflicts> {
  try {
    await workspace.apply({ trust: true, dryRun: true });
  } catch (error) {
    if (error instanceof ApplyRefused) return new Map(error.conflicts.map(({ path, reason }) => [path, reason]));
    // What is only busy is asked again. Any other obstacle is for the dialog to explain.
    if (!(error instanceof SluiceError) || error.code === 'EBUSY') throw error;
  }
  return new Map();
}
