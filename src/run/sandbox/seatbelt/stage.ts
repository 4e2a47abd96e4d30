// What a command may reach, and the variables that lead it there.
import { mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { isWithin } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import { channelStage } from '../bubblewrap/channel-stage.js';
import type { ChannelSpec, SandboxSpec } from '../spec.js';
import { MAC_SERVICE_DATA, MAC_SYSTEM } from '../system.js';
import { setLinks } from './links.js';
import { Places } from './places.js';
import type { FileGrants } from './profile.js';

interface SeatbeltStage {
  readonly command: readonly string[];
  readonly env: Record<string, string>;
  readonly files: FileGrants;
  readonly warnings: readonly string[];
}

const TMP = '/private/tmp';

/** `temporary` is made here, for the command's temporary files. */
export async function seatbeltStage(spec: SandboxSpec, temporary: string): Promise<SeatbeltStage> {
  mkdirSync(temporary, { mode: 0o700 });
  return spec.channel ? inChannel(spec, spec.channel, temporary) : inProject(spec, temporary);
}

function inProject(spec: SandboxSpec, temporary: string): SeatbeltStage {
  const { reach, view } = spec;
  const places = new Places(spec);
  const [readable, writable, links] = [[...MAC_SYSTEM], [temporary], [] as string[]];
  // The real project too, or the command could read it past the rules and the log.
  const hidden = [...reach.hidden, ...reach.secrets, reach.root];
  const named = [...reach.allowed, ...reach.readable];
  hidden.push(...[TMP, ...MAC_SERVICE_DATA].filter((path) => !named.includes(path)));
  for (const mount of places.mounts) {
    if (mount.kind === 'link') links.push(mount.at);
    if (!('source' in mount)) continue;
    const isReadOnly = mount.kind === 'read-only' || (mount.kind === 'own' && mount.isReadOnly);
    (isReadOnly ? readable : writable).push(mount.source);
    if (mount.kind === 'own') hidden.push(mount.at);
    // Paths to the cache itself can be written in its files, and in a tool's settings.
    else if (mount.kind === 'writable' && mount.source !== mount.at) readable.push(mount.at);
  }
  // A layer shows the host's files under a second path.
  const inLayers = places.mounts.flatMap((layer) =>
    layer.kind === 'writable'
      ? hidden.flatMap((path) => (isWithin(path, layer.at) ? layer.source + path.slice(layer.at.length) : []))
      : [],
  );
  // git stops at a file of settings that it may not read.
  const gitConfig = places.mounts.find(({ kind, at }) => kind === 'own' && at === realPath('/etc/gitconfig'));
  const inherited = { HOME: homedir(), ...(gitConfig && { GIT_CONFIG_SYSTEM: gitConfig.at }), ...spec.inheritedEnv };
  return {
    command: spec.command,
    env: {
      ...places.inVariables(inherited),
      TMPDIR: temporary,
      ...places.inVariables(spec.env),
      WORKSPACE_ROOT: view.mountpoint,
    },
    files: { readable, writable, links, hidden: [...hidden, ...inLayers] },
    warnings: setLinks(places),
  };
}

async function inChannel(spec: SandboxSpec, channel: ChannelSpec, temporary: string): Promise<SeatbeltStage> {
  const { reach, view } = spec;
  const { command, env, installed } = await channelStage(spec, channel);
  const hidden = [...reach.hidden, ...reach.secrets];
  const own = installed.map(({ at }) => at).filter((at) => !hidden.some((path) => isWithin(at, path)));
  return {
    command,
    env: { ...env, HOME: temporary, TMPDIR: temporary, ...spec.env, ...channel.env, WORKSPACE_ROOT: view.mountpoint },
    files: {
      readable: [...MAC_SYSTEM, ...own, ...reach.readable],
      writable: [...reach.allowed, view.mountpoint, temporary],
      links: [],
      hidden,
    },
    warnings: [],
  };
}
