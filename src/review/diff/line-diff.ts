import { diffArrays } from 'diff';

/** Lines `oldStart` up to `oldEnd` became lines `newStart` up to `newEnd`. Counted from 0, ends excluded. */
export interface Edit {
  oldStart: number;
  oldEnd: number;
  newStart: number;
  newEnd: number;
}

// The search costs the square of the edits, and on repetitive text the edits times the lines.
const MAX_EDITS = 4000;
const MAX_COMPARISONS = 400_000_000;
/** Of both sides together, from the first difference to the last. */
const MAX_LINES = 1_000_000;

/** Lines with their endings, one character for each byte, so that any encoding survives. */
export function splitLines(bytes: Buffer): string[] {
  const text = bytes.toString('latin1');
  const lines: string[] = [];
  for (let start = 0; start < text.length; ) {
    const end = text.indexOf('\n', start) + 1 || text.length;
    lines.push(text.slice(start, end));
    start = end;
  }
  return lines;
}

/** The one edit that spans every difference. It is empty when there are none. */
export function spanningEdit(before: readonly string[], after: readonly string[]): Edit {
  let start = 0;
  let oldEnd = before.length;
  let newEnd = after.length;
  while (start < oldEnd && start < newEnd && before[start] === after[start]) start++;
  while (start < oldEnd && start < newEnd && before[oldEnd - 1] === after[newEnd - 1]) {
    oldEnd--;
    newEnd--;
  }
  return { oldStart: start, oldEnd, newStart: start, newEnd };
}

/**
 * The fewest edits that turn `before` into `after`, in order and never touching each other.
 * Past the limits above, all from the first difference to the last is one edit: still exact, only longer.
 */
export function findEdits(before: readonly string[], after: readonly string[]): Edit[] {
  const span = spanningEdit(before, after);
  const removed = before.slice(span.oldStart, span.oldEnd);
  const added = after.slice(span.newStart, span.newEnd);
  if (removed.length === 0 && added.length === 0) return [];
  if (removed.length === 0 || added.length === 0 || removed.length + added.length > MAX_LINES) return [span];

  const searched = Math.min(MAX_EDITS, Math.floor(MAX_COMPARISONS / (removed.length + added.length)));
  // The library sets aside lines that only one side has before it searches, so those cost nothing.
  const free = countMissing(removed, added) + countMissing(added, removed);
  const parts = diffArrays(removed, added, { maxEditLength: searched + free });
  if (!parts) return [span];

  const edits: Edit[] = [];
  let oldAt = span.oldStart;
  let newAt = span.newStart;
  for (const part of parts) {
    const oldEnd = oldAt + (part.added ? 0 : part.count);
    const newEnd = newAt + (part.removed ? 0 : part.count);
    if (part.added || part.removed) append(edits, { oldStart: oldAt, oldEnd, newStart: newAt, newEnd });
    oldAt = oldEnd;
    newAt = newEnd;
  }
  return normalize(edits, before, after);
}

function countMissing(lines: readonly string[], from: readonly string[]): number {
  const present = new Set(from);
  return lines.reduce((count, line) => (present.has(line) ? count : count + 1), 0);
}

function append(edits: Edit[], edit: Edit): void {
  const last = edits.at(-1);
  if (last?.oldEnd === edit.oldStart) Object.assign(last, { oldEnd: edit.oldEnd, newEnd: edit.newEnd });
  else edits.push(edit);
}

// Among repeated lines an insertion or deletion fits in several places. Like git, join it to a neighbour or else
// take the last place; otherwise a merge could see one edit, made on both sides, as two.
function normalize(edits: readonly Edit[], before: readonly string[], after: readonly string[]): Edit[] {
  const settled: Edit[] = [];
  for (const [index, edit] of edits.entries()) {
    const { oldStart, oldEnd, newStart, newEnd } = edit;
    let shift = 0;
    if (oldStart === oldEnd || newStart === newEnd) {
      const [lines, start, end] = oldStart === oldEnd ? [after, newStart, newEnd] : [before, oldStart, oldEnd];
      const toPrevious = (settled.at(-1)?.oldEnd ?? Number.NEGATIVE_INFINITY) - oldStart;
      const toNext = (edits[index + 1]?.oldStart ?? before.length) - oldEnd;
      while (shift > toPrevious && lines[start + shift - 1] === lines[end + shift - 1]) shift--;
      if (shift !== toPrevious) {
        shift = 0;
        while (shift < toNext && lines[start + shift] === lines[end + shift]) shift++;
      }
    }
    append(settled, {
      oldStart: oldStart + shift,
      oldEnd: oldEnd + shift,
      newStart: newStart + shift,
      newEnd: newEnd + shift,
    });
  }
  return settled;
}
