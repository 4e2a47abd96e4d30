// Every version of bubblewrap stops at 9,000 arguments, and counts its options and the command's words together.
import { SluiceError } from '../../../base/errors.js';

const MAX_ARGUMENTS = 9000;
/** A longer command is packed, which leaves the rest to the options. */
const MAX_PLAIN_WORDS = 4000;
/** Linux takes 128 KiB in one argument, and a character takes up to four bytes. */
const PIECE_LENGTH = 30_000;

/** The same command in few words: a shell joins the pieces of its quoted text, and becomes it. */
export function withinArgumentLimit(command: readonly string[]): readonly string[] {
  if (command.length <= MAX_PLAIN_WORDS) return command;
  const text = command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  const pieces = text.match(new RegExp(`.{1,${PIECE_LENGTH}}`, 'gsu')) ?? [];
  return ['/bin/sh', '-c', 'IFS=; eval "exec $*"', 'sh', ...pieces];
}

export function checkArgumentCount(count: number): void {
  if (count <= MAX_ARGUMENTS) return;
  throw new SluiceError(
    'bad-command',
    `This run needs ${count} arguments to bubblewrap, which takes ${MAX_ARGUMENTS}. Nothing was run.`,
    'Each allowed path and each variable takes three. Allow a directory above them, or pass the data in a file.',
  );
}

export const commandTooLong = (): SluiceError =>
  new SluiceError(
    'bad-command',
    'The command and its environment are longer than the system allows. Nothing was run.',
    'One argument can have 128 KiB. Pass such data in a file, or on standard input.',
  );
