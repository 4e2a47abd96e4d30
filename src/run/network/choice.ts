// What network a run's options ask for.
import { SluiceError } from '../../base/errors.js';
import type { RunOptions } from '../options.js';

const MAX_PUBLISHED = 100;

/** `open` reaches outside hosts and those that are named, and `listed` only those. */
export type NetworkKind = 'host' | 'open' | 'listed' | 'none';

export interface Published {
  readonly hostPort: number;
  readonly port: number;
}

export function networkKind({ net, allowHosts }: RunOptions, isChannel: boolean): NetworkKind {
  if (![undefined, 'proxy', 'host', 'none'].includes(net))
    throw new SluiceError('usage', `The network is "proxy", "host" or "none", not ${JSON.stringify(net)}.`);
  if (net === 'proxy') return 'open';
  if (!allowHosts?.length) return net ?? (isChannel ? 'none' : 'open');
  if (net !== 'host') return 'listed';
  throw new SluiceError('usage', "A list of hosts can't hold on the host's network.", 'Leave out --net host.');
}

export function publishedPorts({ publish = [] }: RunOptions): Published[] {
  if (publish.length > MAX_PUBLISHED)
    throw new SluiceError('usage', `At most ${MAX_PUBLISHED} ports can be published.`);
  return publish.map((written) => {
    const [, first, second = first] = /^(\d{1,5})(?::(\d{1,5}))?$/.exec(String(written).trim()) ?? [];
    const [hostPort, port] = [Number(first), Number(second)];
    if ([hostPort, port].every((number) => number >= 1 && number <= 65535)) return { hostPort, port };
    throw new SluiceError(
      'usage',
      `Cannot publish ${JSON.stringify(written)}: it is not a port, or two with a colon between.`,
      "Write 3000, or 8080:3000 to show the command's port 3000 as the host's 8080.",
    );
  });
}
