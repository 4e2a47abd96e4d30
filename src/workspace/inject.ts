import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
} from 'node:fs';
import { basename, resolve } from 'node:path';
import { PathOps } from '../files/path-ops.js';
import { CHANNEL } from '../gate/policy.js';
import { hostPath } from '../overlay/host-path.js';
import { errorCode, errorMessage, FsError, SluiceError } from '../vfs/errors.js';
import { decodeName } from '../vfs/names.js';
import { isWithin } from '../vfs/paths.js';
import type { Handle } from '../vfs/vfs.js';
import type { LocalWorkspace } from './local.js';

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

interface Item {
  readonly path: string;
  readonly source: string;
  readonly stats: Stats;
}

/** Copies host files and directories into `input/`. Each file appears whole or not at all. */
export class Injection {
  private readonly injected: Injected[] = [];
  private readonly buffer = Buffer.allocUnsafe(BATCH_BYTES);
  private bytes = 0;

  constructor(
    private readonly local: LocalWorkspace,
    private readonly options: InjectOptions,
  ) {}

  async run(sources: readonly string[]): Promise<Injected[]> {
    const items = this.list(sources);
    for (let next = 0; next < items.length; ) {
      const batch: Item[] = [];
      for (let size = 0; next < items.length && batch.length < BATCH_FILES; next++) {
        size += (items[next] as Item).stats.size;
        if (size > BATCH_BYTES) break;
        batch.push(items[next] as Item);
      }
      if (batch.length > 0) await this.step((ops) => this.copyAll(batch, (work) => work(ops)));
      else await this.copyAll([items[next++] as Item], (work) => this.step(work));
    }
    return this.injected;
  }

  /** Everything is found first, so that a wrong path changes nothing. Links inside a directory stay links. */
  private list(sources: readonly string[]): Item[] {
    const items: Item[] = [];
    const hidden = this.local.privatePaths();
    const visit = (source: string, path: string): void => {
      if (hidden.some((secret) => isWithin(source, secret))) return;
      const stats = lstatSync(hostPath(source));
      if (!stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink())
        throw new Error(`${source} is a special file`);
      items.push({ path, source, stats });
      for (const name of stats.isDirectory() ? readdirSync(hostPath(source), 'buffer').map(decodeName) : []) {
        visit(`${source}/${name}`, `${path}/${name}`);
      }
    };
    const names = new Set<string>();
    for (const source of sources) {
      const name = basename(resolve(source));
      try {
        if (names.has(name)) throw new Error(`another input is also named ${name}`);
        if (name === '' || hidden.some((secret) => isWithin(realpathSync(source), secret)))
          throw new Error("it is not an input's place");
        names.add(name);
        visit(realpathSync(source), `${CHANNEL.input}/${name}`);
      } catch (error) {
        const cause = errorCode(error) === 'ENOENT' ? 'it does not exist' : errorMessage(error);
        throw new SluiceError(
          errorCode(error) ?? 'EINVAL',
          `Cannot inject ${source}: ${cause}. Nothing was injected.`,
          'Check the path.',
        );
      }
    }
    return items;
  }

  /** The gate is passed by, since one inject event says it all. Quotas still hold. */
  private step<T>(work: (ops: PathOps) => Promise<T>): Promise<T> {
    const { gate, owner } = this.local.core;
    return this.local.core.door({}).transact(owner, 'write', () => work(new PathOps(gate.backing.vfs, owner)));
  }

  private async copyAll(items: readonly Item[], step: Injection['step']): Promise<void> {
    for (const item of items) {
      const { path, source, stats } = item;
      try {
        if (stats.isFile()) await this.copyFile(item, step);
        else await step((ops) => this.makeNode(ops, item));
      } catch (error) {
        if (error instanceof FsError) throw error.at('inject', path);
        if (error instanceof SluiceError) throw error;
        throw new SluiceError(
          errorCode(error) ?? 'EIO',
          `Cannot inject ${source}: ${errorMessage(error)}.`,
          'Mend that, and inject again.',
        );
      }
    }
  }

  /** Nothing is followed, so a link left in `input/` can't send a file elsewhere. */
  private async makeNode(ops: PathOps, { path, source, stats }: Item): Promise<void> {
    const { attr } = await ops.resolve(path, { follow: false, makeParents: true });
    if (attr && stats.isDirectory() && (attr.mode & constants.S_IFMT) === constants.S_IFDIR) return;
    if (attr) await ops.unlink(path);
    if (stats.isDirectory()) await ops.mkdir(path, false);
    else await ops.symlink(decodeName(readlinkSync(hostPath(source), 'buffer')), path);
  }

  private async copyFile({ path, source, stats }: Item, step: Injection['step']): Promise<void> {
    const { audit, hashing } = this.local.store;
    const fd = openSync(hostPath(source), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    let draft: Handle | undefined;
    try {
      const handle = await step(async (ops) =>
        ops.vfs.draft(ops.caller, await ops.entry(path), stats.mode & 0o100 ? 0o755 : 0o644),
      );
      if (stats.size > BATCH_BYTES) draft = handle;
      const hash = hashing.start();
      let size = 0;
      for (let count = readSync(fd, this.buffer); count > 0; count = readSync(fd, this.buffer)) {
        const piece = this.buffer.subarray(0, count);
        await step((ops) => ops.vfs.write(handle, 'end', piece));
        hash.update(piece);
        size += count;
        this.bytes += count;
        this.options.onProgress?.(this.bytes);
      }
      const sha256 = hash.digest('hex');
      await step(async (ops) => {
        await ops.vfs.publish(ops.caller, handle, await ops.entry(path));
        await ops.vfs.release(handle);
        await audit.append(ops.caller, { op: 'inject', path, size, sha256, detail: { source } });
      });
      draft = undefined;
      this.injected.push({ path, source, size, sha256 });
    } finally {
      closeSync(fd);
      // A small file's draft goes with its batch's transaction.
      const abandoned = draft;
      if (abandoned) await step((ops) => ops.vfs.release(abandoned));
    }
  }
}
