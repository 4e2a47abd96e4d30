import { type ReactNode, useEffect } from 'react';
import type { Listed, Waiting } from '../src/server/ui/protocol.js';
import { IsDisconnected, queries, useListing, useWaiting, WorkspaceFile } from './api.js';
import { Disconnected } from './connection.js';
import { Empty, Problem } from './notices.js';
import { go, usePlace } from './place.js';
import { Sidebar } from './sidebar.js';
import { printable, printableName } from './words.js';
import { WorkspaceView } from './workspace.js';

export function App(): ReactNode {
  const { data, error } = useListing();
  const waiting = useWaiting();
  const workspaces = data?.workspaces ?? [];
  const find = (path: string | null | undefined): Listed | undefined => workspaces.find((w) => w.path === path);
  const wanted = usePlace().workspace ?? (find(data?.first) ?? workspaces[0])?.path;
  const current = find(wanted);
  const isDisconnected = error instanceof Disconnected;

  // The list's order changes with every run. What is in view must not.
  useEffect(() => {
    if (wanted !== undefined) go({ workspace: wanted }, 'replace');
  }, [wanted]);
  // Reads that are not polled would keep their error once the server is back.
  useEffect(() => (isDisconnected ? () => void queries.invalidateQueries() : undefined), [isDisconnected]);

  return (
    <IsDisconnected value={isDisconnected}>
      <title>{titleOf(current, workspaces, waiting)}</title>
      <Sidebar {...{ workspaces, waiting }} current={wanted} />
      <main>
        <IsDisconnected value={false}>
          <Problem error={error} />
        </IsDisconnected>
        {current && (
          <WorkspaceFile value={current.path} key={current.path}>
            <WorkspaceView listed={current} />
          </WorkspaceFile>
        )}
        {data && !current && wanted !== undefined && (
          <div className="notice warn" role="alert">
            <strong>This workspace has been removed or moved.</strong>
            <div>
              <code>{printable(wanted)}</code>
            </div>
            {workspaces.length > 0 && 'Choose another from the list.'}
          </div>
        )}
        {data && workspaces.length === 0 && (
          <Empty>
            There are no workspaces. Start one: <code>sluice run -- COMMAND</code>
          </Empty>
        )}
      </main>
    </IsDisconnected>
  );
}

/** Such as `(2) w · Sluice`, or `(1 in other) w · Sluice` for a request in another workspace. */
function titleOf(current: Listed | undefined, workspaces: readonly Listed[], waiting: Waiting): string {
  const counts = workspaces
    .filter(({ path }) => path in waiting)
    .map(({ id, path }) => `${waiting[path]}${path === current?.path ? '' : ` in ${printableName(id)}`}`);
  return `${counts.length > 0 ? `(${counts.join(', ')}) ` : ''}${current ? `${printableName(current.id)} · ` : ''}Sluice`;
}
