// Git rewrites its index even to look. One that stages nothing new must not cover the person's later one.

import { closeSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { READ_NO_LINK } from '../host/files.js';
import type { HostPath } from '../linux/file-calls.js';
import { INDEX_LIMIT, stagedDigest } from '../overlay/git-index.js';
import { hostPath } from '../overlay/host-path.js';
import type { Project } from '../overlay/project.js';

/** Nothing for what can't be read as an index, which is then gathered like any file. */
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
