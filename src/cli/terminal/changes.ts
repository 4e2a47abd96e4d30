import { shortList } from '../../base/errors.js';
import { isWithin, parentPath } from '../../base/paths.js';
import type { Change } from '../../review/diff/change.js';
import { Ignored } from '../../review/diff/ignored.js';
import { printableName } from './escape.js';
import { count } from './words.js';

const SUMMARY_LINES = 10;
/** More deletions than this in a folded tree get one line together. */
const DELETIONS_NAMED = 5;
const IGNORED_NAMED = 3;
const STATUSES = ['added', 'modified', 'deleted'] as const;
const STATUS_LETTERS = { added: 'A', modified: 'M', deleted: 'D' };
const TYPE_LETTERS = { file: 'f', directory: 'd', symlink: 'l', special: 'f' };
/** What could make git run a program is never folded away. */
const GIT_SETTING = /\/\.git\/(modules\/.+\/)?(config|hooks\/(?!.*\.sample$).+)$/s;

/** A line of a list: one change, or those of a folded tree. */
export interface Row extends Pick<Change, 'path' | 'status' | 'type' | 'from'> {
  readonly folded?: readonly Change[];
  /** The deletion that is the other half of this change. */
  readonly renamed?: Row | undefined;
}

export function changeLine({ status, type, path, folded, renamed }: Row): string {
  if (renamed) return `R ${TYPE_LETTERS[type]} ${printableName(renamed.path)} -> ${printableName(path)}`;
  const line = `${STATUS_LETTERS[status]} ${TYPE_LETTERS[type]} ${printableName(path)}`;
  return folded ? `${line}/  ${tally(folded)}` : line;
}

/** `3 changes (1 added, 2 deleted)`. */
export function tally(changes: readonly Row[]): string {
  const all = changes.flatMap((row): readonly Row[] => row.folded ?? (row.renamed ? [row.renamed, row] : [row]));
  const parts = STATUSES.flatMap((status) => {
    const matching = all.filter((change) => change.status === status).length;
    return matching > 0 ? `${matching} ${status}` : [];
  });
  return parts.length > 0 ? `${count(all.length, 'change')} (${parts.join(', ')})` : 'no changes';
}

/** One line for all that git ignores, which names its largest trees. */
export async function describeIgnored(ignored: readonly Change[], project: string | undefined): Promise<string> {
  const trees = [...(await groupByTree(ignored, project ?? '/'))].sort(([, a], [, b]) => b.length - a.length);
  const inTrees = new Set(trees.flatMap(([, inside]) => inside));
  const files = ignored.filter((change) => !inTrees.has(change) && change.type !== 'directory');
  const names = [...trees.map(([path]) => `${printableName(path)}/`), ...files.map(({ path }) => printableName(path))];
  return `${count(ignored.length, 'change')} that git ignores (${shortList(names, IGNORED_NAMED)})`;
}

/** A few lines for any number of changes. When not all fit, deletions come first and the rest are counted. */
export function summarize(changes: readonly Row[]): string[] {
  if (changes.length <= SUMMARY_LINES) return changes.map(changeLine);
  const gravestFirst = STATUSES.toReversed().flatMap((status) => changes.filter((change) => change.status === status));
  const shown = gravestFirst.slice(0, SUMMARY_LINES - 1);
  return [...shown.map(changeLine), `... and ${tally(gravestFirst.slice(shown.length))}`];
}

/** The summary in a notice. A long list is folded even without a terminal, or node_modules would fill every line. */
export async function overview(changes: readonly Change[], project: string | undefined): Promise<string[]> {
  return summarize(process.stderr.isTTY || changes.length > SUMMARY_LINES ? await fold(changes, project) : changes);
}

/** The changes in each `.git` and ignored tree, except in a tree that one of the `chosen` paths names or is in. */
export async function groupByTree(
  changes: readonly Change[],
  project: string,
  chosen: readonly string[] = [],
): Promise<Map<string, Change[]>> {
  const trees = await Ignored.of(project);
  const groups = new Map<string, Change[]>();
  for (const change of changes) {
    const tree = trees.around(change.type === 'directory' ? change.path : parentPath(change.path));
    if (tree) groups.get(tree)?.push(change) ?? groups.set(tree, [change]);
  }
  return new Map([...groups].filter(([tree]) => !chosen.some((path) => isWithin(path, tree))));
}

/** A program that reads the list gets every change. */
export async function foldFor(stream: NodeJS.WriteStream, ...what: Parameters<typeof fold>): Promise<readonly Row[]> {
  return stream.isTTY ? fold(...what) : what[0];
}

/** A line for each `.git` and ignored tree. Its deletions have lines of their own. */
export async function fold(
  changes: readonly Change[],
  project: string | undefined,
  chosen?: readonly string[],
): Promise<readonly Row[]> {
  if (project === undefined) return changes;
  const replaced = new Map<Change, Row[]>();
  for (const [path, inside] of await groupByTree(changes, project, chosen)) {
    const foldInto = (folded: Change[], status: Change['status']): void => {
      for (const [i, change] of folded.entries())
        replaced.set(change, i === 0 ? [{ path, status, type: 'directory', folded }] : []);
    };
    const deleted = inside.filter(({ status }) => status === 'deleted');
    const written = inside.filter((change) => change.status !== 'deleted' && !GIT_SETTING.test(change.path));
    if (deleted.length > DELETIONS_NAMED) foldInto(deleted, 'deleted');
    if (written.length > 1) foldInto(written, written[0]?.path === path ? written[0].status : 'modified');
  }
  return joinRenames(changes.flatMap((change) => replaced.get(change) ?? change));
}

/** A line for each renamed entry, in place of two. */
export function joinRenames(rows: readonly Row[]): Row[] {
  const deleted = new Map(
    rows.filter(({ status, folded }) => status === 'deleted' && !folded).map((row) => [row.path, row]),
  );
  const joined = rows.map((row) =>
    row.status === 'added' && deleted.has(row.from ?? '') ? { ...row, renamed: deleted.get(row.from ?? '') } : row,
  );
  const sources = new Set(joined.map(({ renamed }) => renamed));
  return joined.filter((row) => !sources.has(row));
}
