import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { readSmallFile } from '../../platform/files.js';
import { IS_LINUX } from '../../platform/platform.js';
import { realPath, realPathOfFuture } from '../../platform/real-path.js';
import type { AgentProfile } from '../agents/profiles.js';
import type { Reach } from '../sandbox/spec.js';
import { type GitSettings, gitSettings } from './git.js';
import { expand, type Place, pathsOf, XDG_PLACES } from './places.js';
import { Programs } from './programs.js';
import { scrubbed } from './settings-files.js';
import { type Share, SharedPaths } from './shared-paths.js';
import { findStore } from './stores.js';
import { SETTINGS_IN_PREFIX, TOOLS, type ToolProfile } from './tools.js';

/** A file that the command gets a copy of. */
export interface Seed {
  readonly at: string;
  readonly text: string;
  readonly owner: string;
  /** It differs from the host's by a secret. */
  readonly isScrubbed?: boolean;
  /** Joins the command's version with the host's newer one. Without it, the host's replaces the other. */
  readonly merge?: (base: string | undefined, own: string) => string;
}

/** All that a command in a project gets of the host, beyond the system and what the person names. */
export interface Sharing {
  readonly paths: SharedPaths;
  readonly seeds: Seed[];
  readonly git: GitSettings;
}

interface Need {
  readonly reach: Reach;
  readonly cwd: string;
  readonly program: string | undefined;
  /** The person's variables, and the run's over them. */
  readonly env: NodeJS.ProcessEnv;
  /** Those that the person passes by name. */
  readonly given: Record<string, string>;
  readonly profiles: readonly AgentProfile[];
  /** Those of the profiles that the command starts. */
  readonly agents: readonly AgentProfile[];
}

/** A login shell would otherwise reset the PATH, and lose the person's toolchains. Their own profile may hold secrets. */
const PROFILE = '[ -z "$SLUICE_PATH" ] || export PATH="$SLUICE_PATH"\n';

