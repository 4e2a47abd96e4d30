// Files, their names and their contents.
import type { Attr, Ino, Name } from '../../vfs.js';
import { table } from './define.js';

/** Numbers from here up are the overlay's to choose, for files that come from the project. */
export const FIRST_PROJECT_INO = 2 ** 52;

export const INODES = table<Attr>('fs_inode', 1, true, {
  ino: 'integer',
  mode: 'integer',
  nlink: 'integer',
  uid: 'integer',
  gid: 'integer',
  size: 'integer',
  rdev: 'integer',
  atime: 'integer',
  atimeNsec: 'integer',
  mtime: 'integer',
  mtimeNsec: 'integer',
  ctime: 'integer',
  ctimeNsec: 'integer',
});

export interface Dentry {
  readonly parent: Ino;
  readonly name: Name;
  readonly ino: Ino;
}

export const DENTRIES = table<Dentry>('fs_dentry', 2, true, {
  parent: ['integer', 'parent_ino'],
  name: 'name',
  ino: 'integer',
});

export interface Chunk {
  readonly ino: Ino;
  readonly index: number;
  readonly data: Uint8Array;
}

export const CHUNKS = table<Chunk>('fs_data', 2, false, {
  ino: 'integer',
  index: ['integer', 'chunk_index'],
  data: 'blob',
});

export const SYMLINKS = table<{ ino: Ino; target: string }>('fs_symlink', 1, true, { ino: 'integer', target: 'name' });

export const XATTRS = table<{ ino: Ino; name: string; value: Uint8Array }>('sluice_xattr', 2, false, {
  ino: 'integer',
  name: 'name',
  value: 'blob',
});

/** A file whose first `length` bytes are a blob's, but for its stored chunks. */
export interface BlobLink {
  readonly ino: Ino;
  readonly key: string;
  /** For as long as the file is exactly the blob. */
  readonly sha256: string | null;
  readonly length: number;
}

export const BLOB_LINKS = table<BlobLink>('sluice_blob', 1, true, {
  ino: 'integer',
  key: 'text',
  sha256: 'text',
  length: 'integer',
});

/** A file that some process, the holder, has open. */
export interface OpenReference {
  readonly holder: string;
  readonly ino: Ino;
  readonly writers: number;
}

export const HOLDS = table<OpenReference>('sluice_hold', 2, false, {
  holder: 'text',
  ino: 'integer',
  writers: 'integer',
});

/** Where an open file was when it lost its last name. Rules and quotas still place it there. */
export const ORPHANS = table<{ ino: Ino; path: string }>('sluice_orphan', 1, true, { ino: 'integer', path: 'name' });

export interface Used {
  readonly prefix: string;
  readonly bytes: number;
  readonly inodes: number;
}

export const USAGE = table<Used>('sluice_usage', 1, true, { prefix: 'name', bytes: 'integer', inodes: 'integer' });

export const FEED = table<{ seq: number; changes: string }>('sluice_feed', 1, false, {
  seq: 'integer',
  changes: 'text',
});
