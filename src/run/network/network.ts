import { createSocket } from 'node:dgram';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { hostname } from 'node:os';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { NewEvent } from '../../fs/store/audit-log.js';
import { acceptRedirected, type Endpoint, SOCK_DGRAM } from '../../platform/linux/sockets.js';
import { IS_MAC } from '../../platform/platform.js';
import { ModelKeys } from '../models/keys.js';
import type { RunOptions } from '../options.js';
import type { NetworkSpec } from '../sandbox/spec.js';
import { type NetworkKind, networkKind, type Published, publishedPorts } from './choice.js';
import type { HostRules } from './hosts.js';
import { Listeners, type Serve } from './listeners.js';
import { nameMounts } from './name-files.js';
import { NetworkNamespace, NoAnswer } from './namespace.js';
import type { Outlet } from './outlet.js';
import { addDefaultRoute, addRedirect, NETLINK_NETFILTER, NETLINK_ROUTE, OWN_ADDRESS } from './redirect.js';

const LOCALHOST = '127.0.0.1';
const LOOPBACK_NAMES = ['localhost', LOCALHOST, '::1'];
/** In the sandbox. They are below the ports that the kernel hands out, and none that development servers like. */
const OWN_PORTS = { proxy: 23128, models: 23129, redirected: 23130 };
const DNS_PORT = 53;

/** A command's network. This process is its only way out, unless it has the host's. */
export class Network {
  readonly kind: NetworkKind;
  readonly published: readonly Published[];
  readonly keys: ModelKeys;
  readonly #listeners = new Listeners();
  readonly #ports = { ...OWN_PORTS };
  #namespace: NetworkNamespace | undefined;
  #named: HostRules | undefined;
  #outlet: Promise<Outlet> | undefined;
  #noRedirect: string | undefined;

  constructor(
    private readonly options: RunOptions,
    isChannel: boolean,
    private readonly record: (event: NewEvent) => void,
  ) {
    this.keys = new ModelKeys(options.env);
    this.kind = networkKind(options, isChannel);
    this.published = this.kind === 'host' || IS_MAC ? [] : publishedPorts(options);
  }

  get hasProxy(): boolean {
    return this.kind === 'open' || this.kind === 'listed';
  }

