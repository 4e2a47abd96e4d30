import type { Marks } from '../../src/server/ui/protocol.js';

const isBelow = (path: string, above: string): boolean =>
  path !== above && (above === '/' || path.startsWith(`${above}/`));

/** What is ticked in the tree. Only the exceptions are kept, so a directory of any size is one mark. */
export class Selection {
  constructor(readonly marks: Marks = []) {}

  has(path: string): boolean {
    // A later mark is never above an earlier one.
    return this.marks.findLast(([marked]) => marked === path || isBelow(path, marked))?.[1] ?? false;
  }

  isMixed(path: string): boolean {
    return this.marks.some(([marked]) => isBelow(marked, path));
  }

  toggled(path: string): Selection {
    const wanted = this.isMixed(path) || !this.has(path);
    const rest = new Selection(this.marks.filter(([marked]) => marked !== path && !isBelow(marked, path)));
    return rest.has(path) === wanted ? rest : new Selection([...rest.marks, [path, wanted]]);
  }
}
