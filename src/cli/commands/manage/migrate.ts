import { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { keyFor } from '../../open.js';
import { print } from '../../terminal/output.js';

export async function migrate(reference: string, { dryRun }: { dryRun?: boolean }): Promise<void> {
  const { id, path } = findWorkspace(reference, { unique: true });
  const { from, to, tables, backup } = await Workspace.migrate(path, { ...keyFor(path), dryRun });
  if (tables.length === 0) return print(`${id} is up to date, at schema ${to}`);
  await print(`${dryRun ? 'Would migrate' : 'Migrated'} ${id} from schema ${from} to ${to}: ${tables.join(', ')}`);
  if (backup !== undefined) await print(`The file as it was: ${backup}`);
}
