import { SluiceError } from '../../base/errors.js';
import type { Pieces } from './arguments.js';

// Loaded on use, so that this file can be imported where Node's modules don't exist.
function nodeStream() {
  const module = globalThis.process?.getBuiltinModule?.('node:stream');
  if (module) return module;
  throw new SluiceError('ENOTSUP', "Node's streams need Node.", 'Use readStream(), and give writeFile() a stream.');
}

export type Readable = InstanceType<ReturnType<typeof nodeStream>['Readable']>;
export type Writable = InstanceType<ReturnType<typeof nodeStream>['Writable']>;

export function toReadable(pieces: AsyncIterable<Uint8Array>, encoding: BufferEncoding | undefined): Readable {
  return nodeStream().Readable.from(pieces, { objectMode: false, encoding });
}

/** The stream finishes or fails when `consume` does. Destroying the stream fails the source that `consume` reads. */
export function toWritable(consume: (source: Pieces) => Promise<void>, defaultEncoding?: BufferEncoding): Writable {
  const { PassThrough, Writable } = nodeStream();
  const source = new PassThrough().on('error', () => {});
  const consumed = consume(source.iterator({ destroyOnReturn: false }));
  const writable = new Writable({
    defaultEncoding,
    write: (piece, _encoding, done) => void source.write(piece, done),
    final(done): void {
      source.end();
      consumed.then(() => done(), done);
    },
    destroy(error, done): void {
      source.destroy(error ?? undefined);
      consumed.catch(() => {}).then(() => done(error));
    },
  });
  consumed.catch((error) => writable.destroy(error));
  return writable;
}
