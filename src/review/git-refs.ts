// Refs are read and written as files, since git can't be run in a repository that an agent may have configured.
import type { Project } from '../overlay/project.js';
import { isDirectory } from '../vfs/mode.js';
import { decodeName } from '../vfs/names.js';
import { ancestorsOf, childPath } from '../vfs/paths.js';
import { readSmall, type Version } from './change.js';
import type { Comparison } from './comparison.js';
import { nameIn } from './git-repositories.js';

/** Of `packed-refs` and of a reflog. */
export const REF_FILE_LIMIT = 64 * 2 ** 20;

export const isObjectId = (text: string): boolean => /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(text) && /[^0]/.test(text);
export const targetOf = (head: string): string | undefined => /^ref: *(.+)$/.exec(head)?.[1];

/** The rules of git-check-ref-format(1), which also keep a name from leaving `refs/`. */
export const isRefName = (name: string): boolean =>
  name.startsWith('refs/') && !/[\0- \x7f~^:?*[\\]|\.\.|@\{|\/[./]|\.lock(\/|$)|[./]$/.test(name);

/** Empty for what is not a file, or can't be had. */
export async function readRefFile(file: Version | undefined): Promise<string> {
  const bytes = await readSmall(file, REF_FILE_LIMIT);
  return bytes ? decodeName(bytes).replace(/[ \r\n]{1,8}$/, '') : '';
}

export function parsePacked(text: string): Map<string, string> {
  const lines = text.matchAll(/^([0-9a-f]{40,64}) (refs\/[^\n]+)/gm);
  return new Map(Array.from(lines, ([, id, name]) => [name as string, id as string]));
}

/** Each checkout's own file of this name. */
export function perCheckout(project: Project, repository: string, name: string): string[] {
  const worktrees = childPath(repository, 'worktrees');
  return [repository, ...project.list(worktrees).map((id) => childPath(worktrees, id))].map((directory) =>
    childPath(directory, name),
  );
}

/** The files that say which commits a repository has. Some may not exist. */
export function refFiles(project: Project, repository: string): string[] {
  const below = (path: string): string[] =>
    isDirectory(project.stat(path)) ? project.list(path).flatMap((name) => below(childPath(path, name))) : [path];
  const shared = ['packed-refs', 'refs', 'reftable'].flatMap((name) => below(childPath(repository, name)));
  return [...perCheckout(project, repository, 'HEAD'), ...shared].filter((path) => !path.endsWith('.lock')).sort();
}

/** The refs of the person's repository, and those that an apply adds to them. */
export class HostRefs {
  readonly added = new Map<string, string>();
  readonly #directories = new Set<string>();

  private constructor(
    private readonly values: Map<string, string>,
    private readonly checkedOut: ReadonlySet<string | undefined>,
    private readonly exists: (name: string) => boolean,
  ) {
    for (const name of values.keys()) this.#noteDirectories(name);
  }

  static async read(comparison: Comparison, host: Project, repository: string): Promise<HostRefs> {
    const read = (path: string): Promise<string> => readRefFile(comparison.inProject(path, host));
    const values = parsePacked(await read(childPath(repository, 'packed-refs')));
    const checkedOut = new Set<string | undefined>();
    for (const path of refFiles(host, repository)) {
      const name = nameIn(repository, path);
      if (name.startsWith('refs/')) values.set(name, await read(path));
      else if (name.endsWith('HEAD')) checkedOut.add(targetOf(await read(path)));
    }
    for (const path of perCheckout(host, repository, 'rebase-merge/head-name')) checkedOut.add(await read(path));
    return new HostRefs(values, checkedOut, (name) => host.stat(childPath(repository, name)) !== undefined);
  }

  get(name: string): string | undefined {
    return this.values.get(name);
  }

  /** Under the name wanted or, if that is taken, with a number after it. Gives the name. */
  add(wanted: string, id: string): string {
    const blocked = [...ancestorsOf(`/${wanted}`)].find((above) => this.values.has(above.slice(1)));
    const stem = blocked ? blocked.slice(1) + wanted.slice(blocked.length - 1).replaceAll('/', '-') : wanted;
    for (let number = 0; ; number++) {
      const name = number === 0 ? stem : `${stem}.${number}`;
      if (this.values.get(name) === id) return name;
      if (!this.values.has(name) && !this.#directories.has(name) && !this.exists(name)) return this.#set(name, id);
    }
  }

  /** Like `add`, but the name's old commit takes the number, unless the person has it checked out. */
  takeOver(wanted: string, id: string): { name: string; earlier?: string } {
    const old = this.values.get(wanted);
    if (old === undefined || old === id || !isObjectId(old) || this.checkedOut.has(wanted))
      return { name: this.add(wanted, id) };
    return { name: this.#set(wanted, id), earlier: this.add(wanted, old) };
  }

  #set(name: string, id: string): string {
    this.values.set(name, id);
    this.added.set(name, id);
    this.#noteDirectories(name);
    return name;
  }

  #noteDirectories(name: string): void {
    for (const above of ancestorsOf(`/${name}`)) this.#directories.add(above.slice(1));
  }
}
