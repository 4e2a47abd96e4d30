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

/** A piece of work that fits in a transaction. `bytes` is about how much it stores. */
export interface Step {
  readonly path: string;
  readonly bytes: number;
  run(vfs: Vfs): Promise<void>;
}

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
    else yield { path, bytes: 0, run: (vfs) => this.putNode(vfs, found) };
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

  /** Each step reads the file when it runs, so that many can wait in little memory. */
  private *putFile(found: Found): Generator<Step> {
    const { path, attr } = found;
    let handle: Handle | undefined;
    let isDraft = false;
    let end = 0;
    const begin = async (vfs: Vfs): Promise<void> => {
      ({ handle, isDraft = false } = await this.openIfDifferent(vfs, found));
      this.unfinished = handle;
    };
    const copy = async (vfs: Vfs, offset: number): Promise<void> => {
      if (!handle) return;
      const piece = this.reader.pieceAt(found, offset);
      if (piece.length === PIECE_BYTES && isHole(piece)) return;
      await vfs.write(handle, offset, piece);
      end = offset + piece.length;
    };
    const finish = async (vfs: Vfs): Promise<void> => {
      if (!handle) return;
      if (end < attr.size) await vfs.setattr(this.caller, handle.ino, { size: attr.size }, handle);
      if (isDraft) {
        const [draft, entry] = [handle, await this.entry(path)];
        await this.edits.displace(path, () => vfs.publish(this.caller, draft, entry));
      }
      await vfs.release(handle);
      this.unfinished = undefined;
      await this.setAttributes(vfs, found, await this.current.getattr(this.caller, handle.ino));
    };
    if (attr.size <= PIECE_BYTES) {
      const run = async (vfs: Vfs): Promise<void> => {
        await begin(vfs);
        if (attr.size > 0) await copy(vfs, 0);
        await finish(vfs);
      };
      yield { path, bytes: attr.size, run };
      return;
    }
    yield { path, bytes: 0, run: begin };
    for (const offset of this.reader.dataOffsets(found))
      yield { path, bytes: PIECE_BYTES, run: (vfs) => copy(vfs, offset) };
    yield { path, bytes: 0, run: finish };
  }

  /** Resolves to an empty file to fill, unless the workspace has these very contents. */
  private async openIfDifferent(vfs: Vfs, found: Found): Promise<{ handle?: Handle; isDraft?: boolean }> {
    const { path, attr } = found;
    const entry = await this.entry(path);
    const existing = await this.current.lookup(this.caller, entry.parent, entry.name);
    const old = isFile(existing) ? existing : undefined;
    if (old && isGitIndex(path) && (await this.isOnlyRefreshed(path, old))) return {};
    if (existing && !old) await this.removeTree(vfs, path, existing);
    // Its other names may now be other files. Those that aren't are linked to it again afterwards.
    const isShared = old !== undefined && old.nlink > 1 && (await this.local.store.isStored(old.ino));
    if (old && !isShared && (await this.hasSameContents(found, old))) {
      await this.noteKeptMode(found, old);
      await this.setAttributes(vfs, found, old);
      return {};
    }
    // A file that spans transactions gets its name only when it is whole.
    if (isShared || attr.size > PIECE_BYTES)
      return { handle: await vfs.draft(this.makerOf(attr), entry, attr.mode), isDraft: true };
    if (!old) return vfs.create(this.makerOf(attr), entry.parent, entry.name, attr.mode, WRITE);
    return {
      handle: await this.edits.displace(path, () => vfs.open(this.caller, old.ino, { ...WRITE, truncate: true })),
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
    const [atime, mtime] = [
      { sec: attr.atime, nsec: attr.atimeNsec },
      { sec: attr.mtime, nsec: attr.mtimeNsec },
    ];
    await vfs.setattr(this.caller, ino, { atime, mtime });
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
