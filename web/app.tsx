import { type ReactNode, useEffect, useState } from 'react';
import type { Listed } from '../src/server/ui/protocol.js';
import { useListing, WorkspaceFile } from './api.js';
import { Empty, Problem } from './notices.js';
import { bytes, printable, printableName, when } from './words.js';
import { WorkspaceView } from './workspace.js';

export function App(): ReactNode {
  const { data, error } = useListing();
  const [chosen, choose] = useState(sessionStorage.getItem('workspace'));
  const find = (path: string | null | undefined): Listed | undefined => data?.workspaces.find((w) => w.path === path);
  const current = find(chosen) ?? find(data?.first) ?? data?.workspaces[0];
  // The list's order changes with every run. What is in view must not.
  useEffect(() => {
    if (!current) return;
    choose(current.path);
    sessionStorage.setItem('workspace', current.path);
  }, [current]);

  return (
    <>
      <nav className="sidebar" aria-label="Workspaces">
        <div className="brand">Sluice</div>
        {data?.workspaces.map(({ id, path, base, isEncrypted, isLive, size, usedAt }) => (
          <button type="button" key={path} aria-current={path === current?.path} onClick={() => choose(path)}>
            <strong className="clip">{printableName(id)}</strong>
            <small className="clip">{base === null ? 'no project' : printable(base.split('/').at(-1) ?? '')}</small>
            <small className="clip">
              {isLive ? <span className="live">live</span> : when(usedAt)} · {bytes(size)}
              {isEncrypted && ' · encrypted'}
            </small>
          </button>
        ))}
      </nav>
      <main>
        {current ? (
          <WorkspaceFile value={current.path} key={current.path}>
            <WorkspaceView listed={current} />
          </WorkspaceFile>
        ) : (
          <Problem error={error} />
        )}
        {data && !current && (
          <Empty>
            There are no workspaces. Start one: <code>sluice run -- COMMAND</code>
          </Empty>
        )}
      </main>
    </>
  );
}
