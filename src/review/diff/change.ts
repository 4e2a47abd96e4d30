import { isDirectory, isFile, isSymlink, PERMISSIONS } from '../../fs/mode.js';

/** One side of a change. */
export interface Version {
  /** Type and permissions. */
  readonly mode: number;
  readonly size: number;
  /**
   * A file's contents or a link's target, in pieces. Resolves to nothing if they can no longer be had:
   * the old side was too large to keep, and the project has changed since.
   */
  content(): Promise<AsyncIterable<Uint8Array> | undefined>;
}

/** What happened at one path: `before` is what the project held at the first change. At least one side exists. */
export interface Difference {
  /** From the workspace's root: `/src/a.ts`. */
  readonly path: string;
  readonly before: Version | undefined;
  readonly after: Version | undefined;
  /** The path in the project that it was renamed from. */
  readonly from?: string | undefined;
}

export interface Change {
  readonly path: string;
  readonly status: 'added' | 'modified' | 'deleted';
  /** What is there now, or for a deletion what was. */
  readonly type: 'file' | 'directory' | 'symlink' | 'special';
  /** Permission bits and size of that same side. */
  readonly mode: number;
  readonly size: number;
  /** The path in the project that it was renamed from. If that is deleted, the two are applied or discarded together. */
  readonly from?: string;
}

type Side = Pick<Version, 'mode' | 'size'>;
type Sides = Pick<Difference, 'path' | 'from'> & {
  readonly before?: Side | undefined;
  readonly after?: Side | undefined;
};

export function toChange({ path, before, after, from }: Sides): Change {
  const version = (after ?? before) as Side;
  const type = isDirectory(version)
    ? 'directory'
    : isSymlink(version)
      ? 'symlink'
      : isFile(version)
        ? 'file'
        : 'special';
  const status = !before ? 'added' : after ? 'modified' : 'deleted';
  const size = isDirectory(version) ? 0 : version.size;
  return { path, status, type, mode: version.mode & PERMISSIONS, size, ...(from && { from }) };
}

export function versionOf(mode: number, bytes: Uint8Array): Version {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    yield bytes;
  }
  return { mode, size: bytes.length, content: async () => pieces() };
}

/** All of a version's bytes at once; check its size first. */
export async function readWhole(version: Version): Promise<Buffer | undefined> {
  const content = await version.content();
  if (!content) return undefined;
  const pieces: Uint8Array[] = [];
  for await (const piece of content) pieces.push(piece);
  return Buffer.concat(pieces);
}

/** Nothing for what is not a file, is larger than `limit`, or can no longer be had. */
export async function readSmall(version: Version | undefined, limit: number): Promise<Buffer | undefined> {
  return version && isFile(version) && version.size <= limit ? readWhole(version) : undefined;
}
