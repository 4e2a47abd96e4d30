// Fits text that is already escaped into a number of columns.

const GAP = '  ';
/** Below this, no character is drawn two columns wide. Counting all others so only ever leaves a line short. */
const FIRST_WIDE = 0x1100;

const widthOfCharacter = (character: string): number =>
  character !== '…' && (character.codePointAt(0) as number) >= FIRST_WIDE ? 2 : 1;
const widthOf = (text: string): number => [...text].reduce((sum, character) => sum + widthOfCharacter(character), 0);

function fitting(characters: string[], width: number): string[] {
  let used = 0;
  return characters.filter((character) => {
    used += widthOfCharacter(character);
    return used <= width;
  });
}

/** Cuts out the middle, since a path's or a host's end says as much as its start. */
export function clip(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  const tail = Math.floor(width / 3);
  const [start, end] = [fitting([...text], width - tail - 1), fitting([...text].reverse(), tail).reverse()];
  return `${start.join('')}…${end.join('')}`;
}

/** As many items as fit on `height` lines, side by side, and then the number of the rest. */
export function pack(items: readonly string[], width: number, height: number): string[] {
  const lines: string[] = [];
  const more = (shown: number): string => (shown < items.length ? `${GAP}and ${items.length - shown} more` : '');
  for (const [at, item] of items.entries()) {
    const roomOn = (line: number): number => width - (line === height ? more(at + 1).length : 0);
    const joined = `${lines.at(-1)}${GAP}${item}`;
    if (lines.length > 0 && widthOf(joined) <= roomOn(lines.length)) lines[lines.length - 1] = joined;
    else if (lines.length < height) lines.push(clip(item, roomOn(lines.length + 1)));
    else return [...lines.slice(0, -1), `${lines.at(-1)}${more(at)}`];
  }
  return lines;
}
