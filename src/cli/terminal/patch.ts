import { decodeName } from '../../base/names.js';
import { colours } from './colours.js';
import { printable } from './escape.js';

const NEWLINE = 0x0a;
const HUNK_COLOURS: Record<string, (text: string) => string> = {
  '+': colours.green,
  '-': colours.red,
  '@': colours.cyan,
};

/** A patch for a person to read: coloured, and with nothing in it that a terminal would act on. */
export async function* readablePatch(patch: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<string> {
  let inHeader = false;
  for await (const line of splitLines(patch)) {
    if (line.startsWith('diff ')) inHeader = true;
    else if (line.startsWith('@@') || line === 'GIT binary patch') inHeader = false;
    const text = line.split('\t').map(printable).join('\t');
    yield inHeader ? colours.bold(text) : (HUNK_COLOURS[line.charAt(0)]?.(text) ?? text);
  }
}

async function* splitLines(pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<string> {
  let unfinished: Uint8Array[] = [];
  for await (const piece of pieces) {
    let start = 0;
    for (let end = piece.indexOf(NEWLINE); end >= 0; end = piece.indexOf(NEWLINE, start)) {
      yield decodeName(Buffer.concat([...unfinished, piece.subarray(start, end)]));
      unfinished = [];
      start = end + 1;
    }
    if (start < piece.length) unfinished.push(piece.subarray(start));
  }
  if (unfinished.length > 0) yield decodeName(Buffer.concat(unfinished));
}
