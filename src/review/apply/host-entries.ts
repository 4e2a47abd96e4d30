// The host's paths as git would find them, links and all.
import { lstatSync, readlinkSync, type Stats } from 'node:fs';
import { resolve } from 'node:path';
import { decodeName, encodeName } from '../../base/names.js';
import { childPath, MAX_LINKS_FOLLOWED, pathParts } from '../../base/paths.js';

export const hostBytes = (hostPath: string): Buffer => Buffer.from(encodeName(hostPath));

/** What the host has at a path. What can't be reached, the person's git can't reach either. */
export function hostEntry(hostPath: string): Stats | undefined {
  try {
    return lstatSync(hostBytes(hostPath), { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** A host path, then each path that it becomes as its links are followed, dangling ones too. */
export function spellingsOf(hostPath: string): string[] {
  const spellings = [hostPath];
  let reached = '/';
  let rest = pathParts(hostPath);
  while (rest.length > 0 && spellings.length <= MAX_LINKS_FOLLOWED) {
    const next = childPath(reached, rest.shift() as string);
    if (hostEntry(next)?.isSymbolicLink()) {
      const spelling = resolve(reached, decodeName(readlinkSync(hostBytes(next), 'buffer')), ...rest);
      spellings.push(spelling);
      [reached, rest] = ['/', pathParts(spelling)];
    } else {
      reached = next;
    }
  }
  return spellings;
}
