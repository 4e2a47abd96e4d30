import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { type Cure, errorCode, type Facts, remedy } from '../base/errors.js';
import { localHolders } from '../platform/holders.js';

/** A holder's name follows the directory at once, so one without it for this long was left by a crash. */
const UNCLAIMED_MS = 1000;
const WORKSPACE_PREFIX = 'workspace-';
const LOST_RACE = ['ENOENT', 'ENOTEMPTY', 'EEXIST', 'EISDIR'];

/** The directories that this process is at work in. One that it gave up on still names it as the holder. */
const claimed = new Set<string>();
const holders = localHolders();

export const interruptedApplyCures = (facts?: Facts): Cure[] => [
  remedy('To finish it, apply again', 'apply', facts),
  remedy('To undo it, roll it back', 'abort-apply', facts),
];
/** The list of an apply's steps, which exists only while they can be rolled back. */
export const JOURNAL_NAME = 'journal';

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
    return this.takeOver(undefined);
  }

  /** Removes the directory, and the holder's name last. Whoever has named itself by then keeps what is left. */
  remove(): void {
    for (const [directory, kept] of [
      [this.directory, 'holder'],
      [this.names, holders.self],
    ] as const)
      for (const name of readdirSync(directory))
        if (name !== kept) rmSync(`${directory}/${name}`, { recursive: true, force: true });
    unlinkSync(`${this.names}/${holders.self}`);
    try {
      for (const directory of [this.names, this.directory]) rmdirSync(directory);
    } catch (error) {
      if (!LOST_RACE.includes(errorCode(error) ?? '')) throw error;
    }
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

  /** Says whose apply this is, since only that workspace can finish it. */
  noteWorkspace(id: string): void {
    writeFileSync(`${this.directory}/${WORKSPACE_PREFIX}${encodeURIComponent(id).slice(0, 200)}`, '');
  }

  get workspace(): string | undefined {
    return readdirSync(this.directory)
      .find((name) => name.startsWith(WORKSPACE_PREFIX))
      ?.slice(WORKSPACE_PREFIX.length);
  }

  /** An apply died after it had begun to change the project. */
  isInterrupted(): boolean {
    // In this order, since a holder that has just finished looks dead too, but has no journal by then.
    return this.state().is === 'abandoned' && existsSync(`${this.directory}/${JOURNAL_NAME}`);
  }

  /** Only one process can rename a dead holder's file, and that takes no room on a full disk. */
  takeOver(holder: string | undefined): boolean {
    const isTaken =
      holder === undefined
        ? this.nameFirstHolder()
        : succeedsUnless('ENOENT', () => renameSync(`${this.names}/${holder}`, `${this.names}/${holders.self}`));
    if (isTaken) claimed.add(this.directory);
    return isTaken;
  }

  /** A rename can replace only an empty directory, so of those who try at once, one succeeds. */
  private nameFirstHolder(): boolean {
    const draft = `${this.names}.${holders.self}`;
    try {
      // What arrived with a clone can be a file or a link. Without it the project is free.
      if (!lstatSync(this.directory).isDirectory()) {
        unlinkSync(this.directory);
        return false;
      }
      if (lstatSync(this.names, { throwIfNoEntry: false })?.isDirectory() === false) unlinkSync(this.names);
      mkdirSync(draft);
      writeFileSync(`${draft}/${holders.self}`, '');
      renameSync(draft, this.names);
      return true;
    } catch (error) {
      rmSync(draft, { recursive: true, force: true });
      if (LOST_RACE.includes(errorCode(error) ?? '')) return false;
      throw error;
    }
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
