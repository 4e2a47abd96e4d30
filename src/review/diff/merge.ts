import { isBinary } from '../../base/text.js';
import { type Edit, findEdits, spanningEdit, splitLines } from './line-diff.js';

/** Lines of the project's file, counted from 1, both ends included. */
export interface Conflict {
  from: number;
  to: number;
}

/** The lines that each side has in one conflict, counted from 0 in its own text, ends excluded. */
export interface ConflictLines {
  readonly ours: readonly [start: number, end: number];
  readonly theirs: readonly [start: number, end: number];
}

export const RESOLUTIONS = ['markers', 'ours', 'theirs'] as const;
/** Seen from the project, as in git: ours is the person's side, theirs the workspace's. */
export type Resolution = (typeof RESOLUTIONS)[number];

/** One of the two edited texts, read from top to bottom. */
class Side {
  readonly lines: readonly string[];
  readonly #edits: readonly Edit[];
  #taken = 0;

  constructor(base: readonly string[], text: Buffer) {
    this.lines = splitLines(text);
    this.#edits = findEdits(base, this.lines);
  }

  /** The line of the base at which the next edit starts. */
  get nextStart(): number {
    return this.#edits[this.#taken]?.oldStart ?? Number.POSITIVE_INFINITY;
  }

  /** Passes the next edit, and gives the line of the base at which it ends. */
  take(): number {
    return (this.#edits[this.#taken++] as Edit).oldEnd;
  }

  /** Where a line of the base is here. It must lie between the last edit taken and the next. */
  locate(baseLine: number): number {
    const last = this.#edits[this.#taken - 1];
    return last ? baseLine + last.newEnd - last.oldEnd : baseLine;
  }
}

/**
 * Merges two edited copies of `base` line by line. As in git, edits conflict when they overlap or touch and are not
 * the same. Binary contents changed on both sides conflict as a whole.
 */
export function mergeText(
  base: Buffer,
  workspace: Buffer,
  project: Buffer,
): { merged: Buffer } | { conflicts: Conflict[] } {
  if (workspace.equals(project) || base.equals(project)) return { merged: workspace };
  if (base.equals(workspace)) return { merged: project };
  if ([base, workspace, project].some(isBinary)) {
    return { conflicts: [{ from: 1, to: Math.max(1, splitLines(project).length) }] };
  }
  const { merged, conflicts } = combine(base, workspace, project, 'ours');
  return conflicts.length > 0 ? { conflicts } : { merged };
}

/** Like `git merge -X`: the edits that don't conflict are kept from both sides. `picks` go before `resolution`. */
export function resolveText(
  base: Buffer,
  workspace: Buffer,
  project: Buffer,
  resolution: Resolution,
  picks: readonly Resolution[] = [],
): Buffer {
  return combine(base, workspace, project, resolution, picks).merged;
}

/** In the order in which `resolveText` takes its `picks`. */
export function findConflictLines(base: Buffer, workspace: Buffer, project: Buffer): ConflictLines[] {
  return combine(base, workspace, project, 'ours').conflictLines;
}

function combine(
  base: Buffer,
  workspace: Buffer,
  project: Buffer,
  resolution: Resolution,
  picks: readonly Resolution[] = [],
): { merged: Buffer; conflicts: Conflict[]; conflictLines: ConflictLines[] } {
  const baseLines = splitLines(base);
  const here = new Side(baseLines, workspace);
  const there = new Side(baseLines, project);
  const pieces: string[] = [];
  const conflicts: Conflict[] = [];
  const conflictLines: ConflictLines[] = [];
  let done = 0;
  while (Math.min(here.nextStart, there.nextStart) <= baseLines.length) {
    const start = Math.min(here.nextStart, there.nextStart);
    const hereStart = here.locate(start);
    const thereStart = there.locate(start);
    const edited = new Set<Side>();
    let end = start;
    while (Math.min(here.nextStart, there.nextStart) <= end) {
      const side = here.nextStart <= end ? here : there;
      end = Math.max(end, side.take());
      edited.add(side);
    }
    const hereLines = here.lines.slice(hereStart, here.locate(end));
    const thereLines = there.lines.slice(thereStart, there.locate(end));
    let lines = edited.has(here) ? hereLines : thereLines;
    if (edited.size === 2) {
      const { oldStart, oldEnd, newStart, newEnd } = spanningEdit(hereLines, thereLines);
      if (oldStart < oldEnd || newStart < newEnd) {
        // Where the project has deleted the lines, point at the one that took their place.
        const from = Math.max(1, Math.min(thereStart + newStart + 1, there.lines.length));
        const pick = picks[conflicts.length] ?? resolution;
        conflicts.push({ from, to: Math.max(from, thereStart + newEnd) });
        conflictLines.push({
          ours: [thereStart + newStart, thereStart + newEnd],
          theirs: [hereStart + oldStart, hereStart + oldEnd],
        });
        const [ours, theirs] = [
          thereLines.slice(newStart, newEnd).join(''),
          hereLines.slice(oldStart, oldEnd).join(''),
        ];
        const settled = pick === 'markers' ? mark(ours, theirs) : { ours, theirs }[pick];
        lines = [...hereLines.slice(0, oldStart), settled, ...hereLines.slice(oldEnd)];
      }
    }
    pieces.push(baseLines.slice(done, start).join(''), lines.join(''));
    done = end;
  }
  pieces.push(baseLines.slice(done).join(''));
  return { merged: Buffer.from(pieces.join(''), 'latin1'), conflicts, conflictLines };
}

function mark(ours: string, theirs: string): string {
  const newline = (ours || theirs).endsWith('\r\n') ? '\r\n' : '\n';
  const ended = (text: string): string => (text === '' || text.endsWith('\n') ? text : text + newline);
  return `<<<<<<< project${newline}${ended(ours)}=======${newline}${ended(theirs)}>>>>>>> workspace${newline}`;
}

/** Whether `text` has every edit that leads from `from` to `to`. */
export function hasEdits(from: Buffer, to: Buffer, text: Buffer): boolean {
  const result = mergeText(from, to, text);
  return 'merged' in result && result.merged.equals(text);
}
