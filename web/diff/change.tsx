import { lazy, type ReactNode, Suspense } from 'react';
import type { Side, Sides } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Provenance } from '../history/provenance.js';
import { Empty, Problem } from '../notices.js';
import { bytes, printable, printableName, printableText } from '../words.js';

const TextDiff = lazy(() => import('./text-diff.js'));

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

interface ChangeProps {
  readonly path: string;
  readonly version: string;
  onClose(): void;
}

export function ChangeView({ path, version, onClose }: ChangeProps): ReactNode {
  const { data: sides, error } = useRead('sides', { path }, { version });
  return (
    <>
      <div className="bar wrap">
        <button type="button" className="narrow-only" onClick={onClose}>
          Back
        </button>
        <h2 className="grow">{printableName(path)}</h2>
        <Provenance path={path} version={version} />
      </div>
      <Problem error={error} />
      {sides && <Comparison path={path} {...sides} />}
    </>
  );
}

/** A side that isn't there compares as empty. */
const textOf = (side: Side | null): string | undefined => (side ? (side.kind === 'text' ? side.text : undefined) : '');

function Comparison({ path, before, after }: Sides & { path: string }): ReactNode {
  if (!before && !after) return <Empty>Nothing differs from the project here.</Empty>;
  const [old, current] = [textOf(before), textOf(after)];
  // Text in place of a link or a binary file is still there to be read.
  const isText = current !== undefined && (old !== undefined || after !== null);
  const [oldText, newText] = [printableText(old ?? ''), printableText(current ?? '')];
  return (
    <>
      <div className="pair captions">
        <Caption name="Before" side={before} />
        <Caption name="After" side={after} />
      </div>
      {isText && newText !== current && (
        <div className="notice warn">This file holds control or invisible characters. They are spelt out below.</div>
      )}
      {isText ? (
        <Suspense>
          <TextDiff path={path} before={oldText} after={newText} />
        </Suspense>
      ) : (
        <div className="pair scroller">
          <Summary name="Before" side={before} />
          <Summary name="After" side={after} />
        </div>
      )}
    </>
  );
}

function Caption({ name, side }: { name: string; side: Side | null }): ReactNode {
  const size = side && side.kind !== 'directory' ? `, ${bytes(side.size)}` : '';
  return (
    <small>
      <strong>{name}</strong> {side ? `${side.kind}${size}, mode\u00a0${side.mode.toString(8)}` : 'nothing'}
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