export async function findSharing({ reach, cwd, program, env, given, profiles, agents }: Need): Promise<Sharing> {
  const isGranted = (place: Place): boolean =>
    pathsOf(place, env).some((path) =>
      [...reach.allowed, ...reach.readable].some((named) => isWithin(named, realPathOfFuture(path))),
    );
  const hasSshKey = ['$SSH_AUTH_SOCK', '~/.ssh'].some(isGranted);
  const keys = { ssh: hasSshKey, gpg: isGranted('($GNUPGHOME|~/.gnupg)') };
  const readingGit = gitSettings(existsSync(cwd) ? cwd : '/', keys);

  const paths = new SharedPaths(reach);
  const seeds: Seed[] = [];
  const seed = async (path: string, owner: string): Promise<void> => {
    const real = realPath(path);
    const original = real === undefined || paths.isTaken(real) ? undefined : readSmallFile(real);
    if (real === undefined || original === undefined) return;
    const text = await scrubbed(path, original, (name) => name in given);
    const isScrubbed = text !== original;
    if (paths.isShown(real) && isScrubbed && !seeds.some(({ at }) => at === real))
      seeds.push({ at: real, text, owner, isScrubbed });
    if (paths.isShown(real)) paths.link(path, real);
    else seeds.push({ at: paths.inSandbox(path), text, owner, isScrubbed });
  };

  for (const path of [...reach.allowed, ...reach.readable]) paths.link(reach.spellings.get(path) ?? path, path);
  // The home directory stays private, with what else it holds set into it.
  if (reach.readable.some((path) => isWithin(paths.home, path))) {
    for (const name of readdirSync(paths.home))
      if (!name.startsWith('.')) paths.show(join(paths.home, name), 'read-only', '--read');
  }
  addTool(
    paths,
    { name: 'the home directory', homes: [...XDG_PLACES, ...profiles.flatMap(({ state }) => state)] },
    env,
  );
  for (const { name, extensions = [] } of agents) addTool(paths, { name, caches: extensions }, env);
  const settings = TOOLS.map((tool) => ({ tool, files: addTool(paths, tool, env) }));
  const defaults = TOOLS.flatMap(({ name, store }) => {
    const found = store && IS_LINUX ? findStore(store, reach.root, env) : undefined;
    addTool(paths, { name, caches: found?.directories ?? [] }, env);
    return [...(found?.defaults ?? [])].map(([path, line]) => ({ at: paths.inSandbox(path), line, owner: name }));
  });
  const programs = new Programs(paths, env.PATH ?? '');
  programs.addSearchPath();
  if (program !== undefined) programs.addProgram(program, cwd);

  const venvs = [cwd, reach.root].flatMap((directory) => ['.venv', 'venv'].map((name) => join(directory, name)));
  for (const venv of new Set([...venvs, ...pathsOf('$VIRTUAL_ENV', env)])) programs.addPythonOf(venv);

  for (const { tool, files } of settings) for (const file of files) await seed(file, tool.name);
  const installed = TOOLS.flatMap(({ installations = [] }) => installations.flatMap((place) => pathsOf(place, env)));
  // Any of them may be a conda, with environments of its own.
  const prefixes = [...installed, ...programs.prefixes].flatMap((prefix) => [prefix, ...expand(`${prefix}/envs/*`)]);
  for (const prefix of new Set(prefixes)) {
    for (const file of SETTINGS_IN_PREFIX.flatMap((name) => expand(join(prefix, name))))
      if (existsSync(file) && paths.isShown(realPath(file) ?? file)) await seed(file, 'a toolchain');
  }
  for (const { at, line, owner } of defaults) {
    const index = seeds.findIndex((each) => each.at === at);
    const [copy] = index < 0 ? [] : seeds.splice(index, 1);
    // An empty mapping in braces would take no further line.
    const text = (copy?.text ?? '').replace(/^\{\}\s*$/, '').replace(/[^\n]$/, '$&\n');
    seeds.push({ ...copy, at, owner, text: text + line });
  }
  // Without a key they are of no use, and they tell where the person can log in.
  if (hasSshKey) for (const name of ['config', 'known_hosts']) await seed(join(paths.home, '.ssh', name), 'ssh');
  for (const name of ['.profile', '.zprofile'])
    seeds.push({ at: join(paths.home, name), text: PROFILE, owner: 'shells' });

  const git = await readingGit;
  for (const path of git.paths) paths.show(path, 'read-only', 'git');
  for (const file of ['/etc/gitconfig', ...git.publicKeys]) await seed(file, 'git');
  if (git.file && !paths.isTaken(realPathOfFuture(git.file.at)))
    seeds.push({ at: paths.inSandbox(git.file.at), text: git.file.text, owner: 'git', isScrubbed: git.hadSecrets });
  return { paths, seeds, git };
}

/** Returns its files of settings. */
function addTool(paths: SharedPaths, tool: ToolProfile, personal: NodeJS.ProcessEnv): string[] {
  const env = tool.variablesIn ? { ...variablesIn(tool.variablesIn, personal), ...personal } : personal;
  const all = (places: readonly Place[] = []): string[] => places.flatMap((place) => pathsOf(place, env));
  const show = (places: readonly Place[] | undefined, kind: Share['kind']): void => {
    for (const path of all(places)) {
      const stat = realPath(path) === undefined ? undefined : statSync(path);
      if (kind === 'read-only' || stat?.isDirectory()) paths.show(path, kind, tool.name);
      // The tool will make it.
      else if (!stat && kind !== 'toolchain') paths.show(path, 'private', tool.name);
    }
  };
  show(tool.homes, 'private');
  for (const path of all(tool.homes)) paths.homes.add(paths.inSandbox(path));
  show(tool.toolchains, 'toolchain');
  show(tool.caches, 'cache');
  show(tool.readOnly, 'read-only');
  return all(tool.settings);
}

function variablesIn({ file, prefix }: { file: Place; prefix: string }, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const text = pathsOf(file, env).map((path) => readSmallFile(path) ?? '');
  const lines = [...text.join('\n').matchAll(/^\uFEFF?(\w+) *= *"?([^"\r\n]*)/gm)];
  return Object.fromEntries(lines.map(([, name, value]) => [prefix + name, value]));
}
