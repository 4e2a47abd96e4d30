import { FsError } from '../../base/errors.js';
import { encodeName } from '../../base/names.js';
import type { AccessConfigStore } from '../policy/access-config.js';
import { underWorkspace } from '../policy/policy.js';
import type { Store } from '../store/store.js';
import type { Access, Attr, Caller, Handle, Ino, Name, Vfs } from '../vfs.js';
import { Forwarding } from './forwarding.js';

/** The version of the document's shape. */
const VERSION = 1;
const WIDEST = { bytes: Number.MAX_SAFE_INTEGER, inodes: Number.MAX_SAFE_INTEGER };
const SLACK_PER_QUOTA = 128;
const SPACE = 0x20;

interface MetaHandle extends Handle {
  readonly document?: Uint8Array;
}

/**
 * Gives `.meta/workspace.json` its contents, made at each open. The stored file is empty. The document is padded to a
 * length that doesn't depend on what is used, so the kernel's cached size stays right.
 */
export class MetaFile extends Forwarding {
  constructor(
    inner: Vfs,
    private readonly store: Store,
    private readonly accessConfig: AccessConfigStore,
    private readonly endpoint: string | undefined,
  ) {
    super(inner);
  }

  override async lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    const attr = await this.inner.lookup(caller, parent, name);
    return attr && this.isMeta(attr.ino) ? { ...attr, size: await this.size(caller) } : attr;
  }

  override async getattr(caller: Caller, ino: Ino): Promise<Attr> {
    const attr = await this.inner.getattr(caller, ino);
    return this.isMeta(ino) ? { ...attr, size: await this.size(caller) } : attr;
  }

  override async open(caller: Caller, ino: Ino, access: Access): Promise<MetaHandle> {
    if (!this.isMeta(ino)) return this.inner.open(caller, ino, access);
    if (access.write || access.truncate) throw new FsError('EROFS');
    const document = new Uint8Array(await this.size(caller)).fill(SPACE);
    document.set(await this.describe(caller, (prefix) => this.store.usage.used(prefix)));
    document.set(encodeName('\n'), document.length - 1);
    return { ...(await this.inner.open(caller, ino, access)), outdated: true, document };
  }

  override async read(handle: MetaHandle, offset: number, into: Uint8Array): Promise<number> {
    if (!handle.document) return this.inner.read(handle, offset, into);
    const piece = handle.document.subarray(offset, offset + into.length);
    into.set(piece);
    return piece.length;
  }

  private isMeta(ino: Ino): boolean {
    return ino === this.accessConfig.current.stored.metaIno;
  }

  private async size(caller: Caller): Promise<number> {
    return (
      (await this.describe(caller, async () => WIDEST)).length +
      SLACK_PER_QUOTA * (this.accessConfig.current.policy.quotas.length + 1)
    );
  }

  private async describe(caller: Caller, usedAt: (prefix: string) => Promise<typeof WIDEST>): Promise<Uint8Array> {
    const { policy, stored } = this.accessConfig.current;
    const left = (limit: number | undefined, used: number): number | null =>
      limit === undefined ? null : Math.max(0, limit - used);
    const quotas = [];
    for (const { prefix, bytes, inodes } of policy.quotas) {
      const used = await usedAt(prefix);
      quotas.push({
        prefix: underWorkspace(prefix),
        bytes: bytes ?? null,
        usedBytes: used.bytes,
        leftBytes: left(bytes, used.bytes),
        inodes: inodes ?? null,
        usedInodes: used.inodes,
        leftInodes: left(inodes, used.inodes),
      });
    }
    const document = {
      version: VERSION,
      id: this.store.id,
      scope: stored.scope ?? 'session',
      expiresAt: stored.expiresAt === undefined ? null : Math.floor(stored.expiresAt / 1000),
      endpoint: this.endpoint ?? caller.endpoint ?? null,
      rules: policy.rules.map((rule) =>
        rule.prefix === undefined ? rule : { ...rule, prefix: underWorkspace(rule.prefix) },
      ),
      quotas,
      openFiles: policy.openFiles ?? null,
    };
    return encodeName(JSON.stringify(document, null, 2));
  }
}
