// What every command that destroys something checks first.

import { errorCode, errorMessage, SluiceError, shortList } from '../base/errors.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { KEY_VALUES } from '../fs/store/tables.js';
import type { Change } from '../review/diff/change.js';
import type { Workspace } from '../sdk/node/workspace.js';
import type { Entry } from '../workspace/catalog/catalog.js';
import { ANY_KIND, refuseIfLive, withWorkspace, workspaceWord } from './open.js';
import { entryOf } from './remote.js';
import { describeIgnored, tally } from './terminal/changes.js';
import { printableName } from './terminal/escape.js';
import { count } from './terminal/words.js';

const FILES_NAMED = 5;

/** Work that exists nowhere else. */
export interface Loss {
  readonly code: 'unextracted-output' | 'unapplied-changes' | 'settled-conflicts' | 'own-data' | 'shared-data';
  readonly cause: string;
  /** The command that saves or shows it. */
  readonly cure: string;
}

export function lossOfOutput(entry: Entry, unextracted: readonly string[]): Loss | undefined {
  if (unextracted.length === 0) return undefined;
  return {
    code: 'unextracted-output',
    cause: `${entry.id} holds ${count(unextracted.length, 'file')} of output, never extracted.`,
    cure: `Extract first: sluice extract ${workspaceWord(entry)} DIR`,
  };
}

/** What removing a workspace would lose. Rejects if it is in use or half applied. An unreadable one is a loss. */
export async function lossOnRemoval(entry: Entry): Promise<Loss | undefined> {
  refuseIfLive(entry);
  const unapplied = (cause: string): Loss => ({
    code: 'unapplied-changes',
    cause,
    cure: `Look first:    sluice diff ${workspaceWord(entry)}`,
  });
  try {
    return await withWorkspace(
      entry,
      async (workspace) => {
        await refuseIfInUse(entry, workspace);
        await refuseIfHalfApplied(entry, workspace);
        if (workspace.isChannel) return lossOfOutput(entry, await workspace.unextracted());
        const { changes, ignored } = await workspace.review();
        if (changes.length > 0)
          return unapplied(`${entry.id} holds ${tally([...changes, ...ignored])}, never applied.`);
        if (ignored.length === 0) return lossOfResolved(entry, workspace);
        const loss = unapplied(`${entry.id} holds ${await describeIgnored(ignored, workspace.base)}, never applied.`);
        return { ...loss, cure: `${loss.cure} --ignored` };
      },
      ANY_KIND,
    );
  } catch (error) {
    const code = errorCode(error);
    if (code === undefined || code === 'workspace-in-use' || code === 'interrupted-apply') throw error;
    const loss = unapplied(`${entry.id} may hold work that was never applied. ${errorMessage(error)}`);
    return code === 'needs-key' ? { ...loss, cure: `${loss.cure} --key-file FILE` } : loss;
  }
}

/** Like `lossOnRemoval`, for a gateway's workspace. */
export async function lossOnRemoteRemoval(remote: RemoteWorkspace): Promise<Loss | undefined> {
  const entry = entryOf(remote);
  try {
    const status = await remote.review.status();
    await refuseIfInUse(entry, { status: async () => status });
    const output = lossOfOutput(entry, await remote.unextracted());
    if (status.exchangeOf === null) return output;
    const cause = `${entry.id} is the exchange area of others, such as ${status.exchangeOf}. ${output?.cause ?? ''}`;
    return { code: 'shared-data', cause: cause.trim(), cure: 'Remove those first.' };
  } catch (error) {
    if (errorCode(error) !== 'EIO') throw error;
    const cause = `${entry.id} may hold output that was never extracted. ${errorMessage(error)}`;
    return { code: 'unextracted-output', cause, cure: `Extract first: sluice extract ${workspaceWord(entry)} DIR` };
  }
}

/** What no diff shows. Whoever names a workspace knows of it, but a filter may match one that they have forgotten. */
export function lossUnlessNamed(entry: Entry): Promise<Loss | undefined> {
  const loss = (what: string, cure: string): Loss => ({ code: 'own-data', cause: `${entry.id} holds ${what}.`, cure });
  return withWorkspace(
    entry,
    async (workspace) => {
      const own = (await workspace.snapshots()).filter(({ kind }) => kind === 'manual').length;
      if (own > 0)
        return loss(`${count(own, 'snapshot')} of your own`, `Look first:    sluice snapshots ${workspaceWord(entry)}`);
      const { core } = workspace;
      const keys = await core.read(() => core.store.rows.scan(KEY_VALUES, { limit: 1 }));
      return keys.length > 0 ? loss('keys and values', 'Read them first, with `kv.list()` of the SDK.') : undefined;
    },
    ANY_KIND,
  );
}

/** Pruning spares an apply's snapshot only if the losing side of a conflict depends on it. */
async function lossOfResolved(entry: Entry, workspace: Workspace): Promise<Loss | undefined> {
  const apply = await undoableApply(workspace);
  if (apply === undefined) return undefined;
  const prunable = await workspace.deleteSnapshots('automatic', { dryRun: true });
  if (prunable.some(({ id }) => id === apply)) return undefined;
  return {
    code: 'settled-conflicts',
    cause: `${entry.id} holds the losing side of the conflicts that its last apply settled.`,
    cure: `Get it back:   sluice apply ${workspaceWord(entry)} --undo`,
  };
}

/** The snapshot from which the last apply can be taken back. */
export async function undoableApply(workspace: Workspace): Promise<number | undefined> {
  return (await workspace.snapshots()).findLast(({ kind }) => kind === 'apply')?.id;
}

async function refuseIfHalfApplied(entry: Entry, workspace: Workspace): Promise<void> {
  if (!(await workspace.status()).hasInterruptedApply) return;
  throw new SluiceError(
    'interrupted-apply',
    `An apply to ${workspace.base} was interrupted, and ${entry.id} may hold the rest of it.`,
    `Finish it: sluice apply ${workspaceWord(entry)}`,
    `Undo it:   sluice apply ${workspaceWord(entry)} --abort`,
  );
}

/** Also sees what `sluice ps` doesn't: other users' mounts, and files that a program has open through the SDK. */
export async function refuseIfInUse(entry: Entry, workspace: { status(): Promise<{ inUse: boolean }> }): Promise<void> {
  refuseIfLive(entry);
  if (!(await workspace.status()).inUse) return;
  throw new SluiceError(
    'workspace-in-use',
    `The workspace ${entry.id} is in use: another process has it mounted, is applying or exporting it, or has one of its files open.`,
    'Let that process end first.',
  );
}

/** Names the files that have no other copy. A renamed one gets its old name back. */
export function describeLosses(discarded: readonly Change[]): string[] {
  const added = discarded.filter(
    ({ status, type, from }) => status === 'added' && type !== 'directory' && from === undefined,
  );
  const names = added.map(({ path }) => printableName(path));
  return added.length === 0 ? [] : [`Lost for good, being only in the workspace: ${shortList(names, FILES_NAMED)}`];
}
