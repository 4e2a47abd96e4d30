import { Activity, type ReactNode, useEffect } from 'react';
import type { Listed } from '../src/server/ui/protocol.js';
import { useRead } from './api.js';
import { Approvals } from './approvals.js';
import { Changes } from './changes/changes.js';
import { Timeline } from './history/timeline.js';
import { Problem } from './notices.js';
import { go, usePlace } from './place.js';
import { Snapshots } from './snapshots/snapshots.js';
import { Usage } from './snapshots/usage.js';
import { printable, printableName } from './words.js';

const VIEWS = ['Changes', 'Timeline', 'Snapshots', 'Usage'] as const;

const setView = (name: string): void => go({ view: name.toLowerCase() });

export function WorkspaceView({ listed }: { listed: Listed }): ReactNode {
  const { data, error } = useRead('overview', {}, { everyMs: 1000 });
  const place = usePlace();
  const view = VIEWS.find((name) => name.toLowerCase() === place.view) ?? 'Changes';
  const [id, waiting] = [printableName(listed.id), data?.approvals ?? []];

  useEffect(() => {
    const switchView = ({ key, target, ctrlKey, metaKey, altKey }: KeyboardEvent): void => {
      const wanted = VIEWS[Number(key) - 1];
      const isTyping = (target as Element).closest('input[type=text], dialog');
      if (wanted && !isTyping && !ctrlKey && !metaKey && !altKey) setView(wanted);
    };
    addEventListener('keydown', switchView);
    return () => removeEventListener('keydown', switchView);
  }, []);
  useEffect(() => {
    document.title = `${waiting.length > 0 ? `(${waiting.length}) ` : ''}${id} · Sluice`;
  }, [id, waiting.length]);

  return (
    <>
      <header className="heading">
        <h1 className="clip">{id}</h1>
        {data?.inUse && <span className="live">in use</span>}
        <span className="faint clip">{printable(listed.base ?? '')}</span>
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
          <Approvals waiting={waiting} />
          {/* The selection outlasts a look at another view. */}
          <Activity mode={view === 'Changes' ? 'visible' : 'hidden'}>
            <Changes base={data.base} />
          </Activity>
          {view === 'Timeline' && <Timeline />}
          {view === 'Snapshots' && <Snapshots />}
          {view === 'Usage' && <Usage />}
        </>
      )}
    </>
  );
}
