import type { Reviewed } from '../reviewed.js';
import { some } from '../some.js';
import type { RestorePreview } from './protocol.js';

const REVERSED = { added: 'deleted', modified: 'modified', deleted: 'added' } as const;

export async function previewRestore(workspace: Reviewed, snapshot: number): Promise<RestorePreview> {
  const since = await workspace.changes({ from: snapshot, ignored: true });
  const isFile = ({ type }: { type: string }): boolean => type !== 'directory';
  // What git ignores can run to thousands, and must not push the rest out of the list.
  const shown = new Set((await workspace.changes({ from: snapshot })).map(({ path }) => path));
  const rank = ({ path }: { path: string }): number => (path.includes('/.git/') || !shown.has(path) ? 1 : 0);
  const changes = since.filter(isFile).sort((a, b) => rank(a) - rank(b));
  const takenAt = (await workspace.snapshots()).find(({ id }) => id === snapshot)?.takenAt.getTime() ?? null;
  const { rows } = await workspace.sql(
    `SELECT total(CASE op WHEN 'apply' THEN 1 ELSE -1 END) FROM sluice_audit
     WHERE op IN ('apply', 'undo-apply') AND time >= ?`,
    takenAt,
  );
  return {
    changes: some(changes.map(({ path, status }) => ({ path, status: REVERSED[status] }))),
    isLive: (await workspace.status()).inUse,
    wasApplied: Number(rows[0]?.[0]) > 0,
  };
}
