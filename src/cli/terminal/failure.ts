import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { notice } from './output.js';
import { spellOut } from './remedies.js';

const FREE_SPACE = 'Free some space and try again. `sluice ls` shows the size of each workspace.';
const CURES_BY_CODE: Record<string, string> = {
  ENOSPC: FREE_SPACE,
  EDQUOT: FREE_SPACE,
  SQLITE_FULL: FREE_SPACE,
  EACCES: 'Check who owns it. Sluice keeps its own files in $SLUICE_HOME.',
  EROFS: 'Sluice keeps its own files in $SLUICE_HOME, which must be writable.',
};

/** Any error as a cause and its cures, with the commands to type. */
export function explain(error: unknown): SluiceError {
  if (error instanceof SluiceError) return new SluiceError(error.code, error.message, ...error.remedies.map(spellOut));
  const code = errorCode(error) ?? 'unexpected';
  const cure = CURES_BY_CODE[code] ?? 'To see where this came from, run it again with SLUICE_DEBUG=1.';
  return new SluiceError(code, errorMessage(error), cure);
}

export function printFailure(error: unknown): void {
  const { message, cures } = explain(error);
  const trace = process.env.SLUICE_DEBUG && error instanceof Error ? (error.stack?.split('\n') ?? []) : [];
  notice(message, [...cures, ...trace]);
}
