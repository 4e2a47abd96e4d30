// The rows of a workspace. Tables named `sluice_*` are ours; the others are AgentFS's format.
import type { Attr, Ino, Name } from '../vfs/vfs.js';
import type { ColumnKind, Table } from './driver.js';

type Columns<Row> = { [Field in keyof Row]-?: ColumnKind | readonly [kind: ColumnKind, name: string] };

const snakeCase = (field: string): string => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function table<Row extends object>(name: string, keyLength: number, cached: boolean, shape: Columns<Row>): Table<Row> {
  const columns = Object.entries<Columns<Row>[keyof Row]>(shape as never).map(([field, column]) =>
    typeof column === 'string'
      ? { field, kind: column as ColumnKind, name: snakeCase(field) }
      : { field, kind: column[0] as ColumnKind, name: column[1] as string },
  );
  return { name, keyLength, cached, columns };
}

export interface Setting {
  readonly key: string;
  readonly value: string;
}

export const CONFIG = table<Setting>('fs_config', 1, true, { key: 'text', value: 'text' });
export const OVERLAY_CONFIG = table<Setting>('fs_overlay_config', 1, true, { key: 'text', value: 'text' });
export const META = table<Setting>('sluice_meta', 1, true, { key: 'text', value: 'text' });

/** Set from when a driver finds that AgentFS has had the file open, until the store has caught up. */
export const SEEN_BY_AGENTFS_KEY = 'seen_by_agentfs';
/** Set once every changed path has its original. An overlay that AgentFS wrote has none. */
export const HAS_ORIGINALS_KEY = 'has_originals';
/** Signs NFS handles. Whatever gives inode numbers to other files removes it, so that old handles go stale. */
export const HANDLE_SECRET_KEY = 'nfs-secret';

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

/** A file that some process has open. */
export interface Hold {
  readonly holder: string;
  readonly ino: Ino;
  readonly writers: number;
}

export const HOLDS = table<Hold>('sluice_hold', 2, false, { holder: 'text', ino: 'integer', writers: 'integer' });

/** Where an open file was when it lost its last name. Rules and quotas still place it there. */
export const ORPHANS = table<{ ino: Ino; path: string }>('sluice_orphan', 1, true, { ino: 'integer', path: 'name' });

export interface Used {
  readonly prefix: string;
  readonly bytes: number;
  readonly inodes: number;
}

export const USAGE = table<Used>('sluice_usage', 1, true, { prefix: 'name', bytes: 'integer', inodes: 'integer' });

export interface Approval {
  readonly id: string;
  readonly op: string;
  readonly path: string;
  readonly agent: string;
  readonly process: string | null;
  readonly reason: string | null;
  /** Unix milliseconds. */
  readonly requestedAt: number;
  readonly answer: 'approve' | 'deny' | null;
}

export const APPROVALS = table<Approval>('sluice_approval', 1, false, {
  id: 'text',
  op: 'text',
  path: 'name',
  agent: 'text',
  process: 'name',
  reason: 'text',
  requestedAt: 'integer',
  answer: 'text',
});

/** The state in which each file of `output/` was last handed over. */
export const EXTRACTED = table<{ path: string; state: string }>('sluice_extracted', 1, false, {
  path: 'name',
  state: 'text',
});

export const FEED = table<{ seq: number; changes: string }>('sluice_feed', 1, false, {
  seq: 'integer',
  changes: 'text',
});

export const WHITEOUTS = table<{ path: string; createdAt: number }>('fs_whiteout', 1, true, {
  path: 'name',
  createdAt: 'integer',
});

/** What the project held at a path when the workspace first changed it. No row means that it held nothing. */
export interface Original {
  readonly path: string;
  readonly mode: number;
  readonly size: number;
  /** The host's inode number and times: while they are the same, so are the contents. */
  readonly stamp: string;
  readonly sha256: string | null;
}

export const ORIGINALS = table<Original>('sluice_original', 1, true, {
  path: 'name',
  mode: 'integer',
  size: 'integer',
  stamp: 'text',
  sha256: 'text',
});

/** An original's text or link target, where a merge could use it. */
export const ORIGINAL_TEXTS = table<{ path: string; data: Uint8Array }>('sluice_original_text', 1, false, {
  path: 'name',
  data: 'blob',
});

export interface KeyValue {
  readonly key: string;
  readonly value: string;
  readonly createdAt: number | null;
  readonly updatedAt: number | null;
}

