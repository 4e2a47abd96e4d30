import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { shortList } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isSymlink } from '../../fs/mode.js';
import { GitIndex, INDEX_LIMIT } from '../../fs/overlay/git/git-index.js';
import type { Project } from '../../fs/overlay/project.js';
import { judgeAutorun, judgeRemoval, watchAutoruns, watchNamedPolicy } from '../apply/autorun.js';
import { hostBytes, hostEntry } from '../apply/host-entries.js';
import { type Difference, readSmall, type Version } from '../diff/change.js';
import { type ConfigEntry, changedEntries, isHarmless, parseConfig } from './config.js';
import { fold, GitLayout } from './layout.js';
import { WatchedPaths } from './watched.js';

interface Untrusted {
  path: string;
  /** May quote a config key that the agent wrote. */
  reason: string;
}

/** A larger config, pointer or rebase plan is not read, and so not trusted. */
const READ_LIMIT = 2 ** 20;
const KEYS_NAMED = 5;
const INDEX = /^(index|sharedindex\.[^/]*)$/;
/** Git checks a path when it is staged, and not again when it is checked out. */
const STRAY_PATH = /(^|\/)(\.{0,2}|\.git)(\/|$)/;
const BUILT_IN_STRATEGY = /^(ort|recursive|resolve|octopus|ours|subtree)\n?$/;

/**
 * The changes that could make the person's git, editor, shell or coding agent run a program unasked, or loosen
 * the sandbox of later runs.
 * Scripts that an existing hook or setting merely calls are ordinary files of the project, and are not listed.
 */
export async function findUntrusted(differences: readonly Difference[], project: Project): Promise<Untrusted[]> {
  const written = differences.filter(({ after }) => after);
  const untrusted = differences.flatMap((difference): Untrusted[] => {
    const reason = difference.after ? undefined : judgeRemoval(difference);
    return reason ? [{ path: difference.path, reason }] : [];
  });
  if (written.length === 0) return untrusted;
  const layout = new GitLayout(differences, project);
  const { watched, withHooks } = await watchRepositories(written, layout);
  watchAutoruns(watched, project.root);
  await watchNamedPolicy(watched, project.root);
  for (const difference of written) {
    const { path, after } = difference;
    let reason = await judgeAwakening(path, layout);
    if (!isDirectory(after)) {
      reason ??= await judgeFile(difference, layout);
      reason ??= await judgeAutorun(difference);
      reason ??= watched.reasonFor(layout.project.locate(path), isSymlink(after));
    }
    if (withHooks.has(path)) reason ??= 'makes a git checkout of a directory that already holds hooks (core.hooksPath)';
    if (reason) untrusted.push({ path, reason });
  }
  return untrusted;
}

/**
 * Reads every repository that holds a change: in the project, around it, or about to be made. `withHooks` has
 * each new `.git` whose hooks were applied earlier, as plain files.
 */
async function watchRepositories(
  written: readonly Difference[],
  layout: GitLayout,
): Promise<{ watched: WatchedPaths; withHooks: Set<string> }> {
  const withHooks = new Set<string>();
  const watched = new WatchedPaths();
  const seen = new Set<string>();
  const { root, outsideGit } = layout.project;
  if (outsideGit !== undefined) await watched.addRepository(root, join(root, '.git'));
  for (const { path, after } of written) {
    const hostPath = layout.project.locate(path);
    if (isDotGit(path)) {
      // A new worktree shares its repository's config, where a relative hooks path now means one more place.
      const target = await readGitFile(path, after, layout);
      const hasHooks = await watched.addRepository(dirname(hostPath), layout.project.locate(target ?? path));
      if (hasHooks && !(isDirectory(after) && hostEntry(hostPath)?.isDirectory())) withHooks.add(path);
    }
    for (let above = dirname(hostPath); !seen.has(above); above = dirname(above)) {
      seen.add(above);
      if (hostEntry(join(above, '.git'))) await watched.addRepository(above, join(above, '.git'));
    }
  }
  return { watched, withHooks };
}

const isDotGit = (path: string): boolean => fold(baseName(path)) === '.git';

/** Hooks and settings that were applied earlier as plain files come alive when a repository forms around them. */
async function judgeAwakening(path: string, layout: GitLayout): Promise<string | undefined> {
  const directory = parentPath(path);
  if (!/^(head|objects|refs|commondir)$/.test(fold(baseName(path)))) return undefined;
  if (layout.existsNow(path) || !layout.becomesRepository(directory)) return undefined;
  const hooks = await readdir(hostBytes(layout.project.locate(childPath(directory, 'hooks'))), 'latin1').catch(
    () => [],
  );
  const dormant = ['config', 'config.worktree', 'commondir', 'modules', 'worktrees', 'rebase-merge'].find((name) =>
    layout.existsNow(childPath(directory, name)),
  );
  const held = await readdir(hostBytes(layout.project.locate(directory)), 'latin1').catch(() => []);
  const index = held.find((name) => INDEX.test(fold(name)));
  const name = hooks.some((hook) => !hook.endsWith('.sample')) ? 'hooks' : (dormant ?? index);
  return name && `makes a git repository of a directory that already holds "${name}"`;
}

