import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { entriesOf } from '../../platform/files.js';

/**
 * Where a tool keeps something: a path that may begin with `~` or `$VARIABLE`. Of alternatives such as
 * `($CARGO_HOME|~/.cargo)/bin`, the first whose variable is set counts. A name that begins with `*` stands for every entry with its ending.
 */
export type Place = string;

const XDG: Readonly<Record<string, string>> = {
  XDG_CACHE_HOME: '.cache',
  XDG_CONFIG_HOME: '.config',
  XDG_DATA_HOME: '.local/share',
  XDG_STATE_HOME: '.local/state',
};

export const XDG_PLACES: readonly Place[] = Object.keys(XDG).map((name) => `$${name}`);

/** The paths that a place stands for: none if its variable is unset, and several if that holds a list. */
export function pathsOf(place: Place, env: NodeJS.ProcessEnv = process.env): string[] {
  const [, choices = place, below = ''] = /^\((.*)\)(.*)$/.exec(place) ?? [];
  for (const choice of choices.split('|')) {
    const [, name, rest = choice] = /^\$(\w+)(.*)$/.exec(choice) ?? [];
    const value = name === undefined ? '' : env[name] || env[name.toUpperCase()] || (XDG[name] && `~/${XDG[name]}`);
    if (value === undefined) continue;
    const paths = value.split(':').map((start) => (start + rest + below).replace(/^~(?=\/|$)/, join(homedir())));
    return paths.filter((path) => isAbsolute(path)).flatMap((path) => expand(resolve(path)));
  }
  return [];
}

export function expand(path: string): string[] {
  const [, directory, ending = '', below] = /^(.*?)\/\*([^/]*)(.*)$/.exec(path) ?? [];
  if (directory === undefined) return [path];
  return entriesOf(directory).flatMap(({ name }) =>
    name.endsWith(ending) ? expand(`${directory}/${name}${below}`) : [],
  );
}

export const withTilde = (path: string): string =>
  path.startsWith(`${homedir()}/`) ? `~${path.slice(homedir().length)}` : path;
