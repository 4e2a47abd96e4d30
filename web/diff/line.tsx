import { memo, type ReactNode } from 'react';
import { printableText } from '../words.js';
import type { Source } from './source.js';
import { changedSpan } from './text.js';

const SIGNS = { same: '', removed: '−', inserted: '+', ours: '', theirs: '' };

interface LineProps {
  readonly source: Source;
  readonly at: number;
  readonly kind: keyof typeof SIGNS;
  /** The line that it replaces or is replaced by. */
  readonly other?: string | undefined;
}

export const Line = memo(function Line({ source, at, kind, other }: LineProps): ReactNode {
  const line = source.line(at);
  const text = line.replace(/\n$/, '');
  const tokens = source.tokens(at);
  const [from, to] = (other !== undefined && changedSpan(line, other)) || [0, 0];
  const edges = [0, from, to, text.length, ...tokens.flatMap(({ start, end }) => [start, end])];
  const cuts = [...new Set(edges)].filter((cut) => cut >= 0 && cut <= text.length).sort((a, b) => a - b);
  return (
    <div className={`line ${kind}`} data-number={at + 1} data-sign={SIGNS[kind]}>
      <code>
        {cuts.slice(0, -1).map((cut, index) => {
          const colour = tokens.find(({ start, end }) => start <= cut && cut < end)?.classes ?? '';
          return (
            <span key={cut} className={from <= cut && cut < to ? `${colour} differs` : colour}>
              {spelt(text.slice(cut, cuts[index + 1]))}
            </span>
          );
        })}
        {text === line && kind !== 'same' && <small className="unended">no newline</small>}
      </code>
    </div>
  );
});

/** A character that is spelt out gets a frame, or a carriage return would look like the two characters `\r`. */
function spelt(text: string): ReactNode {
  if (printableText(text) === text) return text;
  return [...text.matchAll(/[\t -~]+|[^\t -~]+/g)].map(({ 0: run, index }) => {
    const shown = printableText(run);
    return shown === run ? (
      run
    ) : (
      <span key={index} className="escape">
        {shown}
      </span>
    );
  });
}
