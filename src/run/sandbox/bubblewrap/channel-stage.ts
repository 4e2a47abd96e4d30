import { homedir } from 'node:os';
import { isWithin } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import type { ChannelSpec, Mount, SandboxSpec } from '../spec.js';
import { BASE_SYSTEM, ESSENTIAL } from '../system.js';
import { Installation } from './installation.js';
import { baseSystem } from './layout.js';
import type { Stage } from './stage.js';

const SYSTEM_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];

/** The system's directories and the command's own installation, and nothing else of the machine. */
export async function channelStage(
  spec: SandboxSpec,
  channel: ChannelSpec,
): Promise<Stage & { installed: readonly Mount[] }> {
  const personal = [homedir(), '.'].flatMap((path) => realPath(path) ?? []);
  const covers = personal
    .filter((path) => BASE_SYSTEM.test(path) && !ESSENTIAL.test(path))
    .map((at): Mount => ({ kind: 'frame', at }));
  const isShown = (path: string): boolean => BASE_SYSTEM.test(path) && !covers.some(({ at }) => isWithin(path, at));

  const [program = '', ...args] = spec.command;
  const installation = new Installation(spec.env.PATH ?? process.env.PATH ?? '', personal);
  const name = isWithin(program, spec.reach.root) ? program : await installation.add(program);
  const own = outermost(installation.mounts.filter(({ at }) => !isShown(at)));
  const searchPath = installation.searchPath.filter((directory) => !SYSTEM_PATH.includes(directory));
  const { TERM } = process.env;
  return {
    mounts: [...baseSystem(), { kind: 'private', at: '/dev/shm' }, ...covers, ...own],
    installed: installation.mounts,
    command: [name, ...args],
    env: {
      PATH: [...new Set(searchPath), ...SYSTEM_PATH].join(':'),
      HOME: '/tmp',
      TMPDIR: '/tmp',
      LANG: 'C.UTF-8',
      ...(TERM && { TERM }),
      ...spec.env,
      ...channel.env,
    },
    inheritsEnv: false,
    user: channel.user,
  };
}

/** Without what another of them shows already. */
function outermost(mounts: readonly Mount[]): Mount[] {
  return mounts.filter(({ at }) => !mounts.some((other) => other.at !== at && isWithin(at, other.at)));
}
