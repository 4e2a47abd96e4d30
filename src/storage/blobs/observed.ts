import { errorCode } from '../../base/errors.js';
import type { BlobStore } from './blob-store.js';

export interface BlobObserver {
  /** `outcome` is `ok` or an errno. */
  blobCall(operation: string, outcome: string, seconds: number): void;
  countBytes(way: 'blobs', read: number, written: number): void;
}

/** The same store, reporting the calls that reach it. Signing a URL reaches nothing. */
export function observed(blobs: BlobStore, observer: BlobObserver): BlobStore {
  function begin(operation: string): (error?: unknown) => void {
    const start = performance.now();
    return (error) => {
      const outcome = error === undefined ? 'ok' : (errorCode(error) ?? 'EIO');
      observer.blobCall(operation, outcome, (performance.now() - start) / 1000);
    };
  }
  async function timed<T>(operation: string, call: Promise<T>): Promise<T> {
    const end = begin(operation);
    await call.then(() => end(), end);
    return call;
  }
  async function* timedEach<T>(operation: string, source: AsyncIterable<T>): AsyncGenerator<T> {
    const end = begin(operation);
    let failure: unknown;
    try {
      yield* source;
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      end(failure);
    }
  }
  async function* counted(pieces: AsyncIterable<Uint8Array>, isRead: boolean): AsyncGenerator<Uint8Array> {
    for await (const piece of pieces) {
      observer.countBytes('blobs', isRead ? piece.length : 0, isRead ? 0 : piece.length);
      yield piece;
    }
  }
  return {
    begin: (plan) => timed('begin', blobs.begin(plan)),
    missingParts: (transfer) => timed('missingParts', blobs.missingParts(transfer)),
    finish: (transfer) => timed('finish', blobs.finish(transfer)),
    copy: (from, to) => timed('copy', blobs.copy(from, to)),
    write: (key, content) => timed('write', blobs.write(key, counted(content, false))),
    size: (key, kind) => timed('size', blobs.size(key, kind)),
    delete: (key) => timed('delete', blobs.delete(key)),
    read: (key, range) => timedEach('read', counted(blobs.read(key, range), true)),
    list: (prefix) => timedEach('list', blobs.list(prefix)),
    signPart: blobs.signPart.bind(blobs),
    signDownload: blobs.signDownload.bind(blobs),
    ...(blobs.serve && { serve: blobs.serve.bind(blobs) }),
  };
}
