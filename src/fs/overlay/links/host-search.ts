import { errorCode } from '../../../base/errors.js';
import { childPath, OUTSIDE_GIT } from '../../../base/paths.js';
import { isDirectory, isFile } from '../../mode.js';
import type { ReadLimits } from '../../policy/host-links.js';
import type { HostStat, Project } from '../project.js';
import { inodeOf, type Named, NamesByInode } from './names-by-inode.js';

/** The kernel stamps files by a clock that ticks this rarely, at worst. */
const TICK_MS = 20;
/** A directory that moves changes no file's times, so a search also expires: after this long, or 20 times its own length. */
const MIN_LIFE_MS = 5000;
const LIFE_FACTOR = 20;
/** No agent can read through a directory that has gone, or that the person may not read. */
const PASSED_OVER = new Set(['EACCES', 'ESTALE', 'ENAMETOOLONG']);

interface Listing {
  /** Absent if the directory could change again within the same tick. */
  readonly stamp: string | undefined;
  readonly directories: readonly string[];
  readonly files: readonly Named[];
}

const changedAtMs = ({ raw }: HostStat): number => Number(raw.ctimeNs / 1_000_000n);

/**
 * Finds the host's files at which reading is limited. One search serves all files that were linked before it began. It
 * takes the stat of directories and of limited files only, and lists a directory again only if that has changed.
 */
export class HostSearch {
  private found = new NamesByInode();
  private listings = new Map<string, Listing>();
  private beganAt = -Infinity;
  private expiresAt = -Infinity;

  constructor(
    private readonly host: Project,
    private readonly limits: ReadLimits,
  ) {}

  /** `stat` must be the host's current one: a new link changes its ctime. */
  namesOf(stat: HostStat): readonly string[] {
    const [changedAt, now] = [changedAtMs(stat), Date.now()];
    // A time in the future is another machine's, and would start a search at every call.
    const isNewer = changedAt >= this.beganAt - TICK_MS && changedAt <= now;
    if (isNewer || performance.now() > this.expiresAt) this.search();
    return this.found.of(stat);
  }

  private search(): void {
    const [beganAt, start] = [Date.now(), performance.now()];
    const [found, listings] = [new NamesByInode(), new Map<string, Listing>()];
    const waiting = this.host.outsideGit === undefined ? ['/'] : ['/', OUTSIDE_GIT];
    for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
      const listing = passingOver(() => this.list(path, beganAt));
      if (!listing) continue;
      listings.set(path, listing);
      for (const directory of listing.directories) waiting.push(directory);
      for (const file of listing.files) found.add(file);
    }
    const end = performance.now();
    [this.found, this.listings, this.beganAt] = [found, listings, beganAt];
    this.expiresAt = end + Math.max(MIN_LIFE_MS, LIFE_FACTOR * (end - start));
  }

  private list(directory: string, beganAt: number): Listing | undefined {
    const { host, limits } = this;
    const stat = host.stat(directory);
    if (!stat || !isDirectory(stat)) return undefined;
    const known = this.listings.get(directory);
    if (known?.stamp === stat.stamp) return known;
    const directories: string[] = [];
    const files: Named[] = [];
    for (const [name, isSubdirectory] of host.listKinds(directory)) {
      const path = childPath(directory, name);
      if (isSubdirectory && limits.mayLimitBelow(path)) directories.push(path);
      const file = !isSubdirectory && limits.mayLimit(path) ? passingOver(() => host.stat(path)) : undefined;
      if (file && isFile(file)) files.push([path, inodeOf(file)]);
    }
    return { stamp: changedAtMs(stat) < beganAt - TICK_MS ? stat.stamp : undefined, directories, files };
  }
}

function passingOver<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (PASSED_OVER.has(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}
