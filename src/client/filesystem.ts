import { FsError, shortPath } from '../base/errors.js';
import {
  checkPath,
  checkRange,
  checkReadSize,
  HAS_BUFFER,
  type Pieces,
  type WriteHow,
  type WriteOptions,
} from '../fs/paths/arguments.js';
import { BaseFilesystem } from '../fs/paths/base-filesystem.js';
import type { SearchTree } from '../fs/paths/search.js';
import type { FileEvent, WatchOptions } from '../fs/paths/watch.js';
import type { DownloadOptions, Transferring } from './download.js';
import { RemoteFileOps, type RemoteStats } from './file-ops.js';
import type { FileRoutes } from './file-routes.js';
import { bufferStream, sourceOf } from './sources.js';
import { subscribe } from './subscription.js';
import { pathOf } from './wire.js';

export interface RemoteWriteOptions extends WriteOptions, Transferring {
  /** Fails with ESTALE unless the file has this `etag`. */
  ifMatch?: string | undefined;
}

const asBuffer = (bytes: Uint8Array): Buffer =>
  HAS_BUFFER ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : (bytes as Buffer);

/** The gateway names its own route and its own spelling of the path. The caller should see the call that it made. */
function namingCall(error: unknown, syscall: string, path: string): unknown {
  if (!(error instanceof FsError)) return error;
  if (error.syscall === undefined) return error.at(syscall, path);
  const named = `, ${error.syscall} '${shortPath(error.path ?? '')}'`;
  const message = error.message.replace(named, () => `, ${syscall} '${shortPath(path)}'`);
  return Object.assign(error, { syscall, path, message });
}

/** A gateway workspace's files. `glob` and `grep` walk from the client, and `grep` downloads what it searches. */
export class RemoteFilesystem extends BaseFilesystem<RemoteStats, DownloadOptions, RemoteWriteOptions> {
  private readonly ops: RemoteFileOps;

  /** @internal */
  constructor(private readonly routes: FileRoutes) {
    super();
    this.ops = new RemoteFileOps(routes);
  }

  async *readStream(path: string, options?: DownloadOptions): AsyncIterable<Buffer> {
    try {
      const { start = 0, end = Infinity } = options ?? {};
      checkRange({ start, end });
      const file = await this.ops.followed(path);
      // HTTP has no empty range.
      if (start > end) return await this.routes.checkReadable(file);
      for await (const piece of this.routes.read(file, options ?? {})) yield asBuffer(piece);
    } catch (error) {
      throw namingCall(error, 'open', path);
    }
  }

  /** No change is lost when the client has to connect again. */
  watch(path = '/', options?: WatchOptions): AsyncIterable<FileEvent> {
    return subscribe(this.routes.transport, { prefix: pathOf(path) }, options ?? {});
  }

  protected async call<T>(_mode: string, syscall: string, path: string, work: (ops: RemoteFileOps) => Promise<T>) {
    try {
      checkPath(path);
      return await work(this.ops);
    } catch (error) {
      throw namingCall(error, syscall, path);
    }
  }

  protected readBytes(path: string, options: DownloadOptions): Promise<Buffer> {
    return this.call('read', 'open', path, async () => {
      const pieces: Uint8Array[] = [];
      let size = 0;
      for await (const piece of this.readStream(path, options)) {
        size += piece.length;
        checkReadSize(size);
        pieces.push(piece);
      }
      const bytes = new Uint8Array(size);
      for (const piece of pieces.reverse()) {
        size -= piece.length;
        bytes.set(piece, size);
      }
      return asBuffer(bytes);
    });
  }

  protected writeContent(
    path: string,
    content: Uint8Array | Blob | Pieces,
    how: WriteHow,
    options: RemoteWriteOptions,
  ) {
    return this.call('write', 'open', path, async (ops) => {
      const isWhole = content instanceof Uint8Array || content instanceof Blob;
      const source = isWhole ? sourceOf(content) : await bufferStream(content, options.encoding);
      await ops.write(path, source, how, options).finally(source.close);
    });
  }

  protected async searchTree(): Promise<SearchTree> {
    return {
      locate: (path) =>
        this.call('read', 'scandir', path, async (ops) => ({
          path: await ops.realpath(path),
          attr: await ops.stats(path, true),
        })),
      children: async (path) => (await this.readdirPlus(path)).map(({ name, stats }) => ({ name, attr: stats })),
      read: (path) => this.readStream(path),
    };
  }
}
