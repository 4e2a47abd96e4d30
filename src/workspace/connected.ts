import { type Connection, ConnectionDriver } from '../drivers/connection.js';
import { Store } from '../store/store.js';
import { Core } from './core.js';
import { nodeHashing } from './node-hashing.js';

export const AGENTFS_CHUNK_SIZE = 4096;

/** A connection has one transaction at a time, so all who use it share one core. */
const cores = new WeakMap<Connection, Promise<Core>>();

export function coreOn(connection: Connection): Promise<Core> {
  const known = cores.get(connection);
  if (known) return known;
  const opening = open(connection);
  if (connection instanceof Object) cores.set(connection, opening);
  opening.catch(() => cores.delete(connection));
  return opening;
}

/** For a connection that a core has lent out. */
export function rememberCore(connection: Connection, core: Core): void {
  cores.set(connection, Promise.resolve(core));
}

async function open(connection: Connection): Promise<Core> {
  const owner = { uid: 0, gid: 0 };
  // Such a database has one user at a time, so what any other left open is abandoned.
  const holders = { self: crypto.randomUUID(), isAlive: (): boolean => false };
  const options = { id: 'default', chunkSize: AGENTFS_CHUNK_SIZE, hashing: nodeHashing, holders, owner };
  return new Core(await Store.open(await ConnectionDriver.open(connection), options), owner);
}
