import { childPath } from '../../../base/paths.js';
import { isDirectory } from '../../mode.js';
import type { HostStat } from '../project.js';
import type { PinnedProject } from './pinned-project.js';

/** The working files that differ between two pins of a project, as far as their stats tell. */
export function filesChanged(old: PinnedProject, next: PinnedProject): string[] {
  const candidates = new Set(
    [...old.entries.keys(), ...next.entries.keys()].filter((path) => !path.includes('/.git/')),
  );
  for (const checkout of next.manifest.checkouts) {
    const earlier = old.manifest.checkouts.find(({ root }) => root === checkout.root);
    if (earlier?.index === checkout.index) continue;
    const [before, after] = [earlier && old.indexOf(earlier), next.indexOf(checkout)];
    const names =
      before && after ? before.differences(after) : [...((before ?? after)?.entries() ?? [])].map(({ name }) => name);
    for (const name of names) candidates.add(childPath(checkout.root, name));
  }
  const describe = (stat: HostStat | undefined): string =>
    !stat || isDirectory(stat) ? '' : `${stat.stamp}:${stat.size}`;
  return [...candidates].filter(
    (path) => !next.follows(path) && !old.follows(path) && describe(old.stat(path)) !== describe(next.stat(path)),
  );
}
