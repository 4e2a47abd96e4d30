import { type ReactNode, useContext, useEffect, useRef } from 'react';
import type { Listed, Waiting } from '../src/server/ui/protocol.js';
import { IsDisconnected } from './api.js';
import { go } from './place.js';
import { bytes, printable, printableName, when } from './words.js';

interface SidebarProps {
  readonly workspaces: readonly Listed[];
  readonly current: string | undefined;
  readonly waiting: Waiting;
}

export function Sidebar({ workspaces, current, waiting }: SidebarProps): ReactNode {
  const isDisconnected = useContext(IsDisconnected);
  const list = useRef<HTMLElement>(null);
  const position = workspaces.findIndex(({ path }) => path === current);
  useEffect(() => {
    const reveal = (): void =>
      list.current?.querySelectorAll('button')[position]?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
    reveal();
    addEventListener('resize', reveal);
    return () => removeEventListener('resize', reveal);
  }, [position]);
  return (
    <nav className="sidebar" aria-label="Workspaces" ref={list}>
      <div className="brand">Sluice</div>
      {workspaces.map(({ id, path, base, gateway, isEncrypted, isLive, size, usedAt }) => (
        <button type="button" key={path} aria-current={path === current} onClick={() => go({ workspace: path })}>
          <span className="sidebar-name">
            <strong className="clip">{printableName(id)}</strong>
            {path in waiting && <span className="waiting">{waiting[path]} waiting</span>}
          </span>
          <small className="clip">
            {base === null ? (gateway ?? 'no project') : printable(base.split('/').at(-1) ?? '')}
          </small>
          <small className="clip">
            {isLive && !isDisconnected ? <span className="live">live</span> : when(usedAt)} · {bytes(size)}
            {isEncrypted && ' · encrypted'}
          </small>
        </button>
      ))}
    </nav>
  );
}
