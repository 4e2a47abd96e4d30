import { accessSync, constants } from 'node:fs';
import { join } from 'node:path';
import { ancestorsOf, isWithin } from '../../base/paths.js';
import { readSmallFile } from '../../platform/files.js';
import { mountTable } from '../../platform/mounts.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import { type Place, pathsOf } from './places.js';

/**
 * A store that a tool keeps on the project's filesystem, to link files from it. A workspace is a filesystem of its own,
 * so in a sandbox the tool must be told which store it would pick outside.
 */
export interface LinkedStore {
  /** Its place if that is on the project's filesystem. */
  readonly usual: Place;
  /** Otherwise its name, at the top of that filesystem. */
  readonly elsewhere: string;
  /** Variables that name another. */
  readonly movedBy: readonly Place[];
  /** Lines of settings that name another. All other settings go before those in a file that `takesDefault`. */
  readonly settings: readonly { file: Place; key: string; separator: string; takesDefault?: boolean }[];
}

interface FoundStore {
  /** Each that some version of the tool may use. */
  readonly directories: string[];
  /** By file, the line to add to it. */
  readonly defaults: Map<string, string>;
}

export function findStore(store: LinkedStore, project: string, env: NodeJS.ProcessEnv): FoundStore {
  const picked = pickedOutside(store, project, env);
  const directories = [...(picked ? [picked] : []), ...store.movedBy.flatMap((place) => pathsOf(place, env))];
  const defaults = new Map<string, string>();
  for (const { file, key, separator, takesDefault } of store.settings) {
    for (const path of pathsOf(file, env)) {
      const value = new RegExp(`^${key} *[=:] *["']?([^"'\\r\\n]*)`, 'm').exec(readSmallFile(path) ?? '')?.[1];
      if (value !== undefined) directories.push(...pathsOf(value.trim(), env));
      else if (takesDefault && picked) defaults.set(path, `${key}${separator}${JSON.stringify(picked)}\n`);
    }
  }
  return { directories, defaults };
}

/** Nothing if the project is the top of its filesystem, since it then looks the same from inside. */
function pickedOutside({ usual, elsewhere }: LinkedStore, project: string, env: NodeJS.ProcessEnv): string | undefined {
  // By mount and not by device: no link crosses from one to another.
  const mounts = mountTable().map(({ dir }) => dir);
  const mountOf = (path: string): string | undefined =>
    mounts.filter((dir) => isWithin(path, dir)).sort((a, b) => b.length - a.length)[0];
  const [[place], mount] = [pathsOf(usual, env), mountOf(project)];
  if (place !== undefined && mountOf(realPathOfFuture(place)) === mount) return place;
  const above = ['/', ...ancestorsOf(project)].sort((a, b) => a.length - b.length);
  const top = above.find((directory) => directory !== project && mountOf(directory) === mount && isWritable(directory));
  return top && join(top, elsewhere);
}

function isWritable(directory: string): boolean {
  try {
    accessSync(directory, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
