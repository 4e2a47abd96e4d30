import type { IncomingHttpHeaders } from 'node:http';
import { z } from '@hono/zod-openapi';
import { mtimeMsOf } from '../../../base/clock.js';
import { errorCode } from '../../../base/errors.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS } from '../../../fs/mode.js';
import type { PathOps } from '../../../fs/paths/path-ops.js';
import type { Attr } from '../../../fs/vfs.js';
import type { Place } from '../call.js';
import { etagOf } from '../etags.js';
import { HttpProblem } from '../problems.js';

/** Keeps the exchange area's inode numbers apart from the workspace's own. */
const FIRST_EXCHANGE_INO = 2 ** 48;

export const STAT = z
  .object({
    ino: z.int(),
    type: z.enum(['file', 'directory', 'symlink', 'other']),
    mode: z.int().describe('The permission bits'),
    nlink: z.int(),
    size: z.int(),
    mtimeMs: z.number(),
    etag: z.string().describe('As in the ETag header, with its quotes'),
    target: z.string().optional(),
  })
  .openapi('Stat');
export type FileStat = z.infer<typeof STAT>;

export async function statOf(ops: PathOps, attr: Attr, { mount }: Pick<Place, 'mount'>): Promise<FileStat> {
  return {
    ino: attr.ino + (mount ? FIRST_EXCHANGE_INO : 0),
    type: isFile(attr) ? 'file' : isDirectory(attr) ? 'directory' : isSymlink(attr) ? 'symlink' : 'other',
    mode: attr.mode & PERMISSIONS,
    nlink: attr.nlink,
    size: attr.size,
    mtimeMs: mtimeMsOf(attr),
    etag: etagOf(attr),
    ...(isSymlink(attr) && { target: await ops.vfs.readlink(ops.caller, attr.ino) }),
  };
}

/** A proxy that compresses makes a tag weak, and it still means the same version. */
export const matchesTag = (header: string, attr: Attr | undefined): boolean =>
  attr !== undefined && header.split(',').some((tag) => ['*', etagOf(attr)].includes(tag.trim().replace(/^W\//, '')));

export const changedMeanwhile = (): HttpProblem =>
  new HttpProblem(412, 'ESTALE', 'The file is not the version that If-Match names.', 'Read it again, and retry.');

/** `If-Match` and `If-None-Match` of a change, in that change's transaction. */
export async function checkConditions(
  ops: PathOps,
  path: string,
  headers: IncomingHttpHeaders,
  follow = true,
): Promise<void> {
  const { 'if-match': wanted, 'if-none-match': unwanted } = headers;
  const find = (follows: boolean): Promise<Attr | undefined> =>
    ops.stat(path, follows).catch((error) => {
      if (errorCode(error) !== 'ENOENT') throw error;
      return undefined;
    });
  if (wanted !== undefined && !matchesTag(wanted, await find(follow))) throw changedMeanwhile();
  // `*` asks for an exclusive create. As with O_EXCL, a link takes the name even if it dangles.
  if (unwanted !== undefined && matchesTag(unwanted, await find(follow && unwanted !== '*')))
    throw new HttpProblem(412, 'EEXIST', 'The file already exists.', 'Leave out If-None-Match to replace it.');
}
