// Every answer is bounded. One that was cut ends in a line in brackets that says how to go on.

/** Not counting the line in brackets. */
export const MAX_OUTPUT_BYTES = 50_000;
export const MAX_ITEMS = 1000;
/** How far a character's first byte can be from its last. */
export const CHARACTER_REACH = 3;

export const withNote = (text: string, note: string): string => `${text}\n[${note}]`;

/** A name that could pass for several lines or for a note, or that isn't UTF-8, is shown as a JSON string. */
export const showName = (name: string): string =>
  /^["[]|[\p{Cc}\p{Cs}]/u.test(name) || name === '' ? JSON.stringify(name) : name;

export function shorten(text: string, characters: number): string {
  if (text.length <= characters) return text;
  return `${text.slice(0, characters).replace(/\p{Cs}$/u, '')}… [${text.length} characters in all]`;
}

/** One item a line. `items` start at `offset`, and one past `limit` shows that there are more. */
export function listPage(items: readonly string[], offset: number, limit: number, whenEmpty: string): string {
  if (items.length === 0)
    return offset === 0 ? `[${whenEmpty}]` : `[Nothing at offset=${offset}: the list is shorter.]`;
  const shown: string[] = [];
  let bytes = 0;
  for (const item of items.slice(0, limit)) {
    const line = shorten(item, MAX_OUTPUT_BYTES / 4);
    bytes += Buffer.byteLength(line) + 1;
    if (bytes > MAX_OUTPUT_BYTES) break;
    shown.push(line);
  }
  const text = shown.join('\n');
  return shown.length === items.length
    ? text
    : withNote(text, `Cut. For more, repeat with offset=${offset + shown.length}.`);
}

const isInsideCharacter = (bytes: Uint8Array, at: number): boolean => ((bytes[at] ?? 0) & 0xc0) === 0x80;

/** The nearest place between two characters, from `at` in that direction. */
export function boundary(bytes: Uint8Array, at: number, direction: 1 | -1): number {
  for (let distance = 0; distance <= CHARACTER_REACH; distance++) {
    const place = at + distance * direction;
    if (place >= 0 && !isInsideCharacter(bytes, place)) return place;
  }
  return at;
}

/** `count` bytes of a stream after the first `skip`. It takes no more of the stream than that. */
export async function sliceOf(
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  skip: number,
  count: number,
): Promise<Buffer> {
  const kept: Uint8Array[] = [];
  let position = 0;
  for await (const piece of pieces) {
    if (position + piece.length > skip)
      kept.push(piece.subarray(Math.max(0, skip - position), skip + count - position));
    position += piece.length;
    if (position >= skip + count) break;
  }
  return Buffer.concat(kept);
}

/** A page of a long UTF-8 text, from a byte. */
export async function textPage(
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  offset: number,
  whenEmpty: string,
): Promise<string> {
  const bytes = await sliceOf(pieces, offset, MAX_OUTPUT_BYTES + 1);
  if (bytes.length === 0)
    return offset === 0 ? `[${whenEmpty}]` : `[Nothing at offset=${offset}: the text is shorter.]`;
  const end = bytes.length > MAX_OUTPUT_BYTES ? boundary(bytes, MAX_OUTPUT_BYTES, -1) : bytes.length;
  const text = bytes.toString('utf8', boundary(bytes, 0, 1), end);
  return end === bytes.length ? text : withNote(text, `Cut. For more, repeat with offset=${offset + end}.`);
}
