import { lstatSync, readdirSync } from 'node:fs';
import { decodeName } from '../../base/names.js';
import { childPath, pathParts } from '../../base/paths.js';
import { hostPath } from '../../platform/host-path.js';

const LISTINGS_KEPT = 1024;
/** A listing taken within a tick of the directory's last change may miss another with the same stamp. */
const TICK_MS = { fine: 20, wholeSeconds: 2000 };

/**
 * Tells a name as the disk spells it from one that the disk merely accepts, in another case or Unicode form. Rules and
 * deletions go by exact names, so `.ENV` must not lead to `.env`.
 */
export class Spellings {
  private readonly listings = new Map<string, { stamp: string; names: ReadonlySet<string> }>();

  constructor(private readonly root: string) {}

  /** Looks only into the directories above `path`, and through no link. */
  isExact(path: string): boolean {
    let directory = this.root;
    for (const name of pathParts(path)) {
      if (!this.namesIn(directory)?.has(name)) return false;
      directory = childPath(directory, name);
    }
    return true;
  }

  private namesIn(directory: string): ReadonlySet<string> | undefined {
    const stats = lstatSync(hostPath(directory), { bigint: true, throwIfNoEntry: false });
    if (!stats?.isDirectory()) return undefined;
    const stamp = `${stats.ino}:${stats.mtimeNs}:${stats.ctimeNs}`;
    const known = this.listings.get(directory);
    if (known?.stamp === stamp) return known.names;
    const tick = stats.ctimeNs % 1_000_000_000n === 0n ? TICK_MS.wholeSeconds : TICK_MS.fine;
    const isStable = Math.abs(Date.now() - Number(stats.ctimeMs)) > tick;
    const names = new Set(readdirSync(hostPath(directory), 'buffer').map(decodeName));
    if (this.listings.size >= LISTINGS_KEPT) this.listings.clear();
    if (isStable) this.listings.set(directory, { stamp, names });
    return names;
  }
}
