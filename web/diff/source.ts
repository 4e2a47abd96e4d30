import { useQuery } from '@tanstack/react-query';
import { useMemo } from 'react';
import type { Sides } from '../../src/server/ui/protocol.js';
import type { Colouring, Token } from './syntax.js';
import { textOf, withPlainEndings } from './text.js';

/** A longer line, as in a minified file, would take too many elements to colour. */
const MAX_COLOURED = 1000;

/** One side's text, by line. Lines are counted from 0, and keep their endings. */
export class Source {
  private readonly starts = [0];

  constructor(
    private readonly text: string,
    private readonly colouring?: Colouring,
  ) {
    for (let at = 0; at < text.length; ) {
      at = text.indexOf('\n', at) + 1 || text.length;
      this.starts.push(at);
    }
  }

  get length(): number {
    return this.starts.length - 1;
  }

  line(at: number): string {
    return this.text.slice(this.starts[at], this.starts[at + 1]);
  }

  tokens(at: number): Token[] {
    const [start = 0, end = 0] = this.starts.slice(at, at + 2);
    return end - start > MAX_COLOURED ? [] : (this.colouring?.(start, end) ?? []);
  }
}

/** Plain at first, and coloured once the language has loaded. */
export function useSources(path: string, { before, after }: Sides): [before: Source, after: Source] {
  const { data: colourer } = useQuery({
    queryKey: ['language', path],
    queryFn: async () => (await import('./syntax.js')).colourerFor(path),
    staleTime: 'static',
  });
  const [oldText, newText] = [textOf(before), textOf(after)];
  const [old, current] = useMemo(() => withPlainEndings(oldText, newText), [oldText, newText]);
  return [
    useMemo(() => new Source(old, colourer?.(old)), [old, colourer]),
    useMemo(() => new Source(current, colourer?.(current)), [current, colourer]),
  ];
}
