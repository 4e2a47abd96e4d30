// The rows of a workspace. Tables named `sluice_*` are ours; the others are AgentFS's format.

import {
  APPLIED,
  DISPLACED,
  FROZEN,
  FROZEN_DATA,
  MOVES,
  ORIGINAL_TEXTS,
  ORIGINALS,
  PIN,
  PIN_DATA,
  WHITEOUTS,
} from './tables/project.js';
import { AUDIT, CALL_NOTES, KEY_VALUES, TOOL_CALLS } from './tables/records.js';
import { APPROVALS, EXTRACTED, LOCKS, REQUESTS, UPLOADS } from './tables/requests.js';
import { CONFIG, META, OVERLAY_CONFIG } from './tables/settings.js';
import { HISTORY, SNAPSHOTS } from './tables/snapshots.js';
import { BLOB_LINKS, CHUNKS, DENTRIES, FEED, HOLDS, INODES, ORPHANS, SYMLINKS, USAGE, XATTRS } from './tables/tree.js';
import type { Table } from './transactions/driver.js';

export * from './tables/project.js';
export * from './tables/records.js';
export * from './tables/requests.js';
export * from './tables/settings.js';
export * from './tables/snapshots.js';
export * from './tables/tree.js';

/** Raised when an older Sluice could misread or damage what this one writes. */
export const FORMAT_VERSION = 2;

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
  PIN,
  PIN_DATA,
  MOVES,
  APPLIED,
  DISPLACED,
  AUDIT,
];
