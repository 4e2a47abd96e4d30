import { readlinkSync } from 'node:fs';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { decodeName } from '../base/names.js';
import { isDirectory } from '../fs/mode.js';
import { hostPath } from '../fs/overlay/host-path.js';
import { PathOps } from '../fs/paths/path-ops.js';
import type { Handle } from '../fs/vfs.js';
import type { LocalWorkspace } from '../workspace/local.js';
import { type Item, listSources, readSource } from './inject-sources.js';

/** How much goes into one transaction, so that a live run is never held up for long. */
const BATCH_BYTES = 8 * 2 ** 20;
const BATCH_FILES = 256;

export interface Injected {
  /** From the workspace's root. */
  readonly path: string;
  readonly source: string;
  readonly size: number;
  readonly sha256: string;
}

export interface InjectOptions {
  /** Told the bytes copied so far. */
  readonly onProgress?: ((bytes: number) => void) | undefined;
}

type Write = (ops: PathOps) => Promise<Injected | undefined>;

/** Without setuid and its like, and readable by the agent, who owns it. */
export const injectedMode = (mode: number): number => (mode & 0o777) | (isDirectory({ mode }) ? 0o700 : 0o400);
const modeOf = ({ stats }: Item): number => injectedMode(stats.mode);

/**
 * Copies host files and directories into `input/`. Each file appears whole or not at all. The host is never read
 * inside a transaction: a source may be slow, or lie on a mount of this very workspace.
 */
export class Injection {
  private readonly injected: Injected[] = [];
  private bytes = 0;
  /** The one to name if something fails. */
  private current: Item | undefined;

  constructor(
    private readonly local: LocalWorkspace,
    private readonly options: InjectOptions,
  ) {}

  async run(sources: readonly string[]): Promise<Injected[]> {
    const items = listSources(sources, this.local.privatePaths());
    try {
      for (let next = 0; next < items.length; ) {
        const batch: Item[] = [];
        for (let size = 0; next < items.length && batch.length < BATCH_FILES; next++) {
          const item = items[next] as Item;
          if (item.stats.isFile()) size += item.stats.size;
          if (size > BATCH_BYTES) break;
          batch.push(item);
        }
        if (batch.length > 0) await this.copyBatch(batch);
        else await this.copyLarge(items[next++] as Item);
      }
    } catch (error) {
      throw error instanceof SluiceError ? error : this.failure(error);
    }
    return this.injected;
  }

  private failure(error: unknown): SluiceError {
    const code = errorCode(error) ?? 'EIO';
    const kept =
      this.injected.length === 0 ? 'No file was injected' : `Files injected before it: ${this.injected.length}`;
    return new SluiceError(
      code,
      `Cannot inject ${this.current?.source}: ${errorMessage(error)}. ${kept}.`,
      code === 'EDQUOT' ? 'Inject less, or raise the quota in the policy.' : 'Mend that, and inject again.',
    );
  }

  /** The gate is passed by, since one inject event says it all. Quotas still hold. */
  private step<T>(work: (ops: PathOps) => Promise<T>): Promise<T> {
    const { gate, owner } = this.local.core;
    return this.local.core.volume({}).transact(owner, 'write', () => work(new PathOps(gate.backing.vfs, owner)));
  }

  private async copyBatch(items: readonly Item[]): Promise<void> {
    const writes = items.map((item) => [item, this.prepare(item)] as const);
    const files = await this.step(async (ops) => {
      const written: Injected[] = [];
      for (const [item, write] of writes) {
        this.current = item;
        const file = await write(ops);
        if (file) written.push(file);
      }
      return written;
    });
    this.injected.push(...files);
    this.progress(files.reduce((sum, { size }) => sum + size, 0));
  }

  private prepare(item: Item): Write {
    this.current = item;
    if (item.stats.isDirectory()) return (ops) => this.makeDirectory(ops, item);
    if (item.stats.isSymbolicLink()) {
      const target = decodeName(readlinkSync(hostPath(item.source), 'buffer'));
      return (ops) => this.makeLink(ops, item, target);
    }
    const content = Buffer.concat([...readSource(item)]);
    const hash = this.local.store.hashing.start();
    hash.update(content);
    const sha256 = hash.digest('hex');
    return async (ops) => {
      const draft = await this.draft(ops, item);
      await ops.vfs.write(draft, 'end', content);
      return this.publish(ops, item, draft, content.length, sha256);
    };
  }

  private async copyLarge(item: Item): Promise<void> {
    this.current = item;
    const draft = await this.step((ops) => this.draft(ops, item));
    try {
      const hash = this.local.store.hashing.start();
      let size = 0;
      for (const piece of readSource(item)) {
        await this.step((ops) => ops.vfs.write(draft, 'end', piece));
        hash.update(piece);
        size += piece.length;
        this.progress(piece.length);
      }
      const sha256 = hash.digest('hex');
      this.injected.push(await this.step((ops) => this.publish(ops, item, draft, size, sha256)));
    } catch (error) {
      await this.step((ops) => ops.vfs.release(draft));
      throw error;
    }
  }

  /** Nothing is followed, so a link left in `input/` can't send a file elsewhere. */
  private async makeDirectory(ops: PathOps, item: Item): Promise<undefined> {
    const { attr } = await ops.resolve(item.path, { follow: false });
    if (isDirectory(attr)) return;
    if (attr) await ops.unlink(item.path);
    await ops.mkdir(item.path, false, modeOf(item));
  }

  private async makeLink(ops: PathOps, { path, source }: Item, target: string): Promise<undefined> {
    if ((await ops.resolve(path, { follow: false })).attr) await ops.unlink(path);
    await ops.symlink(target, path);
    await this.local.store.audit.append(ops.caller, { op: 'inject', path, detail: { source, target } });
  }

  private async draft(ops: PathOps, item: Item): Promise<Handle> {
    return ops.vfs.draft(ops.caller, await ops.entry(item.path), modeOf(item));
  }

  private async publish(ops: PathOps, item: Item, draft: Handle, size: number, sha256: string): Promise<Injected> {
    const { path, source } = item;
    await ops.vfs.publish(ops.caller, draft, await ops.entry(path));
    await ops.vfs.release(draft);
    await this.local.store.audit.append(ops.caller, { op: 'inject', path, size, sha256, detail: { source } });
    return { path, source, size, sha256 };
  }

  private progress(bytes: number): void {
    this.bytes += bytes;
    this.options.onProgress?.(this.bytes);
  }
}
