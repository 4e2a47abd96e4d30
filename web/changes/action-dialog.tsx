import { type ReactNode, useState } from 'react';
import type { Action, Input, Marks, Outcome, Preview, Some } from '../../src/server/ui/protocol.js';
import { useAction } from '../api.js';
import { Dialog, Problem, SomeOf } from '../notices.js';
import { count, printable } from '../words.js';
import { ChangeLines, Objections } from './lines.js';
import { usePreview } from './preview.js';

const WORDS = {
  apply: { button: 'Apply', ask: (what: string) => `Apply ${what}?`, did: 'Applied' },
  discard: { button: 'Discard', ask: (what: string) => `Discard ${what} for good?`, did: 'Discarded' },
  undo: { button: 'Undo', ask: (what: string) => `Take back ${what}?`, did: 'Took back' },
};

interface ActionProps {
  readonly action: Action;
  readonly base: string | null;
  readonly chosen: Marks;
  onDone(text: string, notes: Some<string>): void;
  onClose(): void;
}

/** Shows what an apply, a discard or an undo would do, and then does just that. */
export function ActionDialog({ action, base, chosen, onDone, onClose }: ActionProps): ReactNode {
  const [request, setRequest] = useState<Input<'preview'>>({ action, chosen });
  const { preview, error } = usePreview(request);
  const calls = { apply: useAction('apply'), discard: useAction('discard'), undo: useAction('undoApply') };
  // Trust is given to one preview, and not to what has come since.
  const [trusted, setTrusted] = useState<Preview>();

  const { branch } = request;
  const { button, ask, did } = WORDS[action];
  const { isPending: isBusy, error: refusal, reset } = calls[action];
  const trust = preview !== undefined && trusted === preview;
  const isReady = preview?.conflicts.total === 0 && (trust || preview.untrusted.total === 0);
  const proceed = (): void => {
    if (!preview) return;
    const { fingerprint } = preview;
    const consent = { chosen: request.chosen, branch, fingerprint, trust };
    const place = branch === undefined ? '' : ` to the branch ${branch}`;
    calls[action].mutate(consent, {
      onSuccess: (done: Outcome) => onDone(`${did} ${amount(done.count)}${place}.`, done.notes),
      onError: () => setRequest({ ...request, since: fingerprint }),
    });
  };
  // An apply that only kept the person's side changed no file, but its undo brings the agent's change back.
  const amount = (changes: number): string =>
    action === 'undo' && changes === 0 ? 'the last apply' : count(changes, 'change');
  const setBranch = (name: string | undefined): void => {
    reset();
    setRequest({ action, chosen: request.chosen, branch: name });
  };
  return (
    <Dialog
      title={ask(preview ? amount(preview.count) : 'changes')}
      {...{ isBusy, onClose }}
      action={
        <button
          type="button"
          className={action === 'discard' ? 'danger' : 'primary'}
          disabled={!isReady || isBusy}
          onClick={proceed}
        >
          {isBusy ? 'Working…' : button}
        </button>
      }
    >
      <Problem error={error ?? refusal} />
      {preview && preview.news.total > 0 && (
        <section className="notice warn" aria-label="New since the last list">
          <strong>New or changed since the last list</strong>
          <ChangeLines list={preview.news} />
        </section>
      )}
      {action === 'apply' && <Destination {...{ base, branch, isBusy }} onBranch={setBranch} />}
      {action === 'undo' && (
        <p>
          The last apply did this to <code>{printable(base ?? '')}</code>. The changes go back into the workspace.
        </p>
      )}
      {!preview && !error && branch !== '' && <p className="faint">Checking…</p>}
      {preview && preview.conflicts.total > 0 && (
        <div className="notice bad" role="alert">
          <strong>{count(preview.conflicts.total, 'conflict')} with the project</strong>
          <Objections list={preview.conflicts} />
          Open a file in the tree to settle it, or untick it. For a directory or for <code>.git</code>, use{' '}
          <kbd>sluice apply --conflicts</kbd>.
        </div>
      )}
      {preview && preview.untrusted.total > 0 && (
        <div className="notice warn">
          <strong>These can make git, an editor or an agent run a program outside the sandbox</strong>
          <Objections list={preview.untrusted} />
          <label className="option">
            <input type="checkbox" checked={trust} onChange={() => setTrusted(trust ? undefined : preview)} />
            <span>
              I have read them and trust them (<kbd>--trust</kbd>)
            </span>
          </label>
        </div>
      )}
      {preview && preview.notes.total > 0 && (
        <div className="notice warn">
          <SomeOf list={preview.notes}>{printable}</SomeOf>
        </div>
      )}
      {preview && (
        <section aria-label="What will be done">
          <ChangeLines list={preview.lines} />
        </section>
      )}
    </Dialog>
  );
}

interface DestinationProps {
  readonly base: string | null;
  readonly branch: string | undefined;
  readonly isBusy: boolean;
  onBranch(name: string | undefined): void;
}

function Destination({ base, branch, isBusy, onBranch }: DestinationProps): ReactNode {
  return (
    <fieldset className="options" aria-label="Where to" disabled={isBusy}>
      <label className="option">
        <input type="radio" name="to" checked={branch === undefined} onChange={() => onBranch(undefined)} />
        <span>
          To <code>{printable(base ?? '')}</code>
        </span>
      </label>
      <label className="option">
        <input type="radio" name="to" checked={branch !== undefined} onChange={() => onBranch('')} />
        To a new branch
      </label>
      {branch !== undefined && (
        <input
          type="text"
          aria-label="Branch name"
          placeholder="fix/login"
          autoCapitalize="off"
          spellCheck={false}
          value={branch}
          onChange={({ target }) => onBranch(target.value)}
        />
      )}
    </fieldset>
  );
}
