// Seatbelt only allows and denies, and can't put anything in another's place. So variables lead the way instead.

import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { isWithin } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import { channelStage } from '../bubblewrap/channel-stage.js';
import type { Stage } from '../bubblewrap/stage.js';
import type { ChannelSpec, Mount, Reach, SandboxSpec } from '../spec.js';
import type { Grants } from './profile.js';

interface SeatbeltStage extends Omit<Stage, 'mounts' | 'user'>, Omit<Grants, 'network'> {}

const TMP = '/private/tmp';
/** What programs can't do without, Apple's and Homebrew's. Not Homebrew's `var`, which holds databases. */
const SYSTEM = [
  ...`/bin /sbin /usr/bin /usr/sbin /usr/lib /usr/libexec /usr/share /private/etc /private/var/select
  /private/var/db/timezone /private/var/db/xcode_select_link /System/Library /System/Cryptexes
  /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer /Library/Frameworks
  /Applications/Xcode.app`.split(/\s+/),
  ...['/opt/homebrew', '/usr/local'].flatMap((prefix) =>
    ['bin', 'Cellar', 'etc', 'lib', 'opt', 'share'].map((name) => `${prefix}/${name}`),
  ),
];

export async function seatbeltStage(spec: SandboxSpec): Promise<SeatbeltStage> {
  const temporary = join(spec.view.scratch, 'tmp');
  mkdirSync(temporary, { mode: 0o700 });
  return spec.channel ? inChannel(spec, spec.channel, temporary) : inProject(spec, temporary);
}

/** The real project is hidden too, or the command could read it past the rules and the log. */
export const hiddenInProject = ({ hidden, secrets, root }: Reach): string[] => [...hidden, ...secrets, root];

function inProject(spec: SandboxSpec, temporary: string): SeatbeltStage {
  const { reach, view, home } = spec;
  const hidden = hiddenInProject(reach);
  const inView = (path: string): string =>
    isWithin(path, reach.root) ? view.mountpoint + path.slice(reach.root.length) : path;
  const path = spec.env.PATH ?? process.env.PATH;
  const stand = standInHome(home, reach, join(view.scratch, 'home'));
  return {
    command: spec.command,
    env: {
      TMPDIR: temporary,
      HOME: stand?.directory ?? inView(homedir()),
      ...spec.env,
      ...(path !== undefined && { PATH: path.split(':').map(inView).join(':') }),
      WORKSPACE_ROOT: view.mountpoint,
    },
    inheritsEnv: true,
    readable: ['/'],
    writable: [...reach.allowed, view.mountpoint, temporary, ...(stand?.writable ?? [])],
    hidden: reach.allowed.includes(TMP) ? hidden : [...hidden, TMP],
  };
}

/** A home directory of links: to the throwaway layers, and for all else to the real thing. */
function standInHome(
  mounts: readonly Mount[],
  { allowed }: Reach,
  directory: string,
): { directory: string; writable: string[] } | undefined {
  const home = realPath(homedir());
  if (home === undefined || mounts.length === 0) return undefined;
  mkdirSync(directory, { mode: 0o700 });
  // What is allowed must be reached for real, so a directory that holds some of it gets no layer.
  const layers = mounts.filter(
    ({ kind, at }) => (kind === 'writable' || kind === 'private') && !allowed.some((path) => isWithin(path, at)),
  );
  const added = layers.flatMap(({ at }) => (dirname(at) === home ? at.slice(home.length + 1) : []));
  for (const name of new Set([...readdirSync(home), ...added])) {
    const path = join(home, name);
    const layer = layers.find(({ at }) => at === (realPath(path) ?? path));
    if (layer?.kind === 'private') mkdirSync(join(directory, name));
    else symlinkSync(layer?.kind === 'writable' ? layer.source : path, join(directory, name));
  }
  return { directory, writable: [directory, ...layers.flatMap((layer) => ('source' in layer ? layer.source : []))] };
}

async function inChannel(spec: SandboxSpec, channel: ChannelSpec, temporary: string): Promise<SeatbeltStage> {
  const { reach, view } = spec;
  const { command, env, installed } = await channelStage(spec, channel);
  const hidden = [...reach.hidden, ...reach.secrets];
  const own = installed.map(({ at }) => at).filter((at) => !hidden.some((path) => isWithin(at, path)));
  return {
    command,
    env: { ...env, HOME: temporary, TMPDIR: temporary, ...spec.env, ...channel.env, WORKSPACE_ROOT: view.mountpoint },
    inheritsEnv: false,
    readable: [...SYSTEM, ...own],
    writable: [...reach.allowed, view.mountpoint, temporary],
    hidden,
  };
}
