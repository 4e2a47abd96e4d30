// After `apply --branch` and a merge, the project has the workspace's work while the workspace still counts it as changes.
import { createHash } from 'node:crypto';
import { childPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, S_IFLNK, S_IFREG } from '../../fs/mode.js';
import { records } from '../../platform/git.js';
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
  const versions = new Map<string, Set<string>>();
  const add = (output: Buffer): void => {
    const fields = records(output);
    for (let at = 0; at + 1 < fields.length; at += 2) {
      const [, mode, , id] = (fields[at] as string).split(' ');
      const path = childPath(checkout.root, fields[at + 1] as string);
      versions.set(path, (versions.get(path) ?? new Set()).add(`${mode} ${id}`));
    }
  };
  const raw = ['diff-tree', '-r', '-z', '--no-renames'];
  add(await host.git.git([...raw, mergedSince, workspace.commit as string]));
  const later = await host.git.git(['rev-list', '--ancestry-path', `${workspace.commit}..${host.commit}`]);
  add(await host.git.git([...raw, '--stdin', '--no-commit-id'], later));
  const taken: string[] = [];
  for (const { path, after, isChange } of all) {
    if (!isChange || !versions.has(path) || !after || !(isFile(after) || isSymlink(after))) continue;
    if (versions.get(path)?.has(`${gitMode(after).toString(8)} ${await blobId(scratch.objectFormat, after)}`))
      taken.push(path);
  }
  return taken;
}
