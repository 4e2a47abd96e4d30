// Whether a run would see a path, a variable or a host, and why.
import { lookup } from 'node:dns/promises';
import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { errorCode, SluiceError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { IS_MAC } from '../platform/platform.js';
import { realPathOfFuture } from '../platform/real-path.js';
import { KEY_VARIABLES } from '../workspace/key.js';
import { fileOf } from './agents/profiles.js';
import { ModelKeys } from './models/keys.js';
import { providerOfKey } from './models/providers.js';
import { networkKind } from './network/choice.js';
import { HostRules, parseAuthority } from './network/hosts.js';
import type { RunOptions } from './options.js';
import { resolveReach } from './reach.js';
import { rootsOwn } from './sandbox/bubblewrap/as-root.js';
import { projectSystem } from './sandbox/bubblewrap/project-stage.js';
import type { Reach } from './sandbox/spec.js';
import { isSystem, MAC_SERVICE_DATA } from './sandbox/system.js';
import { pathsOf, withTilde } from './sharing/places.js';
import { Surroundings } from './surroundings.js';

export interface Visibility {
  readonly subject: string;
  readonly kind: 'path' | 'variable' | 'host';
  readonly visible: boolean;
  readonly reason: string;
}

type Verdict = [visible: boolean, reason: string];

const USUAL_PORT = 443;

/** For a run in `project` with these options. `hidden` are Sluice's own files. */
export async function explainVisibility(
  subjects: readonly string[],
  project: string,
  hidden: readonly string[],
  options: RunOptions,
): Promise<Visibility[]> {
  const reach = resolveReach({ root: project, cwd: project, hidden }, options, '');
  const [network, keys] = [networkKind(options, false), new ModelKeys(options.env)];
  if (network !== 'none') keys.origin = 'http://localhost';
  const around = await Surroundings.find([], { reach, cwd: project }, options, keys);
  const judges = {
    path: async (path: string) => judgePath(resolve(path.replace(/^~(?=\/|$)/, homedir())), reach, around),
    variable: async (name: string) => judgeVariable(name, around, options),
    host: (host: string) => judgeHost(host, options),
  };
  return Promise.all(
    subjects.map(async (subject) => {
      const kind = kindOf(subject);
      const [visible, reason] = await judges[kind](subject);
      return { subject, kind, visible, reason };
    }),
  );
}

function kindOf(subject: string): Visibility['kind'] {
  if (subject.includes('://')) return 'host';
  if (subject in process.env || /^[A-Z_][A-Z\d_]*$/.test(subject)) return 'variable';
  return /^[.~]|\//.test(subject) || existsSync(subject) ? 'path' : 'host';
}

function judgePath(path: string, reach: Reach, { sharing, profiles, agents }: Surroundings): Verdict {
  const real = realPathOfFuture(path);
  const deepest = (areas: readonly string[]): string =>
    areas.filter((area) => isWithin(real, area)).sort((a, b) => b.length - a.length)[0] ?? '';
  const cure = `To show it: --read ${withTilde(path)}`;
  if (deepest(reach.hidden)) return [false, "it is one of Sluice's own files, which nothing can show"];
  const [named, secret] = [deepest([reach.root, ...reach.allowed, ...reach.readable]), deepest(reach.secrets)];
  const seed = sharing.seeds.find(({ at }) => at === real || at === sharing.paths.inSandbox(path));
  if (seed && !sharing.paths.isTaken(real) && seed.owner !== 'shells')
    return [
      true,
      `${seed.owner} gets a copy${seed.isScrubbed ? ` without its secrets. For all of it: --read ${withTilde(path)}` : ''}`,
    ];
  const owner = profiles.find(({ logins = [] }) => logins.some((part) => pathsOf(fileOf(part)).includes(path)));
  if (owner && !named) {
    return agents.includes(owner)
      ? [true, `it is ${owner.name}'s login`]
      : [
          false,
          `it is ${owner.name}'s login, which a run gets if it starts ${owner.name}, or with --agent ${owner.name}`,
        ];
  }
  if (secret.length > named.length) return [false, `it holds credentials. ${cure}`];
  if (IS_MAC && deepest(MAC_SERVICE_DATA).length > named.length) return [false, `it holds services' data. ${cure}`];
  if (named === reach.root) return [true, "it is in the project, where the workspace's policy decides"];
  if (named)
    return [true, reach.allowed.includes(named) ? `${named} is allowed, writable` : `${named} is shown, read-only`];
  const share = sharing.paths.shares.find(({ at, kind }) => kind !== 'private' && isWithin(real, at));
  if (share) return [true, `${withTilde(share.at)} is shared for ${share.owner}, and can't be changed from inside`];
  const system = projectSystem(reach.root);
  const around = system.findLast(({ at }) => at === deepest(system.map((mount) => mount.at)));
  if (!(IS_MAC ? isSystem(real) : around?.kind === 'read-only') || isWithin(real, sharing.paths.home))
    return [false, `it is not part of the system, a toolchain or the project. ${cure}`];
  if (!IS_MAC && process.geteuid?.() === 0 && deepest(rootsOwn())) return [false, `only root may read it. ${cure}`];
  return [true, 'it is part of the system, read-only'];
}

function judgeVariable(name: string, around: Surroundings, options: RunOptions): Verdict {
  if (KEY_VARIABLES.includes(name)) return [false, "a workspace's key never enters the sandbox"];
  if (options.env?.[name] !== undefined) return [true, 'the settings pass it by name'];
  if (process.env[name] === undefined) return [false, 'it is not set here'];
  const { env, withheld, brokered } = around.variables(['open', 'listed'].includes(networkKind(options, false)));
  if (withheld.has(name)) return [name in env, `${withheld.get(name)}. To pass it: --env ${name}`];
  if (!brokered.includes(name))
    return name in env ? [true, 'nothing marks it as a secret'] : [false, 'the sandbox has its own'];
  const isKey = providerOfKey(name) !== undefined;
  return [
    false,
    isKey
      ? 'the command gets a stand-in, and Sluice adds the key on the way out'
      : 'the command gets an address of Sluice, which passes requests on',
  ];
}

async function judgeHost(written: string, options: RunOptions): Promise<Verdict> {
  const authority = URL.canParse(written) && new URL(written).host ? new URL(written).host : written;
  const { host, port = USUAL_PORT } = parseAuthority(isIP(authority) === 6 ? `[${authority}]` : authority) ?? {};
  if (host === undefined)
    throw new SluiceError(
      'usage',
      `${JSON.stringify(written)} is not a path, a variable or a host.`,
      'Begin a path with ./',
    );
  const kind = networkKind(options, false);
  if (kind === 'host') return [true, "the run has the host's network"];
  const rules = new HostRules(options.allowHosts ?? [], kind === 'open');
  const closed = (why: string): Verdict => [
    false,
    `${why}. To open it: ${kind === 'open' ? '--net proxy ' : ''}--allow-host ${authority}`,
  ];
  const unnamed = kind === 'none' ? 'the run has no network' : rules.whyNotNamed(host, port);
  if (unnamed) return closed(unnamed);
  try {
    const found = await lookup(host, { all: true });
    const reasons = await Promise.all(found.map(({ address }) => rules.whyClosed(host, address, port)));
    if (reasons.every(Boolean)) return closed(reasons[0] as string);
  } catch (error) {
    return [true, `no rule closes it, but its name doesn't resolve here (${errorCode(error)})`];
  }
  return [
    true,
    `${rules.names(host, port) ? 'it is allowed by name' : 'outside hosts are open'}, and each connection is logged`,
  ];
}
