// Canonical paths: from the workspace's root, with a leading slash and no `.`, `..` or empty parts.

export const childPath = (parent: string, name: string): string => (parent === '/' ? `/${name}` : `${parent}/${name}`);
export const parentPath = (path: string): string => path.slice(0, path.lastIndexOf('/')) || '/';
export const baseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
export const pathParts = (path: string): string[] => path.split('/').filter((part) => part !== '');

/** Whether `path` is `area` or lies below it. */
export function isWithin(path: string, area: string): boolean {
  return area === '/' || (path.startsWith(area) && (path.length === area.length || path[area.length] === '/'));
}

/** Resolves `.` and `..` by the text alone, for paths that select things and are never opened. */
export function canonicalPath(path: string): string {
  const parts: string[] = [];
  for (const part of pathParts(path)) {
    if (part === '..') parts.pop();
    else if (part !== '.') parts.push(part);
  }
  return `/${parts.join('/')}`;
}

/** The directories above `path`, nearest first, without the root. */
export function* ancestorsOf(path: string): Generator<string> {
  for (let above = parentPath(path); above !== '/'; above = parentPath(above)) yield above;
}

/** The directories above any of `paths`, without the root. Each is visited once, however deep they lie. */
export function allAbove(paths: readonly string[]): Set<string> {
  const found = new Set<string>();
  for (const path of paths)
    for (let above = parentPath(path); above !== '/' && !found.has(above); above = parentPath(above)) found.add(above);
  return found;
}

/** As in Linux. */
export const MAX_LINKS_FOLLOWED = 40;

/**
 * Where a workspace has the repository of a linked worktree or a submodule, which lies outside the project. No listing
 * shows it, and the sandbox mounts it in the repository's real place.
 */
export const OUTSIDE = '/.sluice-repository';
export const OUTSIDE_GIT = `${OUTSIDE}/.git`;
