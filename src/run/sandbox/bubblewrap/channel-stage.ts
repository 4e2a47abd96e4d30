import { lstat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import type { ChannelSpec, RunSpec } from '../spec.js';
import { Installation } from './installation.js';
import { type Mount, PRIVATE, rebuilt, resolverMounts } from './layout.js';
import type { Stage } from './stage.js';

const SYSTEM = /^\/(usr|etc|s?bin|lib(32|64|x32)?)(\/|$)/;
/** The parts of those that programs can't do without. The rest, such as /usr/src/app, may be somebody's work. */
const ESSENTIAL = /^(\/usr(\/local)?)?(\/(etc|s?bin|lib\w*|share|include)(\/.*)?)?$/;
const SYSTEM_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];
const OWNER_RWX = 0o700;

/** The system's directories and the command's own installation, and nothing else of the machine. */
export async function channelStage(
  spec: RunSpec,
  channel: ChannelSpec,
  view: string,
): Promise<Stage & { installed: readonly Mount[] }> {
  await checkDirectories(spec, channel, view);
  const personal = [homedir(), '.'].flatMap((path) => realPath(path) ?? []);
  const covers = personal
    .filter((path) => SYSTEM.test(path) && !ESSENTIAL.test(path))
    .map((at): Mount => ({ kind: 'frame', at }));
  const isShown = (path: string): boolean => SYSTEM.test(path) && !covers.some(({ at }) => isWithin(path, at));

  const [program = '', ...args] = spec.command;
  const installation = new Installation(spec.env?.PATH ?? process.env.PATH ?? '', personal);
  const name = isWithin(program, spec.root) ? program : await installation.add(program);
  const own = outermost(installation.mounts.filter(({ at }) => !isShown(at)));
  const searchPath = installation.searchPath.filter((directory) => !SYSTEM_PATH.includes(directory));
  const { TERM } = process.env;
  return {
    mounts: [
      ...rebuilt('/').filter(({ at }) => at === '/' || SYSTEM.test(at)),
      ...PRIVATE,
      { kind: 'private', at: '/dev/shm' },
      ...resolverMounts(),
      ...covers,
      ...own,
    ],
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

/** Looks through the mount, so at the very owners and modes that the kernel will judge the command by. */
async function checkDirectories(spec: RunSpec, { user, directories }: ChannelSpec, view: string): Promise<void> {
  for (const directory of directories) {
    const path = join(spec.root, directory);
    const stat = await lstat(join(view, directory)).catch(() => undefined);
    // The rules may hide it.
    if (!stat) continue;
    if (!stat.isDirectory() || stat.uid !== user.uid) {
      const fault = stat.isDirectory() ? `belongs to user ${stat.uid}, not ${user.uid}` : 'is not a directory';
      throw new SluiceError('bad-channel', `${path} ${fault}, so nothing was run.`, 'Use a new workspace.');
    }
    // Not an error, since a run is the way to mend it.
    if ((stat.mode & OWNER_RWX) !== OWNER_RWX) {
      const mode = (stat.mode & 0o777).toString(8).padStart(3, '0');
      spec.notice(`${path} has mode ${mode}, which shuts its owner out. Mend it in a run: chmod u+rwx ${path}`);
    }
  }
}
