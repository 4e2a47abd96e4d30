// What a run says as it starts.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { realPath } from '../platform/real-path.js';
import type { Network } from './network/network.js';
import type { RunOptions } from './options.js';
import { withTilde } from './sharing/places.js';
import type { Surroundings } from './surroundings.js';

const MAX_NAMED = 8;

/** All but the first few are only counted. */
function listed(names: readonly string[], most = MAX_NAMED): string {
  const rest = names.length - most;
  return rest > 1 ? `${names.slice(0, most).join(', ')} and ${rest} more` : names.join(', ');
}

export function describeShared({ agents }: Surroundings, network: Network, options: RunOptions): string {
  const { allow = [], read = [], allowHosts = [] } = options;
  const shared = [
    'the project',
    'system and toolchains',
    ...agents.map(({ name }) => `${name}'s login`),
    ...(read.length > 0 ? [`${listed(read.map(withTilde))} (read-only)`] : []),
    ...(allow.length > 0 ? [`${listed(allow.map(withTilde))} (writable)`] : []),
  ];
  const reached = {
    host: "the host's",
    none: 'none',
    open: `${listed(['outside hosts', ...allowHosts])}, logged`,
    listed: `only ${listed(allowHosts)} (--net proxy adds outside hosts)`,
  }[network.kind];
  const ports = network.published.map(({ hostPort, port }) => `port ${port} at localhost:${hostPort}`);
  return `Shared: ${shared.join(', ')}. Network: ${[reached, ...ports].join('; ')}.`;
}

export function describeWithheld({ sharing }: Surroundings, variables: Iterable<string>): string | undefined {
  const names = [...variables].sort();
  const files = sharing.seeds.flatMap(({ at, isScrubbed }) => (isScrubbed ? withTilde(at) : []));
  const parts = [
    names.length > 0 && `${listed(names, 50)} (pass one with --env NAME)`,
    files.length > 0 && `the secrets in ${listed(files)} (--read FILE)`,
    sharing.git.stopsSigning && 'your signing key, so commits are unsigned (sign them later: git rebase --gpg-sign)',
  ].filter(Boolean);
  return parts.length > 0 ? `Withheld: ${parts.join('; ')}.` : undefined;
}

/** For a command that failed: a file that it was given, and that the host has but the sandbox lacks. */
export function describeAbsent(
  { sharing: { paths } }: Surroundings,
  words: readonly string[],
  cwd: string,
): string | undefined {
  const absent = words.slice(1).find((word) => {
    const real = /^(\/|\.\.\/)./.test(word) && existsSync(resolve(cwd, word)) && realPath(resolve(cwd, word));
    return real && !paths.isTaken(real) && !paths.isShown(real) && !paths.holdsPersonal(real);
  });
  return absent && `${absent} is not in the sandbox. To show it, add: --read ${absent}`;
}
