import { resolve } from 'node:path';
import { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace, projectOf } from '../../../workspace/catalog/catalog.js';
import { keyFor, learnProject, refuseIfLive } from '../../open.js';
import { print } from '../../terminal/output.js';

export async function rebase(reference: string, directory: string): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  refuseIfLive(entry);
  await Workspace.rebase(entry.path, resolve(directory), keyFor(entry.path));
  await learnProject(entry);
  await print(`${entry.id} is now a view of ${projectOf(entry.path)}`);
}
