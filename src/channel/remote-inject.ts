import { open, readlink } from 'node:fs/promises';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { inLanes } from '../base/lanes.js';
import { decodeName } from '../base/names.js';
import type { FileRoutes } from '../client/file-routes.js';
import type { RemoteStat } from '../client/wire.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { isDirectory } from '../fs/mode.js';
import { hostPath } from '../fs/overlay/host-path.js';
import { READ_NO_LINK } from '../platform/files.js';
import { type Injected, injectedMode } from './inject.js';
import { type Item, listSources } from './inject-sources.js';

/** Copies host files and directories into a gateway's `input/`. Each file appears whole or not at all. */
export async function injectInto(
  { routes }: RemoteWorkspace,
  sources: readonly string[],
  privatePaths: readonly string[],
  onProgress: (bytes: number, total: number) => void,
): Promise<Injected[]> {
  const items = listSources(sources, privatePaths);
  const files = items.filter(({ stats }) => stats.isFile());
  const total = files.reduce((sum, { stats }) => sum + stats.size, 0);
  const injected = new Map<Item, Injected>();
  let bytes = 0;
  const naming = (item: Item) => (error: unknown) => {
    const kept = injected.size === 0 ? 'No file was injected' : `Files injected before it: ${injected.size}`;
    const cures = error instanceof SluiceError ? error.cures : ['Mend that, and inject again.'];
    const cause = `Cannot inject ${item.source}: ${errorMessage(error).replace(/\.$/, '')}. ${kept}.`;
    throw new SluiceError(errorCode(error) ?? 'EIO', cause, ...cures);
  };
  for (const item of items) if (!item.stats.isFile()) await makeNode(routes, item).catch(naming(item));
  await inLanes(
    files,
    ({ stats }) => stats.size,
    async (item) => {
      let counted = 0;
      const progress = (sent: number): void => {
        [bytes, counted] = [bytes + sent - counted, sent];
        onProgress(bytes, total);
      };
      injected.set(item, await sendFile(routes, item, progress).catch(naming(item)));
    },
  );
  return files.flatMap((item) => injected.get(item) ?? []);
}

/** Nothing is followed, so a link left in `input/` can't send a file elsewhere. */
async function makeNode(routes: FileRoutes, { path, source, stats }: Item): Promise<void> {
  const existing: RemoteStat | undefined = await routes.stat(path, false).catch((error: unknown) => {
    if (errorCode(error) !== 'ENOENT') throw error;
    return undefined;
  });
  if (stats.isDirectory() && isDirectory(existing)) return;
  if (existing) await routes.remove(path, false);
  if (stats.isDirectory()) await routes.op('mkdir', path, { mode: injectedMode(stats.mode) });
  else await routes.op('symlink', path, { target: decodeName(await readlink(hostPath(source), 'buffer')) });
}

async function sendFile(routes: FileRoutes, item: Item, onProgress: (bytes: number) => void): Promise<Injected> {
  const { path, source } = item;
  const file = await open(hostPath(source), READ_NO_LINK);
  try {
    const before = await file.stat();
    const read = async (offset: number, into: Uint8Array): Promise<number> => {
      const { bytesRead } = await file.read(into, 0, into.length, offset);
      const after = await file.stat();
      if (after.size === before.size && after.mtimeMs === before.mtimeMs) return bytesRead;
      throw new Error('it changed while it was read');
    };
    const how = { inject: source, mode: before.mode & 0o777, onProgress };
    const { size, sha256 = '' } = await routes.write(path, { size: before.size, read }, how);
    return { path, source, size, sha256 };
  } finally {
    await file.close();
  }
}
