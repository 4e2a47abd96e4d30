import { SluiceError } from '../../vfs/errors.js';
import { deleteWorkspace, type Entry, findWorkspace, listWorkspaces } from '../../workspace/catalog.js';
import { type Loss, lossOnRemoval } from '../losses.js';
import { refuseIfLive, withWorkspace, workspaceWord } from '../open.js';
import { canAsk, confirm } from '../terminal/interaction.js';
import { notice, print } from '../terminal/output.js';

export async function rm(reference: string, options: { force?: boolean }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  // Outside Sluice's own directories, not even --force deletes a file that doesn't open as a workspace.
  if (!listWorkspaces().some(({ path }) => path === entry.path)) await withWorkspace(entry, async () => {});
  const loss = await lossOnRemoval(entry);
  if (loss && !options.force) await getConsent(entry, loss);
  refuseIfLive(entry);
  deleteWorkspace(entry.path);
  await print(`Removed ${entry.id}`);
}

async function getConsent(entry: Entry, { code, cause, cure }: Loss): Promise<void> {
  if (!canAsk()) throw new SluiceError(code, cause, cure, `Remove anyway: sluice rm ${workspaceWord(entry)} --force`);
  notice(cause);
  if (!(await confirm('Remove it?'))) throw new SluiceError('declined', 'Nothing was done.');
}
