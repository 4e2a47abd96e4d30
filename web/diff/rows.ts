import type { DiffHunk, LineEdit } from '../../src/server/ui/protocol.js';

/** As in a patch. */
export const CONTEXT_LINES = 3;

/** A line of the old text beside one of the new. A changed row may lack either. */
export interface LineRow {
  readonly kind: 'same' | 'changed';
  readonly old?: number | undefined;
  readonly new?: number | undefined;
}

export type Row =
  | LineRow
  | { readonly kind: 'hunk'; readonly id: string; readonly number: number }
  /** Unchanged lines that can be opened, named by the first one's place in the old text. */
  | { readonly kind: 'gap'; readonly start: number; readonly size: number; readonly isOpen: boolean };

interface Layout {
  readonly opened: ReadonlySet<number>;
  readonly isOneColumn: boolean;
}

export function* rowsOf(hunks: readonly DiffHunk[], oldLength: number, layout: Layout): Generator<Row> {
  let [oldAt, newAt] = [0, 0];
  function* unchanged(end: number): Generator<Row> {
    while (oldAt < end) yield { kind: 'same', old: oldAt++, new: newAt++ };
  }
  function* gap(end: number): Generator<Row> {
    const size = end - oldAt;
    if (size <= 0) return;
    const isOpen = layout.opened.has(oldAt);
    yield { kind: 'gap', start: oldAt, size, isOpen };
    if (isOpen) yield* unchanged(end);
    else [oldAt, newAt] = [end, newAt + size];
  }
  for (const [index, { id, edits }] of hunks.entries()) {
    yield* gap((edits[0]?.oldStart ?? 0) - CONTEXT_LINES);
    yield { kind: 'hunk', id, number: index + 1 };
    for (const edit of edits) {
      yield* unchanged(edit.oldStart);
      yield* changed(edit, layout);
      [oldAt, newAt] = [edit.oldEnd, edit.newEnd];
    }
    yield* unchanged(Math.min(oldLength, oldAt + CONTEXT_LINES));
  }
  yield* gap(oldLength);
}

function* changed({ oldStart, oldEnd, newStart, newEnd }: LineEdit, { isOneColumn }: Layout): Generator<Row> {
  const [removed, inserted] = [oldEnd - oldStart, newEnd - newStart];
  // In one column the new lines follow the old, unless one line replaces one.
  const delay = isOneColumn && removed > 1 ? removed : 0;
  for (let at = 0; at < Math.max(removed, delay + inserted); at++) {
    const hasNew = at >= delay && at < delay + inserted;
    yield {
      kind: 'changed',
      old: at < removed ? oldStart + at : undefined,
      new: hasNew ? newStart + at - delay : undefined,
    };
  }
}
