import { type ReactNode, useEffect, useRef } from 'react';
import type { Step } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Empty, Problem } from '../notices.js';
import { go, usePlace } from '../place.js';
import { printable, when } from '../words.js';
import { StepView } from './step.js';

/** The story of the workspace: each run, and each prompt in it, with what it did. */
export function Prompts(): ReactNode {
  const { data, error } = useRead('steps', {}, { everyMs: 2000 });
  const wanted = Number(usePlace().step);
  const steps = data?.steps ?? [];
  const chosen = steps.find(({ id }) => id === wanted);
  // Until the person chooses, the step that was newest when the view opened: a new one must not replace what is read.
  const opening = useRef<number>(undefined);
  opening.current ??= steps.findLast(({ run }) => run === steps[0]?.run)?.id;
  const shown = chosen ?? steps.find(({ id }) => id === opening.current) ?? steps[0];

  // A narrow screen shows the list or the step, so the button that was pressed goes out of sight.
  const list = useRef<HTMLElement>(null);
  const pane = useRef<HTMLElement>(null);
  const isChosen = chosen !== undefined;
  useEffect(() => {
    const [left, entered] = isChosen ? [list.current, pane.current] : [pane.current, list.current];
    if (left && !left.checkVisibility()) entered?.focus();
  }, [isChosen]);

  return (
    <>
      <Problem error={error} />
      {data && !shown && (
        <Empty>
          The log holds no run. Start one: <code>sluice run -- COMMAND</code>
        </Empty>
      )}
      {data && shown && (
        <div className={isChosen ? 'story chosen' : 'story'}>
          <nav className="steps" aria-label="Runs and prompts" ref={list} tabIndex={-1}>
            {steps.map((step) => (
              <StepButton key={step.id} step={step} isCurrent={step === shown} />
            ))}
            {data.older > 0 && <small>and {data.older.toLocaleString('en')} older, which the timeline has</small>}
          </nav>
          <article className="step-pane" ref={pane} tabIndex={-1}>
            <StepView key={shown.id} step={shown} version={data.version} />
          </article>
        </div>
      )}
    </>
  );
}

function StepButton({ step, isCurrent }: { step: Step; isCurrent: boolean }): ReactNode {
  const { id, kind, name, text, time, exitCode, isTakenBack } = step;
  return (
    <button type="button" className={`of-${kind}`} aria-current={isCurrent} onClick={() => go({ step: String(id) })}>
      <small className="clip">
        <strong>{printable(name)}</strong> · {when(time)}
        {Boolean(exitCode) && <span className="deleted"> · exit {exitCode}</span>}
        {isTakenBack && <span className="modified"> · taken back</span>}
      </small>
      <span className="step-text">{printable(text.replace(/\s+/g, ' '))}</span>
    </button>
  );
}
