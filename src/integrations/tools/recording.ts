// What the record and the model are told of a call. Both are bounded, and the record holds no contents.
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { shorten } from './pages.js';

const CONTENT_ARGUMENTS = new Set(['content', 'old_text', 'new_text', 'value']);
const MAX_RECORDED_ARGUMENTS = 16;
const MAX_RECORDED_NAME = 64;
const MAX_RECORDED_TEXT = 1000;
const MAX_CAUSE_CHARACTERS = 5000;

const CURES: Readonly<Record<string, string>> = {
  EACCES: "The workspace's owner does not allow this. Work elsewhere, or ask the user.",
  EDQUOT: 'Remove files that are no longer needed, or ask the user for more room.',
  EEXIST: 'Choose another path.',
  EISDIR: 'It is a directory. Name a file, or list it.',
  ENOENT: 'Check the path by listing its directory.',
  ENOTDIR: 'A part of the path is not a directory. Check it by listing.',
  ESTALE: 'Try again.',
};

function recordedValue(name: string, value: unknown): unknown {
  const isContent = CONTENT_ARGUMENTS.has(name);
  if (typeof value === 'string') return isContent ? { characters: value.length } : shorten(value, MAX_RECORDED_TEXT);
  const isSmall = value === null || typeof value === 'number' || typeof value === 'boolean';
  return isSmall && !isContent ? value : { type: typeof value };
}

export function recordedArguments(args: unknown): unknown {
  if (typeof args !== 'object' || args === null) return { type: typeof args };
  const entries = Object.entries(args).slice(0, MAX_RECORDED_ARGUMENTS);
  return Object.fromEntries(
    entries.map(([name, value]) => [shorten(name, MAX_RECORDED_NAME), recordedValue(name, value)]),
  );
}

/** The cause, then the cure. */
export function failureText(error: unknown): string {
  const cure = CURES[errorCode(error) ?? ''];
  const cures = error instanceof SluiceError ? error.cures : cure ? [cure] : [];
  return [shorten(errorMessage(error), MAX_CAUSE_CHARACTERS), ...cures].join('\n');
}
