import { createReadStream } from 'node:fs';
import { resolve } from 'node:path';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import type { Project } from '../../fs/overlay/project.js';
import { hostBytes, hostEntry, spellingsOf } from '../apply/host-entries.js';
import type { Difference, Version } from '../diff/change.js';

/**
 * - `git`: a git directory.
 * - `holder`: its `modules` or `worktrees`.
 * - `held`: below a holder, where a git directory may come to be.
 */
type Role = 'git' | 'holder' | 'held' | 'plain';

/** Some filesystems ignore letter case and invisible characters, so names are compared in this form. */
export function fold(path: string): string {
  return path
    .normalize('NFKC')
    .toLowerCase()
    .replace(/\p{Cf}/gu, '');
}

/** Where the git directories of a project will be once the differences are applied. Paths are the workspace's. */
export class GitLayout {
  readonly project: Project;
  readonly #written: ReadonlySet<string>;
  readonly #outcomes: ReadonlyMap<string, Version | undefined>;
  readonly #roles = new Map<string, Role>();

  constructor(differences: readonly Difference[], project: Project) {
    this.project = project;
    this.#written = new Set(differences.filter(({ after }) => after).map(({ path }) => fold(path)));
    this.#outcomes = new Map(differences.map(({ path, after }) => [path, after]));
  }

  /** What a path will hold. Only a file's contents may be read. */
  outcomeAt(path: string): Version | undefined {
    if (this.#outcomes.has(path)) return this.#outcomes.get(path);
    const hostPath = this.project.locate(path);
    const entry = hostEntry(hostPath);
    return entry && { mode: entry.mode, size: entry.size, content: async () => createReadStream(hostBytes(hostPath)) };
  }

  /** Deletions are ignored, which errs towards asking. */
  willExist(path: string): boolean {
    return this.isWritten(path) || this.existsNow(path);
  }

  isWritten(path: string): boolean {
    return this.#written.has(fold(path));
  }

  existsNow(path: string): boolean {
    return hostEntry(this.project.locate(path)) !== undefined;
  }

  isGitDirectory(directory: string): boolean {
    const role = this.#roleOf(directory);
    return role === 'git' || role === 'held';
  }

  /** Whether git takes this for a repository only after the apply, so that what it holds was never vetted. */
  becomesRepository(directory: string): boolean {
    return this.#roleOf(directory) === 'git' && !hasRepositoryShape(directory, (path) => this.existsNow(path));
  }

  /** The git directories that hold `path`, nearest first. */
  gitDirectoriesAbove(path: string): string[] {
    const found: string[] = [];
    for (let above = path; above !== '/'; ) {
      above = parentPath(above);
      if (this.isGitDirectory(above)) found.push(above);
    }
    return found;
  }

  /** Where a path written in a file of `directory` leads; nothing if out of the project or by way of a link. */
  follow(directory: string, target: string): string | undefined {
    // After a link, `..` is not what the text suggests, so it may only lead the path.
    if (/(^|\/)\.\.(\/|$)/.test(target.replace(/^(\.\.(\/|$))+/, ''))) return undefined;
    const hostPath = resolve(this.project.locate(directory), target);
    return spellingsOf(hostPath).length > 1 ? undefined : this.project.pathOf(hostPath);
  }

  #roleOf(directory: string): Role {
    let role = this.#roles.get(directory);
    if (!role) {
      role = this.#findRole(directory);
      this.#roles.set(directory, role);
    }
    return role;
  }

  #findRole(directory: string): Role {
    const name = fold(baseName(directory));
    if (name === '.git' || hasRepositoryShape(directory, (path) => this.willExist(path))) return 'git';
    const above = directory === '/' ? 'plain' : this.#roleOf(parentPath(directory));
    if (above === 'git') return name === 'modules' || name === 'worktrees' ? 'holder' : 'plain';
    return above === 'plain' ? 'plain' : 'held';
  }
}

/** What git looks for in a directory of any name. */
function hasRepositoryShape(directory: string, exists: (path: string) => boolean): boolean {
  const has = (name: string) => exists(childPath(directory, name));
  return has('HEAD') && (has('commondir') || (has('objects') && has('refs')));
}
