import type { AccessConfig, AccessConfigStore } from '../policy/access-config.js';
import type { Store } from '../store/store.js';
import { QuotaExceeded } from '../store/usage.js';
import type { Access, Caller, Created, Entry, Handle, Ino, Name, Space, Vfs } from '../vfs.js';
import { Forwarding } from './forwarding.js';

const WHOLE_WORKSPACE = '';

/** The agents' open files in this process, by the prefix of each limit. */
export class OpenFiles {
  readonly counts = new Map<string, number>();
  readonly prefixesOf = new WeakMap<Handle, readonly string[]>();

  add(prefixes: readonly string[], step: number): void {
    for (const prefix of prefixes) this.counts.set(prefix, (this.counts.get(prefix) ?? 0) + step);
  }
}

/** Refuses one more open file where a limit is reached. Resolves to the prefixes of the limits that count it. */
export async function admitOpenFile(
  { usage }: Store,
  { policy }: AccessConfig,
  path: string,
  countOf: (prefix: string) => number,
): Promise<string[]> {
  const limits: [string, number | undefined][] = [[WHOLE_WORKSPACE, policy.openFiles]];
  for (const quota of await usage.covering(path)) limits.push([quota.prefix, quota.openFiles]);
  const prefixes: string[] = [];
  for (const [prefix, limit] of limits) {
    if (limit === undefined) continue;
    if (countOf(prefix) >= limit)
      throw new QuotaExceeded({ path, prefix: prefix || '/', resource: 'openFiles', limit, op: 'open' });
    prefixes.push(prefix);
  }
  return prefixes;
}

/** Limits open files, and shows quotas as free space. Bytes and inodes are counted by the store. */
export class OpenFileLimitVfs extends Forwarding {
  constructor(
    inner: Vfs,
    private readonly store: Store,
    private readonly accessConfig: AccessConfigStore,
    private readonly openFiles: OpenFiles,
  ) {
    super(inner);
  }

  override async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    const prefixes = this.accessConfig.current.limitsOpenFiles
      ? await this.admit(await this.pathOf({ parent, name }))
      : [];
    const created = await this.inner.create(caller, parent, name, mode, access);
    this.count(created.handle, prefixes);
    return created;
  }

  override async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    const prefixes = await this.admit(await this.pathOf(entry));
    return this.count(await this.inner.draft(caller, entry, mode), prefixes);
  }

  override async open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    const prefixes = this.accessConfig.current.limitsOpenFiles
      ? await this.admit((await this.inner.paths(ino))[0] ?? '/')
      : [];
    return this.count(await this.inner.open(caller, ino, access), prefixes);
  }

  override async statfs(caller: Caller, ino: Ino): Promise<Space> {
    let { bytes, freeBytes, inodes, freeInodes } = await this.inner.statfs(caller, ino);
    const quotas = await this.store.usage.covering((await this.inner.paths(ino))[0] ?? '/');
    for (const quota of quotas.toReversed()) {
      const used = await this.store.usage.used(quota.prefix);
      if (quota.bytes !== undefined) [bytes, freeBytes] = [quota.bytes, Math.min(freeBytes, quota.bytes - used.bytes)];
      if (quota.inodes !== undefined)
        [inodes, freeInodes] = [quota.inodes, Math.min(freeInodes, quota.inodes - used.inodes)];
    }
    return { bytes, freeBytes: Math.max(0, freeBytes), inodes, freeInodes: Math.max(0, freeInodes) };
  }

  private admit(path: string): Promise<string[]> {
    return admitOpenFile(
      this.store,
      this.accessConfig.current,
      path,
      (prefix) => this.openFiles.counts.get(prefix) ?? 0,
    );
  }

  private count(handle: Handle, prefixes: readonly string[]): Handle {
    if (prefixes.length === 0) return handle;
    this.openFiles.prefixesOf.set(handle, prefixes);
    this.change(prefixes, 1);
    return handle;
  }

  override async release(handle: Handle): Promise<void> {
    await this.inner.release(handle);
    const prefixes = this.openFiles.prefixesOf.get(handle);
    if (prefixes) this.change(prefixes, -1);
  }

  private change(prefixes: readonly string[], step: number): void {
    this.openFiles.add(prefixes, step);
    this.store.rows.onUndoOpenCount(() => this.openFiles.add(prefixes, -step));
  }
}
