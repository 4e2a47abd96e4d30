import { readlinkSync } from 'node:fs';
import { FsError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, typeOf } from '../../fs/mode.js';
import { isGitIndex } from '../../fs/overlay/git/git-index.js';
import { PinnedFileLost } from '../../fs/overlay/pin/pinned-project.js';
import { isHole } from '../../fs/overlay/steady-read.js';
import { isUserXattr } from '../../fs/store/tree/xattrs.js';
import { type Attr, type Caller, type Entry, type Handle, type Ino, ROOT, type Vfs } from '../../fs/vfs.js';
import { readXattrs } from '../../platform/linux/file-calls.js';
import type { Wanted } from '../../platform/read-ahead.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { stagedIn, stagedInProject } from './git-indexes.js';
import { HostEdits } from './host-edits.js';
import { withoutNotes } from './overlay-format.js';
import type { Manifest, RunDirectory } from './run-directory.js';
import type { Found, Removal } from './survey.js';
import { PIECE_BYTES, TreeReader } from './tree-reader.js';

/** A longer file is copied without first being compared. */
const MAX_COMPARED_BYTES = 2 ** 28;
const WRITE = { read: false, write: true } as const;

/** A piece of work that fits in a transaction. */
export interface Step {
  readonly path: string;
  /** About how many bytes it stores. */
  readonly size: number;
  /** What to read ahead. If that works, `run` gets the contents. */
  readonly file?: Wanted;
  run(vfs: Vfs, contents?: Buffer): Promise<void>;
}

/** An empty file to fill. */
interface Target {
  readonly handle: Handle;
  readonly kind: 'new' | 'emptied' | 'draft';
}

const timesOf = (attr: Attr) => ({
  atime: { sec: attr.atime, nsec: attr.atimeNsec },
  mtime: { sec: attr.mtime, nsec: attr.mtimeNsec },
});

/** Brings entries of the workspace to the state that a run left them in. Doing so twice changes nothing. */
export class Changes {
  /** Where the command and the person may both have set the mode. The person's stands. */
  readonly keptModes = new Set<string>();
  readonly edits: HostEdits;
  /** A file that spans transactions. */
  unfinished: Handle | undefined;
  /** The agent, as the log names it. */
  readonly caller: Caller;
  /** For looking, which is not the agent's doing and so passes neither rules nor audit. */
  private readonly current: Vfs;
  private readonly directories = new Map<string, Ino>([['/', ROOT]]);
  private readonly reader: TreeReader;
  private readonly storedPiece = Buffer.allocUnsafe(PIECE_BYTES);

  constructor(
    private readonly local: LocalWorkspace,
    private readonly directory: RunDirectory,
    private readonly manifest: Manifest,
  ) {
    const { agent, run, call } = manifest;
    this.caller = { ...local.owner, agent, run, call };
    this.current = local.gate.backing.vfs;
    this.edits = new HostEdits(local.layers, manifest);
    this.reader = new TreeReader(directory);
  }

  async remove(vfs: Vfs, { path, except }: Removal): Promise<void> {
    const attr = await this.find(path);
    if (attr && !except) await this.removeTree(vfs, path, attr);
    else if (attr && isDirectory(attr)) await this.removeChildren(vfs, path, attr, except);
  }

  /** Directories get their attributes later, from `finishDirectory`. */
  *put(found: Found): Generator<Step> {
    const { path, attr } = found;
    if (isFile(attr)) yield* this.putFile(found);
    else yield { path, size: 0, run: (vfs) => this.putNode(vfs, found) };
  }

  async link(vfs: Vfs, path: string, firstName: string): Promise<void> {
    const [first, existing] = [await this.find(firstName), await this.find(path)];
    if (!first) throw new FsError('ENOENT');
    if (existing?.ino === first.ino) return;
    if (existing) await this.removeTree(vfs, path, existing);
    const { parent, name } = await this.entry(path);
    await vfs.link(this.caller, first.ino, parent, name);
  }

  async finishDirectory(vfs: Vfs, found: Found): Promise<void> {
    const existing = await this.find(found.path);
    if (existing) await this.setAttributes(vfs, found, existing);
  }

