import { expiringHolders } from '../fs/store/tree/holds.js';
import type { Connection } from '../storage/sqlite/connection.js';
import type { WorkspaceCore } from './core.js';
import { openPortable } from './open-portable.js';

/** A connection has one transaction at a time, so all who use it share one core. */
const cores = new WeakMap<Connection, Promise<WorkspaceCore>>();

export function coreOn(connection: Connection): Promise<WorkspaceCore> {
  const known = cores.get(connection);
  if (known) return known;
  const opening = open(connection);
  if (connection instanceof Object) cores.set(connection, opening);
  opening.catch(() => cores.delete(connection));
  return opening;
}

/** For a connection that a core has lent out. */
export function rememberCore(connection: Connection, core: WorkspaceCore): void {
  cores.set(connection, Promise.resolve(core));
}

async function open(connection: Connection): Promise<WorkspaceCore> {
  const { driverOn } = await import('../storage/sqlite/connection.js');
  return openPortable(await driverOn(connection), { id: 'default', holders: expiringHolders() });
}
