import { readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { ancestorsOf, baseName, parentPath } from '../vfs/paths.js';
import { userConfig } from './git-config.js';
import { hostBytes, hostEntry } from './host-entries.js';

/** A larger ignore file is passed over. */
const FILE_LIMIT = 2 ** 20;

function readRules(hostPath: string): string {
  try {
    const stats = statSync(hostBytes(hostPath));
    return stats.isFile() && stats.size <= FILE_LIMIT ? readFileSync(hostBytes(hostPath), 'utf8') : '';
  } catch {
    return '';
  }
}

async function globalRules(): Promise<string> {
  const set = (await userConfig()).findLast(({ key }) => key === 'core.excludesfile')?.value;
  const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');
  return readRules(set?.replace(/^~(?=\/)/, homedir()) ?? usual);
}

/** The trees that nobody reviews file by file. Only the person's ignore files count, so an agent can't hide its work. */
export class IgnoredTrees {
  readonly #rules = new Map<string, Ignore | undefined>();
  readonly #trees = new Map<string, string | undefined>([['/', undefined]]);

  private constructor(
    private readonly project: string,
    private readonly fallback: string,
  ) {}

  static async of(project: string): Promise<IgnoredTrees> {
    return new IgnoredTrees(project, `${await globalRules()}\n${readRules(join(project, '.git/info/exclude'))}\n`);
  }

  /** The outermost `.git` or ignored directory at or above a directory. */
  around(directory: string): string | undefined {
    if (!this.#trees.has(directory)) {
      const outer = this.around(parentPath(directory));
      const isTree = !outer && (baseName(directory) === '.git' || this.#isIgnored(directory));
      this.#trees.set(directory, isTree ? directory : outer);
    }
    return this.#trees.get(directory);
  }

  /** The nearest file that has a word on it decides. */
  #isIgnored(directory: string): boolean {
    for (const above of [...ancestorsOf(directory), '/']) {
      const verdict = this.#rulesIn(above)?.test(`${directory.slice(above === '/' ? 1 : above.length + 1)}/`);
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
    }
    return false;
  }

  #rulesIn(directory: string): Ignore | undefined {
    if (!this.#rules.has(directory)) {
      const file = join(this.project, directory, '.gitignore');
      const text = (directory === '/' ? this.fallback : '') + (hostEntry(file)?.isFile() ? readRules(file) : '');
      this.#rules.set(directory, text ? ignore({ ignorecase: false, allowRelativePaths: true }).add(text) : undefined);
    }
    return this.#rules.get(directory);
  }
}
