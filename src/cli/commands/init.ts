import { existsSync, realpathSync, statSync } from 'node:fs';
import { Workspace } from '../../sdk/workspace.js';
import { SluiceError } from '../../vfs/errors.js';
import { deleteWorkspace, localPath, referenceTo } from '../../workspace/catalog.js';
import { refuseIfLive } from '../open.js';
import { notice, print } from '../terminal/output.js';

export async function init(chosenId: string | undefined, options: { base?: string; force?: boolean }): Promise<void> {
  const id = chosenId ?? `agent-${Math.floor(Date.now() / 1000)}`;
  const path = localPath(id);
  const { base } = options;
  // Checked before --force deletes anything.
  if (base !== undefined && !(existsSync(base) && statSync(base).isDirectory())) {
    throw new SluiceError('missing-base', `${base} is not a directory.`, "Give --base the project's directory.");
  }
  if (existsSync(path)) {
    if (!options.force) {
      const cure = 'Choose another id, or add --force to replace it and lose what it holds.';
      throw new SluiceError('workspace-exists', `The workspace ${id} already exists.`, cure);
    }
    refuseIfLive({ id, path: realpathSync(path) });
    deleteWorkspace(path);
  }
  const workspace = await Workspace.open({ id, base });
  await workspace.close();
  await print(`Created ${path}${workspace.base === undefined ? '' : `, a view of ${workspace.base}`}`);
  if (referenceTo({ id, path: realpathSync(path) }) !== id) {
    notice(`From here, run and apply need this workspace's path instead of its id.`);
  }
}
