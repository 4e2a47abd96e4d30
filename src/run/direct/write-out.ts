import { chmodSync, lchownSync, linkSync, lstatSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { ancestorsOf, isWithin, OUTSIDE, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFIFO, S_IFSOCK, typeOf } from '../../fs/mode.js';
import { type Project, STAGING_NAME, toAttr } from '../../fs/overlay/project.js';
import { PathOps } from '../../fs/paths/path-ops.js';
import { CHANNEL, META_FILE } from '../../fs/policy/policy.js';
import { XATTRS } from '../../fs/store/tables.js';
import { type Attr, type Ino, ROOT } from '../../fs/vfs.js';
import { hostPath } from '../../platform/host-path.js';
import { makeNode, setTimes, writeXattr } from '../../platform/linux/file-calls.js';
import { syncFilesystem } from '../../platform/linux/syncfs.js';
import { inBatches } from '../../platform/read-ahead.js';
import { writeNewFile } from '../../workspace/host-files.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { storedBelow, storedBytes, storedContent } from '../../workspace/stored-files.js';
import { escapeXattr, WHITEOUT_MODE } from './overlay-format.js';
import { type RunDirectory, stampOf, type Written } from './run-directory.js';

export const READ_ONLY_AREAS = [CHANNEL.input, CHANNEL.meta];

/** Nothing can be made beside a channel's own directories. */
const CHANNEL_ROOT_MODE = 0o555;
/** Small files are read many to a transaction. A larger one goes piece by piece, and keeps its holes. */
const SMALL_BYTES = 2 ** 16;
const BATCH = { items: 1024, bytes: 16 * 2 ** 20 };
const IS_ROOT = process.geteuid?.() === 0;

export type Owner = Pick<Attr, 'uid' | 'gid'>;

interface Stored {
  readonly entries: Map<string, Attr>;
  readonly xattrs: Map<Ino, [name: string, value: Uint8Array][]>;
  readonly deleted: string[];
}

/**
 * Writes what the workspace holds into the run's tree. It goes into the overlay's upper directory, not a layer below
 * it, since only there can its directories be renamed and its hard links be written.
 */
export class WriteOut {
  private readonly written = new Map<string, Written>();
  private readonly directories = new Map<string, Attr>();
  private readonly others = new Set<string>();
  private readonly firstNames = new Map<Ino, string>();

  /** `agent` owns the files of a channel. */
  constructor(
    private readonly local: LocalWorkspace,
    private readonly directory: RunDirectory,
    private readonly agent: Owner | undefined,
  ) {}

  /** `hidden` are real paths that the command must not find in the project. */
  async run(hidden: readonly string[]): Promise<Map<string, Written>> {
    const { entries, xattrs, deleted } = await this.readStored();
    const items = Array.from(entries, ([path, attr]) => ({ path, attr, size: attr.size }));
    for (const batch of inBatches(items, BATCH)) {
      const contents = await this.readSmallFiles(batch.map(({ attr }) => attr));
      for (const { path, attr } of batch)
        await this.write(path, attr, xattrs.get(attr.ino) ?? [], contents.get(attr.ino));
    }
    const project = this.local.layers?.project;
    if (project) {
      const inside = hidden.filter((path) => path.startsWith(`${project.root}/`));
      const paths = [...deleted, `/${STAGING_NAME}`, ...inside.map((path) => path.slice(project.root.length))];
      if (project.outsideGit !== undefined) this.mirrorDirectories(project, [OUTSIDE, OUTSIDE_GIT]);
      for (const path of paths.sort()) this.whiteOut(project, path);
    }
    for (const path of this.others) this.note(path);
    // Children first, since a directory's mode may shut us out.
    for (const [path, attr] of [...this.directories].reverse()) {
      const isChannelRoot = path === '/' && this.local.isChannel;
      if (isChannelRoot) chmodSync(this.directory.tree, CHANNEL_ROOT_MODE);
      else this.setAttributes(path, attr);
      this.note(path);
    }
    // After a power cut, a file that never reached the disk would pass for one that the command emptied or deleted.
    if (entries.size > 1 || deleted.length > 0) syncFilesystem(this.directory.path);
    return this.written;
  }

  private readStored(): Promise<Stored> {
    const { store, layers, owner } = this.local;
    return this.local.read(async () => {
      const entries = new Map([['/', await store.tree.getattr(owner, ROOT)], ...(await storedBelow(store, '/'))]);
      const xattrs: Stored['xattrs'] = new Map();
      // Few inodes have any, so this spares most a query.
      for await (const { ino } of store.rows.walk(XATTRS)) xattrs.set(ino, []);
      for (const [ino, found] of xattrs) {
        for (const name of await store.tree.listxattr(owner, ino))
          found.push([name, (await store.tree.getxattr(owner, ino, name)) as Uint8Array]);
      }
      return { entries, xattrs, deleted: (await layers?.originals.deletedBelow('/')) ?? [] };
    });
  }

  private readSmallFiles(attrs: readonly Attr[]): Promise<Map<Ino, Buffer>> {
    return this.local.read(async () => {
      const contents = new Map<Ino, Buffer>();
      for (const attr of attrs) {
        if (isFile(attr) && attr.size <= SMALL_BYTES) contents.set(attr.ino, await storedBytes(this.local.store, attr));
      }
      return contents;
    });
  }

  private async write(
    path: string,
    attr: Attr,
    xattrs: readonly [string, Uint8Array][],
    contents?: Buffer,
  ): Promise<void> {
    const { store, isChannel } = this.local;
    const file = this.directory.locate(path);
    // A second name would make a read-only file writable.
    const mayShare = attr.nlink > 1 && !(isChannel && READ_ONLY_AREAS.some((area) => isWithin(path, area)));
    const firstName = mayShare ? this.firstNames.get(attr.ino) : undefined;
    if (isDirectory(attr)) {
      if (path !== '/') mkdirSync(file, 0o700);
      this.directories.set(path, attr);
    } else if (firstName !== undefined) {
      linkSync(this.directory.locate(firstName), file);
      this.others.add(path);
      return;
    } else if (isFile(attr)) {
      const whole = isChannel && path === META_FILE ? await this.describeChannel() : contents;
      if (whole) writeFileSync(file, whole, { flag: 'wx', mode: 0o600 });
      else await writeNewFile(file, storedContent(this.local, path, attr));
    } else if (isSymlink(attr)) {
      symlinkSync(hostPath(await this.local.read(() => store.tree.readlink(this.local.owner, attr.ino))), file);
    } else if (typeOf(attr) === S_IFIFO || typeOf(attr) === S_IFSOCK) {
      makeNode(file, typeOf(attr));
    } else {
      // Devices are never made.
      return;
    }
    for (const [name, value] of xattrs) writeXattr(file, isChannel ? name : escapeXattr(name), value);
    if (isDirectory(attr)) return;
    if (mayShare) this.firstNames.set(attr.ino, path);
    this.setAttributes(path, attr);
    this.others.add(path);
  }

  private describeChannel(): Promise<Uint8Array> {
    const { owner } = this.local;
    return this.local
      .volume({})
      .transact(owner, 'read', (vfs) => new PathOps(vfs, owner).readFile(META_FILE, Buffer.allocUnsafe));
  }

  /** Only where the project has the directory: anywhere else, the kernel would list the whiteout itself. */
  private whiteOut(project: Project, path: string): void {
    const above = [...ancestorsOf(path)].reverse();
    if (this.directories.has(path) || [...above, path].some((each) => this.others.has(each))) return;
    if (!isDirectory(project.stat(parentPath(path)))) return;
    if (!this.mirrorDirectories(project, above)) return;
    makeNode(this.directory.locate(path), WHITEOUT_MODE);
    this.others.add(path);
  }

  /** Makes those that the tree lacks, as the project has them. Says whether it has them all. */
  private mirrorDirectories(project: Project, paths: readonly string[]): boolean {
    for (const missing of paths.filter((each) => !this.directories.has(each))) {
      const stat = project.stat(missing);
      if (!stat) return false;
      mkdirSync(this.directory.locate(missing), 0o700);
      this.directories.set(missing, toAttr(0, stat));
    }
    return true;
  }

  private setAttributes(path: string, attr: Attr): void {
    const file = this.directory.locate(path);
    const { uid, gid } = this.agent ?? attr;
    if (IS_ROOT) lchownSync(file, uid, gid);
    if (!isSymlink(attr)) chmodSync(file, attr.mode & PERMISSIONS);
    setTimes(file, attr);
  }

  private note(path: string): void {
    const stat = lstatSync(this.directory.locate(path), { bigint: true });
    this.written.set(path, [typeOf({ mode: Number(stat.mode) }), stampOf(stat)]);
  }
}
