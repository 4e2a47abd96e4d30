// What refuses a run before its command starts.

import { lstat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { invalidArgument, remedy, SluiceError } from '../base/errors.js';
import { IS_LINUX, IS_MAC, refuseOnWindows } from '../platform/platform.js';
import { networkKind, publishedPorts } from './network/choice.js';
import type { RunOptions } from './options.js';
import type { ChannelSpec, ViewSpec } from './sandbox/spec.js';
import type { Place } from './target.js';

/** The longest that a timer can wait. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const OWNER_RWX = 0o700;

/** Comes before anything is recorded. */
export function checkRun(command: readonly string[], options: RunOptions, isChannel: boolean): void {
  if (![undefined, 'fuse', 'direct'].includes(options.mode)) throw invalidArgument("The mode is 'fuse' or 'direct'.");
  checkCommand(command, options);
  checkAvailable(options, isChannel);
  checkConfinement(options, isChannel);
}

/** Once the workspace shows at `view`. */
export async function checkView(place: Place, view: ViewSpec, notice: (text: string) => void): Promise<void> {
  await checkCwd(place, view);
  if (place.channel) await checkDirectories(place.root, place.channel, view.mountpoint, notice);
}

function checkCommand(command: readonly string[], { cwd = '', env = {} }: RunOptions): void {
  if (!Array.isArray(command) || command.length === 0 || !command.every((word) => typeof word === 'string')) {
    throw invalidArgument("A command is an array of strings, such as ['npm', 'test'].");
  }
  if (!command[0])
    throw new SluiceError('no-command', 'No command was given.', remedy('Name the command to run', 'run'));
  // Options reach bubblewrap separated by NUL, so one inside a value would begin an option of its own.
  if ([...command, cwd, ...Object.entries(env).flat()].some((text) => text.includes('\0'))) {
    throw new SluiceError('bad-command', 'An argument or variable holds a NUL character.', 'Pass such data in a file.');
  }
  const odd = Object.keys(env).find((name) => name === '' || name.includes('='));
  if (odd !== undefined) throw new SluiceError('bad-command', `${JSON.stringify(odd)} can't be a variable's name.`);
}

async function checkCwd({ root, cwd, channel }: Place, { mountpoint, direct }: ViewSpec): Promise<void> {
  if (cwd === root) return;
  const inView = await lstat(join(mountpoint, relative(root, cwd))).catch(() => undefined);
  // In direct mode the view lacks what only the project has.
  const stat = inView ?? (direct && !channel ? await lstat(cwd).catch(() => undefined) : undefined);
  if (stat?.isDirectory() || stat?.isSymbolicLink()) return;
  throw new SluiceError('bad-cwd', `The workspace has no directory ${cwd} to start in.`, `Start in ${root}.`);
}

/** Refuses a run that this system can't give as it was asked for. */
function checkAvailable(options: RunOptions, isChannel: boolean): void {
  if (IS_LINUX) return;
  refuseOnWindows('Running a command in the sandbox');
  if (!IS_MAC)
    throw new SluiceError('no-sandbox', `The sandbox needs Linux or macOS, and this is ${process.platform}.`);
  if (options.mode === 'direct')
    throw new SluiceError('ENOTSUP', "--mode direct needs Linux's kernel overlays.", 'On macOS, leave it out.');
  const flags = (['memory', 'cpus', 'pids'] as const).flatMap((name) =>
    options[name] === undefined ? [] : `--${name}`,
  );
  if (flags.length > 0) {
    const cause = `Cannot enforce ${flags.join(' and ')} on macOS, which can't limit a group of processes.`;
    throw new SluiceError('limits', cause, 'Run without that limit, or in a Linux virtual machine.');
  }
  if (isChannel && process.geteuid?.() === 0)
    throw new SluiceError('no-sandbox', "A channel's command must not run as root.", 'Start Sluice without sudo.');
}

function checkConfinement(options: RunOptions, isChannel: boolean): void {
  const { timeoutMs } = options;
  networkKind(options, isChannel);
  publishedPorts(options);
  if (timeoutMs !== undefined && !(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    const cause = `A timeout is above zero and at most 24 days, and ${timeoutMs} ms is not.`;
    throw new SluiceError('usage', cause, 'For example: --timeout 10m');
  }
}

/** Looks through the mount, so at the very owners and modes that the kernel will judge the command by. */
async function checkDirectories(
  root: string,
  { user, directories }: ChannelSpec,
  view: string,
  notice: (text: string) => void,
): Promise<void> {
  for (const directory of directories) {
    const path = join(root, directory);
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
      notice(`${path} has mode ${mode}, which shuts its owner out. Mend it in a run: chmod u+rwx ${path}`);
    }
  }
}
