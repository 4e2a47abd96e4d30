import { hashName } from '../../base/names.js';
import { childPath, pathParts } from '../../base/paths.js';
import { isDirectory } from '../../fs/mode.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { FIRST_PROJECT_INO } from '../../fs/store/tables.js';
import type { Attr, Caller, Ino, Vfs } from '../../fs/vfs.js';
import { MAX_HINT_SIZE, type Reference } from './handles.js';

export const NO_HINT = new Uint8Array(0);
const NODES_KEPT = 100_000;
/** How many directories one search lists at most. It takes one for each level, unless two names share a hash. */
const MAX_LISTINGS = 1024;
const MAX_DEPTH = 255;

const movedKey = (ino: Ino): string => `nfs-trail:${ino}`;
/** The bytes for each name. A deep path gets one, and the names that still don't fit get none. */
const widthAt = (depth: number): number => (1 + 2 * depth <= MAX_HINT_SIZE ? 2 : 1);
const markOf = (name: string, width: number): number => hashName(name) % 256 ** width;

function hintTo(path: string): Buffer {
  const names = pathParts(path);
  const width = widthAt(names.length);
  const marked = names.slice(0, MAX_HINT_SIZE - 1);
  const hint = Buffer.alloc(1 + width * marked.length);
  hint[0] = Math.min(names.length, MAX_DEPTH);
  for (const [level, name] of marked.entries()) hint.writeUIntBE(markOf(name, width), 1 + width * level, width);
  return hint;
}

/**
 * The overlay knows the project's unchanged entries only in memory, and a client never says when it has dropped a
 * handle. So a handle carries a path hint, a short hash of each name on its path, by which the entry is found again after a
 * restart or once it has been forgotten. All methods are only for inside a transaction.
 */
export class PathHints {
  /** Least recently used first. */
  private readonly known = new Set<Ino>();

  constructor(
    private readonly layers: Layers,
    /** The overlay, without the gate. */
    private readonly overlay: Vfs,
    private readonly nodesKept = NODES_KEPT,
  ) {}

  async hintOf(ino: Ino): Promise<Uint8Array> {
    if (ino < FIRST_PROJECT_INO) return NO_HINT;
    const moved = (await this.layers.store.isStored(ino)) && (await this.layers.store.setting<string>(movedKey(ino)));
    return moved ? Buffer.from(moved, 'hex') : hintTo((await this.overlay.paths(ino))[0] ?? '/');
  }

  /** Makes the overlay know the entry again, if the project still has it. */
  async recall({ ino, hint }: Reference): Promise<void> {
    if (ino < FIRST_PROJECT_INO) return;
    if (!this.layers.nodes.get(ino) && !(await this.layers.stored(ino))) await this.search(ino, hint);
    this.touch(ino);
  }

  /** Call before an entry gets another name, so that its handle and those below it stay the same. */
  async keep(caller: Caller, attr: Attr, path: string): Promise<void> {
    const { store, project } = this.layers;
    const isFromProject = attr.ino >= FIRST_PROJECT_INO;
    if (isFromProject && (await store.setting(movedKey(attr.ino))) === undefined)
      await store.saveSetting(movedKey(attr.ino), hintTo(path).toString('hex'));
    // Where the project has nothing, all that came from it has moved before.
    if (!isDirectory(attr) || !project.stat(path)) return;
    for (const name of await this.overlay.readdir(caller, attr.ino)) {
      const child = await this.overlay.lookup(caller, attr.ino, name);
      if (!child) continue;
      this.touch(child.ino);
      await this.keep(caller, child, childPath(path, name));
    }
  }

  /** Counts an entry as just used. */
  touch(ino: Ino): void {
    if (ino < FIRST_PROJECT_INO) return;
    this.known.delete(ino);
    this.known.add(ino);
  }

  /** Between operations, since one in hand may need any number of entries. */
  trim(): void {
    if (this.known.size <= this.nodesKept) return;
    // A tenth at once, since a Set is slow to find its first member after many were deleted.
    for (const ino of this.known) {
      if (this.known.size <= 0.9 * this.nodesKept) return;
      this.known.delete(ino);
      this.layers.nodes.forget(ino);
    }
  }

  private async search(ino: Ino, bytes: Uint8Array): Promise<void> {
    const hint = Buffer.from(bytes);
    const depth = hint[0] ?? 0;
    const width = widthAt(depth);
    const pending = [{ path: '/', level: 0 }];
    for (let listings = 0, next = pending.pop(); next && listings < MAX_LISTINGS; next = pending.pop()) {
      const { path, level } = next;
      if (level === depth) {
        const found = await this.layers.projectEntry(path);
        if (found?.ino === ino) return;
        if (found) this.touch(found.ino);
        continue;
      }
      listings++;
      const at = 1 + width * level;
      const mark = at < hint.length ? hint.readUIntBE(at, width) : undefined;
      for (const name of this.layers.project.list(path)) {
        if (mark === undefined || markOf(name, width) === mark)
          pending.push({ path: childPath(path, name), level: level + 1 });
      }
    }
  }
}