export const KEY_VALUES = table<KeyValue>('kv_store', 1, false, {
  key: 'text',
  value: 'text',
  createdAt: 'integer',
  updatedAt: 'integer',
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

export interface Upload {
  readonly id: string;
  /** The nameless file that reserves its quota. */
  readonly ino: Ino;
  readonly path: string;
  readonly size: number;
  readonly sha256: string;
  readonly mode: number | null;
  readonly agent: string | null;
  /** Unix milliseconds. */
  readonly expiresAt: number;
  /** What the blob store needs to finish it, as JSON. */
  readonly detail: string | null;
}

export const UPLOADS = table<Upload>('sluice_upload', 1, false, {
  id: 'text',
  ino: 'integer',
  path: 'name',
  size: 'integer',
  sha256: 'text',
  mode: 'integer',
  agent: 'text',
  expiresAt: 'integer',
  detail: 'text',
});

/** A request to a gateway that has had its effect, and what it was answered. */
export interface RequestRow {
  readonly key: string;
  readonly fingerprint: string;
  readonly answer: string;
  /** Unix milliseconds. */
  readonly expiresAt: number;
}

export const REQUESTS = table<RequestRow>('sluice_request', 1, false, {
  key: 'text',
  fingerprint: 'text',
  answer: 'text',
  expiresAt: 'integer',
});

export interface Lock {
  readonly path: string;
  /** Null for the owner. */
  readonly agent: string | null;
  /** Unix milliseconds. */
  readonly expiresAt: number;
}

export const LOCKS = table<Lock>('sluice_lock', 1, false, { path: 'name', agent: 'text', expiresAt: 'integer' });

export interface SnapshotRow {
  /** Also the epoch that it begins. */
  readonly id: number;
  readonly name: string | null;
  readonly kind: 'manual' | 'run' | 'call' | 'restore' | 'undo' | 'apply';
  readonly label: string | null;
  /** Unix milliseconds. */
  readonly takenAt: number;
  readonly nextIno: Ino;
  /** The quotas and their counts, as JSON. */
  readonly counts: string | null;
  readonly isUndone: number;
  readonly isVoid: number;
}

export const SNAPSHOTS = table<SnapshotRow>('sluice_snapshot', 1, true, {
  id: 'integer',
  name: 'text',
  kind: 'text',
  label: 'text',
  takenAt: 'integer',
  nextIno: 'integer',
  counts: 'text',
  isUndone: 'integer',
  isVoid: 'integer',
});

/** What a row was before its first change in an epoch: its blob, and its other fields as JSON. Null for no row. */
export interface Past {
  readonly key: string;
  readonly epoch: number;
  readonly fields: string | null;
  readonly data: Uint8Array | null;
}

export const HISTORY = table<Past>('sluice_history', 2, false, {
  key: 'name',
  epoch: 'integer',
  fields: 'text',
  data: 'blob',
});

/** A frozen project's entries, each with the fields of the host's lstat. */
export const FROZEN = table<{ directory: string; name: Name; stat: string }>('sluice_frozen', 2, false, {
  directory: 'name',
  name: 'name',
  stat: 'text',
});

export const FROZEN_DATA = table<{ path: string; start: number; data: Uint8Array }>('sluice_frozen_data', 2, false, {
  path: 'name',
  start: 'integer',
  data: 'blob',
});

/** What the last apply did at each path, as JSON, and the contents that it displaced. */
export const APPLIED = table<{ path: string; facts: string }>('sluice_applied', 1, false, {
  path: 'name',
  facts: 'text',
});

export const DISPLACED = table<{ path: string; start: number; data: Uint8Array }>('sluice_displaced', 2, false, {
  path: 'name',
  start: 'integer',
  data: 'blob',
});

export interface ToolCallRow {
  readonly id: number;
  readonly name: string;
  readonly parameters: string | null;
  readonly result: string | null;
  readonly error: string | null;
  readonly status: 'pending' | 'success' | 'error';
  /** Unix seconds. */
  readonly startedAt: number;
  readonly completedAt: number | null;
  readonly durationMs: number | null;
}

export const TOOL_CALLS = table<ToolCallRow>('tool_calls', 1, false, {
  id: 'integer',
  name: 'text',
  parameters: 'text',
  result: 'text',
  error: 'text',
  status: 'text',
  startedAt: 'integer',
  completedAt: 'integer',
  durationMs: 'integer',
});

/** What `tool_calls` has no column for. The owner's calls have one only if they were ever pending. */
export const CALL_NOTES = table<{ id: number; agent: string | null; startedMs: number }>('sluice_call', 1, false, {
  id: 'integer',
  agent: 'text',
  startedMs: 'integer',
});

export interface AuditRow {
  readonly seq: number;
  /** Unix milliseconds. */
  readonly time: number;
  readonly op: string;
  readonly path: string | null;
  readonly outcome: string;
  readonly agent: string | null;
  readonly session: string | null;
  readonly run: string | null;
  readonly call: number | null;
  readonly process: string | null;
  readonly pid: number | null;
  readonly size: number | null;
  readonly sha256: string | null;
  readonly priority: string;
  /** A JSON object of whatever else this kind of event has to say. */
  readonly detail: string | null;
  /** Covers this row and the hash of the one before. */
  readonly hash: string;
}

export const AUDIT = table<AuditRow>('sluice_audit', 1, false, {
  seq: 'integer',
  time: 'integer',
  op: 'text',
  path: 'name',
  outcome: 'text',
  agent: 'text',
  session: 'text',
  run: 'text',
  call: 'integer',
  process: 'name',
  pid: 'integer',
  size: 'integer',
  sha256: 'text',
  priority: 'text',
  detail: 'text',
  hash: 'text',
});

/** Raised when an older Sluice could misread or damage what this one writes. */
export const FORMAT_VERSION = 1;

export const AGENTFS_TABLES: readonly Table[] = [
  CONFIG,
  OVERLAY_CONFIG,
  INODES,
  DENTRIES,
  CHUNKS,
  SYMLINKS,
  WHITEOUTS,
  KEY_VALUES,
  TOOL_CALLS,
];

export const SLUICE_TABLES: readonly Table[] = [
  META,
  XATTRS,
  HOLDS,
  ORPHANS,
  USAGE,
  APPROVALS,
  EXTRACTED,
  FEED,
  ORIGINALS,
  ORIGINAL_TEXTS,
  CALL_NOTES,
  BLOB_LINKS,
  UPLOADS,
  REQUESTS,
  LOCKS,
  SNAPSHOTS,
  HISTORY,
  FROZEN,
  FROZEN_DATA,
  APPLIED,
  DISPLACED,
  AUDIT,
];
