import { ancestorsOf, parentPath } from '../../../base/paths.js';
import type { Change } from '../../../review/diff/change.js';
import type { Marks, Tally, TreeRow } from '../protocol.js';

/** A directory with more changes than this starts closed. */
const MAX_UNFOLDED = 100;

interface Node {
  readonly path: string;
  readonly depth: number;
  readonly children: Node[];
  change?: Change;
  below: number;
}

/** A workspace's changes by directory, so that the page only ever holds the rows in sight. */
export class ChangeTree {
  readonly tally: Tally = { added: 0, modified: 0, deleted: 0 };
  private readonly root: Node = { path: '/', depth: -1, children: [], below: 0 };
  private readonly nodes = new Map([['/', this.root]]);

  constructor(changes: readonly Change[]) {
    for (const change of changes) {
      this.nodeAt(change.path).change = change;
      this.tally[change.status]++;
    }
    // A directory was entered before what it holds.
    for (const node of [...this.nodes.values()].reverse())
      for (const child of node.children) node.below += child.below + (child.change ? 1 : 0);
  }

  /** Some of the rows that show when directories have been `opened` and closed like this. */
  page(opened: Marks, offset: number, limit: number): { total: number; rows: TreeRow[] } {
    const marks = new Map(opened);
    const rows: TreeRow[] = [];
    let total = 0;
    const visit = ({ path, depth, children, change, below }: Node): void => {
      const isOpen = below > 0 && (marks.get(path) ?? (below <= MAX_UNFOLDED && !path.endsWith('/.git')));
      if (total++ >= offset && rows.length < limit) {
        const isDirectory = !change || change.type === 'directory';
        rows.push({ path, depth, status: change?.status ?? null, isDirectory, below, isOpen });
      }
      if (isOpen) children.forEach(visit);
    };
    this.root.children.forEach(visit);
    return { total, rows };
  }

  /** The fewest paths that hold all that is chosen and nothing else. */
  areas(chosen: Marks): string[] {
    const marks = new Map(chosen);
    const divided = new Set(chosen.flatMap(([path]) => (path === '/' ? [] : ['/', ...ancestorsOf(path)])));
    const visit = ({ path, children }: Node, inherited: boolean): string[] => {
      const isChosen = marks.get(path) ?? inherited;
      if (divided.has(path) && children.length > 0) return children.flatMap((child) => visit(child, isChosen));
      return isChosen ? [path] : [];
    };
    return visit(this.root, false);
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

  private nodeAt(path: string): Node {
    let node = this.nodes.get(path);
    if (!node) {
      const parent = this.nodeAt(parentPath(path));
      node = { path, depth: parent.depth + 1, children: [], below: 0 };
      parent.children.push(node);
      this.nodes.set(path, node);
    }
    return node;
  }
}
