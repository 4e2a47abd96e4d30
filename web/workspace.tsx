import { Activity, type ReactNode, useEffect } from 'react';
import type { Listed } from '../src/server/ui/protocol.js';
import { useRead } from './api.js';
import { Approvals } from './approvals.js';
import { Changes } from './changes/changes.js';
import { Prompts } from './history/prompts.js';
import { Timeline } from './history/timeline.js';
import { Problem } from './notices.js';
import { go, usePlace } from './place.js';
import { Snapshots } from './snapshots/snapshots.js';
import { Usage } from './snapshots/usage.js';
import { printable, printableName } from './words.js';

const VIEWS = ['Changes', 'Timeline', 'Prompts', 'Snapshots', 'Usage'] as const;

const setView = (name: string): void => go({ view: name.toLowerCase() });

export function WorkspaceView({ listed }: { listed: Listed }): ReactNode {
  const { data, error, isError } = useRead('overview', {}, { everyMs: 1000 });
  const place = usePlace();
  const view = VIEWS.find((name) => name.toLowerCase() === place.view) ?? 'Changes';
  // The views stay through a failed poll, but who is at work and what waits is no longer known.
  const fresh = isError ? undefined : data;

  useEffect(() => {
    const switchView = ({ key, target, ctrlKey, metaKey, altKey }: KeyboardEvent): void => {
      const wanted = VIEWS[Number(key) - 1];
      const isTyping = (target as Element).closest('input:not([type=checkbox]), select, textarea, dialog');
      if (wanted && !isTyping && !ctrlKey && !metaKey && !altKey) setView(wanted);
    };
    addEventListener('keydown', switchView);
    return () => removeEventListener('keydown', switchView);
  }, []);

  return (
    <>
      <header className="heading">
        <h1 className="clip">{printableName(listed.id)}</h1>
        {fresh?.inUse && <span className="live">in use</span>}
        <span className="faint clip">{printable(listed.base ?? (listed.gateway ? listed.path : ''))}</span>
      </header>
      <nav className="tabs" aria-label="Views">
        {VIEWS.map((name, at) => (
          <button
            type="button"
            key={name}
            aria-current={name === view}
            aria-keyshortcuts={`${at + 1}`}
            title={`Key: ${at + 1}`}
            onClick={() => setView(name)}
          >
            {name}
          </button>
        ))}
      </nav>
      <Problem error={error} />
      {data && (
        <>
          <Approvals waiting={fresh?.approvals ?? []} />
          {/* The selection outlasts a look at another view. */}
          <Activity mode={view === 'Changes' ? 'visible' : 'hidden'}>
            <Changes base={data.base} />
          </Activity>
          {view === 'Timeline' && <Timeline />}
          {view === 'Prompts' && <Prompts />}
          {view === 'Snapshots' && <Snapshots />}
          {view === 'Usage' && <Usage />}
        </>
      )}
    </>
  );
}
