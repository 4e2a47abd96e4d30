import { type ReactNode, useEffect, useRef, useState } from 'react';
import type { Approval, Input } from '../src/server/ui/protocol.js';
import { useAction } from './api.js';
import { Refused } from './connection.js';
import { Problem } from './notices.js';
import { printable, printableName } from './words.js';

/** A request can appear under a pointer that was about to click something else. */
const CLICK_DELAY_MS = 600;

type Answer = Omit<Input<'answer'>, 'request'>;

export function Approvals({ waiting }: { waiting: readonly Approval[] }): ReactNode {
  // Here and not in the request's row, which is gone by the time that an error is read.
  const answer = useAction('answer');
  const [last, setLast] = useState<Approval>();
  const section = useRef<HTMLElement>(null);
  // The button that was pressed is about to go. From here, Tab reaches the next request.
  const keepFocus = (): void => section.current?.focus({ preventScroll: true });
  const send = (request: Approval, how: Answer): void => {
    keepFocus();
    answer.mutate({ request: request.id, ...how }, { onSettled: () => setLast(request) });
  };
  const dismiss = (): void => {
    keepFocus();
    answer.reset();
  };
  const isLate = answer.error instanceof Refused && answer.error.code === 'unknown-request';
  return (
    <>
      <section className="approvals" aria-label="Approvals" aria-live="polite" tabIndex={-1} ref={section}>
        {waiting.map((request, position) => (
          <Request
            key={request.id}
            {...{ request, position }}
            isAnswered={answer.isPending || (answer.isSuccess && answer.variables.request === request.id)}
            onAnswer={(how) => send(request, how)}
          />
        ))}
      </section>
      {isLate && last ? (
        <div className="notice bad request" role="alert">
          <div className="grow">
            <strong>Your answer came too late.</strong> The request to {last.op} <code>{printableName(last.path)}</code>{' '}
            was already answered, or ran out. The timeline shows which.
          </div>
          <button type="button" onClick={dismiss}>
            Dismiss
          </button>
        </div>
      ) : (
        <Problem error={answer.error} />
      )}
    </>
  );
}

/** The directories that hold a path, nearest first. */
function directoriesOf(path: string): string[] {
  const names = path.split('/');
  return path === '/' ? [] : names.slice(1).map((_, up) => names.slice(0, -1 - up).join('/') || '/');
}

interface RequestProps {
  readonly request: Approval;
  readonly position: number;
  readonly isAnswered: boolean;
  onAnswer(answer: Answer): void;
}

function Request({ request, position, isAnswered, onAnswer }: RequestProps): ReactNode {
  const { op, path, agent, process, reason, expiresAt } = request;
  const [now, setNow] = useState(Date.now);
  const [steadyAt, setSteadyAt] = useState<number>();
  const [scope, setScope] = useState(-1);
  useEffect(() => {
    const timer = setInterval(() => {
      setNow(Date.now());
      setSteadyAt(position);
    }, CLICK_DELAY_MS);
    return () => clearInterval(timer);
  }, [position]);

  const directories = request.mayAnswerBelow ? directoriesOf(path) : [];
  const below = directories[scope];
  const disabled = isAnswered || steadyAt !== position;
  const all = below === undefined ? '' : ' all';
  return (
    <div className="notice warn request">
      <div className="grow">
        <strong>{printable(process === null ? agent : `${process} (${agent})`)}</strong> asks to <strong>{op}</strong>{' '}
        <code>{printableName(path)}</code> {printable(reason ?? '')}{' '}
        <small className="time-left" aria-live="off">
          {Math.max(0, Math.round((Date.parse(expiresAt) - now) / 1000))} s left
        </small>
        {below !== undefined && (
          <div className="faint">
            Also answers this agent's other requests to {op} below <code>{printableName(below)}</code>, until its run
            ends. Outside a run, for an hour.
          </div>
        )}
      </div>
      <div className="answers">
        {directories.length > 0 && (
          <select aria-label="Answer for" value={scope} onChange={({ target }) => setScope(Number(target.value))}>
            <option value={-1}>Only this</option>
            {directories.map((directory, at) => (
              <option key={directory} value={at}>
                All below {printableName(directory)}
              </option>
            ))}
          </select>
        )}
        <button type="button" disabled={disabled} onClick={() => onAnswer({ approve: false, below })}>
          Deny{all}
        </button>
        <button
          type="button"
          className="primary"
          disabled={disabled}
          onClick={() => onAnswer({ approve: true, below })}
        >
          Approve{all}
        </button>
      </div>
    </div>
  );
}