  private async putNode(vfs: Vfs, found: Found): Promise<void> {
    const { path, attr } = found;
    const target = isSymlink(attr) ? decodeName(readlinkSync(this.directory.locate(path), 'buffer')) : undefined;
    let existing = await this.find(path);
    const isSame =
      existing &&
      typeOf(existing) === typeOf(attr) &&
      (target === undefined || target === (await this.current.readlink(this.caller, existing.ino)));
    if (existing && !isSame) await this.removeTree(vfs, path, existing);
    if (!existing || !isSame) {
      const { parent, name } = await this.entry(path);
      existing = await vfs.mknod(this.makerOf(attr), parent, name, { mode: attr.mode, ...(target && { target }) });
    } else await this.noteKeptMode(found, existing);
    if (isDirectory(attr)) this.directories.set(path, existing.ino);
    else await this.setAttributes(vfs, found, existing);
  }

  /** No step holds contents until it runs, so that many can wait in little memory. */
  private *putFile(found: Found): Generator<Step> {
    const { path, attr } = found;
    if (attr.size <= PIECE_BYTES) {
      const file = { path: this.directory.spell(path), size: attr.size, withoutXattrs: true };
      yield { path, size: attr.size, file, run: (vfs, contents) => this.putSmallFile(vfs, { path, attr, contents }) };
      return;
    }
    let target: Target | undefined;
    const begin = async (vfs: Vfs): Promise<void> => {
      target = await this.openIfDifferent(vfs, found);
      this.unfinished = target?.handle;
    };
    yield { path, size: 0, run: begin };
    for (const offset of this.reader.dataOffsets(found))
      yield { path, size: PIECE_BYTES, run: async (vfs) => target && this.copyPiece(vfs, found, target, offset) };
    yield { path, size: 0, run: async (vfs) => target && this.finishFile(vfs, found, target) };
  }

  private async putSmallFile(vfs: Vfs, found: Found): Promise<void> {
    const target = await this.openIfDifferent(vfs, found);
    if (!target) return;
    this.unfinished = target.handle;
    if (found.attr.size > 0) await this.copyPiece(vfs, found, target, 0);
    await this.finishFile(vfs, found, target);
  }

  private async copyPiece(vfs: Vfs, found: Found, { handle }: Target, offset: number): Promise<void> {
    const piece = this.reader.pieceAt(found, offset);
    if (piece.length < PIECE_BYTES || !isHole(piece)) await vfs.write(handle, offset, piece);
  }

  private async finishFile(vfs: Vfs, found: Found, { handle, kind }: Target): Promise<void> {
    const { path, attr } = found;
    // The size covers a hole at the end. Set with it, the times are part of the write, and no event of their own.
    const written = await vfs.setattr(this.caller, handle.ino, { size: attr.size, ...timesOf(attr) }, handle);
    if (kind === 'draft') {
      const entry = await this.entry(path);
      await this.edits.displace(path, () => vfs.publish(this.caller, handle, entry));
    }
    await vfs.release(handle);
    this.unfinished = undefined;
    // A file that was read ahead has no xattrs, and a new one has just got its mode.
    if (kind !== 'new' || !found.contents) await this.setAttributes(vfs, found, written);
  }

  /** Resolves to nothing if the workspace has these very contents. */
  private async openIfDifferent(vfs: Vfs, found: Found): Promise<Target | undefined> {
    const { path, attr } = found;
    const entry = await this.entry(path);
    const existing = await this.current.lookup(this.caller, entry.parent, entry.name);
    const old = isFile(existing) ? existing : undefined;
    if (old && isGitIndex(path) && (await this.isOnlyRefreshed(path, old))) return undefined;
    if (existing && !old) await this.removeTree(vfs, path, existing);
    // Its other names may now be other files. Those that aren't are linked to it again afterwards.
    const isShared = old !== undefined && old.nlink > 1 && (await this.local.store.isStored(old.ino));
    if (old && !isShared && (await this.hasSameContents(found, old))) {
      await this.noteKeptMode(found, old);
      await this.setAttributes(vfs, found, old);
      return undefined;
    }
    // A file that spans transactions gets its name only when it is whole.
    if (isShared || attr.size > PIECE_BYTES)
      return { handle: await vfs.draft(this.makerOf(attr), entry, attr.mode), kind: 'draft' };
    if (!old) {
      const { handle } = await vfs.create(this.makerOf(attr), entry.parent, entry.name, attr.mode, WRITE);
      return { handle, kind: 'new' };
    }
    return {
      handle: await this.edits.displace(path, () => vfs.open(this.caller, old.ino, { ...WRITE, truncate: true })),
      kind: 'emptied',
    };
  }

