import { FsError } from '../../base/errors.js';

const MAX_EDITED_BYTES = 64 * 2 ** 20;

/** One character to a byte, so that what lies between the edits survives even if it isn't UTF-8. */
const asBytes = (text: string): string => Buffer.from(text).toString('latin1');
const withCrlf = (text: string): string => text.replace(/\r?\n/g, '\r\n');

export function checkEditable(size: number): void {
  if (size > MAX_EDITED_BYTES) throw new FsError('EFBIG', 'a file over 64 MiB cannot be edited');
}

/** Replaces exact text. In a file whose lines all end in CRLF, a line break in either text means CRLF. */
export function replaceText(
  bytes: Buffer,
  oldText: string,
  newText: string,
  all: boolean,
): { edited: Buffer; count: number } {
  const content = bytes.toString('latin1');
  const usesCrlf = content.includes('\r\n') && !/(?<!\r)\n/.test(content);
  const [from, to] = [oldText, newText].map((text) => asBytes(usesCrlf ? withCrlf(text) : text)) as [string, string];
  const parts = content.split(from);
  const count = parts.length - 1;
  if (count === 0)
    throw new FsError('EINVAL', 'the text to replace is not in the file; it must match exactly, spaces included');
  if (!all && content.includes(from, content.indexOf(from) + 1)) {
    throw new FsError(
      'EINVAL',
      `the text to replace is there ${Math.max(2, count)} times; give more of its surroundings, or replace all`,
    );
  }
  if (content.length + count * (to.length - from.length) > MAX_EDITED_BYTES)
    throw new FsError('EFBIG', 'the edit would take the file over 64 MiB');
  return { edited: Buffer.from(parts.join(to), 'latin1'), count };
}
