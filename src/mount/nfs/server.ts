import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { Connection } from './connection.js';
import { Dispatcher } from './dispatch.js';
import type { Export, SessionOptions } from './export.js';
import { Handles } from './handles.js';
import { identify, type PeerOptions } from './peer.js';
import { Session } from './session.js';

const MAX_CONNECTIONS = 64;
/** Frees the place of a guest that was switched off. */
const KEEP_ALIVE_MS = 60_000;
const STRANGERS_NAMED = 16;

interface ServerOptions extends SessionOptions, PeerOptions {
  readonly port: number;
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
  const refusals = new Set<string>();
  const serve = async (socket: Socket): Promise<void> => {
    const isNamed = socket.remoteAddress !== undefined;
    const peer = await identify(socket, options);
    if (typeof peer === 'string' || session.isEnding || socket.destroyed) {
      socket.destroy();
      if (typeof peer !== 'string' || !isNamed || refusals.has(peer) || refusals.size === STRANGERS_NAMED) return;
      refusals.add(peer);
      return options.onNotice?.(peer);
    }
    const connection = new Connection(socket, peer, dispatcher);
    connections.add(connection);
    await connection.finished;
    connections.delete(connection);
  };
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS }, (socket) => {
    // A client that goes away is no fault, and 'close' follows.
    socket.on('error', () => {});
    serve(socket).catch((error) => {
      socket.destroy();
      session.noteFailure(error);
    });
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
