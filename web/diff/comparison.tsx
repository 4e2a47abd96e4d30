import type { ReactNode } from 'react';
import type { Side, Sides } from '../../src/server/ui/protocol.js';
import { Empty } from '../notices.js';
import { bytes, printable } from '../words.js';
import { hasHiddenCharacters, isCrlf, textOf } from './text.js';
import { TextDiff } from './text-diff.js';

const SUMMARIES: Record<Side['kind'], string> = {
  text: 'Text',
  symlink: 'Symbolic link',
  image: 'Image',
  directory: 'Directory',
  special: 'Special file',
  binary: 'Binary file',
  huge: 'Too large to show',
  lost: 'Too large to keep, and since changed in the project',
};

interface ComparisonProps {
  readonly path: string;
  readonly sides: Sides;
  readonly names?: readonly [before: string, after: string];
  /** Given, each hunk has a button that calls it. */
  onApply?(hunk: string): void;
}

export function Comparison({ path, sides, names = ['Before', 'After'], onApply }: ComparisonProps): ReactNode {
  const { before, after } = sides;
  if (!before && !after) return <Empty>Nothing differs from the project here.</Empty>;
  // Text in place of a link or a binary file is still there to be read.
  const isText = (after ?? before)?.kind === 'text';
  return (
    <>
      <div className="pair captions">
        <Caption name={names[0]} side={before} />
        <Caption name={names[1]} side={after} />
      </div>
      {hasHiddenCharacters(textOf(after)) && (
        <div className="notice warn">This file holds control or invisible characters. They are spelt out below.</div>
      )}
      {isText ? (
        <TextDiff {...{ path, sides, onApply }} />
      ) : (
        <div className="pair">
          <Summary name={names[0]} side={before} />
          <Summary name={names[1]} side={after} />
        </div>
      )}
    </>
  );
}

function Caption({ name, side }: { name: string; side: Side | null }): ReactNode {
  const size = side && side.kind !== 'directory' ? `, ${bytes(side.size)}` : '';
  const endings = isCrlf(textOf(side)) ? ', CRLF' : '';
  return (
    <small>
      <strong>{name}</strong> {side ? `${side.kind}${endings}${size}, mode\u00a0${side.mode.toString(8)}` : '(no file)'}
    </small>
  );
}

function Summary({ name, side }: { name: string; side: Side | null }): ReactNode {
  if (side?.kind === 'image')
    return (
      <div className="summary">
        <img src={side.url} alt={name} />
      </div>
    );
  return (
    <div className="summary faint">
      {side ? SUMMARIES[side.kind] : 'Not there'}
      {side?.kind === 'symlink' && <code>{printable(side.text)}</code>}
    </div>
  );
}
