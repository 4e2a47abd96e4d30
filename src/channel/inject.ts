import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { type Source, sourceOf } from '../client/sources.js';
import { isDirectory, isFile, isSymlink } from '../fs/mode.js';
import { inBatches, readingAhead, type Wanted } from '../platform/read-ahead.js';
import type { Channel, InputItem, InputWriter } from './channel.js';
import { listInput, openInput, readInput, readInputLink } from './host-input.js';

/** A batch is held in memory, and may be one transaction, which a live run has to wait for. */
const BATCH = { items: 256, bytes: 8 * 2 ** 20 };

export interface Injected {
  /** From the workspace's root. */
  readonly path: string;
  readonly source: string;
  readonly size: number;
  readonly sha256: string;
}

export interface InjectOptions {
  /** Told the bytes copied so far, and how many there are in all. */
  readonly onProgress?: ((bytes: number, total: number) => void) | undefined;
}

const sizeOfAll = (items: readonly InputItem[]): number => items.reduce((sum, { size }) => sum + size, 0);

/** A file that claims to be empty may not be, as in /proc. */
const wantedOf = ({ source, size }: InputItem): Wanted | undefined =>
  size > 0 && size <= BATCH.bytes ? { path: source, size } : undefined;

/** Copies host files and directories into `input/`. Each file appears whole or not at all. */
export async function inject(
  channel: Channel,
  sources: readonly string[],
  { onProgress }: InjectOptions = {},
): Promise<Injected[]> {
  const items = listInput(sources, channel.privatePaths);
  const total = sizeOfAll(items);
  const injected = new Map<InputItem, Injected>();
  const failedItems = new Map<unknown, InputItem>();
  let bytes = 0;

  function blame(item: InputItem, error: unknown): never {
    failedItems.set(error, item);
    throw error;
  }

  async function writeFile(input: InputWriter, file: InputItem, content: Source, onBytes?: (bytes: number) => void) {
    const sha256 = await input.writeFile(file, content, onBytes);
    injected.set(file, { path: file.path, source: file.source, size: content.size, sha256 });
  }

  async function copyLarge(file: InputItem): Promise<void> {
    const content = openInput(file);
    await writeFile(channel.input, file, content, (sent) => onProgress?.(bytes + sent, total)).finally(content.close);
  }

  // The host is read before the batch begins: a source may be slow, or lie on a mount of this very workspace.
  async function copyBatch(batch: readonly InputItem[], readAhead: ReadonlyMap<InputItem, Buffer>): Promise<void> {
    const contents = new Map<InputItem, Uint8Array | string>(readAhead);
    for (const item of batch) {
      try {
        if (isDirectory(item) || contents.has(item)) continue;
        contents.set(item, isFile(item) ? readInput(item) : readInputLink(item));
      } catch (error) {
        blame(item, error);
      }
    }
    await channel.writeBatch(batch, (input, item) => {
      const content = contents.get(item);
      const writing =
        content instanceof Uint8Array ? writeFile(input, item, sourceOf(content)) : makeNode(input, item, content);
      return writing.catch((error: unknown) => blame(item, error));
    });
  }

  for await (const [batch, readAhead] of readingAhead(inBatches(items, BATCH), wantedOf)) {
    const [first, filesBefore] = [batch[0] as InputItem, injected.size];
    try {
      await (first.size > BATCH.bytes ? copyLarge(first) : copyBatch(batch, readAhead));
    } catch (error) {
      throw failure(failedItems.get(error) ?? first, error, channel.isBatchAtomic ? filesBefore : injected.size);
    }
    bytes += sizeOfAll(batch);
    onProgress?.(bytes, total);
  }
  return items.flatMap((item) => injected.get(item) ?? []);
}

/** Makes a directory or a link. A link left in `input/` is replaced, so that it can't send a file elsewhere. */
async function makeNode(input: InputWriter, item: InputItem, target = ''): Promise<void> {
  const existing = await input.lstat(item.path).catch((error: unknown) => {
    if (errorCode(error) !== 'ENOENT') throw error;
    return undefined;
  });
  if (isDirectory(item) && isDirectory(existing)) return;
  if (existing) await input.unlink(item.path);
  await (isSymlink(item) ? input.symlink(item, target) : input.mkdir(item));
}

function failure({ source }: InputItem, error: unknown, keptFiles: number): SluiceError {
  const code = errorCode(error) ?? 'EIO';
  const kept = keptFiles === 0 ? 'No file was injected' : `Files injected before it: ${keptFiles}`;
  const cure = code === 'EDQUOT' ? 'Inject less, or raise the quota in the policy.' : 'Mend that, and inject again.';
  const cause = `Cannot inject ${source}: ${errorMessage(error).replace(/\.$/, '')}. ${kept}.`;
  return new SluiceError(code, cause, ...(error instanceof SluiceError ? error.remedies : [cure]));
}
