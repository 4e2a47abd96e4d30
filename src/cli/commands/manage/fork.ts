import { SluiceError } from '../../../base/errors.js';
import {
  findWorkspace,
  listWorkspaces,
  localPath,
  lookUpWorkspace,
  newRunPath,
  protectionOf,
  rememberProject,
} from '../../../workspace/catalog/catalog.js';
import { withWorkspace, workspaceWord } from '../../open.js';
import { notice, print } from '../../terminal/output.js';

export function fork(reference: string, id: string, { at }: { at?: string }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  // Throws for an invalid id, which the lookup below would take for a path.
  localPath(id);
  const taken = lookUpWorkspace(id);
  if (taken)
    throw new SluiceError(
      'workspace-exists',
      `The workspace ${id} already exists: ${taken.path}`,
      'Choose another id.',
    );
  // A fork goes beside its source, but in a directory that the catalog doesn't list no id would find it.
  const isListed = listWorkspaces().some(({ path }) => path === entry.path);
  return withWorkspace(entry, async (workspace) => {
    const copy = await workspace.fork({ id, at, path: isListed ? undefined : newRunPath(id) });
    await copy.close();
    if (protectionOf(copy.path) === 'encrypted') rememberProject(copy.path, copy.base);
    await print(`Forked ${entry.id}${at === undefined ? '' : ` at snapshot ${at}`} into ${id}`);
    if (copy.base !== undefined) notice(`Work in it: sluice run --session ${workspaceWord({ id, path: copy.path })}`);
  });
}
