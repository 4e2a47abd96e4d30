import { STATUS_CODES } from 'node:http';
import { errorCode, errorMessage, FsError, SluiceError } from '../../base/errors.js';

const CODES_BY_STATUS = {
  400: ['EINVAL', 'ENAMETOOLONG', 'ELOOP', 'ERANGE', 'EBADF'],
  403: ['EACCES', 'EPERM', 'EROFS'],
  404: ['ENOENT', 'ENODATA'],
  409: ['EEXIST', 'EISDIR', 'ENOTDIR', 'ENOTEMPTY', 'EMLINK', 'EXDEV', 'ESTALE', 'EBUSY'],
  410: ['ENOTCONN'],
  413: ['EFBIG'],
  423: ['ENOLCK'],
  429: ['EMFILE'],
  501: ['ENOTSUP'],
  503: ['EAGAIN'],
  507: ['EDQUOT', 'ENOSPC'],
};
const STATUSES = new Map(
  Object.entries(CODES_BY_STATUS).flatMap(([status, codes]) => codes.map((code) => [code, Number(status)] as const)),
);
/** The failures that Sluice names in words. Others that begin with `unknown-` are ENOENT. */
const ERRNOS: Record<string, string> = {
  usage: 'EINVAL',
  'bad-policy': 'EINVAL',
  ERR_INVALID_ARG_TYPE: 'EINVAL',
  closed: 'EAGAIN',
  'void-snapshot': 'ESTALE',
  ended: 'EACCES',
  expired: 'EACCES',
};

/** A failure whose status doesn't follow from its code. */
export class HttpProblem extends SluiceError {
  headers: Record<string, string> = {};

  constructor(
    readonly status: number,
    code: string,
    cause: string,
    ...cures: string[]
  ) {
    super(code, cause, ...cures);
  }

  with(headers: Record<string, string>): this {
    this.headers = headers;
    return this;
  }
}

/** The same for another tenant's workspace as for none. */
export const noSuchWorkspace = (): SluiceError =>
  new SluiceError('unknown-workspace', 'There is no such workspace.', 'Check its id, and that the token is for it.');

export const idIsTaken = (id: string): SluiceError =>
  new SluiceError('EEXIST', `There is already a workspace ${id}.`, 'Choose another id.');

/** RFC 9457. What Sluice didn't foresee could name paths of the server, so only the log hears of it. */
export function problemResponse(error: unknown): Response {
  const given = errorCode(error) ?? 'EIO';
  const isOurs = error instanceof SluiceError || error instanceof FsError || given === 'ERR_INVALID_ARG_TYPE';
  const errno = ERRNOS[given] ?? (given.startsWith('unknown-') ? 'ENOENT' : given);
  const status = error instanceof HttpProblem ? error.status : (isOurs && STATUSES.get(errno)) || 500;
  const told =
    status === 500
      ? { code: 'EIO', detail: 'The gateway failed. Its log says why.' }
      : {
          code: errno,
          detail: errorMessage(error),
          ...(error instanceof SluiceError && { cures: error.cures }),
          ...(error instanceof FsError && { syscall: error.syscall, path: error.path }),
        };
  return new Response(JSON.stringify({ type: 'about:blank', title: STATUS_CODES[status], status, ...told }), {
    status,
    headers: {
      'Content-Type': 'application/problem+json',
      'X-Content-Type-Options': 'nosniff',
      ...(status === 503 && { 'Retry-After': '1' }),
      ...(error instanceof HttpProblem && error.headers),
    },
  });
}
