import { type Edit, findEdits, isBinary, spanningEdit, splitLines } from './line-diff.js';

/** Lines of the project's file, counted from 1, both ends included. */
export interface Conflict {
  from: number;
  to: number;
}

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
 * Merges two edited copies of `base` line by line; `theirs` is the project's. As in git, edits conflict when they
 * overlap or touch and are not the same. Binary contents changed on both sides conflict as a whole.
 */
export function mergeText(base: Buffer, ours: Buffer, theirs: Buffer): { merged: Buffer } | { conflicts: Conflict[] } {
  if (ours.equals(theirs) || base.equals(theirs)) return { merged: ours };
  if (base.equals(ours)) return { merged: theirs };
  if ([base, ours, theirs].some(isBinary)) {
    return { conflicts: [{ from: 1, to: Math.max(1, splitLines(theirs).length) }] };
  }

  const baseLines = splitLines(base);
  const our = new Side(baseLines, ours);
  const their = new Side(baseLines, theirs);
  const pieces: string[] = [];
  const conflicts: Conflict[] = [];
  let done = 0;
  while (Math.min(our.nextStart, their.nextStart) <= baseLines.length) {
    const start = Math.min(our.nextStart, their.nextStart);
    const ourStart = our.locate(start);
    const theirStart = their.locate(start);
    const edited = new Set<Side>();
    let end = start;
    while (Math.min(our.nextStart, their.nextStart) <= end) {
      const side = our.nextStart <= end ? our : their;
      end = Math.max(end, side.take());
      edited.add(side);
    }
    const ourLines = our.lines.slice(ourStart, our.locate(end));
    const theirLines = their.lines.slice(theirStart, their.locate(end));
    if (edited.size === 2) {
      const { oldStart, oldEnd, newStart, newEnd } = spanningEdit(ourLines, theirLines);
      if (oldStart < oldEnd || newStart < newEnd) {
        // Where the project has deleted the lines, point at the one that took their place.
        const from = Math.max(1, Math.min(theirStart + newStart + 1, their.lines.length));
        conflicts.push({ from, to: Math.max(from, theirStart + newEnd) });
      }
    }
    pieces.push(baseLines.slice(done, start).join(''), (edited.has(our) ? ourLines : theirLines).join(''));
    done = end;
  }
  if (conflicts.length > 0) return { conflicts };
  pieces.push(baseLines.slice(done).join(''));
  return { merged: Buffer.from(pieces.join(''), 'latin1') };
}
