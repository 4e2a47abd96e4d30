import { FsError } from '../../../base/errors.js';
import type { Ino } from '../../vfs.js';
import { fromPast, historyKey } from '../snapshots/history.js';
import { BLOB_LINKS, type BlobLink, HISTORY } from '../tables.js';
import type { Rows } from '../transactions/rows.js';

/** Contents that are kept outside the database and never change. */
export interface BlobReader {
  /** Fills all of `into`, or rejects. */
  read(key: string, offset: number, into: Uint8Array): Promise<void>;
}

/** Which files begin as a blob. What is written to one later lies over it, in ordinary chunks. */
export class BlobLinks {
  /** Most workspaces have none, which spares every read and write a query. */
  private anyExist: boolean | undefined;

  constructor(
    private readonly rows: Rows,
    private readonly reader: BlobReader | undefined,
  ) {
    rows.onReset(() => {
      this.anyExist = undefined;
    });
  }

  get mayExist(): boolean {
    return this.anyExist !== false;
  }

  async of(ino: Ino): Promise<BlobLink | undefined> {
    this.anyExist ??= (await this.rows.scan(BLOB_LINKS, { limit: 1 })).length > 0;
    return this.anyExist ? this.rows.get(BLOB_LINKS, ino) : undefined;
  }

  /** For a file of that very length that has no chunks. */
  attach(link: BlobLink): void {
    this.rows.insert(BLOB_LINKS, link);
    this.anyExist = true;
  }

  /** The file has been changed, and at most its first `length` bytes still come from the blob. */
  async changed(link: BlobLink, length = link.length): Promise<void> {
    if (length === 0) await this.rows.delete(BLOB_LINKS, link.ino);
    else if (link.sha256 !== null || length < link.length)
      await this.rows.put(BLOB_LINKS, { ...link, sha256: null, length: Math.min(length, link.length) });
  }

  /** Past the blob's part of the file, it gives zeros. */
  async read({ key, length }: BlobLink, offset: number, into: Uint8Array): Promise<Uint8Array> {
    if (!this.reader)
      throw new FsError('EIO', "the file's contents are in a gateway's blob store; read it through that gateway");
    const count = Math.max(0, Math.min(into.length, length - offset));
    if (count > 0) await this.reader.read(key, offset, into.subarray(0, count));
    return into.fill(0, count);
  }

  /** Every blob that a file or a snapshot needs. */
  async keysInUse(): Promise<Set<string>> {
    const keys = new Set<string>();
    for await (const { key } of this.rows.walk(BLOB_LINKS)) keys.add(key);
    const from = historyKey(BLOB_LINKS);
    for (const past of await this.rows.scan(HISTORY, { from, below: `${from}:` })) {
      const link = fromPast(past).row as BlobLink | undefined;
      if (link) keys.add(link.key);
    }
    return keys;
  }
}
