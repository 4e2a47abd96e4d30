// A project's hard links show as separate files, so the rules alone would let one name give away what another hides.
import type { Ino } from '../vfs.js';

/** The paths at which reading may be refused, or need approval. Searches are remembered by this object's identity. */
export interface ReadLimits {
  mayLimit(path: string): boolean;
  mayLimitBelow(directory: string): boolean;
}

/** For a `decide` callback, whose answers can't be foreseen. */
export const ANYWHERE: ReadLimits = { mayLimit: () => true, mayLimitBelow: () => true };

/** What a project knows of its files' other names. Only inside a transaction. */
export interface HostLinks {
  /** The other names, within `limits`, of the project's file at a path. */
  twinsAt(path: string, limits: ReadLimits): string[];
  /** The same by inode. A stored file has none: its contents are its own. */
  twinsOf(ino: Ino, limits: ReadLimits): Promise<string[]>;
  hasDirectory(path: string): boolean;
}
