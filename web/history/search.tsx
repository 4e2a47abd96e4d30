import { type ReactNode, useState } from 'react';
import { type BlindSpots, KINDS, type TimelineFilter } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { printable, printableName, when } from '../words.js';
import { trace } from './filter.js';

const LABELS: Record<TimelineFilter['kind'], string> = {
  all: 'All',
  runs: 'Runs',
  calls: 'Tool calls',
  reads: 'Reads',
  writes: 'Writes',
  network: 'Network',
  denials: 'Denials',
};

/** What is being typed. It starts afresh when the address changes, as on Back. */
function useDraft(searched = ''): [string, (text: string) => void] {
  const [draft, setDraft] = useState({ searched, text: searched });
  if (draft.searched !== searched) setDraft({ searched, text: searched });
  return [draft.text, (text) => setDraft({ searched, text })];
}

export function Search({ filter }: { filter: TimelineFilter }): ReactNode {
  const [pathPart, setPathPart] = useDraft(filter.pathPart);
  const [process, setProcess] = useDraft(filter.process);
  const search = (change: Partial<TimelineFilter>): void =>
    trace({ ...filter, pathPart: pathPart.trim().replace(/^\.\//, '/'), process: process.trim(), ...change });
  return (
    <form
      className="bar wrap search"
      aria-label="Search the timeline"
      onSubmit={(event) => {
        event.preventDefault();
        search({});
      }}
    >
      <div className="search-fields">
        <input
          type="text"
          aria-label="Path"
          placeholder="Path, such as .env"
          value={pathPart}
          onChange={({ target }) => setPathPart(target.value)}
        />
        <input
          type="text"
          aria-label="Process"
          placeholder="Process"
          value={process}
          onChange={({ target }) => setProcess(target.value)}
        />
        <button type="submit">Search</button>
      </div>
      {KINDS.map((kind) => (
        <button
          type="button"
          key={kind}
          className="pill"
          aria-pressed={kind === filter.kind}
          onClick={() => search({ kind })}
        >
          {LABELS[kind]}
        </button>
      ))}
      {(['path', 'run', 'pid', 'call'] as const).map(
        (field) =>
          filter[field] !== undefined && (
            <button
              type="button"
              key={field}
              className="pill narrowed clip"
              title="Remove this filter"
              onClick={() => search({ [field]: undefined })}
            >
              ×{' '}
              {field === 'run' ? (
                <RunLabel id={String(filter.run)} />
              ) : (
                `${field} ${printableName(String(filter[field]))}`
              )}
            </button>
          ),
      )}
    </form>
  );
}

function RunLabel({ id }: { id: string }): ReactNode {
  const steps = useRead('steps', {}, { version: id }).data?.steps;
  return printable(steps?.find(({ run }) => run === id)?.runName ?? `Run ${id}`);
}

interface VerdictProps {
  readonly filter: TimelineFilter;
  readonly blindSpots: BlindSpots;
  readonly isEmpty: boolean;
}

/** Says "never" only where the log would have shown it, and otherwise what the log can't show. */
export function Verdict({ filter, blindSpots, isEmpty }: VerdictProps): ReactNode {
  const { kind, path, pathPart, process, run, pid, call } = filter;
  const doubts = doubtsOf(filter, blindSpots);
  if (!isEmpty && doubts.length === 0) return null;
  const name = pathPart ?? path;
  const scope = (process ?? run ?? pid ?? call) === undefined ? '' : ' by what you have filtered for';
  const isCertain = doubts.length === 0 && name !== undefined;
  const answer = !isCertain
    ? `Nothing like this ${doubts.length > 0 ? 'is in the log' : 'has happened yet'}.`
    : kind === 'reads' || kind === 'writes'
      ? `Never: no path in the workspace with ${printableName(name)} in it was ${kind === 'reads' ? 'read' : 'changed'}${scope}.`
      : `Never: nothing like this happened to a path in the workspace with ${printableName(name)} in it.`;
  return (
    <div role="status" className="verdict">
      {isEmpty && <p className="empty">{answer}</p>}
      {doubts.length > 0 && (
        <div className="notice warn">
          {doubts.map((doubt) => (
            <div key={doubt}>{doubt}</div>
          ))}
        </div>
      )}
    </div>
  );
}

function doubtsOf({ kind, run }: TimelineFilter, { directRuns, prunedBefore, otherName }: BlindSpots): string[] {
  const more = directRuns.total - directRuns.first.length;
  const runs = run === undefined ? `${directRuns.first.join(', ')}${more > 0 ? ` and ${more} more` : ''}` : 'this run';
  return [
    directRuns.total > 0 && `Reads were not logged in ${printable(runs)}: direct mode doesn't see them.`,
    prunedBefore !== null && `Retention has removed the events before ${when(prunedBefore)}.`,
    otherName !== null &&
      `It may have been read by another name: it was moved or linked to ${printableName(otherName)}.`,
    kind === 'network' && "A run's own connections under --net host are not logged.",
  ].filter((doubt) => doubt !== false);
}
