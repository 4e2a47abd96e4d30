import { baseName, parentPath } from '../base/paths.js';
import { readExactly } from '../client/sources.js';
import { PERMISSIONS } from '../fs/mode.js';
import { checkPath } from '../fs/paths/arguments.js';
import { PathOps } from '../fs/paths/path-ops.js';
import type { Store } from '../fs/store/store.js';
import type { Attr, Ino } from '../fs/vfs.js';
import { eraseIfDue } from '../workspace/erasure.js';
import type { LocalWorkspace } from '../workspace/local.js';
import { stateOf, storedContent } from '../workspace/stored-files.js';
import type { Channel, InputWriter, OutputEntry } from './channel.js';
import { endTaskIfDone, hasWorked, lastWholeVersions, listOutput, recordExtracted } from './output.js';
import { abandonedRuns, holdBackAbandoned } from './unfinished.js';

const PIECE_BYTES = 4 * 2 ** 20;

type Transact = <T>(work: (ops: PathOps) => Promise<T>) => Promise<T>;

export function localChannel(
  workspace: LocalWorkspace,
): Channel<OutputEntry & { readonly attr: Attr; readonly snapshot?: number }> {
  const { store } = workspace;
  // Writes bypass the gate, so that the log has one inject event for a file and no others. Quotas still hold.
  const transact: Transact = (work) =>
    workspace
      .volume({})
      .transact(workspace.owner, 'write', () => work(new PathOps(workspace.gate.backing.vfs, workspace.owner)));
  let lastSeq = -1;
  return {
    name: workspace.id,
    privatePaths: workspace.privatePaths(),
    input: inputWriter(store, transact),
    isBatchAtomic: true,
    writeBatch: (items, write) =>
      transact(async (ops) => {
        const input = batchWriter(store, ops);
        for (const item of items) await write(input, item);
      }),
    pollMs: 200,
    // Every change to a file, and every close of one, leaves an event.
    async mayHaveChanged() {
      const before = lastSeq;
      lastSeq = (await workspace.read(() => store.audit.last())).seq;
      return lastSeq !== before;
    },
    hasEnded: async () => (await workspace.accessConfig()).stored.hasEnded === true,
    async listOutput(leniency) {
      const hasAbandoned = (await workspace.read(() => abandonedRuns(store))).length > 0;
      // Even with nothing to write, asking for the lock has a live mount commit what it has answered.
      await workspace.write(async () => hasAbandoned && holdBackAbandoned(store), ['no-direct-run']);
      const { finished, skipped } = await workspace.read(() => listOutput(store, leniency), ['no-direct-run']);
      const all = [...finished, ...(await lastWholeVersions(workspace, skipped))];
      return { finished: all.map((file) => ({ ...file.attr, ...file, version: stateOf(file.attr) })), skipped };
    },
    async *read({ path, attr, snapshot }) {
      yield* storedContent(snapshot === undefined ? workspace : await workspace.at(snapshot), path, attr);
    },
    async acknowledge(copies, end) {
      if (copies.length === 0 && !end) return { outdated: [], taskEnded: false };
      const isWorkDone = end !== undefined && (await hasWorked(store, end.extractedFiles));
      const outcome = await workspace.write(async () => {
        for (const [{ attr }, file] of copies) await recordExtracted(workspace, attr, file);
        return {
          outdated: [],
          taskEnded: end !== undefined && (await endTaskIfDone(workspace, isWorkDone, end.force)),
        };
      }, ['no-direct-run']);
      await eraseIfDue(workspace);
      return outcome;
    },
  };
}

/** For use inside one transaction, where nobody sees half a file, so that a new one needs no draft. */
function batchWriter(store: Store, ops: PathOps): InputWriter {
  const { vfs, caller } = ops;
  const general = inputWriter(store, (work) => work(ops));
  // A directory is made before its contents, so no later item changes where its path leads.
  const directories = new Map<string, Ino>();
  return {
    ...general,
    async writeFile(file, content, onProgress) {
      const { path, source, mode } = file;
      const { size } = content;
      checkPath(path);
      const [directory, name] = [parentPath(path), baseName(path)];
      const parent = directories.get(directory) ?? (await ops.entry(path)).parent;
      directories.set(directory, parent);
      if (size > PIECE_BYTES || (await vfs.lookup(caller, parent, name)))
        return general.writeFile(file, content, onProgress);
      const data = await readExactly(content, 0, Buffer.allocUnsafe(size));
      const { handle } = await vfs.create(caller, parent, name, mode & PERMISSIONS, { read: false, write: true });
      try {
        await vfs.write(handle, 0, data);
      } finally {
        await vfs.release(handle);
      }
      const sha256 = store.hashing.of(data);
      await store.audit.append(caller, { op: 'inject', path, size, sha256, detail: { source } });
      onProgress?.(size);
      return sha256;
    },
  };
}

function inputWriter({ audit, hashing }: Store, transact: Transact): InputWriter {
  return {
    lstat: (path) => transact((ops) => ops.stat(path, false)),
    unlink: (path) => transact((ops) => ops.unlink(path)),
    mkdir: ({ path, mode }) => transact((ops) => ops.mkdir(path, false, mode)),
    symlink: ({ path, source }, target) =>
      transact(async (ops) => {
        await ops.symlink(target, path);
        await audit.append(ops.caller, { op: 'inject', path, detail: { source, target } });
      }),
    async writeFile({ path, source, mode }, content, onProgress) {
      const { size } = content;
      const draft = await transact(async (ops) => ops.vfs.draft(ops.caller, await ops.entry(path), mode & PERMISSIONS));
      try {
        const hash = hashing.start();
        for (let offset = 0; offset < size; offset += PIECE_BYTES) {
          const piece = await readExactly(content, offset, Buffer.allocUnsafe(Math.min(PIECE_BYTES, size - offset)));
          await transact((ops) => ops.vfs.write(draft, 'end', piece));
          hash.update(piece);
          onProgress?.(offset + piece.length);
        }
        const sha256 = hash.digest('hex');
        await transact(async (ops) => {
          await ops.vfs.publish(ops.caller, draft, await ops.entry(path));
          await audit.append(ops.caller, { op: 'inject', path, size, sha256, detail: { source } });
          await ops.vfs.release(draft);
        });
        return sha256;
      } catch (error) {
        // If this fails too, closing the workspace drops the draft.
        await transact((ops) => ops.vfs.release(draft)).catch(() => {});
        throw error;
      }
    },
  };
}
