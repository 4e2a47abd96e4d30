import { SluiceError } from '../../base/errors.js';
import type { Failure } from './protocol.js';

/** Says what a failure of the browser's storage means for the workspace. */
export function explain({ code, message }: Failure, id: string): SluiceError {
  const words: Record<Failure['code'], [cause: string, cure: string]> = {
    ENOSPC: [`The browser has no more room for ${id}. All earlier work is intact.`, 'Delete files or workspaces.'],
    EBUSY: [`${id} is already open, in this tab or another.`, 'Close it there first.'],
    damaged: [`${id} is damaged (${message}).`, 'Load it from a backup.'],
    'no-worker': [`SQLite failed to load (${message}).`, "See docs/guides/browser.md for your bundler's set-up."],
    EIO: [`${id} could not be read or written (${message}).`, 'Close it and open it again.'],
  };
  return new SluiceError(code, ...words[code]);
}
