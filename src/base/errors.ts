const DESCRIPTIONS = {
  EACCES: 'permission denied',
  EBADF: 'bad file descriptor',
  EBUSY: 'resource busy or locked',
  EDQUOT: 'disk quota exceeded',
  EEXIST: 'file already exists',
  EFBIG: 'file too large',
  EINTR: 'interrupted system call',
  EINVAL: 'invalid argument',
  EIO: 'i/o error',
  EISDIR: 'illegal operation on a directory',
  ELOOP: 'too many symbolic links encountered',
  EMFILE: 'too many open files',
  EMLINK: 'too many links',
  ENAMETOOLONG: 'name too long',
  ENODATA: 'no such attribute',
  ENOENT: 'no such file or directory',
  ENOSPC: 'no space left on device',
  ENOTDIR: 'not a directory',
  ENOTEMPTY: 'directory not empty',
  ENOTSUP: 'operation not supported',
  EPERM: 'operation not permitted',
  ERANGE: 'result too large',
  EROFS: 'read-only file system',
  ESTALE: 'stale file handle',
} as const;

export type Errno = keyof typeof DESCRIPTIONS;

const SHOWN_CHARACTERS = 1000;

/** For a message. */
export function shortPath(path: string): string {
  const half = SHOWN_CHARACTERS / 2;
  return typeof path === 'string' && path.length > SHOWN_CHARACTERS
    ? `${path.slice(0, half)}…${path.slice(-half)}`
    : path;
}

/** For a message: `a, b and 3 more`. */
export function shortList(items: readonly string[], most: number): string {
  return items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

/** A failed file operation, shaped like those of `node:fs`. */
export class FsError extends Error {
  readonly code: Errno;
  syscall?: string;
  path?: string;

  constructor(code: Errno, description: string = DESCRIPTIONS[code]) {
    super(`${code}: ${description}`);
    this.code = code;
  }

  /** Names the call and its path, unless an inner call already has. */
  at(syscall: string, path: string): this {
    if (this.syscall !== undefined) return this;
    this.syscall = syscall;
    this.path = path;
    this.message += `, ${syscall} '${shortPath(path)}'`;
    return this;
  }
}

/** What can be done about a failure. The command line knows the command for each (`cli/terminal/remedies.ts`). */
export type Action =
  | 'abort-apply'
  | 'apply'
  | 'apply-paths'
  | 'continue-run'
  | 'copy-in'
  | 'delete-snapshot'
  | 'doctor'
  | 'export'
  | 'extract'
  | 'init-channel'
  | 'init-overlay'
  | 'list-approvals'
  | 'list-live'
  | 'list-snapshots'
  | 'list-workspaces'
  | 'migrate'
  | 'pull-anew'
  | 'push'
  | 'rebase'
  | 'rebase-here'
  | 'repair'
  | 'run'
  | 'run-detached'
  | 'snapshot'
  | 'update';

export interface Facts {
  /** Its id, or the path of its file. */
  readonly workspace?: string;
  readonly url?: string;
  readonly hasProject?: boolean;
}

/** A sentence, or advice without its full stop that an action carries out. */
export type Cure = string | ({ readonly advice: string; readonly action: Action } & Facts);

export const remedy = (advice: string, action: Action, facts?: Facts): Cure => ({ advice, action, ...facts });

/** A failure that a person can mend. `cures` are lines that say how. */
export class SluiceError extends Error {
  readonly code: string;
  readonly cures: readonly string[];
  /** The same, with an action and its facts where a program or a command can carry the cure out. */
  readonly remedies: readonly Cure[];

  constructor(code: string, cause: string, ...cures: Cure[]) {
    super(cause);
    this.name = 'SluiceError';
    this.code = code;
    this.cures = cures.map((cure) => (typeof cure === 'string' ? cure : `${cure.advice}.`));
    this.remedies = cures;
  }
}

/** The `code` of an error from Node, SQLite or Sluice. */
export function errorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A value of the wrong type, coded as Node codes it. */
export function invalidArgument(message: string): TypeError {
  return Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_TYPE' });
}
