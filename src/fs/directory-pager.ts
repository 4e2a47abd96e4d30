import { hashName } from '../base/names.js';
import type { Caller, Ino, Name, Vfs } from './vfs.js';

export interface ListedName {
  readonly name: Name;
  /** Resumes the listing after this name. */
  readonly cookie: number;
}

/** Cookies below this are free for a front end's `.` and `..`. */
export const FIRST_COOKIE = 3;
const LISTINGS_KEPT = 64;

/**
 * Pages through directories without open handles. A cookie is a hash of its name, so it stays right while
 * entries come and go, and across copy-up and restart. A page may name an entry that has since gone.
 */
export class DirectoryPager {
  private readonly listings = new Map<string, ListedName[]>();

  /** One `reader` never continues the listing of another. */
  async after(vfs: Vfs, caller: Caller, directory: Ino, cookie: number, reader = ''): Promise<Iterable<ListedName>> {
    const key = `${directory} ${reader}`;
    let listing = cookie < FIRST_COOKIE ? undefined : this.listings.get(key);
    listing ??= (await vfs.readdir(caller, directory))
      .map((name) => ({ name, cookie: FIRST_COOKIE + hashName(name) }))
      .sort((a, b) => a.cookie - b.cookie);
    const start = firstAfter(listing, cookie);
    this.listings.delete(key);
    if (start < listing.length) this.listings.set(key, listing);
    if (this.listings.size > LISTINGS_KEPT) this.listings.delete(this.listings.keys().next().value as string);
    return from(listing, start);
  }
}

function* from(listing: readonly ListedName[], start: number): Generator<ListedName> {
  for (let i = start; i < listing.length; i++) yield listing[i] as ListedName;
}

function firstAfter(listing: readonly ListedName[], cookie: number): number {
  let low = 0;
  for (let high = listing.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if ((listing[middle] as ListedName).cookie <= cookie) low = middle + 1;
    else high = middle;
  }
  return low;
}
