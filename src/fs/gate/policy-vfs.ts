import { childPath } from '../../base/paths.js';
import { isDirectory, isSymlink } from '../mode.js';
import type { Op } from '../policy/policy.js';
import type { Attempt, PolicyEvaluator } from '../policy/policy-evaluator.js';
import type { Store } from '../store/store.js';
import type { Entries } from '../store/tree/entries.js';
import type {
  Access,
  Attr,
  AttrChange,
  Caller,
  Created,
  Entry,
  Handle,
  Ino,
  Name,
  NewNode,
  RenameMode,
  Vfs,
  XattrMode,
} from '../vfs.js';
import { modeName } from './audit-vfs.js';
import { Forwarding } from './forwarding.js';
import { makerOf, needsRead, OwnOutput } from './own-output.js';

type Need = readonly [path: string, op: Op];

/** The rights that a file must not gain by a rename or a link. */
const CARRIED: readonly Op[] = ['read', 'write'];

/** Says which ops each call needs, on the paths that its inodes really have at that moment. */
export class PolicyVfs extends Forwarding {
  private readonly entries: Entries;

  constructor(
    inner: Vfs,
    private readonly evaluator: PolicyEvaluator,
    private readonly store: Store,
    private readonly onShortListing: (directory: string) => void,
  ) {
    super(inner);
    this.entries = store.tree.entries;
  }

