import { type ReactNode, useState } from 'react';
import type { Span, StepDiff, StepFile } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Problem } from '../notices.js';
import { count, printableName, printableText } from '../words.js';

const FILES_OPEN_AT_FIRST = 8;
const LINE_CLASSES: Record<string, string> = { '+': 'plus', '-': 'minus', '@': 'hunk-start', '\\': 'faint' };

export function StepChanges({ diff, version }: { diff: StepDiff | null; version: string }): ReactNode {
  if (!diff)
    return (
      <p className="faint">The snapshot from before it is no longer kept, so there is no diff and no going back.</p>
    );
  const { span, files, hasLaterWork, unlisted } = diff;
  const rest = files.total - files.first.length;
  return (
    <section aria-label="Changed files">
      <h3>{files.total === 0 ? 'No changed files' : count(files.total, 'changed file')}</h3>
      {hasLaterWork && (
        <div className="notice warn">The snapshot from after it is no longer kept, so later work shows here too.</div>
      )}
      {files.first.map((file, at) => (
        <FileDiff
          key={file.path}
          file={file}
          span={span}
          // What lies between two snapshots doesn't change.
          version={span.to === undefined ? version : ''}
          startsOpen={at < FILES_OPEN_AT_FIRST}
        />
      ))}
      {rest > 0 && <p className="faint">and {rest.toLocaleString('en')} more</p>}
      {unlisted > 0 && <p className="faint">Not listed: {count(unlisted, 'change')} in .git, or ignored by git.</p>}
      {span.to === undefined && <small>Up to the workspace as it is now, so without what you have discarded.</small>}
    </section>
  );
}

interface FileProps {
  readonly file: StepFile;
  readonly span: Span;
  readonly version: string;
}

function FileDiff({ startsOpen, ...props }: FileProps & { startsOpen: boolean }): ReactNode {
  const { path, status, isDirectory } = props.file;
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <details className="step-file" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <code>{printableName(path)}</code> <small className={status}>{status}</small>
      </summary>
      {isOpen && (isDirectory ? <p className="faint">A directory.</p> : <Patch {...props} />)}
    </details>
  );
}

function Patch({ file, span, version }: FileProps): ReactNode {
  const { data, error } = useRead('stepPatch', { path: file.path, ...span }, { version });
  return (
    <>
      <Problem error={error} />
      {data?.lines.map((line, at) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a line has nothing but its place
        <div key={at} className={`patch-line ${LINE_CLASSES[line.charAt(0)] ?? ''}`}>
          {printableText(line)}
        </div>
      ))}
      {data?.remark && <p className="faint">{data.remark}</p>}
    </>
  );
}
