import { SluiceError } from '../../base/errors.js';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory } from '../../fs/mode.js';
import { nameIn } from '../../fs/overlay/git/checkouts.js';
import type { Project } from '../../fs/overlay/project.js';
import type { Areas } from '../areas.js';
import type { Difference } from '../diff/change.js';

/** What no other file of a repository depends on. */
const SETTINGS = /^(config|config\.worktree|description|(hooks|info)(\/.*)?)$/s;

export const isSetting = (repository: string, path: string): boolean => SETTINGS.test(nameIn(repository, path));

/** Finds the git directory that a path belongs to. A submodule's is its own; a worktree's is its repository's. */
export class Repositories {
  readonly #written: ReadonlySet<string>;
  readonly #known = new Map<string, string | undefined>();

  constructor(
    private readonly host: Project,
    differences: readonly Difference[] = [],
  ) {
    this.#written = new Set(differences.filter(({ after }) => after).map(({ path }) => path));
  }

  of(path: string): string | undefined {
    return path === '/' ? undefined : this.#around(parentPath(path));
  }

  /** A lock of the workspace's git would block the person's. A hook or a submodule may have any name. */
  isLock(path: string): boolean {
    const repository = this.of(path);
    return repository !== undefined && /^(?!hooks\/|modules\/).*\.lock(\/|$)/s.test(nameIn(repository, path));
  }

  group<T extends { readonly path: string }>(items: readonly T[]): Map<string, T[]> {
    const groups = new Map<string, T[]>();
    for (const item of items) {
      const repository = this.of(item.path);
      if (repository !== undefined) groups.get(repository)?.push(item) ?? groups.set(repository, [item]);
    }
    return groups;
  }

  /** Rejects a choice that splits a repository's objects, refs and index. Gives the repositories that are chosen. */
  requireWhole(changes: readonly Difference[], areas: Areas, verb: 'apply' | 'discard'): Set<string> {
    const chosen = new Set<string>();
    for (const [repository, inside] of this.group(changes)) {
      const state = inside.filter(({ path }) => !isSetting(repository, path));
      if (!state.some(({ path }) => areas.holds(path))) continue;
      if (state.some(({ path, before, after }) => !isDirectory(after ?? before) && !areas.holds(path))) {
        throw new SluiceError(
          'part-of-repository',
          `To ${verb} only part of ${repository} could break the repository. Nothing was done.`,
          `Choose all of ${repository}, or only its config, hooks or info.`,
        );
      }
      chosen.add(repository);
    }
    return chosen;
  }

  #around(directory: string): string | undefined {
    if (!this.#known.has(directory)) {
      const has = (name: string): boolean =>
        this.#written.has(childPath(directory, name)) || this.host.stat(childPath(directory, name)) !== undefined;
      const isRepository = baseName(directory) === '.git' || ['HEAD', 'objects', 'refs'].every(has);
      this.#known.set(directory, isRepository ? directory : this.of(directory));
    }
    return this.#known.get(directory);
  }
}
