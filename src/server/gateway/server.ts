import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import type { DestinationStream } from 'pino';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { observed } from '../../storage/blobs/observed.js';
import { openBlobStore } from '../../storage/blobs/open.js';
import { type KeyOptions, readKey } from '../../workspace/key.js';
import { runBackground } from './background.js';
import { DEFAULT_SETTINGS, Gateway, type Settings } from './gateway.js';
import { Links } from './links/links.js';
import { Observer } from './observer.js';
import { buildApi } from './routes/index.js';
import { blobLocation, openStorage, type StorageOptions } from './tenants/storage.js';

/** Longer than an approval may take, and than most load balancers keep a connection. */
const QUIET_CONNECTION_MS = 90_000;
const DRAIN_MS = 20_000;
const DRAIN_TICK_MS = 20;

export interface GatewayOptions extends StorageOptions, KeyOptions {
  /** `s3://BUCKET/PREFIX` or a directory. */
  readonly blobs?: string | undefined;
  readonly host?: string | undefined;
  /** A free one by default. */
  readonly port?: number | undefined;
  readonly settings?: { readonly [Name in keyof Settings]?: Settings[Name] | undefined };
  readonly logLevel?: string | undefined;
  /** Standard error by default. */
  readonly logTo?: DestinationStream | undefined;
}

interface RunningGateway {
  readonly url: string;
  readonly gateway: Gateway;
  /** Takes no more connections, lets the requests under way finish, and closes every workspace. */
  close(): Promise<void>;
}

export async function startGateway(options: GatewayOptions): Promise<RunningGateway> {
  const { host = '127.0.0.1', port = 0 } = options;
  const given = Object.entries(options.settings ?? {}).filter(([, value]) => value !== undefined);
  const settings: Settings = { ...DEFAULT_SETTINGS, ...Object.fromEntries(given) };
  const encryption = readKey(options);
  const storage = await openStorage(options, encryption);
  try {
    const blobs = await openBlobStore(blobLocation(options), process.env, encryption?.key);
    await storage.registry.storageKey.adopt(encryption?.key);
    const links = await Links.open(storage.registry, encryption?.key);
    const observer = new Observer(options.logLevel ?? 'info', options.logTo);
    const gateway = new Gateway(settings, storage, observed(blobs, observer), observer, links);
    const { postgres } = storage;
    observer.gauge('sluice_open_workspaces', 'Workspaces that this node has open', () => gateway.cache.size);
    if (postgres) observer.counter('sluice_postgres_statements_total', 'Statements sent', () => postgres.statements);
    const server = await listen(gateway, host, port);
    const drain = drainer(server);
    const background = runBackground(gateway, once(gateway.stopping.signal, 'abort').then(drain));
    const url = `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
    let closed: Promise<void> | undefined;
    const close = async (): Promise<void> => {
      gateway.stopping.abort();
      await background;
      await gateway.cache.closeAll();
      await storage.registry.close();
    };
    return { url, gateway, close: () => (closed ??= close()) };
  } catch (error) {
    await storage.registry.close();
    throw error;
  }
}

async function listen(gateway: Gateway, host: string, port: number): Promise<Server> {
  const { silenceMs } = gateway.settings;
  // An upload to the blob directory may take any time, so what is limited is silence.
  const limits = {
    requestTimeout: 0,
    headersTimeout: silenceMs,
    connectionsCheckingInterval: Math.ceil(silenceMs / 4),
  };
  const server = createServer(
    { ...limits, keepAliveTimeout: QUIET_CONNECTION_MS },
    getRequestListener(buildApi(gateway).app.fetch),
  );
  server.on('request', (incoming, outgoing) =>
    outgoing.on('timeout', () => {
      // A client that has sent all and waits for long work is not the one who is silent.
      if (!incoming.complete || outgoing.headersSent) outgoing.destroy();
    }),
  );
  try {
    await once(server.setTimeout(QUIET_CONNECTION_MS).listen(port, host), 'listening');
    return server;
  } catch (error) {
    const cause = `The gateway can't listen on ${host}, port ${port} (${errorMessage(error)}).`;
    throw new SluiceError(errorCode(error) ?? 'EIO', cause, 'Choose another --port or --host.');
  }
}

/** The function returned closes each connection once it has no request under way. */
function drainer(server: Server): () => Promise<void> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  function closeIdle(): void {
    server.closeIdleConnections();
    // To Node, a connection without a first request is busy. Clients and load balancers keep such spares.
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
  }
  return async () => {
    const ticks = setInterval(closeIdle, DRAIN_TICK_MS);
    const deadline = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
    await once(server.close(), 'close');
    clearInterval(ticks);
    clearTimeout(deadline);
  };
}
