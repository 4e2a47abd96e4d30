import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { allAbove, childPath, isWithin } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../../fs/mode.js';
import { type Checkout, nameIn } from '../../fs/overlay/git/checkouts.js';
import { GITLINK, GitIndex } from '../../fs/overlay/git/git-index.js';
import { wasNeverSeen } from '../../fs/overlay/originals.js';
import { git, records } from '../../platform/git.js';
import { hostPath } from '../../platform/host-path.js';
import { writeNewFile } from '../../workspace/host-files.js';
import { OVERWRITTEN_UNSEEN } from '../apply/plan.js';
import type { Objection } from '../apply/refusal.js';
import { readWhole, type Version } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import { mergeText } from '../diff/merge.js';
import type { RepositorySides } from './sides.js';
import { gitMode } from './taken.js';

export const blobOf = (version: Version | undefined): Version | undefined =>
  isFile(version) || isSymlink(version) ? version : undefined;

/** Makes the tree of the workspace's HEAD with its uncommitted changes, but without the person's. */
export class TreeBuilder {
  /** The files whose edits could not be had without the person's uncommitted ones. */
  readonly withPersonsEdits: string[] = [];
  private readonly env: Record<string, string>;

  constructor(
    private readonly sides: RepositorySides,
    private readonly checkout: Checkout,
    private readonly byPath: ReadonlyMap<string, DiffEntry>,
    private readonly conflicts: Objection[],
  ) {
    this.env = { GIT_INDEX_FILE: sides.scratch.newPath() };
  }

  async build(files: readonly DiffEntry[], submodules: ReadonlyMap<string, string>): Promise<string> {
    const { sides, env, checkout } = this;
    const { base, workspace, comparison } = sides;
    await sides.scratch.addOwnObjects();
    await workspace.git.git(['read-tree', workspace.commit ?? '--empty'], '', env);
    const head = GitIndex.parse(readFileSync(env.GIT_INDEX_FILE as string)) as GitIndex;
    const committed = await workspace.git.differences(base.commit, workspace.commit);
    const wanted = files.filter(
      ({ path, isChange, leftOutBy }) => isChange || (!leftOutBy && committed.has(this.nameOf(path))),
    );
    const isCommitted = ({ path }: DiffEntry): boolean => committed.has(this.nameOf(path));
    const sourceOf = (diffEntry: DiffEntry): DiffEntry => this.byPath.get(diffEntry.from ?? '') ?? diffEntry;
    const afterIds = await this.store(wanted.map(({ path, after }) => [path, blobOf(after)]));
    const beforeIds = await this.store(wanted.map(sourceOf).map(({ path, before }) => [path, blobOf(before)]));
    const sparse = await sides.index(workspace);
    const removed = [...committed.keys()].filter((name) => {
      const path = childPath(checkout.root, name);
      return !this.byPath.has(path) && !comparison.project.stat(path) && !sparse?.leavesOut(name);
    });
    const lines = removed.map((name) => sides.scratch.indexLine(name));
    for (const [i, diffEntry] of wanted.entries()) {
      const [source, name] = [sourceOf(diffEntry), this.nameOf(diffEntry.path)];
      const [entry, oldId] = [head.find(this.nameOf(source.path)), beforeIds[i]];
      let id = afterIds[i];
      if (id !== entry?.id && source.original && wasNeverSeen(source.original))
        this.conflicts.push({ path: source.path, reason: OVERWRITTEN_UNSEEN });
      else if (entry && id && id !== entry.id && isCommitted(source))
        id = await this.uncommittedEdits(committed.get(this.nameOf(source.path))?.before?.id, oldId, entry.id, id);
      else if (entry && oldId !== entry.id && !isCommitted(source) && entry.mode !== GITLINK)
        id = await this.withoutOthersEdits(source, oldId, entry.id, id);
      else if (!entry && id && oldId && !isCommitted(source)) this.withPersonsEdits.push(source.path);
      if (id === undefined) {
        if (!isDirectory(diffEntry.after) || blobOf(diffEntry.before)) lines.unshift(sides.scratch.indexLine(name));
        continue;
      }
      const mode = gitMode(diffEntry.after as Version);
      const isModeKept = entry && source.before && !isCommitted(source) && gitMode(source.before) === mode;
      lines.push(sides.scratch.indexLine(name, { mode: isModeKept ? entry.mode : mode, id }));
    }
    for (const [path, commit] of submodules)
      if (head.find(this.nameOf(path))?.mode === GITLINK)
        lines.push(sides.scratch.indexLine(this.nameOf(path), { mode: GITLINK, id: commit }));
    await workspace.git.git(['update-index', '-z', '--index-info'], lines.join(''), env);
    return (await workspace.git.git(['write-tree', '--missing-ok'], '', env)).toString().trim();
  }

