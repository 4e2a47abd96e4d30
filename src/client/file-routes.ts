// The gateway's routes for files, one method each. `fs`, a mount, inject and extract are all built on these.

import { checkNewName, compareNames } from '../base/names.js';
import { PERMISSIONS } from '../fs/mode.js';
import { type DownloadOptions, download, type Transferring } from './download.js';
import { readExactly, type Source } from './sources.js';
import type { Transport } from './transport.js';
import { upload } from './upload.js';
import { badAnswer, encodePath, pathOf, type RemoteStat, statFrom, type WireStat } from './wire.js';

/** No more is held in memory for one request, whatever the gateway would take. */
const MAX_DIRECT_BYTES = 64 * 2 ** 20;

export interface WriteRequest extends Transferring {
  /** For a new file. */
  readonly mode?: number | undefined;
  readonly append?: boolean | undefined;
  readonly exclusive?: boolean | undefined;
  readonly ifMatch?: string | undefined;
  /** Makes the write an inject, and names the file's source for the log. */
  readonly inject?: string | undefined;
}

type Written = RemoteStat & { readonly sha256?: string | undefined };

export class FileRoutes {
  constructor(
    readonly transport: Transport,
    private threshold?: number,
  ) {}

  through(transport: Transport): FileRoutes {
    return new FileRoutes(transport, this.threshold);
  }

  async largeFileBytes(): Promise<number> {
    this.threshold ??= (await this.transport.json<{ largeFileBytes: number }>('GET', '')).largeFileBytes;
    return this.threshold > 0 ? Math.min(this.threshold, MAX_DIRECT_BYTES) : MAX_DIRECT_BYTES;
  }

  async stat(path: string, follow: boolean): Promise<RemoteStat> {
    return statFrom(await this.transport.json<WireStat>('GET', `/stat${encodePath(path)}`, { query: { follow } }));
  }

  /** Sorted by bytes. */
  async *list(path: string): AsyncGenerator<RemoteStat & { name: string }> {
    for (let after: string | null = ''; after !== null; ) {
      const page: { entries: (WireStat & { name: string })[]; next: string | null } = await this.transport.json(
        'GET',
        `/list${encodePath(path)}`,
        { query: { after } },
      );
      for (const entry of page.entries) yield { ...statFrom(entry), name: checkedName(entry.name) };
      if (page.next !== null && !(compareNames(page.next, after) > 0)) throw badAnswer('lists the same page again');
      after = page.next;
    }
  }

  read(path: string, options: DownloadOptions = {}): AsyncIterable<Uint8Array> {
    return download(this.transport, path, options);
  }

  /** Atomic, except that a large append is sent, and becomes visible, in pieces. */
  async write(path: string, source: Source, how: WriteRequest = {}): Promise<Written> {
    const { append, inject, signal, onProgress } = how;
    const mode = how.mode === undefined ? undefined : how.mode & PERMISSIONS;
    const route = `${inject === undefined ? '/files' : '/inject'}${encodePath(path)}`;
    const conditions = { 'if-match': how.ifMatch, 'if-none-match': how.exclusive ? '*' : undefined };
    const limit = await this.largeFileBytes();
    if (source.size > limit && !append) {
      const stat = await upload(this.transport, source, {
        path: pathOf(path),
        mode,
        inject,
        conditions,
        signal,
        onProgress,
      });
      return { ...statFrom(stat), sha256: stat.sha256 };
    }
    const query = { mode: mode?.toString(8), append: append || undefined, source: inject };
    for (let offset = 0; ; ) {
      const body = await readExactly(source, offset, new Uint8Array(Math.min(limit, source.size - offset)));
      const headers = offset === 0 ? conditions : {};
      const stat = await this.transport.json<WireStat & { sha256?: string }>('PUT', route, {
        query,
        headers,
        body,
        signal,
      });
      offset += body.length;
      onProgress?.(offset, source.size);
      if (offset === source.size) return { ...statFrom(stat), sha256: stat.sha256 };
    }
  }

  /** Rejects as a read of any version would. */
  async checkReadable(path: string): Promise<void> {
    for await (const _piece of this.read(path)) break;
  }

  async remove(path: string, recursive: boolean): Promise<void> {
    await this.transport.json('DELETE', `/files${encodePath(path)}`, { query: { recursive } });
  }

  /** Resolves to the stat of `to`, or else of `path`. */
  async op(op: string, path: string, details: object): Promise<RemoteStat & { replacements: number }> {
    const json = { op, path: pathOf(path), ...details };
    const answer = await this.transport.json<WireStat & { replacements?: number }>('POST', '/ops', { json });
    return { ...statFrom(answer), replacements: answer.replacements ?? 0 };
  }

  async rmdir(path: string): Promise<void> {
    await this.transport.json('POST', '/ops', { json: { op: 'rmdir', path: pathOf(path) } });
  }
}

function checkedName(name: string): string {
  try {
    checkNewName(name);
    return name;
  } catch {
    throw badAnswer('lists a name that no file can have');
  }
}
