import { useVirtualizer } from '@tanstack/react-virtual';
import { type ReactNode, useRef, useState } from 'react';
import type { SnapshotLine } from '../../src/server/ui/protocol.js';
import { useAction, useRead } from '../api.js';
import { Empty, Problem } from '../notices.js';
import { printable, when } from '../words.js';
import { RestoreDialog } from './restore-dialog.js';

const titleOf = ({ name, kind, runName }: SnapshotLine): string =>
  printable(
    name ?? (kind === 'manual' ? 'Taken by hand' : `Before ${runName ?? (kind === 'call' ? 'tool call' : kind)}`),
  );

export function Snapshots(): ReactNode {
  const { data, error } = useRead('snapshots', {}, { everyMs: 2000 });
  const take = useAction('snapshot');
  const [restored, setRestored] = useState<string>();
  const [name, setName] = useState('');
  const [wanted, setWanted] = useState<SnapshotLine>();
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: data?.length ?? 0,
    getScrollElement: () => scroller.current,
    estimateSize: () => 58,
  });
  return (
    <>
      <form
        className="bar"
        onSubmit={(event) => {
          event.preventDefault();
          take.mutate({ name: name || undefined }, { onSuccess: () => setName('') });
        }}
      >
        <input
          type="text"
          aria-label="Name"
          placeholder="Name (optional)"
          value={name}
          onChange={({ target }) => setName(target.value)}
        />
        {/* A snapshot can be over before the second click of a double one. */}
        <button
          type="submit"
          aria-disabled={take.isPending}
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          Take snapshot
        </button>
      </form>
      <Problem error={error ?? take.error} />
      {restored && (
        <div className="notice good" role="status">
          {restored}
        </div>
      )}
      {data?.length === 0 && <Empty>There are no snapshots. Every run takes one first.</Empty>}
      <div className="scroller" ref={scroller}>
        <ol className="virtual" aria-label="Snapshots" style={{ height: list.getTotalSize() }}>
          {list.getVirtualItems().map(({ index, start, size }) => {
            const snapshot = data?.at(-1 - index) as SnapshotLine;
            const { id, label, takenAt, isUsable } = snapshot;
            return (
              <li key={id} className="snapshot" style={{ top: start, height: size }}>
                <span className="number">{id}</span>
                <div className="grow">
                  <div className="clip">
                    <strong>{titleOf(snapshot)}</strong> <small>{when(takenAt)}</small>
                  </div>
                  <code className="clip faint">
                    {isUsable ? printable(label ?? '') : 'Unusable: AgentFS has opened the file since'}
                  </code>
                </div>
                <button
                  type="button"
                  aria-label={`Restore snapshot ${id}`}
                  disabled={!isUsable}
                  onClick={() => {
                    setRestored(undefined);
                    setWanted(snapshot);
                  }}
                >
                  Restore…
                </button>
              </li>
            );
          })}
        </ol>
      </div>
      {wanted && (
        <RestoreDialog
          snapshot={wanted.id}
          title={`Restore snapshot ${wanted.id}?`}
          onRestored={(redo) => setRestored(`Restored snapshot ${wanted.id}. To take that back, restore ${redo}.`)}
          onClose={() => setWanted(undefined)}
        />
      )}
    </>
  );
}
