import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { Clients } from './clients.js';
import { Connection } from './connection.js';
import { Dispatcher } from './dispatch.js';
import type { Export, SessionOptions } from './export.js';
import { Handles } from './handles.js';
import { Session } from './session.js';

const MAX_CONNECTIONS = 64;
/** Frees the place of a guest that was switched off. */
const KEEP_ALIVE_MS = 60_000;
const STRANGERS_NAMED = 16;

interface ServerOptions extends SessionOptions {
  readonly bind: string;
  readonly port: number;
  readonly clients: Clients;
  readonly onNotice?: ((text: string) => void) | undefined;
}

interface Listening {
  readonly port: number;
  /** Resolves when all that was written is on the disk. Call it once. */
  stop(): Promise<void>;
}

/** Serves NFS and MOUNT on one TCP port. */
export async function listen(served: Export, options: ServerOptions): Promise<Listening> {
  const { workspace } = served;
  const handles = await workspace.write(() => Handles.load(workspace.store, options.exportPath));
  const session = new Session(served, handles, options);
  const dispatcher = new Dispatcher(session);
  const connections = new Set<Connection>();
  const strangers = new Set<string>();
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS }, (socket) => {
    const address = socket.remoteAddress ?? '';
    if (options.clients.has(address)) {
      const connection = new Connection(socket, dispatcher);
      connections.add(connection);
      void connection.finished.then(() => connections.delete(connection));
      return;
    }
    socket.destroy();
    if (address === '' || strangers.has(address) || strangers.size === STRANGERS_NAMED) return;
    strangers.add(address);
    options.onNotice?.(`${address} is not an allowed client, and was turned away.`);
  });
  server.maxConnections = MAX_CONNECTIONS;
  try {
    await bind(server, options);
  } catch (error) {
    await session.files.close();
    throw error;
  }
  server.on('error', (error) => session.noteFailure(error));
  return {
    port: (server.address() as AddressInfo).port,
    async stop(): Promise<void> {
      session.isEnding = true;
      server.close();
      for (const connection of connections) connection.close();
      await Promise.all([...connections].map(({ finished }) => finished));
      await session.files.close();
      session.durability.cancelLateSync();
      await served.volume.sync();
    },
  };
}

async function bind(server: Server, { bind: host, port }: ServerOptions): Promise<void> {
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (error) {
    const code = errorCode(error) ?? 'EIO';
    if (code === 'EADDRINUSE')
      throw new SluiceError(code, `Port ${port} of ${host} is in use.`, 'Choose another with --port.');
    const cure = "Bind to one of this machine's addresses, and to a port from 1024 up.";
    throw new SluiceError(code, `Port ${port} of ${host} can't be served (${errorMessage(error)}).`, cure);
  }
}
