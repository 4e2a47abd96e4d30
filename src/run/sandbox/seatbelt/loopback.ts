// macOS has one loopback for the host and every sandbox, so only a port's number tells whose server it is.
import { portsMounted } from '../../../platform/nfs-client.js';
import { probe } from '../../../platform/programs.js';
import type { NetworkSpec } from '../spec.js';
import type { NetworkGrant } from './profile.js';

const NETSTAT = '/usr/sbin/netstat';

export async function networkGrant({ kind, ports }: NetworkSpec): Promise<{ grant: NetworkGrant; warning?: string }> {
  if (kind === 'host') return { grant: { kind, closed: [...portsMounted] } };
  const open = ports.filter((port) => !portsMounted.has(port));
  // A server that starts later, such as another run's proxy, would be a way around a list of hosts.
  if (kind !== 'open') return { grant: { kind: 'ports', open } };
  const listening = await listeningPorts();
  // The proxy listens already, so a list without it is not the whole truth.
  if (!listening.includes(ports[0] ?? 0)) {
    const warning = `${NETSTAT} did not list the host's servers, so the command can't run any of its own. For that, use --net host.`;
    return { grant: { kind: 'ports', open }, warning };
  }
  const closed = [...new Set([...listening, ...portsMounted])].filter((port) => !open.includes(port));
  return { grant: { kind: 'loopback', closed } };
}

async function listeningPorts(): Promise<number[]> {
  const { ok, output } = await probe(NETSTAT, ['-an', '-p', 'tcp']);
  const lines = (ok ? output : '').matchAll(/^tcp\d* +\d+ +\d+ +\S+\.(\d+) +\S+ +LISTEN\b/gm);
  return [...lines].map(([, port]) => Number(port));
}
