import { encodeName, isPossibleName } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import { isDirectory, isPossibleMode, S_IFDIR, S_IFLNK, S_IFREG } from '../../fs/mode.js';
import { CHUNKS, DENTRIES, type Dentry, HOLDS, INODES, ORPHANS, SYMLINKS } from '../../fs/store/tables.js';
import { blankAttr } from '../../fs/store/tree/inodes.js';
import { type Attr, type Entry, type Ino, ROOT } from '../../fs/vfs.js';
import type { Inspection } from './inspection.js';

const LOST_AND_FOUND = 'lost+found';
const MAX_SHOWN_DEPTH = 64;

/** What the other checks need to know of an inode. */
export interface Node extends Pick<Attr, 'ino' | 'mode'> {
  size: number;
  /** The size was worked out from what is left. */
  isGuessed: boolean;
  nlink: number;
  entry: Entry | undefined;
  names: number;
  subdirectories: number;
  isReached: boolean;
}

/** Checks that the names and inodes form one tree, with the right link counts. */
export class TreeCheck {
  readonly nodes = new Map<Ino, Node>();
  private readonly parents = new Set<Ino>();
  private lostAndFound: Node | undefined;

  constructor(private readonly inspection: Inspection) {}

  async run(): Promise<void> {
    for await (const attr of this.inspection.rowsOf(INODES)) {
      const { ino } = attr;
      if (isPossibleMode(attr.mode)) this.add(attr);
      else if (!(await this.remakeFromRemains(ino, this.pathOf(ino))))
        await this.remake(ino, this.pathOf(ino), S_IFREG);
    }
    if (!isDirectory(this.nodes.get(ROOT))) await this.remake(ROOT, '/', S_IFDIR);
    (this.nodes.get(ROOT) as Node).isReached = true;
    for await (const dentry of this.inspection.rowsOf(DENTRIES)) await this.checkName(dentry);
    const held = new Set<Ino>();
    for await (const { ino } of this.inspection.rowsOf(HOLDS)) held.add(ino);
    for (const node of this.nodes.values()) {
      if (node.names > 0 || node.nlink > 0) await this.checkReached(node);
      else if (!held.has(node.ino) && node.ino !== ROOT)
        await this.dropLeaked(node, 'was deleted, but is still stored');
    }
    for (const node of this.nodes.values()) await this.checkLinks(node);
  }

  /** Makes a file of chunks whose inode and name are both lost. */
  async adopt(ino: Ino): Promise<void> {
    await this.rescue((await this.remakeFromRemains(ino, this.pathOf(ino))) as Node);
    await this.checkLinks(this.nodes.get(ROOT) as Node);
  }

  pathOf(ino: Ino, depth = 0): string {
    const entry = depth < MAX_SHOWN_DEPTH ? this.nodes.get(ino)?.entry : undefined;
    if (ino === ROOT) return '/';
    return entry ? childPath(this.pathOf(entry.parent, depth + 1), entry.name) : `inode ${ino}`;
  }

  private add({ ino, mode, nlink, size }: Attr, isGuessed = false): Node {
    const node = { ino, mode, nlink, size, isGuessed, entry: undefined, names: 0, subdirectories: 0, isReached: false };
    this.nodes.set(ino, node);
    return node;
  }

  private async checkName({ parent, name, ino }: Dentry): Promise<void> {
    const { inspection } = this;
    const { rows } = inspection.store;
    const directory = this.nodes.get(parent) ?? (await this.remake(parent, this.pathOf(parent), S_IFDIR));
    const path = (): string => childPath(this.pathOf(parent), name);
    const node = this.nodes.get(ino) ?? (await this.remakeFromRemains(ino, path()));
    const fault = !node
      ? 'names a file that is gone'
      : !isDirectory(directory)
        ? 'lies in something that is no directory'
        : !isPossibleName(name)
          ? 'has a name that no file can have'
          : (ino === ROOT || (isDirectory(node) && node.names > 0)) && 'is a second name of a directory';
    if (fault)
      await inspection.report('tree', path(), fault, ['remove the name', () => rows.delete(DENTRIES, parent, name)]);
    else this.name(node as Node, directory, name);
  }

  private name(node: Node, directory: Node, name: string): void {
    node.entry ??= { parent: directory.ino, name };
    node.names++;
    this.parents.add(directory.ino);
    if (isDirectory(node)) directory.subdirectories++;
  }