async function judgeFile(difference: Difference, layout: GitLayout): Promise<string | undefined> {
  const { path, after } = difference;
  if (isDotGit(path)) {
    if (isSymlink(after)) return 'a link in place of a git directory';
    if (!(await readGitFile(path, after, layout))) return 'points git at an unusual directory';
  }
  for (const directory of layout.gitDirectoriesAbove(path)) {
    const reason = await judgeInGitDirectory(difference, directory, layout);
    if (reason) return reason;
  }
  return undefined;
}

async function judgeInGitDirectory(
  difference: Difference,
  directory: string,
  layout: GitLayout,
): Promise<string | undefined> {
  const { path, after } = difference;
  if (isSymlink(after)) return 'a link inside a git directory';
  const name = fold(path.slice(childPath(directory, '').length));
  if (name.startsWith('hooks/')) return name.endsWith('.sample') ? undefined : 'a git hook';
  if (/^(remotes|branches)\//.test(name)) return 'a git remote defined outside the config';
  if (INDEX.test(name)) return judgeIndex(after, directory, layout);
  switch (name) {
    case 'config':
    case 'config.worktree':
      return judgeConfig(difference, directory, layout);
    case 'commondir': {
      const owner = /^(.*)\/worktrees\/[^/]+$/s.exec(directory)?.[1];
      const usual = owner && layout.isGitDirectory(owner) && /^\.\.\/\.\.\n?$/.test((await readText(after)) ?? '');
      return usual ? undefined : 'points git at an unusual directory';
    }
    case 'rebase-merge/git-rebase-todo':
    case 'sequencer/todo':
      return /^[ \t\r]*(x|exec)\s/m.test((await readText(after)) ?? 'exec ')
        ? 'a rebase that runs commands'
        : undefined;
    case 'rebase-merge/strategy':
      return BUILT_IN_STRATEGY.test((await readText(after)) ?? '') ? undefined : 'names a merge program';
    case 'sequencer/opts': {
      const options = await readConfig(after);
      const usual = options?.every(({ key, value }) => key !== 'options.strategy' || BUILT_IN_STRATEGY.test(value));
      return usual ? undefined : 'names a merge program';
    }
    default:
      return undefined;
  }
}

async function judgeIndex(
  file: Version | undefined,
  directory: string,
  layout: GitLayout,
): Promise<string | undefined> {
  // The same bytes can be one index under SHA-1 and another under SHA-256, so the repository says which.
  const common = layout.willExist(childPath(directory, 'commondir')) ? parentPath(parentPath(directory)) : directory;
  const config = await readConfig(layout.outcomeAt(childPath(common, 'config')));
  const isSha256 = config?.findLast(({ key }) => key === 'extensions.objectformat')?.value === 'sha256';
  const index = GitIndex.parse(await readSmall(file, INDEX_LIMIT), [isSha256 ? 32 : 20]);
  return index?.stagesOnly((path) => !STRAY_PATH.test(fold(path)))
    ? undefined
    : 'a git index that could not be checked, or that names a path outside the working files';
}

async function judgeConfig(
  { before, after }: Difference,
  directory: string,
  layout: GitLayout,
): Promise<string | undefined> {
  const entries = await readConfig(after);
  if (!entries) return 'a git config that could not be checked';
  const risky: ConfigEntry[] = [];
  for (const entry of changedEntries((await readConfig(before)) ?? [], entries)) {
    if (!isHarmless(entry) && !(await isOwnCheckout(entry, directory, layout))) risky.push(entry);
  }
  const keys = [...new Set(risky.map(({ key }) => key))];
  if (keys.length === 0) return undefined;
  return `git config that sets ${shortList(keys, KEYS_NAMED)}`;
}

/** A submodule's git directory names its checkout. Any other place would be overwritten, and could supply hooks. */
async function isOwnCheckout({ key, value }: ConfigEntry, directory: string, layout: GitLayout): Promise<boolean> {
  const checkout = key === 'core.worktree' && layout.follow(directory, value);
  if (!checkout) return false;
  const dotGit = childPath(checkout, '.git');
  return (
    layout.gitDirectoriesAbove(directory).some((owner) => directory.startsWith(childPath(owner, 'modules/'))) &&
    layout.gitDirectoriesAbove(dotGit).length === 0 &&
    (await readGitFile(dotGit, layout.outcomeAt(dotGit), layout)) === directory
  );
}

/** Where a `.git` file points, if that is a submodule's or worktree's usual place in the project. */
async function readGitFile(path: string, file: Version | undefined, layout: GitLayout): Promise<string | undefined> {
  const written = /^gitdir: ([^\0\r\n]+)\n?$/.exec((await readText(file)) ?? '')?.[1];
  const target = written && layout.follow(parentPath(path), written);
  return target && /\/\.git\/(modules|worktrees)\/./s.test(target) && layout.isGitDirectory(target)
    ? target
    : undefined;
}

async function readText(file: Version | undefined): Promise<string | undefined> {
  const bytes = await readSmall(file, READ_LIMIT);
  return bytes && decodeName(bytes);
}

async function readConfig(file: Version | undefined): Promise<ConfigEntry[] | undefined> {
  const bytes = await readSmall(file, READ_LIMIT);
  return bytes && parseConfig(bytes);
}
