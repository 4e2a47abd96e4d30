import { type ReactNode, useState } from 'react';
import type { Output, Settlement, Some } from '../../src/server/ui/protocol.js';
import { useAction } from '../api.js';
import { Dialog, Problem } from '../notices.js';
import { count, printable } from '../words.js';
import { Objections } from './lines.js';

const SETTLEMENTS: [Settlement, string][] = [
  ['markers', 'Keep both sides, between conflict markers'],
  ['ours', "Take the project's side"],
  ['theirs', "Keep the workspace's side"],
];

interface UpdateProps {
  readonly base: string | null;
  onDone(text: string, notes: Some<string>): void;
  onClose(): void;
}

export function UpdateDialog({ base, onDone, onClose }: UpdateProps): ReactNode {
  const { mutate, error, isPending: isBusy } = useAction('update');
  const [{ conflicts, shown }, setRefusal] = useState<Partial<Output<'update'>>>({});
  const [settlement, setSettlement] = useState<Settlement>();
  const onSuccess = (did: Output<'update'>): void => {
    setSettlement(undefined);
    if (did.conflicts.total > 0) setRefusal(did);
    else onDone(did.text, did.notes);
  };
  const proceed = (): void => mutate({ settlement, shown }, { onSuccess });
  return (
    <Dialog
      title="Update from the project?"
      {...{ isBusy, onClose }}
      action={
        <button type="button" className="primary" disabled={isBusy || (conflicts && !settlement)} onClick={proceed}>
          {isBusy ? 'Working…' : 'Update'}
        </button>
      }
    >
      <Problem error={error} />
      <p>
        This merges what is new in <code>{printable(base ?? '')}</code> into the workspace. The project stays as it is.
      </p>
      {conflicts && (
        <>
          <div className="notice bad" role="alert">
            <strong>{count(conflicts.total, 'conflict')}, so nothing was updated</strong>
            <Objections list={conflicts} />
          </div>
          <fieldset className="options" aria-label="Where both changed the same lines" disabled={isBusy}>
            {SETTLEMENTS.map(([value, text]) => (
              <label className="option" key={value}>
                <input
                  type="radio"
                  name="settlement"
                  checked={settlement === value}
                  onChange={() => setSettlement(value)}
                />
                {text}
              </label>
            ))}
          </fieldset>
        </>
      )}
    </Dialog>
  );
}
