import { type Language, LanguageDescription } from '@codemirror/language';
import { languages } from '@codemirror/language-data';
import { classHighlighter, highlightTree } from '@lezer/highlight';

/** What isn't parsed by then stays plain. */
const PARSE_MS = 200;

export interface Token {
  readonly start: number;
  readonly end: number;
  readonly classes: string;
}

/** The coloured stretches between two offsets of a text, counted from the first. */
export type Colouring = (start: number, end: number) => Token[];

export async function colourerFor(path: string): Promise<((text: string) => Colouring) | null> {
  const support = await LanguageDescription.matchFilename(languages, path.slice(path.lastIndexOf('/') + 1))?.load();
  return support ? (text) => colour(support.language, text) : null;
}

function colour({ parser }: Language, text: string): Colouring {
  const parse = parser.startParse(text);
  const deadline = performance.now() + PARSE_MS;
  let tree = parse.advance();
  for (; !tree; tree = parse.advance())
    if (parse.stoppedAt === null && performance.now() > deadline) parse.stopAt(parse.parsedPos);
  const parsed = tree;
  return (from, to) => {
    const tokens: Token[] = [];
    const add = (start: number, end: number, classes: string): void => {
      tokens.push({ start: start - from, end: end - from, classes });
    };
    highlightTree(parsed, classHighlighter, add, from, to);
    return tokens;
  };
}