  /** Takes the host's ports that it needs. */
  async prepare(scratch: string): Promise<NetworkSpec> {
    const { kind, hasProxy } = this;
    if (this.options.allowHosts?.length) this.#named = await this.#rules();
    if (kind !== 'none' && (kind === 'host' || IS_MAC)) {
      const anyPort = { host: LOCALHOST, port: 0 };
      this.#ports.models = await this.#listeners.listen(anyPort, this.#serveModels);
      if (hasProxy) this.#ports.proxy = await this.#listeners.listen(anyPort, this.#serveProxy);
    } else if (hasProxy || this.published.length > 0) this.#namespace = new NetworkNamespace();
    if (kind !== 'none') this.keys.origin = `http://${LOCALHOST}:${this.#ports.models}`;
    for (const ports of this.published) await this.#publish(ports);
    return {
      kind,
      env: hasProxy ? this.#proxyVariables() : {},
      mounts: IS_MAC ? [] : nameMounts(kind, scratch, this.#named?.names(hostname().toLowerCase()) === true),
      launcherFd: this.#namespace?.launcherFd,
      ports: hasProxy ? [this.#ports.proxy, this.#ports.models, ...this.#loopbackPorts().map(({ port }) => port)] : [],
    };
  }

  /** Once the sandbox is spawned: sets its network up, and then lets its command start. */
  async connect(): Promise<void> {
    const namespace = this.#namespace;
    if (!namespace || !(await namespace.connect())) return;
    if (this.hasProxy) {
      const listen = async (endpoint: Endpoint, serve: Serve): Promise<number> => {
        const fd = await namespace.bound(endpoint).catch((error) => {
          if (error instanceof NoAnswer) throw error;
          const cause = `Port ${endpoint.port} can't be opened in the sandbox (${errorMessage(error)}). Nothing was run.`;
          throw new SluiceError('network', cause, 'Allow another port, or use --net host.');
        });
        return this.#listeners.listen({ fd }, serve);
      };
      await listen({ address: LOCALHOST, port: OWN_PORTS.proxy }, this.#serveProxy);
      await listen({ address: LOCALHOST, port: OWN_PORTS.models }, this.#serveModels);
      for (const endpoint of this.#loopbackPorts()) await listen(endpoint, this.#serveDirect(endpoint));
      await this.#catchDirectConnections(namespace).catch((error) => {
        this.#noRedirect = errorMessage(error);
      });
    }
    namespace.startCommand(this.published.length > 0 || Boolean(this.#named?.onLoopback.length));
  }

  /** What the command tried that this network can't carry. For when it has ended. */
  explainStrays(hasFailed: boolean): string | undefined {
    const { unrouted = 0, datagrams = 0 } = (this.hasProxy && this.#namespace?.strays()) || {};
    const cure = "To give it the host's network, unlogged, run with --net host.";
    if (this.#noRedirect !== undefined && unrouted + datagrams > 0) {
      const cause = `this machine can't redirect it to the proxy with nftables (${this.#noRedirect})`;
      return `A program that ignores HTTP_PROXY could not connect, since ${cause}. ${cure}`;
    }
    return hasFailed && datagrams > 0 ? `The command sent UDP, which doesn't leave the sandbox. ${cure}` : undefined;
  }

  async close(): Promise<void> {
    this.#listeners.close();
    (await this.#outlet)?.close();
    await this.#namespace?.close();
  }

  readonly #serveProxy: Serve = async (client) => (await this.#loadOutlet()).serveProxy(client);
  readonly #serveModels: Serve = async (client) => (await this.#loadOutlet()).serveModels(client);

  #serveDirect(meant: Endpoint): Serve {
    return async (client) => (await this.#loadOutlet()).serveDirect(client, meant);
  }

  async #rules(): Promise<HostRules> {
    return new (await import('./hosts.js')).HostRules(this.options.allowHosts ?? [], this.kind !== 'listed');
  }

  #loadOutlet(): Promise<Outlet> {
    this.#outlet ??= Promise.all([import('./outlet.js'), this.#rules()]).then(
      ([{ Outlet }, rules]) =>
        new Outlet({ rules, record: this.record }, this.keys, async (port) => this.#namespace?.dial(port)),
    );
    return this.#outlet;
  }

  async #publish({ hostPort, port }: Published): Promise<void> {
    const serve: Serve = async (client) => (await this.#loadOutlet()).servePublished(client, port);
    await this.#listeners.listen({ host: LOCALHOST, port: hostPort }, serve).catch((error) => {
      const why = errorCode(error) === 'EADDRINUSE' ? 'is in use' : `can't be had (${errorCode(error)})`;
      const cure = `Choose another: --publish HOST_PORT:${port}`;
      throw new SluiceError('network', `Port ${hostPort} of the host ${why}. Nothing was run.`, cure);
    });
  }

  /** The ports of the host's loopback that show on the sandbox's. */
  #loopbackPorts(): Endpoint[] {
    const endpoints = (this.#named?.onLoopback ?? []).flatMap(({ host, port }) =>
      port === undefined ? [] : { address: host === 'localhost' ? LOCALHOST : host, port },
    );
    return [...new Map(endpoints.map((endpoint) => [JSON.stringify(endpoint), endpoint])).values()];
  }

  /** Carries the DNS queries and TCP connections of programs that know of no proxy. */
  async #catchDirectConnections(namespace: NetworkNamespace): Promise<void> {
    const listeners = this.#listeners;
    const isAllLoopback = this.#named?.onLoopback.some(({ port }) => port === undefined);
    const kept = isAllLoopback ? Object.values(OWN_PORTS) : undefined;
    await namespace.withNetlink(NETLINK_NETFILTER, (socket) => addRedirect(socket, OWN_PORTS.redirected, kept));
    await namespace.withNetlink(NETLINK_ROUTE, addDefaultRoute);

    const redirected = await namespace.bound({ address: LOCALHOST, port: OWN_PORTS.redirected });
    const accepting = acceptRedirected(redirected, (fd, meant) =>
      listeners.take(new Socket({ fd, allowHalfOpen: true }).setNoDelay(), this.#serveDirect(meant)),
    );
    listeners.atClose(() => accepting.close());
    listeners.atClose(() => closeSync(redirected));

    const fd = await namespace.bound({ address: LOCALHOST, port: DNS_PORT }, SOCK_DGRAM);
    const queries = createSocket('udp4', (query, { address, port }) => {
      this.#loadOutlet()
        .then(async (outlet) => queries.send(await outlet.answerQuery(query), port, address))
        .catch(() => {});
    });
    queries.on('error', () => {}).bind({ fd });
    listeners.atClose(() => queries.close());
  }

  #proxyVariables(): Record<string, string> {
    const url = `http://${LOCALHOST}:${this.#ports.proxy}`;
    // Loopback is the sandbox's own. Where some of it is the host's, the proxy sorts them out, and logs refusals.
    const own = [
      ...LOOPBACK_NAMES,
      ...(IS_MAC || this.#named?.onLoopback.length ? [] : ['127.0.0.0/8']),
      ...(IS_MAC ? [] : ['0.0.0.0', OWN_ADDRESS, hostname()]),
    ];
    const direct = own.filter((host) => !this.#named?.names(host.toLowerCase())).join(',');
    const variables = Object.entries({ http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: direct });
    const shouted = variables.map(([name, value]) => [name.toUpperCase(), value]);
    // It makes some versions of Node warn at each start, and most runs do without it.
    const forNode = this.kind === 'listed' || IS_MAC ? [['NODE_USE_ENV_PROXY', '1']] : [];
    return Object.fromEntries([...variables, ...shouted, ...forNode]);
  }
}
