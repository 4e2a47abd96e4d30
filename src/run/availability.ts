import { SluiceError } from '../base/errors.js';
import { IS_LINUX, IS_MAC, refuseOnWindows } from '../platform/platform.js';
import type { LimitOptions } from './limits/limits.js';

/** Refuses a run that this system can't give as it was asked for, before anything is recorded. */
export function checkAvailable(options: LimitOptions & { mode?: string | undefined }, isChannel: boolean): void {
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
