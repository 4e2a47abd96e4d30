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

  /** Ticks all of these, none of which is below another, or unticks them if all are ticked. */
  toggled(paths: readonly string[]): Selection {
    const wanted = paths.some((path) => !this.has(path) || this.isMixed(path));
    const isReplaced = (marked: string): boolean => paths.some((path) => marked === path || isBelow(marked, path));
    const rest = new Selection(this.marks.filter(([marked]) => !isReplaced(marked)));
    const added = paths.filter((path) => rest.has(path) !== wanted).map((path): Marks[number] => [path, wanted]);
    return new Selection([...rest.marks, ...added]);
  }
}
