import { SluiceError } from '../../../base/errors.js';
import { deleteWorkspace, type Entry, findWorkspace, listWorkspaces } from '../../../workspace/catalog/catalog.js';
import { type Loss, lossOnRemoval, undoableApply } from '../../losses.js';
import { ANY_KIND, refuseIfLive, withWorkspace, workspaceWord } from '../../open.js';
import { canAsk, confirm } from '../../terminal/interaction.js';
import { notice, print } from '../../terminal/output.js';

export async function rm(reference: string, options: { force?: boolean }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  // Outside Sluice's own directories, not even --force deletes a file that doesn't open as a workspace.
  if (!listWorkspaces().some(({ path }) => path === entry.path)) await withWorkspace(entry, async () => {});
  const loss = await lossOnRemoval(entry);
  // A workspace that can't be read already counts as a loss.
  const endsUndo = (await withWorkspace(entry, undoableApply, ANY_KIND).catch(() => undefined)) !== undefined;
  if (endsUndo) notice(`Without ${entry.id}, its last apply can't be taken back.`);
  if (!options.force && (loss || endsUndo)) await getConsent(entry, loss);
  refuseIfLive(entry);
  await deleteWorkspace(entry.path);
  await print(`Removed ${entry.id}`);
}

/** A script that applies and then removes is stopped only by a loss of work. */
async function getConsent(entry: Entry, loss: Loss | undefined): Promise<void> {
  if (loss && !canAsk())
    throw new SluiceError(loss.code, loss.cause, loss.cure, `Remove anyway: sluice rm ${workspaceWord(entry)} --force`);
  if (loss) notice(loss.cause);
  if (canAsk() && !(await confirm('Remove it?'))) throw new SluiceError('declined', 'Nothing was done.');
}
