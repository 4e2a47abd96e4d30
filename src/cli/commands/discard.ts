import { findWorkspace } from '../../workspace/catalog.js';
import { askAbout } from '../consent.js';
import { withWorkspace } from '../open.js';
import { choosePaths } from '../path-arguments.js';
import type { Selection } from '../syntax/define.js';
import { tally } from '../terminal/changes.js';
import { printable } from '../terminal/escape.js';
import { canAsk } from '../terminal/interaction.js';
import { print } from '../terminal/output.js';

export function discard(selection: Selection, options: { yes?: boolean }): Promise<void> {
  const entry = findWorkspace(selection.workspace, { unique: true });
  return withWorkspace(entry, async (workspace) => {
    const paths = await choosePaths(workspace, selection.paths, { mustMatch: true });
    if (!options.yes && canAsk()) {
      await askAbout(`Discard from ${printable(entry.id)}?`, () => workspace.changes({ paths }));
    }
    const discarded = await workspace.discard({ paths });
    await print(discarded.length === 0 ? 'No changes' : `Discarded ${tally(discarded)} from ${entry.id}`);
  });
}
