import { errorCode, errorMessage, SluiceError } from '../../vfs/errors.js';
import { deleteWorkspace, type Entry, findWorkspace, listWorkspaces } from '../../workspace/catalog.js';
import { refuseIfLive, withWorkspace, workspaceWord } from '../open.js';
import { tally } from '../terminal/changes.js';
import { canAsk, confirm } from '../terminal/interaction.js';
import { notice, print } from '../terminal/output.js';

export async function rm(reference: string, options: { force?: boolean }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  refuseIfLive(entry);
  // Outside Sluice's own directories, not even --force deletes a file that doesn't open as a workspace.
  if (!listWorkspaces().some(({ path }) => path === entry.path)) await withWorkspace(entry, async () => {});
  const risk = options.force ? undefined : await whatWouldBeLost(entry);
  if (risk) await getConsent(entry, risk);
  refuseIfLive(entry);
  deleteWorkspace(entry.path);
  await print(`Removed ${entry.id}`);
}

async function whatWouldBeLost(entry: Entry): Promise<string | undefined> {
  try {
    const changes = await withWorkspace(entry, (workspace) => workspace.changes());
    return changes.length === 0 ? undefined : `${entry.id} holds ${tally(changes)}, never applied.`;
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    return `${entry.id} may hold work that was never applied. ${errorMessage(error)}`;
  }
}

async function getConsent(entry: Entry, risk: string): Promise<void> {
  if (canAsk()) {
    notice(risk);
    if (await confirm('Remove it?')) return;
    throw new SluiceError('declined', 'Nothing was done.');
  }
  const name = workspaceWord(entry);
  throw new SluiceError(
    'unapplied-changes',
    risk,
    `Look first:    sluice diff ${name}`,
    `Remove anyway: sluice rm ${name} --force`,
  );
}
