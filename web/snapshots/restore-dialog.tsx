import type { ReactNode } from 'react';
import { useAction, useRead } from '../api.js';
import { StatusLetter } from '../changes/tree.js';
import { Dialog, Problem, SomeOf } from '../notices.js';
import { count, printableName } from '../words.js';

interface RestoreProps {
  readonly snapshot: number;
  readonly title: string;
  /** Hears the snapshot that takes the restore back. */
  onRestored?(redo: number): void;
  onClose(): void;
}

/** Lists the files that going back would change, and then goes back. */
export function RestoreDialog({ snapshot, title, onRestored, onClose }: RestoreProps): ReactNode {
  const { data: preview, error } = useRead('previewRestore', { snapshot }, { everyMs: 2000 });
  const restore = useAction('restore');
  const onSuccess = ({ id }: { id: number }): void => {
    onRestored?.(id);
    onClose();
  };
  return (
    <Dialog
      {...{ title, onClose }}
      isBusy={restore.isPending}
      action={
        <button
          type="button"
          className="primary"
          disabled={!preview || restore.isPending}
          onClick={() => restore.mutate({ snapshot }, { onSuccess })}
        >
          {restore.isPending ? 'Working…' : 'Restore'}
        </button>
      }
    >
      <Problem error={restore.error ?? error} />
      {preview?.isLive && (
        <div className="notice warn">This workspace is in use. Its files will change under the running command.</div>
      )}
      {preview?.wasApplied && (
        <div className="notice warn">
          Changes were applied after this snapshot. They stay in your project; to take them out, undo the apply.
        </div>
      )}
      <p>
        The workspace's files and keys go back. Your project is not touched. A snapshot is taken first, so you can take
        this back.
      </p>
      {!preview && !error && <p className="faint">Comparing…</p>}
      {preview && (
        <>
          <strong>{preview.changes.total === 0 ? 'No file' : count(preview.changes.total, 'file')} would change</strong>
          <SomeOf list={preview.changes}>
            {({ path, status }) => (
              <>
                <StatusLetter status={status} /> <code>{printableName(path)}</code>
              </>
            )}
          </SomeOf>
        </>
      )}
    </Dialog>
  );
}