  /** Its entries, target or chunks say what an inode was. */
  private async remakeFromRemains(ino: Ino, path: string): Promise<Node | undefined> {
    const { rows } = this.inspection.store;
    if ((await rows.scan(DENTRIES, { equal: [ino], limit: 1 })).length > 0) return this.remake(ino, path, S_IFDIR);
    const link = await rows.get(SYMLINKS, ino);
    if (link) return this.remake(ino, path, S_IFLNK, encodeName(link.target).length);
    const [last] = await rows.scan(CHUNKS, { equal: [ino], descending: true, limit: 1 });
    return last && this.remake(ino, path, S_IFREG, last.index * this.inspection.chunkSize + last.data.length);
  }

  private async remake(ino: Ino, path: string, type: number, size = 0): Promise<Node> {
    const attr = await this.newAttr(ino, type, size);
    await this.inspection.report('tree', path, 'has lost its mode, owner and times', [
      'give it new ones',
      () => this.inspection.store.rows.put(INODES, attr),
    ]);
    return this.add(attr, true);
  }

  private async newAttr(ino: Ino, type: number, size = 0): Promise<Attr> {
    const [{ uid, gid } = { uid: 0, gid: 0 }] = await this.inspection.store.rows.scan(INODES, { limit: 1 });
    return blankAttr({ ino, mode: type | (type === S_IFREG ? 0o644 : 0o755), nlink: 1, uid, gid, size, rdev: 0 });
  }

  /** Climbs to the root, or to the top of a lost branch, or round a ring of directories. */
  private async checkReached(start: Node): Promise<void> {
    const climbed = new Set<Node>();
    let top = start;
    while (!top.isReached && !climbed.has(top)) {
      climbed.add(top);
      if (top.entry) top = this.nodes.get(top.entry.parent) as Node;
    }
    // AgentFS leaves these behind when it removes a directory.
    if (!top.isReached && isDirectory(top) && !this.parents.has(top.ino))
      return this.dropLeaked(top, 'is an empty directory without a name');
    if (!top.isReached) await this.rescue(top);
    for (const node of climbed) node.isReached = true;
  }

  private async rescue(node: Node): Promise<void> {
    const { rows } = this.inspection.store;
    const { ino, entry } = node;
    const home = await this.findLostAndFound();
    const name = String(ino);
    await this.inspection.report('tree', `inode ${ino}`, "can't be reached from the root", [
      `name it ${childPath(this.pathOf(home.ino), name)}`,
      async () => {
        if (entry) await rows.delete(DENTRIES, entry.parent, entry.name);
        await rows.put(DENTRIES, { parent: home.ino, name, ino });
      },
    ]);
    if (entry) (this.nodes.get(entry.parent) as Node).subdirectories--;
    Object.assign(node, { entry: undefined, names: 0 });
    this.name(node, home, name);
  }

  /** Always a new one, so that no name in it is taken. */
  private async findLostAndFound(): Promise<Node> {
    if (this.lostAndFound) return this.lostAndFound;
    const { rows, tree } = this.inspection.store;
    let name = LOST_AND_FOUND;
    for (let n = 2; await rows.get(DENTRIES, ROOT, name); n++) name = `${LOST_AND_FOUND}-${n}`;
    let ino = await tree.inodes.allocate();
    while (this.nodes.has(ino)) ino = await tree.inodes.allocate();
    const attr = await this.newAttr(ino, S_IFDIR);
    if (this.inspection.mends) {
      await rows.put(INODES, attr);
      await rows.put(DENTRIES, { parent: ROOT, name, ino });
    }
    this.lostAndFound = Object.assign(this.add(attr), { isReached: true });
    this.name(this.lostAndFound, this.nodes.get(ROOT) as Node, name);
    return this.lostAndFound;
  }

  private async dropLeaked({ ino }: Node, what: string): Promise<void> {
    const { rows, tree } = this.inspection.store;
    await this.inspection.reportHarmless('tree', `inode ${ino}`, what, [
      'remove it',
      async () => {
        await rows.delete(ORPHANS, ino);
        await tree.inodes.destroy(await tree.inodes.get(ino));
      },
    ]);
    if (this.inspection.mends) this.nodes.delete(ino);
    else (this.nodes.get(ino) as Node).nlink = 0;
  }

  private async checkLinks(node: Node): Promise<void> {
    const { ino, nlink } = node;
    const isCountedDirectory = isDirectory(node) && node.isReached && nlink !== 1;
    const right = isCountedDirectory ? 2 + node.subdirectories : Math.max(node.names, Number(ino === ROOT));
    if (nlink === right) return;
    const { inodes } = this.inspection.store.tree;
    // With too low a count, removing one name would take the file from the others.
    const report = nlink < node.names ? 'report' : 'reportHarmless';
    await this.inspection[report]('links', this.pathOf(ino), `has a link count of ${nlink}, not ${right}`, [
      'correct it',
      async () => {
        const old = await inodes.get(ino);
        inodes.update(old, { ...old, nlink: right });
      },
    ]);
    node.nlink = right;
  }
}
