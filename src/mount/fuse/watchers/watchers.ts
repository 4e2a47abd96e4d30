import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Caller, Ino, Invalidation, Name, Vfs } from '../../../fs/vfs.js';
import type { Session } from '../session.js';
import { compare, listQuietly } from './comparison.js';
import { KnownTree } from './known-tree.js';
import { Mime } from './mime.js';
import { WarmUp } from './warm-up.js';

/** Lets a burst of changes gather, and shows whether programs are using the mount. */
const PAUSE_MS = 10;
/** While programs use the mount, this long passes between two directories that are listed unasked. */
const BUSY_PAUSE_MS = 50;
/** A mount that has had no request for this long is at rest. */
const REST_MS = 200;
/** Requests wait while this many names are compared. */
const NAMES_AT_ONCE = 64;

/**
 * Tells the programs that watch a mount, with inotify or fanotify, of the changes that were not made through it. With
 * nothing to tell and the mount at rest, it fills the kernel's cache.
 */
export class Watchers {
  readonly known: KnownTree;
  readonly mime: Mime;
  /** Set at each request but the mime's. */
  isMountBusy = false;
  /** By directory, the names that may have changed. */
  private readonly suspects = new Map<Ino, Set<Name> | 'all'>();
  private readonly warmUp: WarmUp | undefined;
  private isWorking = false;
  private isStopped = false;

  constructor(
    private readonly session: Session,
    mountpoint: string,
  ) {
    this.mime = new Mime(session, mountpoint);
    this.known = new KnownTree({
      onUnsurveyed: () => this.wake(),
      onDropped: (ino) => session.cache.holds(ino) || session.volume.forget(ino),
    });
    // Only a run unmounts by itself. A person's `umount` could find the mount busy.
    const isWorthIt = session.options.run !== undefined && !session.hearsCloses;
    this.warmUp = isWorthIt ? new WarmUp(this.known, session.options.isIgnored) : undefined;
    this.wake();
  }

  changed(change: Invalidation): void {
    const { known, suspects } = this;
    if (change === 'everything') this.warmUp?.restart();
    if (change === 'everything') for (const ino of known.directories.keys()) suspects.set(ino, 'all');
    else {
      for (const { parent, name } of [...change.entries, ...change.inodes.flatMap((ino) => known.entryOf(ino) ?? [])]) {
        const names = suspects.get(parent) ?? new Set();
        if (names !== 'all' && known.directories.has(parent)) suspects.set(parent, names.add(name));
      }
    }
    this.wake();
  }

  stop(): void {
    this.isStopped = true;
    this.mime.stop();
  }

  private wake(): void {
    if (this.isWorking) return;
    this.isWorking = true;
    void this.work();
  }

  private async work(): Promise<void> {
    const { known, suspects } = this;
    await sleep(PAUSE_MS, undefined, { ref: false });
    for (let isAtRest = false; !this.isStopped; ) {
      const [suspect] = suspects;
      const [directory, names] = suspect ?? [known.unsurveyed.values().next().value, 'all' as const];
      isAtRest &&= !this.isMountBusy;
      const warmUp = this.warmUp?.isDone === false && this.session.volume.reportsAllChanges && this.warmUp;
      // At rest, the unsurveyed directories are those that the warm-up has found, and it will list them anyway.
      if (warmUp && !suspect && (isAtRest || directory === undefined)) {
        if (isAtRest) await warmUp.step((ino, path, room) => this.show(ino, path, room)).catch(() => {});
        else isAtRest = await this.rests();
        continue;
      }
      if (directory === undefined) break;
      suspects.delete(directory);
      this.isMountBusy = false;
      // A workspace that fails tells the next program that calls on it.
      await this.check(directory, names).catch(() => {});
      if (suspects.size === 0 && this.isMountBusy) await sleep(BUSY_PAUSE_MS, undefined, { ref: false });
    }
    this.isWorking = false;
  }

  /** Resolves early if there is news to tell. */
  private async rests(): Promise<boolean> {
    this.isMountBusy = false;
    for (let waited = 0; waited < REST_MS && this.suspects.size === 0; waited += BUSY_PAUSE_MS)
      await sleep(BUSY_PAUSE_MS, undefined, { ref: false });
    return !this.isMountBusy && this.suspects.size === 0;
  }

  /** A refusal would be logged as the agent's, so the listing is first tried quietly. */
  private async show(ino: Ino, path: string, room: number): Promise<void> {
    const names = await this.read((vfs, caller) => listQuietly(vfs, caller, ino)).catch(() => undefined);
    if (!names || names.size > room || this.isStopped) return;
    await this.mime.list(ino, path);
    const directory = this.known.directories.get(ino);
    if (!directory || ![...names].every((name) => directory.names.has(name))) return;
    if (this.known.unsurveyed.delete(ino)) directory.isListed = true;
  }

  private async check(ino: Ino, suspected: ReadonlySet<Name> | 'all'): Promise<void> {
    const { known, session } = this;
    const isWhole = known.unsurveyed.delete(ino) || suspected === 'all';
    const directory = known.directories.get(ino);
    if (!directory) return;
    const isKnown = (name: Name): boolean => directory.names.has(name);
    const asked = isWhole ? [...directory.names.keys()] : [...suspected];
    const needsListing = isWhole || !asked.every(isKnown);
    const listing = needsListing ? await this.read((vfs, caller) => listQuietly(vfs, caller, ino)) : undefined;
    const names = isWhole
      ? [...new Set([...asked, ...(listing ?? [])])]
      : asked.filter((name) => isKnown(name) || listing?.has(name));
    for (let at = 0; at < names.length && !this.isStopped; at += NAMES_AT_ONCE) {
      const some = names.slice(at, at + NAMES_AT_ONCE);
      const found = await this.read((vfs, caller) => compare(vfs, caller, known, ino, some));
      // A watcher that wakes must not read what the kernel had cached.
      if (found.length > 0) await session.cache.expire(found);
      for (const news of found) if (!this.isStopped) await this.mime.perform(news);
      await nextTurn();
    }
    if (isWhole) directory.isListed = listing !== undefined;
    await nextTurn();
  }

  private read<T>(work: (vfs: Vfs, caller: Caller) => Promise<T>): Promise<T> {
    return this.session.read({ uid: 0, gid: 0, pid: 0 }, work);
  }
}
