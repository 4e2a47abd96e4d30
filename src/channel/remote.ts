import { sleep } from '../base/clock.js';
import { errorCode, FsError } from '../base/errors.js';
import { inLanes } from '../base/lanes.js';
import { encodeName } from '../base/names.js';
import type { FileRoutes } from '../client/file-routes.js';
import { type RemoteStat, statFrom, type WireStat } from '../client/wire.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { isFile, isSymlink } from '../fs/mode.js';
import { BeingChanged } from '../workspace/stored-files.js';
import type { Channel, InputWriter, Leniency, OutputEntry, Skipped } from './channel.js';

/** Keeps a receipt within what the gateway takes as one body. */
const RECEIPT_FILES = 500;
const POLL_MS = 500;

type RemoteEntry = OutputEntry & RemoteStat & { readonly snapshot: number | undefined; readonly leniency: Leniency };

/** The workspace must have been connected to with the tenant's token. */
export function remoteChannel(workspace: RemoteWorkspace, privatePaths: readonly string[]): Channel {
  const { url, fs, routes } = workspace;
  const { transport } = routes;
  const input: InputWriter = {
    lstat: (path) => fs.lstat(path),
    unlink: (path) => fs.unlink(path),
    mkdir: ({ path, mode }) => fs.mkdir(path, { mode }),
    symlink: ({ path }, target) => fs.symlink(target, path),
    async writeFile({ path, source, mode }, content, onProgress) {
      const send = () => routes.write(path, content, { inject: source, mode, onProgress });
      const { sha256 = '' } = await send().catch(async (error: unknown) => {
        // The gateway refuses to inject over a link.
        if (errorCode(error) !== 'ELOOP' || !(await fs.lstat(path)).isSymbolicLink()) throw error;
        return fs.unlink(path).then(send);
      });
      return sha256;
    },
  };
  const channel: Channel<RemoteEntry> = {
    name: url,
    privatePaths,
    input,
    isBatchAtomic: false,
    async writeBatch(items, write) {
      for (const item of items) if (!isFile(item)) await write(input, item);
      await inLanes(
        items.filter(isFile),
        ({ size }) => size,
        (file) => write(input, file),
      );
    },
    pollMs: POLL_MS,
    mayHaveChanged: async () => true,
    hasEnded: async () => (await workspace.info()).status === 'ended',
    async listOutput(leniency) {
      type Listing = {
        files: (WireStat & { path: string; snapshot?: number; provisional?: true })[];
        skipped: Skipped[];
      };
      const { files, skipped } = await transport.json<Listing>('GET', '/extract', {
        query: { partial: leniency.partial || undefined, live: leniency.live || undefined },
      });
      return {
        finished: files.map((file) => ({
          ...statFrom(file),
          path: String(file.path),
          version: file.etag,
          snapshot: file.snapshot,
          provisional: file.provisional,
          leniency,
        })),
        skipped: skipped.map(({ path, reason, cure }) => ({
          path: String(path),
          reason: String(reason),
          ...((cure === 'partial' || cure === 'live') && { cure }),
        })),
      };
    },
    read: (entry) => read(routes, entry),
    // Only the last receipt may end the task.
    async acknowledge(copies, end) {
      const outdated: string[] = [];
      let taskEnded = false;
      for (let next = 0; next < copies.length || (end && next === 0); next += RECEIPT_FILES) {
        const files = copies
          .slice(next, next + RECEIPT_FILES)
          .map(([{ etag, snapshot }, { path, sha256, destination }]) => ({
            path,
            etag,
            sha256,
            destination,
            snapshot,
          }));
        const earlierFiles = end && end.extractedFiles - files.length;
        const json = {
          files,
          earlierFiles,
          ...copies[0]?.[0].leniency,
          end: end !== undefined && next + RECEIPT_FILES >= copies.length,
          force: end?.force,
        };
        const answer = await transport.json<{ recorded: string[]; taskEnded: boolean }>('POST', '/extract', { json });
        const recorded = new Set(answer.recorded);
        outdated.push(...files.map(({ path }) => path).filter((path) => !recorded.has(path)));
        taskEnded = answer.taskEnded === true;
      }
      return { outdated, taskEnded };
    },
  };
  return channel;
}

/** `ended` resolves once a run has ended from now on and no other is live, or none can come, or `signal` aborts. */
export async function watchForRunEnd(
  workspace: RemoteWorkspace,
  signal: AbortSignal,
): Promise<{ ended: Promise<void> }> {
  const list = (): Promise<{ runs: { command: unknown }[]; lastSeq: number }> =>
    workspace.routes.transport.json('GET', '/runs');
  let { lastSeq: after } = await list();
  async function wait(): Promise<void> {
    for (let sawRun = false; !signal.aborted; await sleep(POLL_MS)) {
      const { runs, lastSeq } = await list();
      // A plain mount may stay for ever.
      if (runs.some(({ command }) => command)) sawRun = true;
      else if (sawRun || (await workspace.info()).status !== 'active') return;
      // A short run can come and go between two polls, but not without a trace in the log.
      else for await (const _exit of workspace.events({ op: 'exit', after })) sawRun = true;
      after = lastSeq;
    }
  }
  return { ended: wait() };
}

async function* read(routes: FileRoutes, entry: RemoteEntry): AsyncGenerator<Uint8Array> {
  if (isSymlink(entry)) return yield encodeName(entry.target ?? '');
  let size = 0;
  try {
    for await (const piece of routes.read(entry.path, { ifMatch: entry.etag, snapshot: entry.snapshot })) {
      size += piece.length;
      if (size > entry.size) break;
      yield piece;
    }
  } catch (error) {
    throw errorCode(error) === 'ESTALE' || errorCode(error) === 'ENOENT' ? new BeingChanged(entry.path) : error;
  }
  if (size !== entry.size)
    throw new FsError('EIO', `the server sent another length than the ${entry.size} bytes it listed`);
}
