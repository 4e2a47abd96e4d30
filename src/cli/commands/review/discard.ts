import { SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { type Entry, findWorkspace } from '../../../workspace/catalog/catalog.js';
import { askAbout } from '../../consent.js';
import { describeLosses, lossOfOutput, refuseIfInUse } from '../../losses.js';
import { withWorkspace } from '../../open.js';
import { choosePaths } from '../../path-arguments.js';
import type { Selection } from '../../syntax/define.js';
import { tally } from '../../terminal/changes.js';
import { printable } from '../../terminal/escape.js';
import { canAsk } from '../../terminal/interaction.js';
import { notice, print } from '../../terminal/output.js';

export function discard(selection: Selection, options: { yes?: boolean; force?: boolean }): Promise<void> {
  const entry = findWorkspace(selection.workspace, { unique: true });
  return withWorkspace(entry, async (workspace) => {
    const paths = await choosePaths(workspace, selection.paths, { mustMatch: true });
    const guard = async (): Promise<void> => {
      if (!workspace.isChannel) return;
      await refuseIfInUse(entry, workspace);
      if (!options.force) await refuseToLoseOutput(entry, workspace, paths);
    };
    await guard();
    const { changes, digest } = await workspace.planDiscard({ paths });
    const losses = paths ? describeLosses(changes) : [];
    const asks = !options.yes && canAsk();
    if (asks && changes.length > 0) {
      await askAbout(`Discard from ${printable(entry.id)}?`, changes, losses, workspace.base);
      // A run may have started while the question was open.
      await guard();
    } else for (const loss of losses) notice(loss);
    const discarded = await workspace.discard({ paths, digest: asks ? digest : undefined });
    await print(discarded.length === 0 ? 'No changes' : `Discarded ${tally(discarded)} from ${entry.id}`);
  });
}

async function refuseToLoseOutput(entry: Entry, workspace: Workspace, areas = ['/']): Promise<void> {
  const chosen = (await workspace.unextracted()).filter((path) => areas.some((area) => isWithin(path, area)));
  const loss = lossOfOutput(entry, chosen);
  if (loss) throw new SluiceError(loss.code, loss.cause, loss.cure, 'Or add --force to lose it.');
}
