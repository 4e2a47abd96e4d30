import { type ReactNode, useState } from 'react';
import type { Counted, Some, Step } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Problem, SomeOf } from '../notices.js';
import { go } from '../place.js';
import { RestoreDialog } from '../snapshots/restore-dialog.js';
import { printable, printableText, when } from '../words.js';
import { trace } from './filter.js';
import { StepChanges } from './step-diff.js';

/** One prompt or run: its commands, the hosts that it reached and its diff. */
export function StepView({ step, version }: { step: Step; version: string }): ReactNode {
  const { id, kind, text, time, run, runName, snapshot, isTakenBack } = step;
  const { data, error } = useRead('step', { id }, { version });
  const [isAsking, setAsking] = useState(false);
  const name = printable(step.name);
  return (
    <>
      <div className="bar wrap">
        <button type="button" className="narrow-only" onClick={() => go({ step: undefined })}>
          Back
        </button>
        <h2 className="grow">
          {name}{' '}
          <small>
            {kind === 'prompt' ? `in ${printable(runName)}` : printable(run)} · {when(time)}
          </small>
        </h2>
        <button type="button" onClick={() => trace({ kind: 'all', run })}>
          Events of {printable(runName)}
        </button>
        <button type="button" disabled={snapshot === null} onClick={() => setAsking(true)}>
          Go back to before it…
        </button>
      </div>
      <div className="scroller step-report">
        <blockquote className={`of-${kind}`}>{printableText(text)}</blockquote>
        {isTakenBack && (
          <div className="notice warn" role="status">
            The workspace has gone back to before this {kind}. Snapshots can bring its work back.
          </div>
        )}
        <Problem error={error} />
        {data && (
          <>
            {kind === 'prompt' || data.commands.total > 1 ? (
              <Tally title="Commands" list={data.commands} none="The agent reported none." />
            ) : null}
            <Tally title="Hosts reached" list={data.hosts} none="None in the log." />
            {data.refused.total > 0 && <Tally title="Refused" list={data.refused} none="" />}
            <StepChanges diff={data.diff} version={version} />
          </>
        )}
      </div>
      {isAsking && snapshot !== null && (
        <RestoreDialog snapshot={snapshot} title={`Go back to before ${name}?`} onClose={() => setAsking(false)} />
      )}
    </>
  );
}

function Tally({ title, list, none }: { title: string; list: Some<Counted>; none: string }): ReactNode {
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {list.total === 0 && <p className="faint">{none}</p>}
      <SomeOf list={list}>
        {({ text, times }) => (
          <>
            <code>{printable(text)}</code> {times > 1 && <small>× {times.toLocaleString('en')}</small>}
          </>
        )}
      </SomeOf>
    </section>
  );
}
