import { SluiceError } from '../../../base/errors.js';
import { allAbove, ancestorsOf, parentPath } from '../../../base/paths.js';
import type { Change } from '../../../review/diff/change.js';
import type { Filter, Marks, Tally, TreeRequest, TreeRow } from '../protocol.js';

/** A directory with more changes than this starts closed. */
const MAX_UNFOLDED = 100;
const MAX_AREAS = 2000;

/** Reasons, by path. */
export type Conflicts = ReadonlyMap<string, string>;
type Row = Omit<TreeRow, 'stamp'>;

interface Node {
  readonly path: string;
  readonly depth: number;
  readonly children: Node[];
  change?: Change;
  /** The two halves of a rename point to each other. Only the new name gets a row. */
  renamedFrom?: Node;
  renamedTo?: Node;
}

/** A workspace's changes by directory, so that the page only ever holds the rows in sight. */
export class ChangeTree {
  readonly tally: Tally = { added: 0, modified: 0, deleted: 0, renamed: 0 };
  readonly size: number;
  private readonly root: Node = { path: '/', depth: -1, children: [] };
  private readonly nodes = new Map([['/', this.root]]);

  constructor(changes: readonly Change[]) {
    this.size = changes.length;
    for (const change of changes) this.nodeAt(change.path).change = change;
    for (const { path, status, from } of changes) {
      const source = status === 'added' && from !== undefined ? this.nodes.get(from) : undefined;
      if (source?.change?.status !== 'deleted' || source.renamedTo) this.tally[status]++;
      else {
        source.renamedTo = this.nodeAt(path);
        source.renamedTo.renamedFrom = source;
        this.tally.renamed++;
        this.tally.deleted--;
      }
    }
  }

  /** Some of the rows that show when directories have been `opened` and closed like this. */
  page({ opened, reveal, filter, offset, limit }: TreeRequest, conflicts: Conflicts): { total: number; rows: Row[] } {
    const marks = new Map([...[...ancestorsOf(reveal ?? '/')].map((path) => [path, true] as const), ...opened]);
    const matches = matcher(filter, conflicts);
    const counts = this.countBelow(matches);
    const aboveConflicts = new Set(allAbove([...conflicts.keys()].map((path) => this.rowPath(path))));
    const rows: Row[] = [];
    let total = 0;
    const visit = (node: Node): void => {
      const { path, depth, children, change, renamedFrom } = node;
      const below = counts.get(node) ?? 0;
      if (below === 0 && !matches(node)) return;
      const isOpen = below > 0 && (marks.get(path) ?? (below <= MAX_UNFOLDED && !path.endsWith('/.git')));
      if (total++ >= offset && rows.length < limit) {
        const status = renamedFrom ? 'renamed' : (change?.status ?? null);
        const conflict =
          conflictAt(node, conflicts) ?? (!isOpen && aboveConflicts.has(path) ? 'holds a conflict' : null);
        const isDirectory = !change || change.type === 'directory';
        rows.push({ path, depth, status, from: renamedFrom?.path ?? null, isDirectory, below, isOpen, conflict });
      }
      if (isOpen) children.forEach(visit);
    };
    this.root.children.forEach(visit);
    return { total, rows };
  }

  /** The fewest paths that hold all that is chosen and nothing else. */
  areas(chosen: Marks): string[] {
    const marks = new Map(chosen);
    const isChosen = (path: string): boolean => marks.get(path) ?? (path !== '/' && isChosen(parentPath(path)));
    // An old name has no row to untick, and would bring its new name along.
    for (const { path, renamedTo, children } of this.nodes.values())
      if (renamedTo && children.length === 0 && isChosen(path) && !isChosen(renamedTo.path)) marks.set(path, false);
    const divided = new Set([...marks.keys()].flatMap((path) => (path === '/' ? [] : ['/', ...ancestorsOf(path)])));
    const visit = ({ path, children }: Node, inherited: boolean): string[] => {
      const isWanted = marks.get(path) ?? inherited;
      if (divided.has(path) && children.length > 0) return children.flatMap((child) => visit(child, isWanted));
      return isWanted ? [path] : [];
    };
    return fewEnough(visit(this.root, false));
  }

  /** The fewest paths that hold what a filter shows of a directory. */
  matching(directory: string, filter: Filter, conflicts: Conflicts): string[] {
    const matches = matcher(filter, conflicts);
    const visit = (node: Node): string[] => (matches(node) ? [node.path] : node.children.flatMap(visit));
    const top = this.nodes.get(directory);
    return top ? fewEnough(visit(top)) : [];
  }

  statusAt(path: string): Change['status'] | undefined {
    return this.nodes.get(path)?.change?.status;
  }

  changesWithin(area: string): Change[] {
    const found: Change[] = [];
    const visit = ({ change, children }: Node): void => {
      if (change) found.push(change);
      children.forEach(visit);
    };
    visit(this.nodeAt(area));
    return found;
  }

  /** Goes down from the top, and below a path only if `enters` says so. */
  *walk(enters: (path: string) => boolean): Generator<void> {
    const waiting = [...this.root.children];
    for (const { path, children } of waiting) {
      if (enters(path)) for (const child of children) waiting.push(child);
      yield;
    }
  }

  private countBelow(matches: (node: Node) => boolean): Map<Node, number> {
    const counts = new Map<Node, number>();
    const visit = (node: Node): number => {
      let below = 0;
      for (const child of node.children) below += visit(child);
      if (below > 0) counts.set(node, below);
      return below + (matches(node) ? 1 : 0);
    };
    visit(this.root);
    return counts;
  }

  private rowPath(path: string): string {
    return this.nodes.get(path)?.renamedTo?.path ?? path;
  }

  private nodeAt(path: string): Node {
    let node = this.nodes.get(path);
    if (!node) {
      const parent = this.nodeAt(parentPath(path));
      node = { path, depth: parent.depth + 1, children: [] };
      parent.children.push(node);
      this.nodes.set(path, node);
    }
    return node;
  }
}

/** As the tree counts them: a rename is one. */
export const countOf = (changes: readonly Change[]): number => changes.length - new ChangeTree(changes).tally.renamed;

const conflictAt = ({ path, renamedFrom }: Node, conflicts: Conflicts): string | undefined =>
  conflicts.get(path) ?? (renamedFrom && conflicts.get(renamedFrom.path));

/** Whether a node has a change of its own that passes a filter. */
function matcher(filter: Filter | undefined, conflicts: Conflicts): (node: Node) => boolean {
  const text = filter?.text.toLowerCase() ?? '';
  const isNamed = (node: Node | undefined): boolean => node?.path.toLowerCase().includes(text) ?? false;
  return (node) =>
    node.change !== undefined &&
    !node.renamedTo &&
    (text === '' || isNamed(node) || isNamed(node.renamedFrom)) &&
    (!filter?.onlyConflicts || conflictAt(node, conflicts) !== undefined);
}

function fewEnough(paths: string[]): string[] {
  if (paths.length <= MAX_AREAS) return paths;
  const cause = `The selection has more than ${MAX_AREAS} separate parts.`;
  throw new SluiceError('E2BIG', cause, 'Select whole directories, or deal with the exceptions first.');
}
