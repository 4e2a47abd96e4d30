import { lstatSync, mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { errorCode } from '../../base/errors.js';
import { localHolders } from '../../platform/holders.js';

/** A holder's name follows the directory at once, so one without it for this long was left by a crash. */
const UNCLAIMED_MS = 1000;

/** The directories that this process is at work in. One that it gave up on still names it as the holder. */
const claimed = new Set<string>();
const holders = localHolders();

/** `holder` is absent if nobody has been named. */
type State = { readonly is: 'free' | 'held' } | { readonly is: 'abandoned'; readonly holder?: string | undefined };

/** Whoever makes the staging directory has the project. An empty file in it is named after that process. */
export class ApplyLock {
  private readonly names: string;

  constructor(private readonly directory: string) {
    this.names = `${directory}/holder`;
  }

  /** False if another apply has the project. */
  claim(): boolean {
    if (!succeedsUnless('EEXIST', () => mkdirSync(this.directory, 0o700))) return false;
    mkdirSync(this.names);
    writeFileSync(`${this.names}/${holders.self}`, '');
    claimed.add(this.directory);
    return true;
  }

  leave(): void {
    claimed.delete(this.directory);
  }

  /** From a single look, since a second could meet another apply's directory. */
  state(): State {
    const stats = lstatSync(this.directory, { throwIfNoEntry: false });
    if (!stats) return { is: 'free' };
    if (!stats.isDirectory()) return { is: 'abandoned' };
    const holder = this.holder();
    const isHeld =
      holder === undefined
        ? Math.abs(Date.now() - stats.mtimeMs) < UNCLAIMED_MS
        : holder === holders.self
          ? claimed.has(this.directory)
          : holders.isAlive(holder);
    return isHeld ? { is: 'held' } : { is: 'abandoned', holder };
  }

  /** Only one process can rename a dead holder's file, and that takes no room on a full disk. */
  takeOver(holder: string | undefined): boolean {
    if (holder === undefined) return true;
    return succeedsUnless('ENOENT', () => renameSync(`${this.names}/${holder}`, `${this.names}/${holders.self}`));
  }

  /** A directory that arrived with a clone can hold a link in this place. */
  private holder(): string | undefined {
    let names: string[] = [];
    succeedsUnless('ENOENT', () => {
      if (lstatSync(this.names).isDirectory()) names = readdirSync(this.names);
    });
    return names[0];
  }
}

function succeedsUnless(code: string, work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch (error) {
    if (errorCode(error) === code) return false;
    throw error;
  }
}
