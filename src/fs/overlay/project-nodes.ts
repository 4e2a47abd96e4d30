import { hashName } from '../../base/names.js';
import { isDirectory, typeOf } from '../mode.js';
import { FIRST_PROJECT_INO } from '../store/tables.js';
import type { Inodes } from '../store/tree/inodes.js';
import type { Ino } from '../vfs.js';
import { isPartialCopy } from './file-copy.js';
import { type HostFile, type HostStat, type Project, shortIno } from './project.js';

/** An entry of the project that the workspace has not changed. It never moves: a rename copies it up. */
export interface ProjectNode {
  readonly ino: Ino;
  readonly path: string;
  readonly type: number;
  /** Zero for a directory, which stays the same node when the host replaces it. */
  readonly hostIno: bigint;
  /** The stamp that the file had when it was last opened, and so of the pages that the kernel may have cached. */
  stamp: string;
  /** The open file, which all handles on this node share. */
  file: HostFile | undefined;
  handles: number;
  /** Its latest stat that names a pin, if it has been opened or asked about. */
  pinned: HostStat | undefined;
}

const TWO_32 = 2 ** 32;

const identityOf = (stat: HostStat): bigint => (isDirectory(stat) ? 0n : shortIno(stat.raw.ino));

export const isSameNode = (node: ProjectNode, stat: HostStat): boolean =>
  node.type === typeOf(stat) && node.hostIno === identityOf(stat);

/** A pinned file that is open keeps its contents through an update, so its newer version is another node. */
export const isOutdatedCopy = ({ file }: ProjectNode, stat: HostStat): boolean =>
  file !== undefined && file.fd === undefined && file.stat().stamp !== stat.stamp;

/**
 * Numbers the project's entries by a hash of path and host inode. A copy-up stores the inode under that very
 * number, so it survives copy-up and restart with no table of its own, and the host's hard links stay apart.
 */
export class ProjectNodes {
  private readonly byIno = new Map<Ino, ProjectNode>();
  private readonly byPath = new Map<string, ProjectNode>();

  constructor(private readonly inodes: Inodes) {}

  get(ino: Ino): ProjectNode | undefined {
    return this.byIno.get(ino);
  }

  inoAt(path: string): Ino | undefined {
    return this.byPath.get(path)?.ino;
  }

  async at(path: string, stat: HostStat): Promise<ProjectNode> {
    const hostIno = identityOf(stat);
    const hash = hashName(path, Number(hostIno) + typeOf(stat));
    // git's index keeps an inode number's low 32 bits. Unless they match the host's, git reads every file again.
    const first = hostIno === 0n ? hash : hash - (hash % TWO_32) + Number(hostIno);
    for (let ino = FIRST_PROJECT_INO + first; ; ino += TWO_32) {
      // The number is taken if the entry that had it was copied up and lives on under another name.
      const stored = await this.inodes.find(ino);
      if (stored && !isPartialCopy(stored)) continue;
      let node = this.byIno.get(ino);
      if (node && (node.path !== path || !isSameNode(node, stat) || isOutdatedCopy(node, stat))) continue;
      node ??= {
        ino,
        path,
        type: typeOf(stat),
        hostIno,
        stamp: stat.stamp,
        file: undefined,
        handles: 0,
        pinned: undefined,
      };
      this.byIno.set(ino, node);
      this.byPath.set(path, node);
      return node;
    }
  }

  /** Each call needs a `closeFile`. */
  openFile(node: ProjectNode, project: Project, stat?: HostStat): HostFile {
    node.file ??= project.open(node.path, node.hostIno, stat).file;
    node.handles++;
    return node.file;
  }

  closeFile(node: ProjectNode): void {
    if (node.handles === 0 || --node.handles > 0) return;
    node.file?.close();
    node.file = undefined;
  }

  forget(ino: Ino): void {
    const node = this.byIno.get(ino);
    if (!node || node.handles > 0) return;
    this.byIno.delete(ino);
    if (this.byPath.get(node.path) === node) this.byPath.delete(node.path);
  }

  closeAll(): void {
    for (const node of this.byIno.values()) node.file?.close();
    this.byIno.clear();
    this.byPath.clear();
  }
}
