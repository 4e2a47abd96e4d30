import { FsError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../mode.js';
import type { Store } from '../store/store.js';
import type { Tree } from '../store/tree/tree.js';
import type { Attr, Ino, Name } from '../vfs.js';
import { ProjectLinks } from './links/project-links.js';
import { Moves } from './moves.js';
import { MERGE_LIMIT, Originals } from './originals.js';
import type { Pins } from './pin/pins.js';
import { type HostStat, linkCount, type Project, toAttr } from './project.js';
import { isOutdatedCopy, isSameNode, type ProjectNode, ProjectNodes } from './project-nodes.js';
import { ProjectWatcher } from './project-watcher.js';
import { isHole, isUnchanged, keepsChanging, piecesOf, whenAtRest } from './steady-read.js';

/** Why an entry is copied up, which decides how much of it is kept. */
type Purpose = 'change' | 'empty' | 'move';

/** What lies below the stored tree. */
export interface Projects {
  /** The project as it is on the disk, where an apply writes. */
  readonly host: Project;
  /** What shows while the workspace has no pin: `host`, or a copy of it. */
  readonly unpinned: Project;
  /** Absent where the workspace can't be pinned. */
  readonly pins?: Pins | undefined;
}

/**
 * The stored tree above the project. A stored path always stands over the same path of the project, as in AgentFS's
 * overlays, so a directory that moves is first copied up whole.
 *
 * It owns the overlay's state, and borrows the store and the projects. Whatever in this folder touches the store runs
 * only inside the caller's transaction, except `Pins.capture` and `earliestMadeNs`, which begin their own.
 */
export class Layers {
  readonly originals: Originals;
  readonly moves: Moves;
  readonly links = new ProjectLinks(this);
  readonly host: Project;
  readonly pins: Pins | undefined;
  readonly nodes: ProjectNodes;
  readonly tree: Tree;
  readonly watcher: ProjectWatcher;

  constructor(
    readonly store: Store,
    private readonly projects: Projects,
  ) {
    this.host = projects.host;
    this.pins = projects.pins;
    this.tree = store.tree;
    // An apply, here or in another process, makes directories and drops our copies of them in one go.
    store.transactor.feed.onEverything(() => this.watcher.startOver());
    this.originals = new Originals(store, this);
    this.moves = new Moves(store.rows);
    this.nodes = new ProjectNodes(store.tree.inodes);
    this.watcher = new ProjectWatcher(this, (path) => this.nodes.inoAt(path));
  }

  /** What shows below the stored tree now. */
  get project(): Project {
    return this.pins?.current ?? this.projects.unpinned;
  }

  /** The project's entry at a path that no stored entry covers. */
  async projectEntry(path: string): Promise<Attr | undefined> {
    const stat = this.project.stat(path);
    if (!stat || (await this.originals.isDeleted(path))) return undefined;
    return toAttr((await this.nodes.at(path, stat)).ino, stat, linkCount(stat));
  }

  /** The node of an inode that isn't stored. Fails with ESTALE if either side has replaced it. */
  async liveNode(ino: Ino): Promise<{ node: ProjectNode; stat: HostStat }> {
    const node = this.nodes.get(ino);
    const stat = node && !(await this.originals.get(node.path)) && this.project.stat(node.path);
    if (!stat || !isSameNode(node, stat) || isOutdatedCopy(node, stat)) throw new FsError('ESTALE');
    return { node, stat };
  }

  /** The project's names in a directory that aren't deleted. Stored entries may cover some. */
  async projectNames(path: string): Promise<Name[]> {
    const names: Name[] = [];
    for (const name of this.project.list(path)) {
      if (!(await this.originals.isDeleted(childPath(path, name)))) names.push(name);
    }
    return names;
  }

  /** Makes sure that an inode is stored, and with it the directories above. */
  async copyUp(ino: Ino, purpose: Purpose = 'change'): Promise<void> {
    if (await this.tree.inodes.find(ino)) return;
    const { node, stat } = await this.openOrLiveNode(ino);
    const parent = await this.storeDirectory(parentPath(node.path));
    const name = baseName(node.path);
    if (await this.tree.entries.child(parent, name)) throw new FsError('ESTALE');
    if (isFile(stat) && purpose !== 'empty') {
      await this.store.usage.checkRoom(node.path, stat.size);
      await this.copyFile(node, purpose === 'change');
    } else {
      const attr = toAttr(ino, stat);
      const target = isSymlink(stat) ? decodeName(this.project.readlink(node.path)) : undefined;
      this.tree.inodes.add(isSymlink(stat) ? attr : { ...attr, size: 0 }, target);
      await this.originals.takeOver(node.path, stat, 'replace');
    }
    await this.tree.entries.add(parent, name, await this.tree.inodes.get(ino));
  }

  /** Stores all that shows at and below a path, and deletes it in the project's layer, ready for a move. */
  async copyUpTree(path: string, attr: Attr): Promise<void> {
    await this.copyUp(attr.ino, 'move');
    if (await this.originals.get(path)) await this.moves.noteMovedFrom(path);
    const stat = this.project.stat(path);
    if (isDirectory(attr) && (stat || (await this.originals.get(path)))) {
      const stored = (await this.tree.entries.list(attr.ino)).map((dentry) => dentry.name);
      for (const name of new Set([...stored, ...this.project.list(path)])) {
        const inside = childPath(path, name);
        const child = (await this.tree.entries.child(attr.ino, name)) ?? (await this.projectEntry(inside));
        if (child) await this.copyUpTree(inside, child);
      }
    }
    await this.whiteout(path);
  }

  /** Records the original of the project's entry at a path, which is about to be deleted or replaced. */
  async takeOver(path: string, how: 'delete' | 'replace'): Promise<void> {
    const stat = this.project.stat(path);
    if (stat) await this.originals.takeOver(path, stat, how);
  }

  /** Hides the project's entry at a path, if there is one. */
  async whiteout(path: string): Promise<void> {
    if (this.statBelow(path)) await this.originals.markDeleted(path);
    else await this.originals.forget(path);
    await this.store.rows.relieve();
  }

  /** A stored entry has arrived at this path, and nothing of the project's may show through it. */
  async cover(path: string, attr: Attr): Promise<void> {
    const stat = this.statBelow(path);
    if (!stat) {
      if (await this.originals.isDeleted(path)) await this.originals.forget(path);
      return;
    }
    await this.originals.unmarkDeleted(path);
    await this.originals.recoverText(path, stat);
    await this.originals.noteOverwrite(path);
    if (!isDirectory(stat) || !isDirectory(attr)) return;
    const covering = await this.tree.entries.list(attr.ino);
    const covered = new Set(covering.map((dentry) => dentry.name));
    for (const { name, ino } of covering) await this.cover(childPath(path, name), await this.tree.inodes.get(ino));
    for (const name of this.project.list(path)) if (!covered.has(name)) await this.whiteout(childPath(path, name));
  }

  /** Deletes a path of the project and all below it. */
  async deleteTree(path: string): Promise<void> {
    for (const name of this.project.list(path)) await this.deleteTree(childPath(path, name));
    await this.takeOver(path, 'delete');
    await (this.project.stat(path) ? this.originals.markDeleted(path) : this.originals.forget(path));
    await this.store.rows.relieve();
  }

  /** The project's entry at a path. Skips the system call inside a directory that the project is known not to have. */
  private statBelow(path: string): HostStat | undefined {
    return this.watcher.isKnownAbsent(parentPath(path)) ? undefined : this.project.stat(path);
  }

  /** A file that is open here can still be written after the person's editor has put another in its place. */
  private async openOrLiveNode(ino: Ino): Promise<{ node: ProjectNode; stat: HostStat }> {
    const node = this.nodes.get(ino);
    return node?.file && !(await this.originals.get(node.path)) ? { node, stat: node.file.stat() } : this.liveNode(ino);
  }

  private async storeDirectory(path: string): Promise<Ino> {
    const attr = (await this.tree.entries.at(path)) ?? (await this.projectEntry(path));
    if (!attr || !isDirectory(attr)) throw new FsError('ESTALE');
    await this.copyUp(attr.ino);
    return attr.ino;
  }

  /** Fails if the host writes meanwhile, and the transaction then takes the partial copy back. */
  private async copyFile(node: ProjectNode, keepText: boolean): Promise<void> {
    const file = node.file ?? this.project.open(node.path, node.hostIno).file;
    try {
      const stat = await whenAtRest(file);
      const attr = toAttr(node.ino, stat);
      const hash = this.store.hashing.start();
      const text = keepText && stat.size <= MERGE_LIMIT ? new Uint8Array(stat.size) : undefined;
      let offset = 0;
      for (const piece of piecesOf(file, stat.size)) {
        hash.update(piece);
        text?.set(piece, offset);
        // Each piece is an append, or for a hole only a longer file.
        const sofar = { ...attr, size: offset };
        if (isHole(piece)) await this.tree.inodes.content.resize(sofar, offset + piece.length);
        else await this.tree.inodes.write(sofar, offset, piece);
        offset += piece.length;
      }
      if (offset !== stat.size || !isUnchanged(file, stat)) throw keepsChanging();
      this.tree.inodes.add(attr);
      await this.originals.record(node.path, stat, hash.digest('hex'), text);
    } finally {
      if (file !== node.file) file.close();
    }
  }
}
