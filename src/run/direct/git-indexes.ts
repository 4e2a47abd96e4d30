// Git rewrites its index even to look. One that stages nothing new must not cover the person's later one.

import { closeSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { INDEX_LIMIT, stagedDigest } from '../../fs/overlay/git/git-index.js';
import type { Project } from '../../fs/overlay/project.js';
import { READ_NO_LINK } from '../../platform/files.js';
import { hostPath } from '../../platform/host-path.js';
import type { HostPath } from '../../platform/linux/file-calls.js';

/** Nothing for what can't be read as an index, which is then imported like any file. */
export function stagedIn(file: HostPath): string | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(file, READ_NO_LINK);
    const stat = fstatSync(fd);
    return stat.isFile() && stat.size <= INDEX_LIMIT ? stagedDigest(readFileSync(fd)) : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export const stagedInProject = (project: Project, path: string): string | undefined =>
  project.stat(path) && stagedIn(hostPath(project.locate(path)));
