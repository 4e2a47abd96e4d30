import { baseName, childPath, isWithin, OUTSIDE, parentPath } from '../../base/paths.js';
import { type Checkout, checkoutAt, nameIn, outsideGitDirectory } from '../../fs/overlay/git/checkouts.js';
import { GitIndex, INDEX_LIMIT } from '../../fs/overlay/git/git-index.js';
import { excludesOf, IgnoreRules, personalExcludes } from '../../fs/overlay/git/ignore-rules.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { Project } from '../../fs/overlay/project.js';
import { findWorkTree } from '../../platform/git.js';

/** The workspace's own git indexes, by path. What it has added with git is in its commits, so it must be reviewed. */
export type OwnIndexes = ReadonlyMap<string, GitIndex>;

/** What git ignores in one state of a project. */
class IgnoredPaths {
  readonly #rules: IgnoreRules;
  readonly #directories = new Map<string, boolean>([['/', false]]);
  readonly #checkouts = new Map<string, Checkout | undefined>();
  readonly #indexes = new Map<string, GitIndex[]>();

  constructor(
    private readonly project: Project,
    personal: string,
    private readonly ownIndexes: OwnIndexes = new Map(),
  ) {
    this.#rules = new IgnoreRules({
      readFile: (path, limit) => project.readFile(path, limit),
      excludesAt: (directory) => {
        const checkout = this.#checkoutAround(directory);
        if (checkout?.root === directory) return excludesOf(project, checkout.commonDir, personal);
        return directory === '/' ? personal : undefined;
      },
    });
  }

  has(path: string, isDirectory: boolean): boolean {
    return (isDirectory ? this.#matchesDirectory(path) : this.#matches(path, false)) && !this.#isTracked(path);
  }

  #matches(path: string, isDirectory: boolean): boolean {
    const parent = parentPath(path);
    const isCutOff =
      this.#matchesDirectory(parent) && !(this.#checkoutAround(parent)?.root === parent && this.#isTracked(parent));
    return (
      isCutOff || (!isWithin(path, OUTSIDE) && !`${path}/`.includes('/.git/') && this.#rules.matches(path, isDirectory))
    );
  }

  #matchesDirectory(path: string): boolean {
    if (!this.#directories.has(path)) this.#directories.set(path, this.#matches(path, true));
    return this.#directories.get(path) as boolean;
  }

  #isTracked(path: string): boolean {
    const checkout = this.#checkoutAround(parentPath(path));
    if (!checkout || (checkout.root !== '/' && this.has(checkout.root, true))) return false;
    const name = nameIn(checkout.root, path);
    const own = this.ownIndexes.get(childPath(checkout.gitDir, 'index')) ?? [];
    return this.#indexesOf(checkout)
      .concat(own)
      .some((index) => index.find(name) || index.hasDirectory(name));
  }

  /** A split index has most of its names in a second file. */
  #indexesOf({ gitDir }: Checkout): GitIndex[] {
    const { project } = this;
    const names = (): string[] => project.list(gitDir).filter((name) => /^(index|sharedindex\.\w+)$/.test(name));
    const indexes =
      this.#indexes.get(gitDir) ??
      names().flatMap((name) => GitIndex.parse(project.readFile(childPath(gitDir, name), INDEX_LIMIT)) ?? []);
    this.#indexes.set(gitDir, indexes);
    return indexes;
  }

  #checkoutAround(directory: string): Checkout | undefined {
    if (!this.#checkouts.has(directory)) {
      const outer = directory === '/' ? undefined : this.#checkoutAround(parentPath(directory));
      this.#checkouts.set(directory, checkoutAt(this.project, directory) ?? outer);
    }
    return this.#checkouts.get(directory);
  }
}

/** The files that nobody reviews. Only the person's ignore files count, so an agent can't hide its work. */
export class Ignored {
  readonly #trees = new Map<string, string | undefined>([['/', undefined]]);

  private constructor(private readonly tests: readonly ((path: string, isDirectory: boolean) => boolean)[]) {}

  /** By the project's rules as they are now, and as they were pinned. */
  static async in({ host, project }: Pick<Layers, 'host' | 'project'>, ownIndexes?: OwnIndexes): Promise<Ignored> {
    const [personal, workTree] = await Promise.all([
      personalExcludes(host.root),
      host.stat('/.git') ? undefined : findWorkTree(host.root),
    ]);
    const tests = [...new Set([host, project])].map((each) => {
      const paths = new IgnoredPaths(each, personal, ownIndexes);
      return (path: string, isDirectory: boolean) => paths.has(path, isDirectory);
    });
    // The rules above a project count too, unless they would leave nothing of it.
    const above = workTree && new IgnoredPaths(projectAt(workTree.root), personal);
    if (above && !above.has(workTree.prefix, true) && !above.has(`${workTree.prefix}/\0`, false))
      return new Ignored([(path, isDirectory) => above.has(workTree.prefix + path, isDirectory)]);
    return new Ignored(tests);
  }

  /** For a host directory. */
  static of(directory: string): Promise<Ignored> {
    const host = projectAt(directory);
    return Ignored.in({ host, project: host });
  }

  has(path: string, isDirectory: boolean): boolean {
    return this.tests.some((test) => test(path, isDirectory));
  }

  /** The outermost `.git` or ignored directory at or above a directory. */
  around(directory: string): string | undefined {
    if (!this.#trees.has(directory)) {
      const outer = this.around(parentPath(directory));
      const isTree = !outer && (baseName(directory) === '.git' || this.has(directory, true));
      this.#trees.set(directory, isTree ? directory : outer);
    }
    return this.#trees.get(directory);
  }
}

const projectAt = (directory: string): Project => new Project(directory, outsideGitDirectory(directory));
