import { once } from 'node:events';
import { type GatewayOptions, startGateway } from '../../../server/gateway/server.js';
import { resolvedKey } from '../../open.js';
import { bytesOption, millisecondsOption } from '../../option-values.js';
import { interruption } from '../../signals.js';
import { printLines } from '../../terminal/output.js';

interface Options extends GatewayOptions {
  publicUrl?: string;
  cors?: string[];
  webhookNetwork?: string[];
  largeFile?: string;
  keepExpired?: string;
  maxOpen?: number;
}

export async function serveHttp(given: Options): Promise<void> {
  const { publicUrl, cors, webhookNetwork, largeFile, keepExpired, maxOpen, ...options } = given;
  const settings = {
    publicUrl,
    corsOrigins: cors,
    webhookNetworks: webhookNetwork,
    maxOpen,
    largeFileBytes: bytesOption(largeFile, '--large-file'),
    keepExpiredMs: millisecondsOption(keepExpired, '--keep-expired'),
  };
  const stopped = once(interruption(), 'abort');
  const { url, gateway, close } = await startGateway({ ...options, ...resolvedKey(), settings });
  const { log } = gateway.observer;
  try {
    await printLines([url]);
    log.info({ url, encrypted: gateway.storage.encryption !== undefined }, 'listening');
    if ((await gateway.registry.tokens.list()).length === 0)
      log.warn('There is no token yet, so nobody is served. Make one: sluice token create --tenant NAME');
    if (options.store !== undefined && options.blobs === undefined)
      log.warn("Large files go to this machine's disk. Give several gateways the same --blobs.");
    await stopped;
    log.info('stopping');
  } finally {
    await close();
  }
}
