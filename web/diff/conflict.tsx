import { type ReactNode, useId, useState } from 'react';
import type { ContestedLines, FilePart, ShownConflict, Winner } from '../../src/server/ui/protocol.js';
import { count, printable, printableName } from '../words.js';
import { Comparison } from './comparison.js';
import { Line } from './line.js';
import { CONTEXT_LINES } from './rows.js';
import { type Source, useSources } from './source.js';

const CHOICES: Record<Winner, string> = { ours: 'Keep mine', theirs: "Take the agent's" };
const WINNERS = ['ours', 'theirs'] as const;
const LINES_AT_ONCE = 500;

interface ConflictProps {
  readonly path: string;
  readonly conflict: ShownConflict;
  onSettle(part: FilePart): void;
}

export function ConflictView({ path, conflict, onSettle }: ConflictProps): ReactNode {
  const { objections, change, versus, lines, shown } = conflict;
  const settle = shown === null ? undefined : (winners: Winner[]) => onSettle({ path, winners, shown });
  return (
    <>
      <div className="notice bad">
        {objections.map((objection) => (
          <div key={objection.path + objection.reason}>
            <strong>Conflict:</strong> <code>{printableName(objection.path)}</code> {printable(objection.reason)}.
          </div>
        ))}
        {!settle && "It can't be settled here. Discard the change, or move your own file away."}
      </div>
      {settle && lines.length > 0 ? (
        <>
          <LineChoices path={path} conflict={conflict} onSettle={settle} />
          <h3>The agent's whole change. What doesn't conflict is applied too.</h3>
          <Comparison path={path} sides={change} />
        </>
      ) : (
        <>
          {settle && (
            <div className="settling">
              <span className="grow faint">One side wins the whole file.</span>
              {WINNERS.map((winner) => (
                <button type="button" key={winner} onClick={() => settle([winner])}>
                  {CHOICES[winner]}…
                </button>
              ))}
            </div>
          )}
          <Comparison path={path} sides={versus} names={['Yours', "The agent's"]} />
        </>
      )}
    </>
  );
}

type LineChoicesProps = Omit<ConflictProps, 'onSettle'> & { onSettle(winners: Winner[]): void };

function LineChoices({ path, conflict: { lines, versus }, onSettle }: LineChoicesProps): ReactNode {
  const [ours, theirs] = useSources(path, versus);
  const sources = { ours, theirs };
  // A choice is kept under the lines that it was made for, so it lapses when they are rewritten.
  const [chosen, setChosen] = useState<ReadonlyMap<string, Winner>>(new Map());
  const keys = lines.map((each, at) => JSON.stringify([at, WINNERS.map((side) => textIn(sources[side], each[side]))]));
  const winners = keys.flatMap((key) => chosen.get(key) ?? []);
  const group = useId();
  return (
    <>
      {lines.map((each, at) => {
        const key = keys[at] as string;
        return (
          <fieldset key={each.ours[0]} className="contest">
            <legend>
              Conflict {at + 1} of {lines.length}
            </legend>
            <div className="pair">
              {WINNERS.map((side) => (
                <div key={side} className={chosen.has(key) && chosen.get(key) !== side ? 'loses' : undefined}>
                  <label className="part-choice">
                    <input
                      type="radio"
                      name={`${group}${at}`}
                      checked={chosen.get(key) === side}
                      onChange={() => setChosen(new Map(chosen).set(key, side))}
                    />
                    {CHOICES[side]}
                  </label>
                  <Excerpt source={sources[side]} side={side} lines={each} />
                </div>
              ))}
            </div>
          </fieldset>
        );
      })}
      <div className="settling">
        <span className="grow faint">
          {winners.length} of {count(lines.length, 'conflict')} decided
        </span>
        <button
          type="button"
          className="primary"
          disabled={winners.length < lines.length}
          onClick={() => onSettle(winners)}
        >
          Apply the result…
        </button>
      </div>
    </>
  );
}

const numbers = (start: number, end: number): number[] => Array.from({ length: end - start }, (_, at) => start + at);

const textIn = (source: Source, [start, end]: ContestedLines[Winner]): string[] =>
  numbers(start, end).map((at) => source.line(at));

function Excerpt({ source, side, lines }: { source: Source; side: Winner; lines: ContestedLines }): ReactNode {
  const [limit, setLimit] = useState(LINES_AT_ONCE);
  const [start, end] = lines[side];
  const draw = (from: number, to: number, kind: Winner | 'same'): ReactNode =>
    numbers(from, to).map((at) => <Line key={at} {...{ source, at, kind }} />);
  return (
    <>
      {draw(Math.max(0, start - CONTEXT_LINES), start, 'same')}
      {start === end && <div className={`line ${side} faint`}>No lines here</div>}
      {draw(start, Math.min(end, start + limit), side)}
      {end > start + limit && (
        <button type="button" className="gap" onClick={() => setLimit(limit + LINES_AT_ONCE)}>
          Show more of {count(end - start, 'line')}
        </button>
      )}
      {draw(end, Math.min(source.length, end + CONTEXT_LINES), 'same')}
    </>
  );
}
