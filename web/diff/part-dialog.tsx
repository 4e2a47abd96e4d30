import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useContext, useState } from 'react';
import type { FilePart, Objection, PartOutcome } from '../../src/server/ui/protocol.js';
import { call, queries, useAction, WorkspaceFile } from '../api.js';
import { Dialog, Problem, SomeOf } from '../notices.js';
import { count, printable, printableName } from '../words.js';

interface PartDialogProps {
  readonly part: FilePart;
  onDone(report: string[]): void;
  onClose(): void;
}

/** Asks before a hunk is applied or a conflict settled. */
export function PartDialog({ part, onDone, onClose }: PartDialogProps): ReactNode {
  const workspace = useContext(WorkspaceFile);
  // Read once: consent is for the plan that was shown.
  const { data: preview, error } = useQuery({
    queryKey: [workspace, 'previewPart', part],
    queryFn: () => call(workspace, 'previewPart', { part }),
    staleTime: 'static',
    refetchOnWindowFocus: false,
  });
  const apply = useAction('applyPart');
  const [trust, setTrust] = useState(false);
  const isReady = preview?.conflicts.length === 0 && (trust || preview.untrusted.length === 0) && apply.isIdle;

  const confirm = (): void =>
    preview &&
    apply.mutate({ part, trust, digest: preview.digest }, { onSuccess: (outcome) => onDone(reportOn(part, outcome)) });
  const cancel = (): void => {
    onClose();
    // What was refused is out of date on the page too.
    if (error ?? apply.error) void queries.invalidateQueries();
  };
  return (
    <Dialog
      title={'hunks' in part ? 'Apply this hunk?' : 'Settle this conflict?'}
      isBusy={apply.isPending}
      onClose={cancel}
      action={
        <button type="button" className="primary" disabled={!isReady} onClick={confirm}>
          {'hunks' in part ? 'Apply' : 'Settle'}
        </button>
      }
    >
      <Problem error={apply.error ?? error} />
      {!preview && !error && <p className="faint">Checking…</p>}
      {preview && preview.conflicts.length > 0 && (
        <div className="notice bad">
          <strong>This can't be applied.</strong>
          <Objections list={preview.conflicts} />
        </div>
      )}
      {preview?.conflicts.length === 0 && (
        <>
          {preview.untrusted.length > 0 && (
            <div className="notice warn">
              <Objections list={preview.untrusted} />
              <label className="part-choice">
                <input type="checkbox" checked={trust} onChange={({ target }) => setTrust(target.checked)} />
                This can run commands outside the sandbox. I have read it, and trust it.
              </label>
            </div>
          )}
          <p>{planOf(part, preview)}</p>
          <SomeOf list={preview.changes}>
            {({ path, status }) => (
              <>
                <span className={status}>{status}</span> <code>{printableName(path)}</code>
              </>
            )}
          </SomeOf>
          {preview.notes.map((note) => (
            <div key={note} className="faint">
              {printable(note)}
            </div>
          ))}
        </>
      )}
    </Dialog>
  );
}

function Objections({ list }: { list: readonly Objection[] }): ReactNode {
  return list.map(({ path, reason }) => (
    <div key={path + reason}>
      <code>{printableName(path)}</code> {printable(reason)}
    </div>
  ));
}

function tally(winners: readonly string[]): string {
  const ours = winners.filter((winner) => winner === 'ours').length;
  return `${ours} your way, ${winners.length - ours} the agent's`;
}

function planOf(part: FilePart, { changes }: PartOutcome): string {
  if ('hunks' in part) return "The hunk is written to your project. The file's other hunks stay in the workspace.";
  const undo = 'Until the next apply, undoing this one brings it back.';
  if (changes.total === 0) return `Your side stays as it is, and the agent's change is dropped. ${undo}`;
  return `${count(part.winners.length, 'conflict')}: ${tally(part.winners)}. The losing side is dropped. ${undo}`;
}

function reportOn(part: FilePart, { changes, notes }: PartOutcome): string[] {
  if (changes.total === 0) return ['Your side stays. Nothing was written to the project.', ...notes];
  if ('hunks' in part) return [`Applied ${count(part.hunks.length, 'hunk')}.`, ...notes];
  return [`Settled ${count(part.winners.length, 'conflict')}: ${tally(part.winners)}.`, ...notes];
}
