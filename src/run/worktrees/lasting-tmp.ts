import { chmodSync, closeSync, existsSync, mkdirSync, openSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { readBeneath } from '../../platform/beneath.js';
import { tryLock } from '../../platform/linux/flock.js';
import { IS_LINUX } from '../../platform/platform.js';
import { removeTree } from '../../platform/runtime-directory.js';
import type { Mount, Reach } from '../sandbox/spec.js';

export const TMP = '/tmp';
export const POINTER_BYTES = 8192;
/** How far below /tmp a worktree is looked for. */
const MAX_DEPTH = 8;

/** Where a workspace's private home keeps its /tmp. */
export const tmpIn = (home: string): string => join(home, 'tmp');

/** A /tmp on the disk, of which the project's git worktrees last from run to run, and nothing else. */
export class LastingTmp {
  readonly mount: Mount;

  private constructor(
    private readonly directory: string,
    private readonly lock: number,
    private readonly repositories: readonly string[],
  ) {
    this.mount = { kind: 'own', at: TMP, source: directory, isReadOnly: false };
  }

  /** Nothing if the project has no repository, the command gets the host's /tmp, or another run has this one. */
  static async open(home: string, { root, outsideGit, allowed, readable }: Reach): Promise<LastingTmp | undefined> {
    const isHosts = readable.includes(TMP) || [root, ...allowed].some((path) => isWithin(TMP, path));
    if (!IS_LINUX || isHosts || !existsSync(join(root, '.git'))) return undefined;
    const directory = tmpIn(home);
    mkdirSync(directory, { recursive: true });
    chmodSync(directory, 0o1777);
    const lock = openSync(directory, 'r');
    if (!tryLock(lock, 'exclusive')) return void closeSync(lock);
    const tmp = new LastingTmp(directory, lock, outsideGit ? [root, outsideGit] : [root]);
    // After a run that was killed.
    await tmp.prune('');
    return tmp;
  }

  /** Call it once the command has ended. */
  async close(): Promise<void> {
    await this.prune('').finally(() => closeSync(this.lock));
  }

  /** Deletes all that is not in a worktree, or on the way to one. */
  private async prune(path: string, kept = [...this.worktreesIn('', 0)]): Promise<void> {
    for (const name of this.list(path).map((entry) => join(path, entry.name))) {
      if (kept.includes(name)) continue;
      if (kept.some((worktree) => worktree.startsWith(`${name}/`))) await this.prune(name, kept);
      else await removeTree(join(this.directory, name));
    }
  }

  /** By their own `.git` files, so that one still lasts after an undo has taken it off git's list. */
  private *worktreesIn(path: string, depth: number): Generator<string> {
    for (const entry of this.list(path)) {
      if (!entry.isDirectory()) continue;
      const inner = join(path, entry.name);
      const pointer = /^gitdir: (.+)/.exec(
        String(readBeneath(this.directory, join(inner, '.git'), POINTER_BYTES)),
      )?.[1];
      if (pointer && this.repositories.some((own) => isWithin(resolve(TMP, inner, pointer), own))) yield inner;
      else if (depth < MAX_DEPTH) yield* this.worktreesIn(inner, depth + 1);
    }
  }

  private list(path: string) {
    try {
      return readdirSync(join(this.directory, path), { withFileTypes: true });
    } catch {
      return [];
    }
  }
}
