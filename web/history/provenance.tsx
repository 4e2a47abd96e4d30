import type { ReactNode } from 'react';
import { useRead } from '../api.js';
import { when } from '../words.js';
import { processFilter, trace, whoDid } from './filter.js';

/** Who changed a file last, with ways into the timeline. */
export function Provenance({ path, version }: { path: string; version: string }): ReactNode {
  const latest = useRead('provenance', { path }, { version }).data?.moment;
  return (
    <>
      {latest && (
        <small>
          Changed at {when(latest.time)} by{' '}
          <button type="button" className="link" onClick={() => trace(processFilter(latest) ?? { kind: 'all', path })}>
            {whoDid(latest)}
          </button>
        </small>
      )}
      <button type="button" onClick={() => trace({ kind: 'all', path })}>
        History
      </button>
    </>
  );
}
