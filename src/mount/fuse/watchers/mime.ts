import { randomBytes } from 'node:crypto';
import { FsError } from '../../../base/errors.js';
import { isDirectory, isFile, S_IFDIR, S_IFREG } from '../../../fs/mode.js';
import { blankAttr } from '../../../fs/store/tree/inodes.js';
import { type Attr, type Ino, ROOT } from '../../../fs/vfs.js';
import { FOPEN_KEEP_CACHE, FOPEN_NOFLUSH, Opcode } from '../protocol.js';
import type { Handler, Session } from '../session.js';
import type { Reply, Request } from '../wire.js';
import type { News } from './comparison.js';
import { MimeProcess } from './mime-process.js';

/** Between the numbers of stored inodes and those of the project's. */
const FIRST_PHANTOM_INO = 2 ** 51;
/** No real handle has this number, so its RELEASE does nothing. */
const NO_HANDLE = 0;
const LISTING_OPCODES: readonly number[] = [Opcode.OPENDIR, Opcode.READDIR, Opcode.READDIRPLUS];

/**
 * The kernel raises inotify events only for system calls, never at a server's word. So a process makes the call that
 * would have caused a change, and is told here that it worked. Its requests only read the
 * volume, so they change nothing and leave nothing in the log.
 */
export class Mime {
  private readonly password = randomBytes(16).toString('hex');
  private readonly process: MimeProcess;
  private listed: Ino | undefined;
  private news: News | undefined;
  /** The kernel has been given the entry as it was before the news. */
  private isStaged = false;
  /** The latest inode that the kernel was given and the volume may not have. */
  private prop: Attr | undefined;
  private nextPhantom = FIRST_PHANTOM_INO;

  constructor(
    private readonly session: Session,
    mountpoint: string,
  ) {
    this.process = new MimeProcess(mountpoint, this.password);
  }

  isActor(request: Request): boolean {
    return request.pid === this.process.pid;
  }

  /** These requests are the only ones that the usual handlers get. */
  isListing({ node, opcode }: Request): boolean {
    return node === this.listed && LISTING_OPCODES.includes(opcode);
  }

  /** Has the kernel list a directory, and so learn its entries. */
  async list(ino: Ino, path: string): Promise<void> {
    this.listed = ino;
    await this.process.list(path);
    this.listed = undefined;
  }

  async perform(news: News): Promise<void> {
    [this.news, this.isStaged] = [news, false];
    await this.process.act(news);
    this.news = undefined;
    // The kernel has counted a link less, though the file may live on under another name.
    if (news.kind === 'removed') this.session.cache.expireAttributes(news.attr.ino);
  }

  stop(): void {
    this.process.stop();
  }

  readonly answer: Handler = async (session, request, reply) => {
    const { node } = request;
    switch (request.opcode) {
      case Opcode.LOOKUP:
        return this.lookUp(request, reply);
      case Opcode.GETATTR:
      case Opcode.SETATTR:
        return session.replyAttr(reply, (await this.attrOf(request, node)) ?? this.propAt(node));
      case Opcode.OPEN:
        return replyOpen(reply);
      case Opcode.MKDIR:
        return this.make(request, reply, request.name(8), isDirectory);
      case Opcode.CREATE:
        await this.make(request, reply, request.name(16), isFile);
        return replyOpen(reply);
      case Opcode.UNLINK:
      case Opcode.RMDIR:
        // Otherwise the kernel has a real entry in mind.
        return this.isStaged && this.newsAt(request, request.name(0))?.kind === 'removed' ? undefined : fail('EBUSY');
      case Opcode.GETXATTR:
        return fail('ENODATA');
      default:
        return fail('EPERM');
    }
  };

  private async lookUp(request: Request, reply: Reply): Promise<void> {
    const { session } = this;
    const name = request.name(0);
    if (request.node === ROOT && name === this.password) return this.replyBriefly(reply, this.phantom(S_IFREG));
    const [news, attr] = [this.newsAt(request, name), await this.find(request, name)];
    if (news?.kind === 'removed' && attr?.ino !== news.attr.ino) {
      const former = await this.formerSelf(request, news.attr);
      if (former.ino === news.attr.ino) session.cache.remember(request.node, name, former);
      this.isStaged = true;
      return this.replyBriefly(reply, former);
    }
    // Denying a directory that is in use would end the mounts below it, and break getcwd(3) there.
    const canDeny = attr && (isFile(attr) || (isDirectory(attr) && !session.cache.holds(attr.ino)));
    if (!attr || (news?.kind === 'made' && canDeny)) return fail('ENOENT');
    session.replyEntry(reply, request.node, name, attr);
  }

  private async make(request: Request, reply: Reply, name: string, isOfType: (attr: Attr) => boolean): Promise<void> {
    const attr = await this.find(request, name);
    if (!attr || !isOfType(attr) || this.newsAt(request, name)?.kind !== 'made') return fail('EPERM');
    this.session.replyEntry(reply, request.node, name, attr);
  }

  /**
   * A file is removed as itself, for those who watch it and not its directory. A directory never is: the kernel would
   * refuse new entries in it for good, and an undo can bring it back.
   */
  private async formerSelf(request: Request, last: Attr): Promise<Attr> {
    if (isDirectory(last)) return this.phantom(S_IFDIR);
    if (!isFile(last) || !this.session.cache.holds(last.ino)) return this.phantom(S_IFREG);
    const now = await this.attrOf(request, last.ino);
    return { ...(now ?? last), nlink: 1 };
  }

  private phantom(type: number): Attr {
    const [uid, gid] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
    return blankAttr({ ino: this.nextPhantom++, mode: type | 0o700, nlink: 1, uid, gid, size: 0, rdev: 0 });
  }

  /** The kernel caches none of it, so other processes never see it. */
  private replyBriefly(reply: Reply, attr: Attr): void {
    const { show, uid, gid } = this.session.options;
    this.prop = attr;
    reply.entryHead(attr.ino, 0).attr(show?.(attr) ?? attr, uid, gid);
  }

  private propAt(ino: Ino): Attr {
    return this.prop?.ino === ino ? this.prop : fail('ESTALE');
  }

  private newsAt({ node }: Request, name: string): News | undefined {
    return this.news?.parent === node && this.news.name === name ? this.news : undefined;
  }

  private async find(request: Request, name: string): Promise<Attr | undefined> {
    // Caught inside, or the gate would log a refusal.
    const found = await this.session.read(request, (vfs, caller) =>
      vfs.lookup(caller, request.node, name).catch(() => null),
    );
    return found === null ? fail('EACCES') : found;
  }

  private attrOf(request: Request, ino: Ino): Promise<Attr | undefined> {
    return this.session.read(request, (vfs, caller) => vfs.getattr(caller, ino).catch(() => undefined));
  }
}

function replyOpen(reply: Reply): void {
  reply
    .u64(NO_HANDLE)
    .u32(FOPEN_KEEP_CACHE | FOPEN_NOFLUSH)
    .u32(0);
}

function fail(code: ConstructorParameters<typeof FsError>[0]): never {
  throw new FsError(code);
}