  /** A hidden name is refused whether or not it exists. */
  override async lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    const attr = await this.inner.lookup(caller, parent, name);
    const path = await this.pathOf({ parent, name });
    if (this.evaluator.isGranted(path) || (this.evaluator.isOnTheWay(path) && (!attr || isDirectory(attr))))
      return attr;
    throw this.evaluator.denial({ op: 'lookup', path }, 'no op is granted here');
  }

  override async readdir(caller: Caller, ino: Ino): Promise<Name[]> {
    const names = await this.inner.readdir(caller, ino);
    const [path] = (await this.inner.paths(ino)) as [string];
    const { evaluator } = this;
    if (evaluator.verdict(path, 'list') === 'deny' && evaluator.isWriteOnlyOutput(path)) {
      const own = new OwnOutput(this.store, caller);
      const made = await own.namesIn(ino);
      // One that has made nothing here is refused, so that it doesn't take the directory for empty.
      const paths = made.length > 0 || (names.length === 0 && (await own.has(ino))) ? [path] : [];
      await this.asMakerOf(paths, async () => evaluator.require({ op: 'list', path }, [[path, 'list']]));
      if (made.length < names.length) (caller.onShortListing ?? this.onShortListing)(path);
      return made;
    }
    const onlyTheWay = evaluator.verdict(path, 'list') === 'deny' && evaluator.isOnTheWay(path);
    if (!onlyTheWay) evaluator.require({ op: 'list', path }, [[path, 'list']]);
    const shown: Name[] = [];
    for (const name of names) {
      const paused = this.store.rows.pacer?.pause();
      if (paused) await paused;
      const child = childPath(path, name);
      const isShown =
        (evaluator.isGranted(child) && !(onlyTheWay && evaluator.isSameArea(child, path))) ||
        (evaluator.isOnTheWay(child) && isDirectory(await this.inner.lookup(caller, ino, name)));
      if (isShown) shown.push(name);
    }
    return shown;
  }

  override async setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: Handle): Promise<Attr> {
    const { size, mode, uid, gid } = change;
    const op =
      size !== undefined ? 'truncate' : mode !== undefined ? 'chmod' : (uid ?? gid) !== undefined ? 'chown' : 'utimes';
    if (!(handle?.access.write && handle.ino === ino)) await this.requireOn(ino, { op }, ['write']);
    return this.inner.setattr(caller, ino, change, handle);
  }

  override async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    const op = isDirectory(node) ? 'mkdir' : isSymlink(node) ? 'symlink' : 'create';
    await this.requireAt({ parent, name }, op, ['create']);
    return this.inner.mknod(caller, parent, name, node);
  }

  /** The handle may read back what it writes. */
  override async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    await this.requireAt({ parent, name }, 'create', ['create', access.write ? 'write' : 'read']);
    return this.inner.create(caller, parent, name, mode, access);
  }

  override async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    await this.requireReplacing(caller, entry, false);
    return this.inner.draft(caller, entry, mode);
  }

  override async publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr> {
    await this.requireReplacing(caller, entry, true);
    return this.inner.publish(caller, handle, entry);
  }

  override async link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const [path, sources] = [await this.pathOf({ parent, name }), await this.pathsToCheck(ino)];
    const needs = sources.flatMap((source): Need[] => [
      ...this.carried(source, path),
      this.evaluator.isSameArea(source, path) ? [source, 'write'] : [source, 'read'],
    ]);
    this.evaluator.require({ op: 'link', path, detail: { target: sources[0] } }, [
      [path, 'create'],
      ...needs,
      ...(await this.twinNeeds(ino)),
    ]);
    return this.inner.link(caller, ino, parent, name);
  }

  override async unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const victim = this.evaluator.mindsTwins ? await this.inner.lookup(caller, parent, name) : undefined;
    const twins = await this.twinNeedsOf(victim);
    await this.asMakerOf(await this.ownTree(caller, { parent, name }), () =>
      this.requireAt({ parent, name }, 'delete', ['delete'], twins),
    );
    return this.inner.unlink(caller, parent, name);
  }

  override async rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    await this.asMakerOf(await this.ownTree(caller, { parent, name }), () =>
      this.requireAt({ parent, name }, 'delete', ['delete']),
    );
    return this.inner.rmdir(caller, parent, name);
  }

  override async rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    const [path, toPath] = [await this.pathOf(from), await this.pathOf(to)];
    const attempt = { op: 'rename', path, detail: { to: toPath } };
    this.refuseLayoutChange(attempt, path, toPath);
    const [source, target] = [
      await this.lookup(caller, from.parent, from.name),
      await this.inner.lookup(caller, to.parent, to.name),
    ];
    const needs: Need[] = [];
    // Not for an exchange, in which the other entry would be taken for its own at this path.
    const own = mode === 'exchange' || this.evaluator.isSameArea(path, toPath) ? [] : await this.ownTree(caller, from);
    await this.needsToMove(caller, source, path, toPath, needs);
    if (target && mode === 'exchange') await this.needsToMove(caller, target, toPath, path, needs);
    if (target && mode !== 'noreplace') needs.push([toPath, 'write'], ...(await this.twinNeedsOf(target)));
    if (target && mode === 'replace' && this.evaluator.verdict(toPath, 'delete') === 'ask')
      needs.push([toPath, 'delete']);
    await this.asMakerOf(own, async () => this.evaluator.require(attempt, needs));
    return this.inner.rename(caller, from, to, mode);
  }

  override async open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    const ops: Op[] = access.write || access.truncate ? ['write'] : [];
    if (await needsRead(this.store, ino, access)) ops.push('read');
    const attempt = { op: 'open', detail: { mode: modeName(access) } };
    if (access.write && this.evaluator.isChannel) await this.refuseOverhearing(caller, ino, attempt);
    const check = (): Promise<void> => this.requireOn(ino, attempt, ops);
    await (ops.includes('read') ? this.asMakerOf(await this.ownPaths(caller, ino), check) : check());
    return this.inner.open(caller, ino, access);
  }

  override async getxattr(caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined> {
    await this.asMakerOf(await this.ownPaths(caller, ino), () =>
      this.requireOn(ino, { op: 'getxattr', detail: { name } }, ['read']),
    );
    return this.inner.getxattr(caller, ino, name);
  }

  /** `ls` and `cp` list attributes unprompted, so an unreadable file shows none instead of failing. */
  override async listxattr(caller: Caller, ino: Ino): Promise<string[]> {
    const isReadable = await this.asMakerOf(await this.ownPaths(caller, ino), async () =>
      (await this.pathsToCheck(ino)).every((path) => this.evaluator.verdict(path, 'read') === 'allow'),
    );
    return isReadable ? this.inner.listxattr(caller, ino) : [];
  }

  override async setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    await this.requireOn(ino, { op: 'setxattr', detail: { name } }, ['write']);
    return this.inner.setxattr(caller, ino, name, value, mode);
  }

  override async removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    await this.requireOn(ino, { op: 'removexattr', detail: { name } }, ['write']);
    return this.inner.removexattr(caller, ino, name);
  }

  protected override pathOf(entry: Entry): Promise<string> {
    return this.entries.knownDirectoryPath(entry.parent) === undefined
      ? super.pathOf(entry)
      : this.entries.pathOf(entry);
  }

  private async asMakerOf<T>(paths: readonly string[], check: () => Promise<T>): Promise<T> {
    if (paths.length === 0) return check();
    this.evaluator.own = new Set(paths);
    try {
      return await check();
    } finally {
      this.evaluator.own = undefined;
    }
  }

  /** A file's paths, if the caller's process has made it in `output/`. */
  private async ownPaths(caller: Caller, ino: Ino): Promise<string[]> {
    const known = this.entries.knownPath(ino);
    if (!this.evaluator.isChannel || (known !== undefined && !this.evaluator.isWriteOnlyOutput(known))) return [];
    return (await new OwnOutput(this.store, caller).has(ino)) ? this.pathsToCheck(ino) : [];
  }

  /** The kernel shares a file's pages, so a process that has the file open would read what another writes. */
  private async refuseOverhearing(caller: Caller, ino: Ino, attempt: Omit<Attempt, 'path'>): Promise<void> {
    const { maker, isRead } = await this.store.outputMarks.of(ino);
    if (!isRead || maker === makerOf(this.store, caller) || !(await this.store.tree.inodes.holds.isOpen(ino))) return;
    const path = (await this.pathsToCheck(ino)).find((each) => this.evaluator.isWriteOnlyOutput(each));
    if (path)
      throw this.evaluator.denial({ ...attempt, path }, 'another process has it open, and could read the write');
  }

  private async ownTree(caller: Caller, entry: Entry): Promise<string[]> {
    const path = this.evaluator.isChannel ? await this.pathOf(entry) : undefined;
    const child =
      path && this.evaluator.isWriteOnlyOutput(path) && (await this.entries.child(entry.parent, entry.name));
    return child ? new OwnOutput(this.store, caller).wholeTree(child.ino, path) : [];
  }

  /** An unlinked file can be opened again through /proc, and is then checked at the path that it last had. */
  private async pathsToCheck(ino: Ino): Promise<string[]> {
    const paths = await this.inner.paths(ino);
    if (paths.length > 0) return paths;
    const former = await this.entries.orphanPath(ino);
    if (former === undefined) throw this.evaluator.denial({ op: 'open', path: '/' }, 'the file has no place');
    return [former];
  }

  private async requireOn(ino: Ino, attempt: Omit<Attempt, 'path'>, ops: readonly Op[]): Promise<void> {
    if (this.evaluator.allowsOutright(this.entries.knownPath(ino), ops)) return;
    const paths = await this.pathsToCheck(ino);
    const needs = paths.flatMap((path) => ops.map((op): Need => [path, op]));
    if (this.evaluator.mindsTwins) needs.push(...(await this.twinNeeds(ino)));
    this.evaluator.require({ ...attempt, path: paths[0] as string }, needs);
  }

  /**
   * Any use of a project's file needs `read` on its twins. That goes for changes too, which copy the contents up or
   * keep them for the diff.
   */
  private async twinNeeds(ino: Ino): Promise<Need[]> {
    return (await this.evaluator.limitedTwinsOf(ino)).map((twin): Need => [twin, 'read']);
  }

  private async twinNeedsOf(attr: Attr | undefined): Promise<Need[]> {
    return attr && attr.nlink > 1 ? this.twinNeeds(attr.ino) : [];
  }

  private async requireAt(entry: Entry, op: string, ops: readonly Op[], more: readonly Need[] = []): Promise<void> {
    const path = await this.pathOf(entry);
    if (op === 'delete') this.refuseLayoutChange({ op, path }, path);
    if (more.length === 0 && this.evaluator.allowsOutright(path, ops)) return;
    this.evaluator.require({ op, path }, [...ops.map((needed): Need => [path, needed]), ...more]);
  }

  /** For a draft. The owner is asked only when it is published, which is when the file would change. */
  private async requireReplacing(caller: Caller, entry: Entry, mayAsk: boolean): Promise<void> {
    const path = await this.pathOf(entry);
    const exists = await this.inner.lookup(caller, entry.parent, entry.name);
    const ops: Op[] = exists ? ['write'] : ['create', 'write'];
    const needs = [...ops.map((op): Need => [path, op]), ...(await this.twinNeedsOf(exists))].filter(
      (need) => mayAsk || this.evaluator.verdict(...need) === 'deny',
    );
    this.evaluator.require({ op: exists ? 'write' : 'create', path }, needs);
  }

  private refuseLayoutChange(attempt: Attempt, ...paths: string[]): void {
    if (paths.some((path) => this.evaluator.isChannelLayout(path)))
      throw this.evaluator.denial(attempt, "it is part of the channel's layout");
  }

  private carried(from: string, to: string, ops = CARRIED): Need[] {
    return ops
      .filter((op) => this.evaluator.verdict(to, op) !== 'deny')
      .flatMap((op): Need[] =>
        this.evaluator.verdict(from, op) === this.evaluator.verdict(to, op) ? [] : [[from, op]],
      );
  }

  /** Adds to `needs` the rights that a move takes, for the entry and all below it, hidden names included. */
  private async needsToMove(
    caller: Caller,
    attr: Attr | undefined,
    from: string,
    to: string,
    needs: Need[],
  ): Promise<void> {
    const own: Need[] = [];
    if (this.evaluator.isSameArea(from, to)) own.push([from, 'write'], [from, 'create'], [to, 'write'], [to, 'create']);
    else own.push([from, 'read'], [from, 'delete'], [to, 'create']);
    // Without `delete` here, a file that may not be deleted could be moved to a path where it may.
    own.push(...this.carried(from, to, [...CARRIED, 'delete']), ...(await this.twinNeedsOf(attr)));
    // Sifted here, where the walk can pause, so that a large tree leaves little for the check at its end.
    needs.push(...own.filter((need) => this.evaluator.verdict(...need) !== 'allow'));
    await this.store.rows.pacer?.pause();
    if (!attr || !isDirectory(attr)) return;
    const { evaluator } = this;
    if (!evaluator.variesBelow(from) && !evaluator.variesBelow(to) && !evaluator.mayHaveTwinsBelow(from)) return;
    for (const name of await this.inner.readdir(caller, attr.ino)) {
      const child = await this.inner.lookup(caller, attr.ino, name);
      await this.needsToMove(caller, child, childPath(from, name), childPath(to, name), needs);
    }
  }
}
