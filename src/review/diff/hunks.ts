import { createHash } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';
import { isBinary } from '../../base/text.js';
import { isFile } from '../../fs/mode.js';
import { MERGE_LIMIT } from '../../fs/overlay/originals.js';
import { type Difference, readWhole } from './change.js';
import { type Edit, splitLines } from './line-diff.js';
import { editGroups, formatHunk } from './patch-encoding.js';

export interface Hunk {
  /** Changes with the hunk's text and place. */
  readonly id: string;
  /** As in a patch, from its `@@` line on. */
  readonly patch: Uint8Array;
}

export interface Split {
  readonly oldLines: string[];
  readonly newLines: string[];
  readonly hunks: (Hunk & { readonly edits: Edit[] })[];
}

async function split({ before, after }: Difference): Promise<Split | undefined> {
  if (!before || !after || [before, after].some((side) => !isFile(side) || side.size > MERGE_LIMIT)) return undefined;
  const [oldText, newText] = [await readWhole(before), await readWhole(after)];
  if (!oldText || !newText || isBinary(oldText) || isBinary(newText)) return undefined;
  return splitIntoHunks(oldText, newText);
}

export function splitIntoHunks(oldText: Buffer, newText: Buffer): Split {
  const [oldLines, newLines] = [splitLines(oldText), splitLines(newText)];
  const hunks = Array.from(editGroups(oldLines, newLines), (edits) => {
    const patch = Buffer.from(formatHunk(edits, oldLines, newLines), 'latin1');
    return { id: createHash('sha256').update(patch).digest('hex').slice(0, 16), patch, edits };
  });
  return { oldLines, newLines, hunks };
}

/** None unless it is an edited text file. */
export async function hunksOf(difference: Difference): Promise<Hunk[]> {
  return (await split(difference))?.hunks.map(({ id, patch }) => ({ id, patch })) ?? [];
}

/** The old text with only these hunks in it. Nothing if they are all that there are. */
export async function withHunks(difference: Difference, ids: readonly string[]): Promise<Buffer | undefined> {
  const found = await split(difference);
  const wanted = new Set(ids);
  const chosen = found?.hunks.filter(({ id }) => wanted.has(id)) ?? [];
  if (!found || chosen.length < wanted.size) throw hunksGone(difference.path);
  if (chosen.length === found.hunks.length) return undefined;
  let text = '';
  let done = 0;
  for (const { oldStart, oldEnd, newStart, newEnd } of chosen.flatMap(({ edits }) => edits)) {
    text += found.oldLines.slice(done, oldStart).join('') + found.newLines.slice(newStart, newEnd).join('');
    done = oldEnd;
  }
  return Buffer.from(text + found.oldLines.slice(done).join(''), 'latin1');
}

export function hunksGone(path: string): SluiceError {
  return new SluiceError(
    'changed-meanwhile',
    `${path} doesn't have the hunks that were chosen. Nothing was applied.`,
    'Let any run in this workspace end, and choose again.',
  );
}
