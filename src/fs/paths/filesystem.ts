import { requireFile } from '../checks.js';
import type { Actor } from './actor.js';
import type { ByteRange, Pieces, WriteHow, WriteOptions } from './arguments.js';
import { BaseFilesystem } from './base-filesystem.js';
import { type FileHandle, fileHandle } from './file-handle.js';
import { stepsFor } from './path-call.js';
import type { PathOps } from './path-ops.js';
import type { SearchTree } from './search.js';
import { searchTreeOf } from './search.js';
import { readPieces, writePieces } from './streams.js';
import { type FileEvent, type WatchOptions, watch } from './watch.js';

export type { ReadOptions, WriteOptions } from './arguments.js';

export interface FilesystemStats {
  inodes: number;
  bytesUsed: number;
}

/** A local workspace's files. Each call is atomic, and once it has resolved it survives the death of the process. */
export class Filesystem extends BaseFilesystem {
  /** @internal */
  constructor(private readonly actor: Actor) {
    super();
  }

  readStream(path: string, range?: ByteRange): AsyncIterable<Buffer> {
    return readPieces(stepsFor(this.actor, 'open', path), path, range ?? {});
  }

  watch(path = '/', options?: WatchOptions): AsyncIterable<FileEvent> {
    return watch(this.actor, path, options ?? {});
  }

  /** A file that exists, for reads and writes at offsets. */
  async open(path: string): Promise<FileHandle> {
    const step = stepsFor(this.actor, 'open', path);
    const ino = await step('read', async (ops) => {
      const attr = await ops.stat(path);
      requireFile(attr);
      return attr.ino;
    });
    return fileHandle(ino, step, () => this.actor.store.transactor.sync());
  }

  /** What the workspace itself stores, without its project. */
  statfs(): Promise<FilesystemStats> {
    return this.actor.transact('read', async () => {
      this.actor.admit();
      return this.actor.store.tree.inodes.totals();
    });
  }

  getChunkSize(): number {
    return this.actor.store.tree.inodes.content.chunkSize;
  }

  protected call<T>(
    mode: 'read' | 'write',
    syscall: string,
    path: string,
    work: (ops: PathOps) => Promise<T>,
  ): Promise<T> {
    return stepsFor(this.actor, syscall, path)(mode, work);
  }

  protected readBytes(path: string): Promise<Buffer> {
    return this.call('read', 'open', path, (ops) => ops.readFile(path, Buffer.allocUnsafe));
  }

  protected writeContent(path: string, content: Uint8Array | Blob | Pieces, how: WriteHow, { encoding }: WriteOptions) {
    const step = stepsFor(this.actor, 'open', path);
    if (content instanceof Uint8Array) return step('write', (ops) => ops.writeFile(path, content, how));
    return writePieces(step, path, content instanceof Blob ? content.stream() : content, how, encoding);
  }

  protected async searchTree(): Promise<SearchTree> {
    return searchTreeOf(this.actor);
  }
}