  /**
   * For a file that the workspace has committed, and that differs from that commit. The difference may be only the
   * person's own uncommitted edits, from `baseId` to `oldId`, which an update has merged in.
   */
  private async uncommittedEdits(
    baseId: string | undefined,
    oldId: string | undefined,
    headId: string,
    id: string,
  ): Promise<string> {
    if (baseId === oldId) return id;
    const { git } = this.sides.workspace;
    const [base, old, head, text] = await Promise.all([baseId, oldId, headId, id].map((each) => git.blob(each)));
    if (!base || !old || !head || !text) return id;
    const withPersons = mergeText(base, head, old);
    const result = 'merged' in withPersons && mergeText(withPersons.merged, text, head);
    return result && 'merged' in result ? git.addBlob(result.merged) : id;
  }

  /** The workspace began from a file that differs from HEAD's, so only its own edits are put on that. */
  private async withoutOthersEdits(
    source: DiffEntry,
    oldId: string | undefined,
    headId: string,
    id: string | undefined,
  ): Promise<string | undefined> {
    const { comparison, workspace } = this.sides;
    const [old, head, text] = await Promise.all([oldId, headId, id].map((each) => workspace.git.blob(each)));
    const result = old && head && text && mergeText(old, text, head);
    if (result && 'merged' in result) return workspace.git.addBlob(result.merged);
    // Edits that build on the person's uncommitted ones can't be had without them. But a newer commit must not be undone.
    const [current, { original, path }] = [comparison.project.stat(source.path), source];
    if (current && !(original && comparison.isOriginal(path, current, original, comparison.project)))
      this.conflicts.push({ path, reason: 'changed here and in the project' });
    else if (id !== undefined) this.withPersonsEdits.push(path);
    return id;
  }

  /** Stores files as `git add` would, through the person's filters. Resolves to their ids. */
  private async store(files: readonly [path: string, version: Version | undefined][]): Promise<(string | undefined)[]> {
    const { scratch, comparison, workspace } = this.sides;
    const { host } = comparison;
    // Git chooses a filter by a file's path, so the files go into a copy of their part of the checkout.
    const workTree = scratch.newPath();
    const ids = new Map<string, string | undefined>();
    const written = new Set<string>();
    const place = async (path: string, version: Version | undefined): Promise<boolean> => {
      const [file, content] = [join(workTree, this.nameOf(path)), await version?.content()];
      if (!content) return false;
      mkdirSync(hostPath(dirname(file)), { recursive: true });
      await writeNewFile(hostPath(file), content);
      return true;
    };
    for (const [path, version] of new Map(files)) {
      const target = isSymlink(version) && (await readWhole(version as Version));
      if (target) ids.set(path, await workspace.git.addBlob(target));
      else if (await place(path, version)) written.add(path);
    }
    for (const directory of new Set(['/', ...allAbove([...written])])) {
      const path = childPath(directory, '.gitattributes');
      if (isWithin(directory, this.checkout.root) && !written.has(path) && isFile(host.stat(path)))
        await place(path, comparison.inProject(path, host));
    }
    if (written.size > 0) {
      const env = {
        GIT_DIR: host.locate(this.checkout.gitDir),
        GIT_WORK_TREE: workTree,
        GIT_OBJECT_DIRECTORY: scratch.objects,
      };
      const input = [...written]
        .map((path) => `"${this.nameOf(path).replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"\n`)
        .join('');
      const command = ['-c', 'core.safecrlf=false', 'hash-object', '-w', '--stdin-paths'];
      const stored = records(await git(command, { cwd: workTree, env, input }), '\n');
      for (const [position, path] of [...written].entries()) ids.set(path, stored[position]);
    }
    return files.map(([path]) => ids.get(path));
  }

  private nameOf(path: string): string {
    return nameIn(this.checkout.root, path);
  }
}
