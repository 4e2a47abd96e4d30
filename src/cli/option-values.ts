import { errorMessage, SluiceError } from '../base/errors.js';
import { KEY_VARIABLES } from '../workspace/key.js';
import { parseDuration, parseSize } from '../workspace/policy/quantities.js';
import { notice } from './terminal/output.js';

type Parse = (value: string, what: string) => number;

/** On the command line, a quantity that makes no sense is wrong usage. */
function optionOf(parse: Parse): (value: string | undefined, flag: string) => number | undefined {
  return (value, flag) => {
    try {
      return value === undefined ? undefined : parse(value, flag);
    } catch (error) {
      throw error instanceof SluiceError ? new SluiceError('usage', errorMessage(error), ...error.cures) : error;
    }
  };
}

export const bytesOption = optionOf(parseSize);
export const millisecondsOption = optionOf(parseDuration);

/** A time, or how long ago. */
export function timeOption(value: string | undefined, flag: string): Date | undefined {
  if (value === undefined) return undefined;
  if (!/^\d{4}-\d\d-\d\d/.test(value)) return new Date(Date.now() - (millisecondsOption(value, flag) ?? 0));
  // By itself a date would mean midnight in UTC, but the log shows local times.
  const time = new Date(value.length === 'YYYY-MM-DD'.length ? `${value}T00:00` : value);
  if (!Number.isNaN(time.getTime())) return time;
  throw new SluiceError('usage', `${flag}: "${value}" is not a time.`, 'Write it like 2025-03-01T14:05, or like 10m.');
}

/** `NAME=VALUE` sets a variable, and `NAME` passes this process's on. */
export function environmentOption(settings: readonly string[] = []): Record<string, string> {
  const variables = settings.flatMap((setting): [string, string][] => {
    const [name = '', ...rest] = setting.split('=');
    if (name === '') throw new SluiceError('usage', '--env names no variable.', 'Write NAME or NAME=VALUE.');
    if (KEY_VARIABLES.includes(name))
      throw new SluiceError(
        'usage',
        `--env can't pass ${name}: a workspace's key never enters the sandbox.`,
        'Leave it out.',
      );
    const value = rest.length > 0 ? rest.join('=') : process.env[name];
    if (value === undefined) notice(`${name} is not set here, so --env passes nothing on.`);
    return value === undefined ? [] : [[name, value]];
  });
  return Object.fromEntries(variables);
}
