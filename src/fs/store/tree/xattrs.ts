import { FsError } from '../../../base/errors.js';
import { encodeName } from '../../../base/names.js';
import type { Ino, XattrMode } from '../../vfs.js';
import { XATTRS } from '../tables.js';
import type { Rows } from '../transactions/rows.js';

/** Names and values together, for one inode. Linux can list no more than this. */
const MAX_XATTR_BYTES = 65_536;

/** The other namespaces would grant privileges or promise checks that nothing here makes. */
export const isUserXattr = (name: string): boolean => name.startsWith('user.');

/** Set on a file that may have lost bytes, by a repair or after a power cut. */
export const DAMAGED_MARK = 'user.sluice.damaged';

export const OUTPUT_MARK = 'sluice.output';

type Xattr = NonNullable<typeof XATTRS.row>;

const sizeOf = (xattrs: readonly Xattr[]): number =>
  xattrs.reduce((sum, { name, value }) => sum + encodeName(name).length + 1 + value.length, 0);

export class Xattrs {
  /** Most workspaces have none, which spares every unlink a query. */
  private anyExist: boolean | undefined;

  constructor(private readonly rows: Rows) {
    rows.onReset(() => {
      this.anyExist = undefined;
    });
  }

  get mayExist(): boolean {
    return this.anyExist !== false;
  }

  /** Spares a new inode its queries. */
  declareNone(ino: Ino): void {
    if (this.anyExist) this.rows.declareComplete(XATTRS, ino);
  }

  async get(ino: Ino, name: string): Promise<Uint8Array | undefined> {
    return name === OUTPUT_MARK ? undefined : (await this.rows.get(XATTRS, ino, name))?.value;
  }

  async list(ino: Ino): Promise<string[]> {
    return (await this.all(ino)).map((row) => row.name).sort();
  }

  async bytes(ino: Ino): Promise<number> {
    return this.anyExist === false ? 0 : sizeOf(await this.all(ino));
  }

  async set(ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    if (!isUserXattr(name)) throw new FsError('ENOTSUP');
    const all = await this.all(ino);
    const old = all.find((row) => row.name === name);
    if (old && mode === 'create') throw new FsError('EEXIST');
    if (!old && mode === 'replace') throw new FsError('ENODATA');
    const row = { ino, name, value: new Uint8Array(value) };
    const after = [...all.filter((other) => other !== old), row];
    if (sizeOf(after) > MAX_XATTR_BYTES) throw new FsError('ENOSPC');
    this.rows.replace(XATTRS, old, row, value.length);
    this.anyExist = true;
  }

  async remove(ino: Ino, name: string): Promise<void> {
    if (!(await this.get(ino, name))) throw new FsError('ENODATA');
    await this.rows.delete(XATTRS, ino, name);
  }

  /** For one of Sluice's own, which no list or quota has. */
  async setOwn(ino: Ino, name: string, value: Uint8Array | undefined): Promise<void> {
    if (!value) return this.rows.delete(XATTRS, ino, name);
    await this.rows.put(XATTRS, { ino, name, value }, value.length);
    this.anyExist = true;
  }

  private async all(ino: Ino): Promise<Xattr[]> {
    return (await this.withOwn(ino)).filter(({ name }) => name !== OUTPUT_MARK);
  }

  private async withOwn(ino: Ino): Promise<Xattr[]> {
    this.anyExist ??= (await this.rows.scan(XATTRS, { limit: 1 })).length > 0;
    return this.anyExist ? this.rows.list(XATTRS, ino) : [];
  }

  async removeAll(ino: Ino): Promise<void> {
    for (const { name } of await this.withOwn(ino)) await this.rows.delete(XATTRS, ino, name);
  }
}
