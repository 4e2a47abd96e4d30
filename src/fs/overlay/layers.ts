import { FsError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../mode.js';
import type { Store } from '../store/store.js';
import type { Awaitable } from '../store/transactions/driver.js';
import { MustPrepare } from '../store/transactions/long-work.js';
import type { Tree } from '../store/tree/tree.js';
import type { Attr, Ino, Name } from '../vfs.js';
import { copyMark, FileCopy, isPartialCopy } from './file-copy.js';
import { ProjectLinks } from './links/project-links.js';
import { Moves } from './moves.js';
import { Originals } from './originals.js';
import type { Pins } from './pin/pins.js';
import { Preparations, STEP_MS } from './preparations.js';
import { compact, type HostStat, linkCount, type Project, toAttr } from './project.js';
import { isOutdatedCopy, isSameNode, type ProjectNode, ProjectNodes } from './project-nodes.js';
import { ProjectWatcher } from './project-watcher.js';
import { whenAtRest } from './steady-read.js';

const MAX_COPIED_AT_ONCE = 2 * 2 ** 20;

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
  readonly preparations: Preparations;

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
    this.preparations = new Preparations(this);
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
    const { project } = this;
    const known = node?.pinned?.pin === project.id ? node?.pinned : undefined;
    const stat = node && !(await this.originals.get(node.path)) && (known ?? project.stat(node.path));
    if (!stat || !isSameNode(node, stat) || isOutdatedCopy(node, stat)) throw new FsError('ESTALE');
    if (!known) node.pinned = stat.pin === undefined ? undefined : compact(stat);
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

  /** Nothing for an inode that only the project has. */
  stored(ino: Ino): Awaitable<Attr | undefined> {
    const found = this.tree.inodes.find(ino);
    return found instanceof Promise ? found.then(unlessPartial) : unlessPartial(found);
  }

  /** Makes sure that an inode is stored, and with it the directories above. */
  async copyUp(ino: Ino, purpose: Purpose = 'change'): Promise<void> {
    const found = await this.tree.inodes.find(ino);
    if (found && !isPartialCopy(found)) return;
    const { node, stat } = await this.openOrLiveNode(ino);
    const copiesData = isFile(stat) && purpose !== 'empty';
    if (copiesData && !found) await this.store.usage.checkRoom(node.path, stat.size);
    if (found) await this.dropDeadCopy(ino);
    const isLong = copiesData && stat.size > MAX_COPIED_AT_ONCE && this.store.transactor.mayPrepare;
    if (isLong || (found && (await this.tree.inodes.find(ino))))
      throw this.preparations.ofFile(node, purpose === 'change');
    if (copiesData) return this.copyFile(node, purpose === 'change');
    const parent = await this.freeParent(node);
    const attr = toAttr(ino, stat);
    const target = isSymlink(stat) ? decodeName(this.project.readlink(node.path)) : undefined;
    this.tree.inodes.add(isSymlink(stat) ? attr : { ...attr, size: 0 }, target);
    await this.originals.takeOver(node.path, stat, 'replace');
    await this.tree.entries.add(parent, baseName(node.path), await this.tree.inodes.get(ino));
  }

  /** Gives a whole copy its name. Fails if the host has written meanwhile, and the transaction is then taken back. */
  async finishCopy(copy: FileCopy, partial?: Attr): Promise<void> {
    const { attr, stat, text } = copy;
    const sha256 = copy.finish();
    const node = this.nodes.get(attr.ino);
    if (!node || (await this.originals.get(node.path))) throw new FsError('ESTALE');
    const parent = await this.freeParent(node);
    if (partial) this.tree.inodes.update(partial, attr);
    else this.tree.inodes.add(attr);
    await this.originals.record(node.path, stat, sha256, text);
    await this.tree.entries.add(parent, baseName(node.path), attr);
  }

  /** Removes a partial copy that nobody is working on. Readers of the project's file hold the same number. */
  async dropDeadCopy(ino: Ino): Promise<void> {
    const { inodes, entries } = this.tree;
    const found = await inodes.find(ino);
    if (!found || !isPartialCopy(found) || (await inodes.holds.isOpenForWriting(copyMark(ino)))) return;
    await entries.removeOrphan(found);
    await inodes.destroy(found);
  }

  /** Stores all that shows at and below `from`, and deletes it in the project's layer, ready for a move. */
  async copyUpTree(from: string, to: string, attr: Attr): Promise<void> {
    const isReady = this.preparations.takeReady(from, to);
    const deadline = this.store.transactor.mayPrepare ? performance.now() + 4 * STEP_MS : Infinity;
    const visit = async (path: string, entry: Attr): Promise<void> => {
      if (path !== from && performance.now() > deadline) throw this.preparations.ofTree(from, attr.ino);
      await this.copyUp(entry.ino, 'move').catch((error: unknown) => {
        throw error instanceof MustPrepare && path !== from ? this.preparations.ofTree(from, attr.ino) : error;
      });
      if (await this.originals.get(path)) await this.moves.noteMovedFrom(path);
      for (const name of isDirectory(entry) && !isReady ? await this.namesToMove(path, entry.ino) : []) {
        const inside = childPath(path, name);
        const child = (await this.tree.entries.child(entry.ino, name)) ?? (await this.projectEntry(inside));
        if (child) await visit(inside, child);
      }
      await this.whiteout(path);
    };
    await visit(from, attr);
  }

  /** The names in a directory, unless the project has never had it. */
  async namesToMove(path: string, ino: Ino): Promise<Name[]> {
    if (!this.project.stat(path) && !(await this.originals.get(path))) return [];
    const stored = (await this.tree.entries.list(ino)).map((dentry) => dentry.name);
    return [...new Set([...stored, ...this.project.list(path)])];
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
    if (stat) this.preparations.touched(path);
    else {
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

  /** The stored directory that is to take a node, whose name there must be free. */
  private async freeParent({ path }: ProjectNode): Promise<Ino> {
    const parent = await this.storeDirectory(parentPath(path));
    if (await this.tree.entries.child(parent, baseName(path))) throw new FsError('ESTALE');
    return parent;
  }

  private async copyFile(node: ProjectNode, keepsText: boolean): Promise<void> {
    const file = node.file ?? this.project.open(node.path, node.hostIno).file;
    try {
      const stat = await whenAtRest(file, () => {
        if (this.store.transactor.mayPrepare) throw this.preparations.ofFile(node, keepsText);
      });
      const copy = new FileCopy(this.store, node.ino, file, stat, keepsText);
      await copy.copyUntil(Infinity);
      await this.finishCopy(copy);
    } finally {
      if (file !== node.file) file.close();
    }
  }
}

const unlessPartial = (attr: Attr | undefined): Attr | undefined => (attr && isPartialCopy(attr) ? undefined : attr);