  /** Whether the project's git index shows here, and the command's stages what that did at the start, or does now. */
  private async isOnlyRefreshed(path: string, { ino }: Attr): Promise<boolean> {
    const { layers, store } = this.local;
    if (!layers || (await store.isStored(ino))) return false;
    const staged = stagedIn(this.directory.locate(path));
    if (staged === undefined) return false;
    return staged === this.manifest.staged?.[path] || staged === stagedInProject(layers.project, path);
  }

  private async hasSameContents(found: Found, { ino, size }: Attr): Promise<boolean> {
    if (size !== found.attr.size || size > MAX_COMPARED_BYTES) return false;
    const handle = await this.current.open(this.caller, ino, { read: true, write: false }).catch((error: unknown) => {
      if (error instanceof FsError || error instanceof PinnedFileLost) return undefined;
      throw error;
    });
    if (!handle) return false;
    let isSame = true;
    for (let offset = 0; isSame && offset < size; offset += PIECE_BYTES) {
      const count = await this.current.read(handle, offset, this.storedPiece);
      isSame = this.reader.pieceAt(found, offset).equals(this.storedPiece.subarray(0, count));
    }
    await this.current.release(handle);
    return isSame;
  }

  private async noteKeptMode({ path, attr }: Found, existing: Attr): Promise<void> {
    if (existing.mode !== attr.mode && (await this.edits.isTouched(path))) this.keptModes.add(path);
  }

  /** Sets only what differs, so that an entry which the kernel copied for nothing stays the project's. */
  private async setAttributes(vfs: Vfs, { path, attr }: Found, existing: Attr): Promise<void> {
    const { ino } = existing;
    const isOwn = !this.keptModes.has(path);
    if (isFile(attr) || isDirectory(attr)) await this.setXattrs(vfs, path, ino);
    if (isOwn && !isSymlink(attr) && existing.mode !== attr.mode)
      await vfs.setattr(this.caller, ino, { mode: attr.mode & PERMISSIONS });
    if (existing.mtime === attr.mtime && existing.mtimeNsec === attr.mtimeNsec) return;
    const isStored = await this.local.store.isStored(ino);
    if (!isStored && (isDirectory(attr) || (await this.edits.isTouched(path)))) return;
    await vfs.setattr(this.caller, ino, timesOf(attr));
  }

  private async setXattrs(vfs: Vfs, path: string, ino: Ino): Promise<void> {
    const found = readXattrs(this.directory.locate(path), isUserXattr);
    const wanted = this.local.isChannel ? found : withoutNotes(found);
    for (const name of await this.current.listxattr(this.caller, ino)) {
      if (!wanted.has(name)) await vfs.removexattr(this.caller, ino, name);
    }
    for (const [name, value] of wanted) {
      const old = await this.current.getxattr(this.caller, ino, name);
      if (!old || !value.equals(old)) await vfs.setxattr(this.caller, ino, name, value, 'any');
    }
  }

  private async removeTree(vfs: Vfs, path: string, attr: Attr): Promise<void> {
    // Around the children too, since removing one takes its directory over.
    await this.edits.displace(path, async () => {
      if (isDirectory(attr)) await this.removeChildren(vfs, path, attr);
      const { parent, name } = await this.entry(path);
      await (isDirectory(attr) ? vfs.rmdir(this.caller, parent, name) : vfs.unlink(this.caller, parent, name));
    });
    this.directories.delete(path);
  }

  private async removeChildren(vfs: Vfs, path: string, { ino }: Attr, except?: ReadonlySet<string>): Promise<void> {
    this.directories.set(path, ino);
    for (const name of await this.current.readdir(this.caller, ino)) {
      const child = except?.has(name) ? undefined : await this.current.lookup(this.caller, ino, name);
      if (child) await this.removeTree(vfs, childPath(path, name), child);
    }
  }

  /** Follows no link. */
  private async find(path: string): Promise<Attr | undefined> {
    if (path === '/') return this.current.getattr(this.caller, ROOT);
    const parent = await this.findDirectory(parentPath(path));
    return parent === undefined ? undefined : this.current.lookup(this.caller, parent, baseName(path));
  }

  private async findDirectory(path: string): Promise<Ino | undefined> {
    const attr = this.directories.has(path) ? undefined : await this.find(path);
    if (attr && isDirectory(attr)) this.directories.set(path, attr.ino);
    return this.directories.get(path);
  }

  private async entry(path: string): Promise<Entry> {
    const parent = await this.findDirectory(parentPath(path));
    if (parent === undefined) throw new FsError('ENOENT');
    return { parent, name: baseName(path) };
  }

  private makerOf({ uid, gid }: Attr): Caller {
    return { ...this.caller, uid, gid };
  }
}
