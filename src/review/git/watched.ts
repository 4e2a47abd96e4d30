import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { decodeName } from '../../base/names.js';
import { readPointer } from '../../fs/overlay/git/checkouts.js';
import { hostBytes, spellingsOf } from '../apply/host-entries.js';
import { type ConfigEntry, expandPath, parseConfig, userConfig, userConfigFiles } from './config.js';
import { fold } from './layout.js';

/** As deep as git follows includes. */
const MAX_INCLUDE_DEPTH = 10;
const CONFIG = 'a file that git reads as config';

/** The places that the person's repositories and tools already take hooks and settings from. Paths are the host's. */
export class WatchedPaths {
  readonly #reasons = new Map<string, string>();
  /** The directories on the way to those: a link in place of one would lead git elsewhere. */
  readonly #approaches = new Map<string, string>();
  #userConfig: Promise<ConfigEntry[]> | undefined;

  /**
   * Adds the repository whose git directory, or file that points to one, is `dotGit`. Resolves to whether hooks are
   * already in a place that only this checkout makes git look in.
   */
  async addRepository(worktree: string, dotGit: string): Promise<boolean> {
    const own = readPointer(dotGit, dirname(dotGit)) ?? dotGit;
    const common = readPointer(join(own, 'commondir'), own) ?? own.replace(/\/worktrees\/[^/]+$/, '');
    this.#userConfig ??= this.#addUserConfig();
    const entries = [
      ...(await this.#userConfig),
      ...(await this.#addConfig(join(common, 'config'), [])),
      ...(common === own ? [] : await this.#addConfig(join(own, 'config'), [])),
      ...(await this.#addConfig(join(own, 'config.worktree'), [])),
    ];
    await this.#addHooks(join(common, 'hooks'), 'a git hook');
    let hasOwnHooks = false;
    for (const { key, value } of entries) {
      if (key !== 'core.hookspath' || value === '') continue;
      const path = await expandPath(value);
      const hooks = resolve(worktree, path);
      let found = await this.#addHooks(hooks, 'a git hook (core.hooksPath)');
      // husky points git at `.husky/_`, whose stubs run the scripts one level up.
      if (basename(hooks) === '_') found += await this.#addHooks(dirname(hooks), 'a git hook (husky)');
      hasOwnHooks ||= found > 0 && !path.startsWith('/');
    }
    return hasOwnHooks;
  }

  /** Adds a host path, and where it leads. */
  addFile(hostPath: string, reason: string): void {
    this.#add(spellingsOf(hostPath), reason);
  }

  /** Adds where a host path leads, if there are links on the way. */
  addLinked(hostPath: string, reason: string): void {
    this.#add(spellingsOf(hostPath).slice(1), reason);
  }

  /** Why writing a file or link at `hostPath` needs trust, if it does. */
  reasonFor(hostPath: string, isLink: boolean): string | undefined {
    const path = fold(hostPath);
    if (isLink && this.#approaches.has(path)) return `a link that redirects ${this.#approaches.get(path)}`;
    if (path.endsWith('.sample')) return this.#reasons.get(path);
    for (let above = path; above !== '/'; above = dirname(above)) {
      if (this.#reasons.has(above)) return this.#reasons.get(above);
    }
    return undefined;
  }

  /** Resolves to the number of hooks that are there. */
  async #addHooks(directory: string, reason: string): Promise<number> {
    this.#add(spellingsOf(directory), reason);
    const names = await readdir(hostBytes(directory), 'buffer').catch(() => []);
    const hooks = names.map(decodeName).filter((hook) => !hook.endsWith('.sample'));
    for (const name of hooks) {
      this.#add(spellingsOf(join(directory, name)).slice(1), 'a script that a git hook links to');
    }
    return hooks.length;
  }

  /** Asked outside a repository, git leaves out the includes that have a condition. */
  async #addUserConfig(): Promise<ConfigEntry[]> {
    const [entries, files] = await Promise.all([userConfig(), userConfigFiles()]);
    const read: ConfigEntry[][] = [];
    for (const file of files) {
      this.#add([file], CONFIG);
      read.push(await this.#addConfig(file, []));
    }
    return entries.concat(...read);
  }

  async #addConfig(file: string, chain: readonly string[]): Promise<ConfigEntry[]> {
    // A repository's own config is judged entry by entry instead.
    this.#add(spellingsOf(file).slice(chain.length === 0 ? 1 : 0), CONFIG);
    const text = await readHostFile(file);
    const entries = (text && (await parseConfig(text))) ?? [];
    // Conditions are not weighed: one that is false today may be true on another branch.
    const includes = entries.filter(
      ({ key }) => chain.length < MAX_INCLUDE_DEPTH && /^include(if\..*)?\.path$/s.test(key),
    );
    const included: ConfigEntry[][] = [];
    for (const { value } of includes) {
      const path = resolve(dirname(file), await expandPath(value));
      if (!chain.includes(path)) included.push(await this.#addConfig(path, [...chain, file]));
    }
    return entries.concat(...included);
  }

  #add(hostPaths: readonly string[], reason: string): void {
    for (const path of hostPaths.map(fold)) {
      if (!this.#reasons.has(path)) this.#reasons.set(path, reason);
      for (let above = dirname(path); above !== '/'; above = dirname(above)) this.#approaches.set(above, reason);
    }
  }
}

export async function readHostFile(hostPath: string): Promise<Buffer | undefined> {
  const path = hostBytes(hostPath);
  const entry = await stat(path).catch(() => undefined);
  return entry?.isFile() ? readFile(path).catch(() => undefined) : undefined;
}
