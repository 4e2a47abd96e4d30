// The long parts of a copy-up and of a directory's rename, in steps between which other calls are served.
import { sleep } from '../../base/clock.js';
import { errorCode } from '../../base/errors.js';
import { baseName, childPath, isWithin, parentPath } from '../../base/paths.js';
import { isDirectory } from '../mode.js';
import type { Store } from '../store/store.js';
import { INODES, WHITEOUTS } from '../store/tables.js';
import { MustPrepare, type Step } from '../store/transactions/long-work.js';
import type { Tree } from '../store/tree/tree.js';
import type { Attr, Ino, Name } from '../vfs.js';
import { copyMark, FileCopy, isPartialCopy, partialCopy } from './file-copy.js';
import type { Moves } from './moves.js';
import type { Originals } from './originals.js';
import type { Project } from './project.js';
import type { ProjectNode, ProjectNodes } from './project-nodes.js';
import type { ProjectWatcher } from './project-watcher.js';
import { whenAtRest } from './steady-read.js';

/** How long one step keeps the others waiting. */
export const STEP_MS = 5;
const OTHERS_COPY_POLL_MS = 50;

/** What the steps use of `layers.ts`. */
interface Layers {
  readonly store: Store;
  readonly tree: Tree;
  readonly project: Project;
  readonly nodes: ProjectNodes;
  readonly originals: Originals;
  readonly moves: Moves;
  readonly watcher: ProjectWatcher;
  projectEntry(path: string): Promise<Attr | undefined>;
  namesToMove(path: string, ino: Ino): Promise<Name[]>;
  copyUp(ino: Ino, purpose: 'move'): Promise<void>;
  finishCopy(copy: FileCopy, partial: Attr): Promise<void>;
  dropDeadCopy(ino: Ino): Promise<void>;
  whiteout(path: string): Promise<void>;
}

/** A directory that is ready to move: all below it is stored, and deleted in the project's layer. */
interface ReadyTree {
  readonly path: string;
  /** The project's entries among them, each directory before its contents. */
  readonly entries: { readonly path: string; readonly ino: Ino }[];
  readonly foreignCommits: number;
  movedTo?: string;
}

interface Unwalked {
  readonly path: string;
  readonly ino: Ino;
  names?: Name[];
}

export class Preparations {
  private readonly trees = new Map<ReadyTree, 'walking' | 'ready'>();

  constructor(private readonly layers: Layers) {
    layers.store.transactor.feed.onEverything(() => this.trees.clear());
  }

  /** Leaves the file copied up, unless it has been replaced meanwhile. */
  ofFile(node: ProjectNode, keepsText: boolean): MustPrepare {
    return new MustPrepare(async (step, cleanUp) => {
      const file = this.layers.nodes.openFile(node, this.layers.project);
      try {
        const copy = new FileCopy(this.layers.store, node.ino, file, await whenAtRest(file), keepsText);
        await this.copy(step, cleanUp, node, copy);
      } finally {
        this.layers.nodes.closeFile(node);
      }
      return undefined;
    });
  }

  ofTree(path: string, ino: Ino): MustPrepare {
    return new MustPrepare(async (step, cleanUp) => {
      const tree: ReadyTree = { path, entries: [], foreignCommits: this.layers.store.transactor.foreignCommits };
      this.touched(path);
      this.trees.set(tree, 'walking');
      try {
        for (const stack: Unwalked[] = [{ path, ino }]; stack.length > 0; ) {
          const obstacle = await step(() => this.walk(stack, tree));
          await obstacle?.prepare(step, cleanUp);
        }
      } catch (error) {
        const undoing = this.finish(cleanUp, tree).catch(() => {});
        // A process that is being stopped must not wait for this.
        if (errorCode(error) !== 'EINTR') await undoing;
        throw error;
      }
      if (this.trees.has(tree)) this.trees.set(tree, 'ready');
      return (later) => this.finish(later, tree);
    });
  }

  /** Whether the directory at `from` needs no more work before it moves. */
  takeReady(from: string, to: string): boolean {
    const { foreignCommits } = this.layers.store.transactor;
    const [tree] = [...this.trees].find(([{ path }, state]) => path === from && state === 'ready') ?? [];
    if (tree?.foreignCommits !== foreignCommits) return false;
    tree.movedTo = to;
    this.layers.store.rows.onUndo(() => Object.assign(tree, { movedTo: undefined }));
    return true;
  }

  /** Only the steps before a rename put a whiteout under a stored entry. Call it while no mount is up. */
  async undoInterrupted(): Promise<void> {
    const { store } = this.layers;
    const covered: string[] = [];
    for await (const { path } of store.rows.walk(WHITEOUTS)) if (await store.entryAt(path)) covered.push(path);
    for (const path of covered.reverse()) await this.undo(path);
  }

  /** A path has lost its whiteout, so what was prepared around it no longer holds. */
  touched(path: string): void {
    for (const tree of this.trees.keys())
      if (isWithin(path, tree.path) || isWithin(tree.path, path)) this.trees.delete(tree);
  }

