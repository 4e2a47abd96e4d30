// How git spells names, text hunks and binary contents in a patch. Strings here hold one character for each byte.
import { pipeline, Readable } from 'node:stream';
import { createDeflate } from 'node:zlib';
import { encodeName } from '../../base/names.js';
import { type Edit, findEdits, splitLines } from './line-diff.js';

const CONTEXT_LINES = 3;
const BASE85 = Buffer.from('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~');
/** The first character of a binary line says how many bytes it holds, from 1 to 52. */
const LINE_LENGTHS = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz');
const NEWLINE = 0x0a;
const ESCAPES: Readonly<Record<string, string>> = { '"': '\\"', '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

export function quoteName(name: string): string {
  const bytes = Buffer.from(encodeName(name)).toString('latin1');
  const escaped = bytes.replace(
    /[^ -~]|["\\]/g,
    (byte) => ESCAPES[byte] ?? `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`,
  );
  return escaped === bytes ? bytes : `"${escaped}"`;
}

export function* textHunks(before: Buffer, after: Buffer): Generator<string> {
  const oldLines = splitLines(before);
  const newLines = splitLines(after);
  for (const edits of editGroups(oldLines, newLines)) yield formatHunk(edits, oldLines, newLines);
}

/** The edits that are close enough to share a hunk. */
export function* editGroups(oldLines: readonly string[], newLines: readonly string[]): Generator<Edit[]> {
  let group: Edit[] = [];
  for (const edit of findEdits(oldLines, newLines)) {
    const last = group.at(-1);
    if (last && edit.oldStart - last.oldEnd > 2 * CONTEXT_LINES) {
      yield group;
      group = [];
    }
    group.push(edit);
  }
  if (group.length > 0) yield group;
}

export function formatHunk(edits: readonly Edit[], oldLines: readonly string[], newLines: readonly string[]): string {
  const first = edits[0] as Edit;
  const last = edits.at(-1) as Edit;
  const leading = Math.min(CONTEXT_LINES, first.oldStart);
  const trailing = Math.min(CONTEXT_LINES, oldLines.length - last.oldEnd);
  const oldRange = range(first.oldStart - leading, last.oldEnd + trailing);
  const newRange = range(first.newStart - leading, last.newEnd + trailing);
  let text = `@@ -${oldRange} +${newRange} @@\n`;
  let done = first.oldStart - leading;
  for (const edit of edits) {
    text += marked(' ', oldLines.slice(done, edit.oldStart));
    text += marked('-', oldLines.slice(edit.oldStart, edit.oldEnd));
    text += marked('+', newLines.slice(edit.newStart, edit.newEnd));
    done = edit.oldEnd;
  }
  return text + marked(' ', oldLines.slice(done, done + trailing));
}

function range(start: number, end: number): string {
  if (end === start) return `${start},0`;
  return end === start + 1 ? `${end}` : `${start + 1},${end - start}`;
}

function marked(mark: string, lines: readonly string[]): string {
  const last = lines.at(-1);
  if (last === undefined) return '';
  return mark + lines.join(mark) + (last.endsWith('\n') ? '' : '\n\\ No newline at end of file\n');
}

/** The new contents, deflated and in base 85, a piece at a time. */
export async function* binaryHunk(
  size: number,
  content: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  yield Buffer.from(`GIT binary patch\nliteral ${size}\n`);
  // A failure destroys the last stream too, so the loop below throws it.
  const deflated = pipeline(Readable.from(content, { objectMode: false }), createDeflate({ level: 1 }), () => {});
  let pending = Buffer.alloc(0);
  for await (const piece of deflated) {
    pending = Buffer.concat([pending, piece]);
    const whole = pending.length - (pending.length % LINE_LENGTHS.length);
    yield base85Lines(pending.subarray(0, whole));
    pending = pending.subarray(whole);
  }
  yield Buffer.concat([base85Lines(pending), Buffer.of(NEWLINE)]);
}

function base85Lines(bytes: Buffer): Buffer {
  const words = Math.ceil(bytes.length / 4);
  const padded = Buffer.concat([bytes], words * 4);
  const lines = Buffer.alloc(words * 5 + Math.ceil(bytes.length / LINE_LENGTHS.length) * 2);
  let written = 0;
  for (let start = 0; start < bytes.length; start += LINE_LENGTHS.length) {
    const length = Math.min(LINE_LENGTHS.length, bytes.length - start);
    lines[written++] = LINE_LENGTHS[length - 1] as number;
    for (let at = start; at < start + length; at += 4, written += 5) {
      for (let digit = 4, word = padded.readUInt32BE(at); digit >= 0; digit--) {
        const rest = Math.floor(word / 85);
        lines[written + digit] = BASE85[word - rest * 85] as number;
        word = rest;
      }
    }
    lines[written++] = NEWLINE;
  }
  return lines;
}
