import { sleep } from '../base/clock.js';
import { errorCode, errorMessage, FsError, SluiceError } from '../base/errors.js';
import { inLanes } from '../base/lanes.js';
import { encodeName } from '../base/names.js';
import { ancestorsOf } from '../base/paths.js';
import { type RemoteStat, statFrom, type WireStat } from '../client/wire.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { isDirectory, isSymlink } from '../fs/mode.js';
import { Delivery, type Extracted } from './delivery.js';
import type { ExtractOptions, ExtractResult } from './extract.js';

const FOLLOW_POLL_MS = 500;
/** Keeps a receipt within what the gateway takes as one body. */
const RECEIPT_FILES = 500;

export interface RemoteExtractOptions extends ExtractOptions {
  readonly onProgress?: ((bytes: number, total: number) => void) | undefined;
}

type Offered = RemoteStat & { readonly path: string };
type Skipped = ExtractResult['skipped'];

/** Hands a gateway's finished output over to a host directory. `Delivery` keeps whatever it says inside that. */
export async function extractFrom(
  { routes, url }: RemoteWorkspace,
  directory: string,
  privatePaths: readonly string[],
  { follow, signal, force, onFile, onProgress }: RemoteExtractOptions,
): Promise<ExtractResult> {
  const { transport } = routes;
  const files: Extracted[] = [];
  const delivered = new Map<string, string>();
  let skipped: Skipped = [];
  let delivery: Delivery | undefined;
  let [bytes, total] = [0, 0];

  async function* contentOf(file: Offered): AsyncGenerator<Uint8Array> {
    if (isSymlink(file)) return yield encodeName(file.target ?? '');
    let size = 0;
    for await (const piece of routes.read(file.path, { ifMatch: file.etag })) {
      size += piece.length;
      if (size > file.size) break;
      bytes += piece.length;
      onProgress?.(bytes, total);
      yield piece;
    }
    if (size !== file.size)
      throw new FsError('EIO', `the server sent another length than the ${file.size} bytes it listed`);
  }

  async function deliver(to: Delivery, file: Offered, done: [Extracted, string][]): Promise<void> {
    const { path, etag } = file;
    const outcome = await to
      .deliver(path, file, () => contentOf(file))
      .catch((error: unknown) => {
        const code = errorCode(error) ?? 'EIO';
        const isFromGateway = error instanceof FsError || error instanceof SluiceError;
        if (isFromGateway && (code === 'ESTALE' || code === 'ENOENT')) return 'it is still being changed';
        throw new SluiceError(
          code,
          `${path} could not be extracted (${errorMessage(error)}). The output is still in the workspace.`,
          `Mend that, or choose another place: sluice extract ${url} DIR`,
        );
      });
    if (typeof outcome === 'string') return void skipped.push({ path, reason: outcome });
    delivered.set(path, etag);
    if (outcome) done.push([outcome, etag]);
  }

  /** Only the last receipt may end the task, and it counts as work only if it names a file. */
  async function pass(isLast: boolean): Promise<boolean> {
    const offer = await transport.json<{ files: (WireStat & { path: string })[]; skipped: Skipped }>('GET', '/extract');
    delivery ??= new Delivery(directory, privatePaths);
    const to = delivery;
    skipped = offer.skipped.map(({ path, reason }) => ({ path: String(path), reason: String(reason) }));
    const finished = offer.files.map((file): Offered => ({ ...statFrom(file), path: String(file.path) }));
    const fresh = finished.filter(({ path, etag }) => delivered.get(path) !== etag);
    // A consumer may have taken away a directory that was delivered earlier.
    const wanted = new Set(fresh.flatMap(({ path }) => (path.startsWith('/') ? [path, ...ancestorsOf(path)] : path)));
    const chosen = finished.filter(({ path }) => wanted.has(path));
    const contents = chosen.filter((file) => !isDirectory(file));
    total += contents.reduce((sum, { size }) => sum + size, 0);
    const done: [Extracted, string][] = [];
    for (const each of chosen.filter(isDirectory)) await deliver(to, each, done);
    await inLanes(
      contents,
      ({ size }) => size,
      (file) => deliver(to, file, done),
    );
    to.flush(done.map(([file]) => file));
    return record(done, isLast);
  }

  async function record(done: [Extracted, string][], isLast: boolean): Promise<boolean> {
    let taskEnded = false;
    for (let next = 0; next < done.length || (isLast && next === 0); next += RECEIPT_FILES) {
      const batch = done.slice(next, next + RECEIPT_FILES);
      const end = isLast && next + RECEIPT_FILES >= done.length;
      const named = batch.map(([{ path, sha256, destination }, etag]) => ({ path, etag, sha256, destination }));
      const answer = await transport.json<{ recorded: string[]; taskEnded: boolean }>('POST', '/extract', {
        json: { files: named, end, force },
      });
      const recorded = new Set(answer.recorded);
      for (const [file] of batch) {
        if (!recorded.has(file.path)) skipped.push({ path: file.path, reason: 'it has changed since it was copied' });
        files.push(file);
        onFile?.(file);
      }
      taskEnded = answer.taskEnded === true;
    }
    return taskEnded;
  }

  while (follow && !signal?.aborted) {
    await pass(false);
    await sleep(FOLLOW_POLL_MS);
  }
  const taskEnded = await pass(true);
  return { files, skipped, taskEnded };
}
