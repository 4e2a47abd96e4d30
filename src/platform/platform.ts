import { SluiceError } from '../base/errors.js';

export const IS_LINUX = process.platform === 'linux';
export const IS_MAC = process.platform === 'darwin';
export const IS_WINDOWS = process.platform === 'win32';

/** For all that joins an agent's names to the host's paths, which Windows would read in ways of its own. */
export function refuseOnWindows(what: string): void {
  if (!IS_WINDOWS) return;
  throw new SluiceError(
    'ENOTSUP',
    `${what} is not available on Windows.`,
    'Use Sluice inside WSL 2 for this. Files, keys, tool calls, MCP and the gateway work here.',
  );
}