  private async copy(step: Step, cleanUp: Step, node: ProjectNode, copy: FileCopy): Promise<void> {
    const { layers } = this;
    const { inodes, entries } = layers.tree;
    const held = [node.ino, copyMark(node.ino)];
    const begin = async (): Promise<'begun' | 'stored' | 'under way'> => {
      await layers.dropDeadCopy(node.ino);
      const stored = await inodes.find(node.ino);
      if (stored) return isPartialCopy(stored) ? 'under way' : 'stored';
      inodes.add(partialCopy(copy.attr, 0));
      await entries.addOrphan(partialCopy(copy.attr, 0), node.path);
      for (const ino of held) inodes.holds.acquire(ino, true);
      return 'begun';
    };
    const goOn = async (): Promise<boolean> => {
      const partial = await inodes.find(node.ino);
      // As after a restore. The call then begins again.
      if (!partial || !isPartialCopy(partial) || partial.size !== copy.offset) return false;
      if (await copy.copyUntil(performance.now() + STEP_MS)) {
        await entries.removeOrphan(partial);
        await layers.finishCopy(copy, partial);
        return false;
      }
      await entries.chargeGrowth(partial, copy.offset - partial.size);
      layers.store.rows.replace(INODES, partial, partialCopy(copy.attr, copy.offset));
      return true;
    };
    let state = await step(begin);
    for (; state === 'under way'; state = await step(begin)) await sleep(OTHERS_COPY_POLL_MS);
    if (state === 'stored') return;
    try {
      while (await step(goOn));
    } finally {
      await cleanUp(async () => {
        for (const ino of held) inodes.holds.release(ino, true);
        await layers.dropDeadCopy(node.ino);
      });
    }
  }

  /** A stored entry hides its whiteout, so nothing shows yet. Resolves to a file that needs steps of its own. */
  private async walk(stack: Unwalked[], tree: ReadyTree): Promise<MustPrepare | undefined> {
    const { layers } = this;
    for (const deadline = performance.now() + STEP_MS; performance.now() < deadline; ) {
      const directory = stack.at(-1);
      if (!directory) break;
      directory.names ??= await layers.namesToMove(directory.path, directory.ino);
      const name = directory.names.at(-1);
      if (name === undefined) {
        stack.pop();
        continue;
      }
      const path = childPath(directory.path, name);
      const attr = (await layers.tree.entries.child(directory.ino, name)) ?? (await layers.projectEntry(path));
      try {
        if (attr) await layers.copyUp(attr.ino, 'move');
      } catch (error) {
        if (error instanceof MustPrepare) return error;
        if (errorCode(error) !== 'ESTALE') throw error;
        // Somebody has moved or replaced it.
        this.trees.delete(tree);
        stack.length = 0;
        break;
      }
      directory.names.pop();
      if (!attr) continue;
      if (isDirectory(attr)) stack.push({ path, ino: attr.ino });
      const wasInProject = (await layers.originals.get(path)) !== undefined;
      await layers.whiteout(path);
      if (wasInProject) tree.entries.push({ path, ino: attr.ino });
    }
    return undefined;
  }

  /** After a crash before the last move is noted, the remaining files count as deleted and added. That loses nothing. */
  private async finish(step: Step, tree: ReadyTree): Promise<void> {
    const { layers } = this;
    const { path: from, movedTo, entries } = tree;
    this.trees.delete(tree);
    const finishOne = async ({ path: source, ino }: ReadyTree['entries'][number]): Promise<void> => {
      if (movedTo === undefined) return this.undo(source);
      const path = movedTo + source.slice(from.length);
      if ((await layers.tree.entries.at(path))?.ino === ino) await layers.moves.noteMovedFrom(source, path);
    };
    while (entries.length > 0) {
      await step(async () => {
        // From the end, so a directory comes after its contents.
        for (const deadline = performance.now() + STEP_MS; entries.length > 0 && performance.now() < deadline; )
          await finishOne(entries.pop() as ReadyTree['entries'][number]);
      });
    }
    // The person may have edited files while their copies hid them.
    if (movedTo === undefined) layers.watcher.startOver();
  }

  /** Takes back what was done at a path for a rename that didn't happen. */
  private async undo(path: string): Promise<void> {
    const { tree, originals } = this.layers;
    const attr = await tree.entries.at(path);
    if (!attr || !(await originals.isDeleted(path))) return;
    this.touched(path);
    await originals.unmarkDeleted(path);
    // A copy-up keeps the ctime, which ends the stamp, and any change sets it.
    const ctimeNs = BigInt(attr.ctime) * 1_000_000_000n + BigInt(attr.ctimeNsec);
    const isAsCopied = (await originals.get(path))?.stamp.endsWith(`:${ctimeNs}`);
    const isInUse = isDirectory(attr)
      ? !(await tree.entries.isEmpty(attr.ino))
      : await tree.inodes.holds.isOpen(attr.ino);
    if (!isAsCopied || isInUse) return;
    await tree.detach(((await tree.entries.at(parentPath(path))) as Attr).ino, baseName(path), attr);
    await originals.forget(path);
  }
}
