// Sets what is shared into the command's own directories as links. An earlier command may have left anything there.
import { lstatSync, readlinkSync, renameSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { errorMessage } from '../../../base/errors.js';
import { atEntry } from '../../../platform/beneath.js';
import { readSmallFile } from '../../../platform/files.js';
import type { Places } from './places.js';

/** Returns a complaint for each that could not be set. */
export function setLinks(places: Places): string[] {
  return places.mounts.flatMap((own) => {
    if (own.kind !== 'own' || !lstatSync(own.source).isDirectory()) return [];
    const inside = places.mounts.filter(({ at }) => at !== own.at && places.mountOf(dirname(at)) === own);
    const links = new Map(inside.map(({ at }) => [relative(own.at, at), places.onHost(at)]));
    removeStale(own.source, [...links.keys()], places.isServer);
    return [...links].flatMap(([path, target]) => {
      try {
        atEntry(own.source, path, true, (entry) => setLink(entry, target));
        return [];
      } catch (error) {
        return `${own.at}/${path} could not be linked into the private home (${errorMessage(error)}).`;
      }
    });
  });
}

function setLink(entry: string, target: string): void {
  const stat = lstatSync(entry, { throwIfNoEntry: false });
  if (stat?.isSymbolicLink()) {
    if (readlinkSync(entry) === target) return;
    unlinkSync(entry);
  } else if (stat) renameSync(entry, `${entry}.own-${Date.now()}`);
  symlinkSync(target, entry);
}

/** A link to what is no longer shared would keep a tool from making its own directory there. */
function removeStale(root: string, wanted: readonly string[], isServer: boolean): void {
  // Beside the directory, where no command can write.
  const list = `${root}.links`;
  const earlier = (readSmallFile(list) ?? '').split('\0').filter((path) => path && !wanted.includes(path));
  for (const path of isServer ? earlier : []) {
    try {
      atEntry(root, path, false, (entry) => lstatSync(entry).isSymbolicLink() && unlinkSync(entry));
    } catch {
      // A command has removed it, or a directory on the way.
    }
  }
  writeFileSync(list, [...wanted, ...(isServer ? [] : earlier)].join('\0'), { mode: 0o600 });
}
