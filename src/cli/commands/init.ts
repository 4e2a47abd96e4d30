import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { Workspace } from '../../sdk/workspace.js';
import { SluiceError } from '../../vfs/errors.js';
import { realDirectory } from '../../workspace/base.js';
import { deleteWorkspace, localPath, referenceTo } from '../../workspace/catalog.js';
import { refuseIfLive } from '../open.js';
import { notice, print } from '../terminal/output.js';

export async function init(chosenId: string | undefined, options: { base?: string; force?: boolean }): Promise<void> {
  const id = chosenId ?? `agent-${Math.floor(Date.now() / 1000)}`;
  const path = localPath(id);
  // Checked before --force deletes anything.
  const base = options.base === undefined ? undefined : realDirectory(options.base);
  if (existsSync(path)) {
    if (!options.force) {
      const cure = 'Choose another id, or add --force to replace it and lose what it holds.';
      throw new SluiceError('workspace-exists', `The workspace ${id} already exists.`, cure);
    }
    refuseIfLive({ id, path: realpathSync(path) });
    deleteWorkspace(path);
  }
  mkdirSync(dirname(path), { recursive: true });
  const workspace = await Workspace.open({ path, base });
  await workspace.close();
  await print(`Created ${path}${workspace.base === undefined ? '' : `, a view of ${workspace.base}`}`);
  if (referenceTo({ id, path: realpathSync(path) }) !== id) {
    notice(`From here, run and apply need this workspace's path instead of its id.`);
  }
}
