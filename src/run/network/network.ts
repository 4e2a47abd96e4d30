import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import { IS_MAC } from '../../platform/platform.js';
import { placesOnPath } from '../../platform/programs.js';
import type { Mount } from '../sandbox/spec.js';
import { AllowedHosts } from './hosts.js';
import { bridgeOnLoopback } from './loopback-bridge.js';
import { type Refusal, startProxy } from './proxy.js';

const SOCKET_INSIDE = '/run/sluice-proxy.sock';
/** Below the ports that the kernel hands out, and not one that development servers like. */
const BRIDGE_PORT = 23128;
const MAX_SOCKET_PATH_BYTES = IS_MAC ? 103 : 107;
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

/**
 * Takes setsid, socat and the command. The pipeline ends once socat says that it listens, or dies. Socat is left an
 * orphan in a session of its own, so the command never waits for it and Ctrl-C never reaches it.
 */
const BRIDGE = `{
  trap '' PIPE
  "$1" "$2" -d -d -t 300 TCP4-LISTEN:${BRIDGE_PORT},bind=127.0.0.1,fork,backlog=256,nodelay \\
    UNIX-CONNECT:${SOCKET_INSIDE} </dev/null 2>&1 &
} | (
  while read -r line; do
    case $line in *'listening on'*) exit 0 ;; esac
    said=$line
  done
  printf 'sluice: The bridge to the network proxy did not start: %s\\n' "$said" >&2
  exit 1
) || exit 125
shift 2
exec "$@"`;

interface NetworkOptions {
  /** Each is `example.com`, `*.example.com` or an address, with an optional `:port`. */
  allowHosts: readonly string[];
  /** A directory for the proxy's socket. Whoever can enter it can use the proxy, and bubblewrap's user must. */
  scratch: string;
  /** Called for each refused request, before the client hears of it, and never after `close`. */
  onRefused(refusal: Refusal): void;
}

export interface Network {
  /** To be mounted after /run. */
  mounts: Mount[];
  /** Where the proxy listens on the host's loopback, for a sandbox that shares it. */
  port?: number;
  /** The proxy variables, to be set over the caller's. */
  env: Record<string, string>;
  /**
   * The command line to run inside the sandbox. It starts the bridge and then becomes `command`, with the same pid,
   * streams and status. If the bridge can't start, it says why and exits with 125.
   */
  wrap(command: readonly string[]): string[];
  /** Cuts all connections and removes the socket. */
  close(): Promise<void>;
}

/** Gives a sandbox that has a network namespace of its own (`--unshare-net`) a way to the allowed hosts. */
export async function prepareNetwork({ allowHosts, scratch, onRefused }: NetworkOptions): Promise<Network> {
  const allowed = new AllowedHosts(allowHosts);
  const bridgers = IS_MAC ? [] : [requireProgram('setsid', 'util-linux'), requireProgram('socat', 'socat')];
  const socketPath = join(scratch, `proxy-${randomBytes(4).toString('hex')}.sock`);
  // Node would cut a longer one short without a word.
  if (Buffer.byteLength(socketPath) > MAX_SOCKET_PATH_BYTES) {
    throw new SluiceError('network', `${scratch} is too long a path for a socket.`, 'Keep /tmp at a shorter path.');
  }
  const proxy = await startProxy({ socketPath, allowed, onRefused });
  if (IS_MAC) {
    const { port, close } = await bridgeOnLoopback(socketPath).catch(async (error: unknown) => {
      await proxy.close();
      throw error;
    });
    const env = proxyVariables(allowed, port);
    return { mounts: [], port, env, wrap: (command) => [...command], close: () => close().then(proxy.close) };
  }
  // The command may run as another user.
  chmodSync(socketPath, 0o666);
  return {
    mounts: [{ kind: 'read-only', at: SOCKET_INSIDE, source: socketPath }],
    env: proxyVariables(allowed, BRIDGE_PORT),
    wrap: (command) => ['/bin/sh', '-c', BRIDGE, 'sluice', ...bridgers, ...command],
    close: proxy.close,
  };
}

function proxyVariables(allowed: AllowedHosts, port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  // Loopback means the sandbox's own, unless the host's was allowed by that name.
  const direct = LOOPBACK.filter((host) => !allowed.allows(host)).join(',');
  const variables = Object.entries({ http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: direct });
  const shouted = variables.map(([name, value]) => [name.toUpperCase(), value]);
  return { ...Object.fromEntries([...variables, ...shouted]), NODE_USE_ENV_PROXY: '1' };
}

function requireProgram(name: string, packageName: string): string {
  const found = placesOnPath(name).find(existsSync);
  if (found) return realpathSync(found);
  throw new SluiceError(
    'network',
    `Allowing hosts needs ${name}, which is not installed.`,
    `Install it: sudo apt-get install ${packageName} (or dnf install, or pacman -S)`,
  );
}
