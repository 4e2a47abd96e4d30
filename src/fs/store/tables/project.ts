// What a workspace keeps of its project.
import type { Name } from '../../vfs.js';
import { table } from './define.js';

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

/** The path in the project from which the entry at a path was renamed. */
export const MOVES = table<{ path: string; source: string }>('sluice_move', 1, true, { path: 'name', source: 'name' });

/** One row, in a pinned workspace: the id of its manifest in `PIN_DATA`. */
export const PIN = table<{ key: string; manifest: string }>('sluice_pin', 1, true, { key: 'text', manifest: 'text' });
export const PIN_KEY = 'current';

/** The manifests of pins, and the contents that they name. */
export const PIN_DATA = table<{ id: string; start: number; data: Uint8Array }>('sluice_pin_data', 2, false, {
  id: 'text',
  start: 'integer',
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
