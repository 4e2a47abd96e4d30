import { type ReactNode, useEffect, useState } from 'react';
import type { Approval } from '../src/server/ui/protocol.js';
import { useAction } from './api.js';
import { Problem } from './notices.js';
import { printable, printableName } from './words.js';

/** A request can appear under a pointer that was about to click something else. */
const SETTLE_MS = 600;

export function Approvals({ waiting }: { waiting: readonly Approval[] }): ReactNode {
  return (
    <section className="approvals" aria-label="Approvals" aria-live="polite">
      {waiting.map((request, at) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a request that has moved must settle again
        <Request key={`${at} ${request.id}`} request={request} />
      ))}
    </section>
  );
}

function Request({ request: { id, op, path, agent, process, reason, expiresAt } }: { request: Approval }): ReactNode {
  const answer = useAction('answer');
  const [appeared] = useState(Date.now);
  const [now, setNow] = useState(appeared);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), SETTLE_MS);
    return () => clearInterval(timer);
  }, []);
  const isAnswered = answer.isPending || answer.isSuccess;
  return (
    <div className="notice warn request">
      <div className="grow">
        <strong>{printable(process === null ? agent : `${process} (${agent})`)}</strong> asks to <strong>{op}</strong>{' '}
        <code>{printableName(path)}</code> {printable(reason ?? '')}
        <Problem error={answer.error} />
      </div>
      <small aria-live="off">{Math.max(0, Math.round((Date.parse(expiresAt) - now) / 1000))} s left</small>
      <button type="button" disabled={isAnswered} onClick={() => answer.mutate({ request: id, approve: false })}>
        Deny
      </button>
      <button
        type="button"
        className="primary"
        disabled={isAnswered || now === appeared}
        onClick={() => answer.mutate({ request: id, approve: true })}
      >
        Approve
      </button>
    </div>
  );
}
