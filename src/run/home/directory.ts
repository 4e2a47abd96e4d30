import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hashName } from '../../base/names.js';
import { reclaim } from '../../platform/beneath.js';
import { tryLock } from '../../platform/linux/flock.js';
import { realPathOfFuture } from '../../platform/real-path.js';

/**
 * Where a private home is on the host.
 *
 *   files/        what the command sees as `~`
 *   places/ID/    its own directories elsewhere, and its changes to the host's caches and toolchains
 *   work/ID/      the kernel's, for an overlay
 *   notes/ID      what Sluice remembers about a file that it put there
 */
export class HomeDirectory {
  readonly path: string;
  readonly files: string;
  /** No other run was using it when this one began. */
  readonly isFirst: boolean;
  readonly #lock: number;

  constructor(given: string) {
    // Seatbelt's rules go by real paths, and on macOS nothing is opened through a link.
    const path = realPathOfFuture(given);
    [this.path, this.files] = [path, join(path, 'files')];
    for (const directory of [this.files, join(path, 'notes')]) mkdirSync(directory, { recursive: true, mode: 0o700 });
    reclaim(this.files);
    this.#lock = openSync(path, 'r');
    this.isFirst = tryLock(this.#lock, 'exclusive');
    tryLock(this.#lock, 'shared');
  }

  /** Not made yet. */
  placeFor(at: string, part: string): string {
    return join(this.path, 'places', idOf(at), part);
  }

  note(subject: string): string | undefined {
    try {
      return readFileSync(join(this.path, 'notes', idOf(subject)), 'utf8') || undefined;
    } catch {
      return undefined;
    }
  }

  saveNote(subject: string, text = ''): void {
    writeFileSync(join(this.path, 'notes', idOf(subject)), text, { mode: 0o600 });
  }

  /** Calls `tidy` if no other run is using it. */
  close(tidy: () => void): void {
    try {
      if (tryLock(this.#lock, 'exclusive')) tidy();
    } finally {
      closeSync(this.#lock);
    }
  }
}

const idOf = (subject: string): string => hashName(subject).toString(36);
