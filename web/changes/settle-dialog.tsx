import { type ReactNode, useEffect, useState } from 'react';
import type { Marks, Objection, Some } from '../../src/server/ui/protocol.js';
import { useAction } from '../api.js';
import { Dialog, Problem, SomeOf } from '../notices.js';
import { count, printable, printableName } from '../words.js';
import { StatusLetter } from './tree.js';

interface SettleProps {
  readonly action: 'apply' | 'discard';
  readonly base: string | null;
  readonly chosen: Marks;
  onDone(text: string, notes?: Some<string>): void;
  onClose(): void;
}

/** Shows what an apply or a discard would do, and then does just that. */
export function SettleDialog({ action, base, chosen, onDone, onClose }: SettleProps): ReactNode {
  // Asked for once: a preview that refreshed itself would consent to changes that nobody saw.
  const { data: preview, error, isPending, mutate: ask } = useAction('preview');
  useEffect(() => ask({ action, chosen }), [ask, action, chosen]);
  const [apply, discard] = [useAction('apply'), useAction('discard')];
  const [trust, setTrust] = useState(false);

  const isApply = action === 'apply';
  const isBusy = apply.isPending || discard.isPending;
  const isReady = preview?.conflicts.total === 0 && (trust || preview.untrusted.total === 0);
  const proceed = (): void => {
    const consent = { chosen, fingerprint: preview?.fingerprint ?? '' };
    if (isApply)
      apply.mutate(
        { ...consent, trust },
        { onSuccess: (did) => onDone(`Applied ${count(did.count, 'change')}.`, did.notes) },
      );
    else discard.mutate(consent, { onSuccess: (did) => onDone(`Discarded ${count(did.count, 'change')}.`) });
  };
  const what = preview ? count(preview.changes.total, 'change') : 'changes';
  return (
    <Dialog
      title={isApply ? `Apply ${what}?` : `Discard ${what} for good?`}
      {...{ isBusy, onClose }}
      action={
        <button
          type="button"
          className={isApply ? 'primary' : 'danger'}
          disabled={!isReady || isBusy}
          onClick={proceed}
        >
          {isBusy ? 'Working…' : isApply ? 'Apply' : 'Discard'}
        </button>
      }
    >
      <Problem error={error ?? apply.error ?? discard.error} />
      {isPending && <p className="faint">Checking…</p>}
      {preview && preview.conflicts.total > 0 && (
        <div className="notice bad" role="alert">
          <strong>{count(preview.conflicts.total, 'conflict')} with the project</strong>
          <SomeOf list={preview.conflicts}>{objection}</SomeOf>
          Leave these out of the selection, or discard them.
        </div>
      )}
      {preview && preview.untrusted.total > 0 && (
        <div className="notice warn">
          <strong>These can make git, an editor or an agent run a program outside the sandbox</strong>
          <SomeOf list={preview.untrusted}>{objection}</SomeOf>
          <label>
            <input type="checkbox" checked={trust} onChange={({ target }) => setTrust(target.checked)} /> I have read
            them and trust them (<kbd>--trust</kbd>)
          </label>
        </div>
      )}
      {preview && preview.notes.total > 0 && (
        <div className="notice warn">
          <SomeOf list={preview.notes}>{printable}</SomeOf>
        </div>
      )}
      {isApply && (
        <p>
          To <code>{printable(base ?? '')}</code>
        </p>
      )}
      {preview && (
        <SomeOf list={preview.changes}>
          {({ path, status }) => (
            <>
              <StatusLetter status={status} /> <code>{printableName(path)}</code>
            </>
          )}
        </SomeOf>
      )}
    </Dialog>
  );
}

function objection({ path, reason }: Objection): ReactNode {
  return (
    <>
      <code>{printableName(path)}</code> {printable(reason)}
    </>
  );
}
