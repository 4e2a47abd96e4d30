import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { SluiceError } from '../../base/errors.js';
import type { Filesystem } from '../../sdk/workspace-api.js';
import { define, encodingArgument, pathArgument } from './definition.js';
import { boundary, CHARACTER_REACH, MAX_OUTPUT_BYTES, sliceOf, withNote } from './pages.js';

const NEWLINE = 0x0a;
const MAX_BASE64_BYTES = (MAX_OUTPUT_BYTES / 4) * 3;
/** How far into a file lines are counted. */
const MAX_SCANNED_BYTES = 256 * 2 ** 20;

/** Bytes of a file; `end` is not one of them. */
interface Span {
  readonly start: number;
  readonly end: number;
}

const bytesAt = (fs: Filesystem, path: string, start: number, count: number): Promise<Buffer> =>
  sliceOf(fs.readStream(path, { start, end: start + count - 1 }), 0, count);

/** A span that is longer than a page may be said to run to the file's end. */
async function spanOfLines(fs: Filesystem, path: string, size: number, first: number, last: number): Promise<Span> {
  let start = first === 1 ? 0 : undefined;
  let [line, position] = [1, 0];
  for await (const piece of fs.readStream(path)) {
    for (let at = piece.indexOf(NEWLINE); at >= 0; at = piece.indexOf(NEWLINE, at + 1)) {
      if (line === last) return { start: start as number, end: position + at + 1 };
      if (++line === first) start = position + at + 1;
    }
    position += piece.length;
    if (start !== undefined && position - start > MAX_OUTPUT_BYTES) break;
    if (position > MAX_SCANNED_BYTES)
      throw new SluiceError('EFBIG', `Line ${first} is not in the first 256 MiB.`, 'Read by offset, or with tail.');
  }
  return { start: start ?? size, end: size };
}

/** No more than a page, counted from the end. */
async function spanOfTail(
  fs: Filesystem,
  path: string,
  size: number,
  lines: number,
  most: number,
): Promise<Span & { isCut: boolean }> {
  const from = Math.max(0, size - most - 1);
  const bytes = await bytesAt(fs, path, from, most + 1);
  let at = bytes.length - 1;
  for (let found = 0; found < lines && at >= 0; found++) at = at === 0 ? -1 : bytes.lastIndexOf(NEWLINE, at - 1);
  const isCut = at < 0 && size > most;
  return { start: isCut ? size - most : from + at + 1, end: size, isCut };
}

/** A character belongs to the span that holds its first byte, so that spans which meet lose and repeat nothing. */
async function readText(fs: Filesystem, path: string, { start, end }: Span): Promise<Span & { bytes: Buffer }> {
  const count = Math.min(end - start, MAX_OUTPUT_BYTES);
  const around = await bytesAt(fs, path, start, count + CHARACTER_REACH + 1);
  const from = start === 0 ? 0 : boundary(around, 0, 1);
  const to = Math.max(from, boundary(around, count, count < end - start ? -1 : 1));
  const bytes = around.subarray(from, to);
  if (bytes.includes(0)) throw new SluiceError('EINVAL', 'The file is binary.', 'Read it with encoding=base64.');
  return { bytes, start: start + from, end: start + to };
}

async function readBytes(fs: Filesystem, path: string, { start, end }: Span): Promise<Span & { bytes: Buffer }> {
  const count = Math.min(end - start, MAX_BASE64_BYTES);
  const bytes = (await bytesAt(fs, path, start, count + 1)).subarray(0, count);
  return { bytes, start, end: start + count };
}

const count = (description: string): z.ZodOptional<z.ZodInt> => z.int().min(1).optional().describe(description);

export const readFile = define({
  name: 'read_file',
  description:
    'Read a file, or one part of it: head, tail, start_line to end_line, or offset and length. ' +
    `Gives at most ${MAX_OUTPUT_BYTES} bytes; a last line in brackets then says how to continue, and is not in the file.`,
  readOnly: true,
  shape: {
    path: pathArgument('The file'),
    encoding: encodingArgument,
    head: count('Only this many lines from the start'),
    tail: count('Only this many lines from the end'),
    start_line: count('The first line to read, from 1'),
    end_line: count('The last line to read'),
    offset: z.int().optional().describe('The first byte to read, from 0; a negative one counts from the end'),
    length: count('How many bytes to read'),
  },
  async run(args, { agent: { fs }, locate }) {
    const {
      head,
      tail,
      start_line: first = 1,
      end_line: last = head ?? Infinity,
      offset = 0,
      length = Infinity,
    } = args;
    const byLines = args.start_line ?? args.end_line;
    if ([head, tail, byLines, args.offset ?? args.length].filter((way) => way !== undefined).length > 1)
      throw new SluiceError('EINVAL', 'More than one part was asked for.', 'Give head, tail, lines or bytes alone.');
    if (last < first) throw new SluiceError('EINVAL', 'end_line is before start_line.', 'Swap them.');

    const path = locate(args.path);
    const isBase64 = args.encoding === 'base64';
    const { size } = await fs.stat(path);
    const start = offset < 0 ? Math.max(0, size + offset) : Math.min(offset, size);
    let wanted: Span & { isCut?: boolean } = { start, end: Math.min(size, start + length) };
    if (tail) wanted = await spanOfTail(fs, path, size, tail, isBase64 ? MAX_BASE64_BYTES : MAX_OUTPUT_BYTES);
    else if (head ?? byLines) wanted = await spanOfLines(fs, path, size, first, last);

    const page = await (isBase64 ? readBytes : readText)(fs, path, wanted);
    if (size > 0 && wanted.start === size) return `[Nothing there: the file ends before that, at ${size} bytes.]`;
    let text = page.bytes.toString(isBase64 ? 'base64' : 'utf8');
    if (!isBase64 && !isUtf8(page.bytes))
      text = withNote(text, 'Bytes that are not UTF-8 were replaced. For the exact ones, use encoding=base64.');
    if (wanted.isCut)
      return withNote(text, `Cut: the last ${size - page.start} of ${size} bytes. Read earlier ones by offset.`);
    if (page.end >= wanted.end) return text;
    const rest = wanted.end < size ? `offset=${page.end} length=${wanted.end - page.end}` : `offset=${page.end}`;
    return withNote(text, `Cut at byte ${page.end} of ${size}. For more, read with ${rest}.`);
  },
});
