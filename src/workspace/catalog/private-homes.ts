// Where the homes of workspaces' commands are kept.
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hashName } from '../../base/names.js';
import { readSmallFile } from '../../platform/files.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import { sluiceHome } from './home.js';

/** A file that holds the path of the workspace. */
export const HOME_OWNER = 'workspace';

const allHomes = (): string => join(realPathOfFuture(sluiceHome()), 'homes');

export const homesOf = (workspace: string): string => join(allHomes(), hashName(workspace).toString(36));

/** Those whose workspace was deleted by hand. One on a disk that is not mounted now doesn't count. */
export function orphanedHomes(): string[] {
  const all = existsSync(allHomes()) ? readdirSync(allHomes()).map((name) => join(allHomes(), name)) : [];
  return all.filter((homes) => {
    const workspace = readSmallFile(join(homes, HOME_OWNER));
    return workspace && existsSync(dirname(workspace)) && !existsSync(workspace);
  });
}
