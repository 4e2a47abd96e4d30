import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { FsError } from '../../base/errors.js';
import type { Store } from '../../fs/store/store.js';
import { HANDLE_SECRET_KEY } from '../../fs/store/tables.js';
import type { Ino } from '../../fs/vfs.js';
import { NFS3_FHSIZE, NfsError } from './protocol.js';

const SECRET_SIZE = 32;
const HANDLES_KEPT = 1024;
const INO_SIZE = 8;
const MAC_SIZE = 16;
export const MAX_HINT_SIZE = NFS3_FHSIZE - INO_SIZE - MAC_SIZE;

/** What a file handle says. */
export interface Reference {
  readonly ino: Ino;
  /** For an entry of the project, the way back to it; otherwise empty. */
  readonly hint: Uint8Array;
}

/** Signs file handles, so that a client can only name files that it was shown. */
export class Handles {
  /** Spares most calls the HMAC. */
  private readonly recent = new Map<Ino, Buffer>();

  private constructor(private readonly key: Buffer) {}

  /** Only inside a transaction. A fork has the same secret, and so has every export, but none the same key. */
  static async load(store: Store, exportPath: string): Promise<Handles> {
    let secret = await store.setting<string>(HANDLE_SECRET_KEY);
    if (secret === undefined) {
      secret = randomBytes(SECRET_SIZE).toString('hex');
      await store.saveSetting(HANDLE_SECRET_KEY, secret);
    }
    return new Handles(createHmac('sha256', secret).update(`${store.id}\0${exportPath}`).digest());
  }

  encode({ ino, hint }: Reference): Buffer {
    const known = this.recent.get(ino);
    if (known && hintIn(known).equals(hint)) return known;
    const handle = Buffer.allocUnsafe(INO_SIZE + hint.length + MAC_SIZE);
    handle.writeBigUInt64BE(BigInt(ino));
    handle.set(hint, INO_SIZE);
    const mac = createHmac('sha256', this.key).update(handle.subarray(0, -MAC_SIZE)).digest();
    mac.copy(handle, handle.length - MAC_SIZE, 0, MAC_SIZE);
    if (this.recent.size === HANDLES_KEPT) this.recent.clear();
    this.recent.set(ino, handle);
    return handle;
  }

  decode(handle: Buffer): Reference {
    if (handle.length < INO_SIZE + MAC_SIZE) throw new NfsError('BADHANDLE');
    const reference = { ino: Number(handle.readBigUInt64BE()), hint: hintIn(handle) };
    if (Number.isSafeInteger(reference.ino) && timingSafeEqual(this.encode(reference), handle)) return reference;
    throw new FsError('ESTALE');
  }
}

const hintIn = (handle: Buffer): Buffer => handle.subarray(INO_SIZE, -MAC_SIZE);
