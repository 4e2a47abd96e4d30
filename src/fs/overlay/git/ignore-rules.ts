import { readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { decodeName } from '../../../base/names.js';
import { childPath, parentPath } from '../../../base/paths.js';
import { tryGit } from '../../../platform/git.js';
import { hostPath } from '../../../platform/host-path.js';
import type { Project } from '../project.js';
import { nameIn } from './checkouts.js';

/** A larger ignore file is passed over. */
const FILE_LIMIT = 2 ** 20;

const OPTIONS = { ignorecase: false, allowRelativePaths: true };

export interface RuleSource {
  /** The bytes of a directory's `.gitignore`. */
  readFile: Project['readFile'];
  /** For the top of a checkout, the rules that come from outside its working files. */
  excludesAt(directory: string): string | undefined;
}

/** Git's ignore rules. They say nothing of whether a file is tracked, and a tracked one is never ignored. */
export class IgnoreRules {
  readonly #rules = new Map<string, { rules: Ignore | undefined; isTop: boolean }>();

  constructor(private readonly source: RuleSource) {}

  /** For a path whose directory is not ignored itself. The nearest file that has a word on it decides. */
  matches(path: string, isDirectory: boolean): boolean {
    for (let above = parentPath(path); ; above = parentPath(above)) {
      const { rules, isTop } = this.#rulesIn(above);
      const verdict = rules && verdictOn(rules, nameIn(above, path), isDirectory);
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
      if (isTop || above === '/') return false;
    }
  }

  #rulesIn(directory: string): { rules: Ignore | undefined; isTop: boolean } {
    let known = this.#rules.get(directory);
    if (!known) {
      const excludes = this.source.excludesAt(directory);
      known = { rules: undefined, isTop: excludes !== undefined };
      // Before the read, which may ask whether the ignore file is ignored.
      this.#rules.set(directory, known);
      const own = this.source.readFile(childPath(directory, '.gitignore'), FILE_LIMIT);
      const lines = [excludes ?? '', own ? decodeName(own) : ''].flatMap((text) => (text ? text.split(/\r?\n/) : []));
      if (lines.length > 0) known.rules = ignore(OPTIONS).add(lines);
    }
    return known;
  }
}

/**
 * Tests the path alone. The library would also ignore a path for its directory's sake, but a nearer ignore file may
 * have included that directory again.
 */
function verdictOn(rules: Ignore, name: string, isDirectory: boolean): ReturnType<Ignore['test']> {
  const tested = isDirectory ? `${name}/` : name;
  const verdict = rules.test(tested);
  const directory = name.slice(0, name.lastIndexOf('/') + 1);
  if (!verdict.ignored || directory === '' || !rules.ignores(directory)) return verdict;
  const directoriesKept = [...directory.matchAll(/\//g)].map((_, depth) => `!/${'*/'.repeat(depth + 1)}`);
  return ignore(OPTIONS).add(rules).add(directoriesKept).test(tested);
}

/** The rules in the file that `core.excludesFile` names for this host directory. */
export async function personalExcludes(directory: string): Promise<string> {
  const set = await tryGit(['config', '--path', '--get', '-z', 'core.excludesFile'], { cwd: directory });
  const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');
  try {
    const file = hostPath(set ? resolve(directory, decodeName(set.subarray(0, -1))) : usual);
    const stats = statSync(file);
    return stats.isFile() && stats.size <= FILE_LIMIT ? readFileSync(file, 'utf8') : '';
  } catch {
    return '';
  }
}

/** The person's rules, and then the repository's own, which win. */
export function excludesOf(project: Project, commonDir: string, personal: string): string {
  const own = project.readFile(childPath(commonDir, 'info/exclude'), FILE_LIMIT);
  return `${personal}\n${own ? decodeName(own) : ''}`;
}
