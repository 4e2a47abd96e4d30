import { type FSWatcher, statfsSync, watch } from 'node:fs';
import { decodeName } from '../../base/names.js';
import { childPath, isWithin } from '../../base/paths.js';
import { hostPath } from '../../platform/host-path.js';
import { IS_LINUX } from '../../platform/platform.js';
import { isDirectory } from '../mode.js';
import type { Ino, Invalidation } from '../vfs.js';
import type { Project } from './project.js';

/** NFS, FUSE, 9p, CIFS and SMB2, by their statfs magic: inotify misses what other machines change on these. */
const REMOTE_FILESYSTEMS = new Set([0x6969, 0x65735546, 0x01021997, 0xff534d42, 0xfe534d42]);
/** Half of inotify's default queue. Node doesn't report an overflow, so a burst this long is taken for one. */
const MAX_BURST = 8192;

interface Watched {
  readonly ino: Ino;
  /** Whether the project has this directory. If not, the parent's watcher reports when it appears. */
  readonly isInProject: boolean;
  /** Absent when the host has no such directory. */
  readonly watcher?: FSWatcher | undefined;
}

/** Reports the person's edits, in just those directories that a mount has looked into. */
export class ProjectWatcher {
  /** False once a directory could not be watched, as past the inotify limit. */
  isComplete = true;
  private readonly listeners = new Set<(change: Invalidation) => void>();
  private readonly directories = new Map<string, Watched>();
  private burst = 0;

  constructor(
    private readonly below: { readonly project: Project; readonly host: Project },
    private readonly inoAt: (path: string) => Ino | undefined,
  ) {}

  subscribe(listener: (change: Invalidation) => void): () => void {
    if (this.below.project.kind === 'frozen') return () => {};
    this.listeners.add(listener);
    // Other systems report changes late, and merge them.
    this.isComplete &&= IS_LINUX && !REMOTE_FILESYSTEMS.has(statfsSync(this.below.host.root).type);
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size === 0) this.stopWithin('/');
    };
  }

  /** Call before reading the directory, so that no change falls between. False if the project has no such directory. */
  observe(path: string, ino: Ino): boolean {
    if (this.listeners.size === 0) return true;
    const watched = this.directories.get(path) ?? { ino, ...this.start(path) };
    if (watched.ino !== ino || !this.directories.has(path)) this.directories.set(path, { ...watched, ino });
    return !this.isComplete || watched.isInProject;
  }

  isKnownAbsent(path: string): boolean {
    const watched = this.directories.get(path);
    return this.isComplete && watched?.isInProject === false;
  }

  /** Drops all watchers and has every cache emptied, for a change that can't wait until inotify reports it. */
  startOver(): void {
    this.stopWithin('/');
    this.notify('everything');
  }

  private start(path: string): Omit<Watched, 'ino'> {
    const { project, host } = this.below;
    try {
      if (!this.isComplete || !isDirectory(project.stat(path))) return { isInProject: false };
      if (project !== host && !isDirectory(host.stat(path))) return { isInProject: true };
      const watcher = watch(hostPath(host.locate(path)), { encoding: 'buffer', persistent: false });
      watcher.on('change', (_kind, name) => this.changed(path, decodeName(name as Buffer)));
      watcher.on('error', () => this.giveUp());
      return { isInProject: true, watcher };
    } catch {
      this.giveUp();
      return { isInProject: true };
    }
  }

  private giveUp(): void {
    this.isComplete = false;
    this.notify('everything');
  }

  private changed(directory: string, name: string): void {
    const path = childPath(directory, name);
    const parent = this.directories.get(directory)?.ino;
    if (parent === undefined || this.below.host.isHidden(path)) return;
    if (this.burst++ === 0) setImmediate(() => this.endBurst());
    if (this.directories.has(path)) {
      // A directory came, went or moved, and took all below it along.
      this.stopWithin(path);
      this.notify('everything');
      return;
    }
    const child = this.inoAt(path);
    this.notify({ inodes: child === undefined ? [parent] : [parent, child], entries: [{ parent, name }] });
  }

  private endBurst(): void {
    if (this.burst > MAX_BURST) this.startOver();
    this.burst = 0;
  }

  private stopWithin(area: string): void {
    for (const [path, { watcher }] of this.directories) {
      if (!isWithin(path, area)) continue;
      watcher?.close();
      this.directories.delete(path);
    }
  }

  private notify(change: Invalidation): void {
    for (const listener of this.listeners) listener(change);
  }
}
