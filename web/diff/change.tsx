import { type ReactNode, useEffect, useRef, useState } from 'react';
import { createPortal } from 'react-dom';
import type { FileChange, FilePart } from '../../src/server/ui/protocol.js';
import { Provenance } from '../history/provenance.js';
import { Problem } from '../notices.js';
import { printableName } from '../words.js';
import { Comparison } from './comparison.js';
import { ConflictView } from './conflict.js';
import { useFollowing } from './following.js';
import { PartDialog } from './part-dialog.js';

/** The person's own edits don't change the workspace's version. */
const CONFLICT_POLL_MS = 5000;

interface ChangeProps {
  readonly path: string;
  readonly version: string;
  /** Says what an apply did, until the next begins. That may have been the last change, and this view then goes. */
  onReport(sentences: string[] | undefined): void;
  onClose(): void;
}

export function ChangeView({ path, version, onReport, onClose }: ChangeProps): ReactNode {
  const sides = useFollowing('sides', { path }, { version });
  const checked = useFollowing('fileConflict', { path }, { version, everyMs: CONFLICT_POLL_MS });
  const [part, setPart] = useState<FilePart>();
  const [applies, setApplies] = useState(0);
  const scroller = useRef<HTMLElement>(null);
  const conflict = checked.data?.conflict;
  const change = conflict?.change ?? sides.data;

  const ask = (wanted: FilePart): void => {
    onReport(undefined);
    setPart(wanted);
  };
  const finish = (sentences: string[]): void => {
    setPart(undefined);
    setApplies(applies + 1);
    onReport(sentences);
  };
  // The button that opened the dialog goes with what it applied.
  useEffect(() => {
    if (applies > 0) scroller.current?.focus({ preventScroll: true });
  }, [applies]);
  return (
    <>
      <div className="bar wrap">
        <button type="button" className="narrow-only" onClick={onClose}>
          Back
        </button>
        <h2 className="grow">{printableName(path)}</h2>
        <Provenance path={path} version={version} />
      </div>
      {change?.renamed && <Renamed {...change.renamed} />}
      <Problem error={sides.error ?? checked.error} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll it. */}
      <section className="scroller file-diff" aria-label="Lines" tabIndex={0} ref={scroller}>
        {conflict ? (
          <ConflictView path={path} conflict={conflict} onSettle={ask} />
        ) : (
          change && (
            <Comparison
              path={path}
              sides={change}
              onApply={change.canApplyHunks ? (id) => ask({ path, hunks: [id] }) : undefined}
            />
          )
        )}
      </section>
      {/* Outside the pane, whose styles for headings would reach it. */}
      {part &&
        createPortal(<PartDialog part={part} onDone={finish} onClose={() => setPart(undefined)} />, document.body)}
    </>
  );
}

function Renamed({ from, replaces }: NonNullable<FileChange['renamed']>): ReactNode {
  return (
    <div className="renamed-from">
      Renamed from <code>{printableName(from)}</code>
      {replaces && ', and compared with the file that it replaces'}
    </div>
  );
}
