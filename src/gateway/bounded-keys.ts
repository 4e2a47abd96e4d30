import type { Actor } from '../files/actor.js';
import type { StoredValue } from '../files/tool-calls.js';
import { KvStore } from '../sdk/faces.js';
import type { Store } from '../store/store.js';
import { KEY_VALUES } from '../store/tables.js';
import { SluiceError } from '../vfs/errors.js';

const MAX_LISTED_BYTES = 32 * 2 ** 20;
/** Few, since each value can have megabytes. */
const PAGE_ROWS = 8;

/** A listing is built in memory, which all tenants share. So one that would be too large is refused. */
export class BoundedKeys extends KvStore {
  private readonly store: Store;

  constructor(actor: Actor) {
    super(actor);
    this.store = actor.store;
  }

  override async list<T = StoredValue>(prefix = ''): Promise<{ key: string; value: T }[]> {
    if (await this.store.transactor.run('read', () => this.fits(prefix))) return super.list(prefix);
    throw new SluiceError('EFBIG', 'These keys and their values come to over 32 MiB.', 'Give a longer prefix.');
  }

  private async fits(prefix: string): Promise<boolean> {
    const { rows, usage } = this.store;
    // Keys count towards the workspace's quota.
    if ((await usage.used('/')).bytes <= MAX_LISTED_BYTES) return true;
    for (let size = 0, above: string | undefined; size <= MAX_LISTED_BYTES; ) {
      const scanned = await rows.scan(KEY_VALUES, { from: prefix, above, limit: PAGE_ROWS });
      const page = scanned.filter(({ key }) => key.startsWith(prefix));
      for (const { key, value } of page) size += key.length + value.length;
      if (page.length < PAGE_ROWS) return size <= MAX_LISTED_BYTES;
      above = page.at(-1)?.key;
    }
    return false;
  }
}
