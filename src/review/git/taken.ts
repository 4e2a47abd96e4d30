// After `apply --branch` and a merge, the project has the workspace's work while the workspace still counts it as changes.

import { createHash } from 'node:crypto';
import { childPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, S_IFLNK, S_IFREG } from '../../fs/mode.js';
import { nameIn } from '../../fs/overlay/git/checkouts.js';
import type { Version } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import type { RepositorySides } from './sides.js';

export const gitMode = (version: Version): number =>
  isSymlink(version) ? S_IFLNK : S_IFREG | (version.mode & 0o100 ? 0o755 : 0o644);

/** The id that git would give these very bytes. */
export async function blobId(objectFormat: string, version: Version | undefined): Promise<string | undefined> {
  if (!version || isDirectory(version)) return undefined;
  const hash = createHash(objectFormat).update(`blob ${version.size}\0`);
  for await (const piece of (await version.content()) ?? []) hash.update(piece);
  return hash.digest('hex');
}

/** The changed files that the project has committed just so, once it has merged the workspace's HEAD. */
export async function takenByProject(sides: RepositorySides, all: readonly DiffEntry[]): Promise<string[]> {
  const { checkout, host, workspace, mergedSince, scratch } = sides;
  if (!checkout || mergedSince === undefined) return [];
  const later = await host.git.git(['rev-list', '--ancestry-path', `${workspace.commit}..${host.commit}`]);
  const changes = [
    ...(await host.git.differences(mergedSince, workspace.commit)),
    ...(await host.git.diffTree(['--stdin', '--no-commit-id'], later)),
  ];
  const paths = new Set(changes.map(([name]) => childPath(checkout.root, name)));
  const versions = new Set(changes.map(([name, { after }]) => `${after?.mode} ${after?.id} ${name}`));
  const taken: string[] = [];
  for (const { path, after, isChange } of all) {
    if (!isChange || !paths.has(path) || !after || !(isFile(after) || isSymlink(after))) continue;
    const version = `${gitMode(after)} ${await blobId(scratch.objectFormat, after)} ${nameIn(checkout.root, path)}`;
    if (versions.has(version)) taken.push(path);
  }
  return taken;
}
