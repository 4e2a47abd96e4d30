import { errorCode, errorMessage, remedy, SluiceError } from '../../base/errors.js';

export function notAWorkspace(path: string): SluiceError {
  return new SluiceError(
    'not-a-workspace',
    `${path} is not a workspace. It has not been changed.`,
    remedy('List the workspaces', 'list-workspaces'),
  );
}

export function lockedByAnother(path: string): SluiceError {
  return new SluiceError(
    'EBUSY',
    `Another program keeps ${path} locked.`,
    'Close it, or resume it if it is stopped. AgentFS locks a file for as long as its process lives.',
  );
}

/** Says what one of SQLite's result codes means for the person's workspace. Other errors pass through. */
export function explainSqliteError(error: unknown, path: string): unknown {
  const [, kind] = errorCode(error)?.match(/^SQLITE_([A-Z]+)/) ?? [];
  switch (kind) {
    case 'NOTADB':
      return new SluiceError('not-a-database', `${path} is not a database.`);
    case 'CORRUPT':
      return Object.assign(
        new SluiceError(
          'damaged',
          `${path} is damaged (${errorMessage(error)}).`,
          remedy('Restore it from a backup, or save what is readable, with a copy kept', 'repair', { workspace: path }),
        ),
        { cause: error },
      );
    case 'FULL':
      return new SluiceError('ENOSPC', `The disk that holds ${path} is full.`, 'Free some space there, and try again.');
    case 'TOOBIG':
      return new SluiceError(
        'EFBIG',
        'A value is larger than SQLite can hold.',
        'Make it smaller, or keep it in a file.',
      );
    // A race for the log's locks that was lost too often. Like a busy file, it passes.
    case 'PROTOCOL':
    case 'BUSY':
      return lockedByAnother(path);
    case 'CANTOPEN':
    case 'READONLY':
    case 'PERM':
      return new SluiceError(
        'EACCES',
        `${path} can't be opened for writing (${errorMessage(error)}).`,
        'Check that its directory exists and has room, and that you may write both the file and the directory.',
      );
    case 'IOERR':
      return new SluiceError(
        'EIO',
        `${path} could not be read or written (${errorCode(error)}).`,
        'Check that its disk has room and is healthy, and try again.',
      );
    default:
      return error;
  }
}
