// Copies a channel's files and keys into a new one. No transaction spans both, or holds either up for long, so a file
// that changes meanwhile fails the copy.
import { baseName, parentPath } from '../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../fs/mode.js';
import { META_FILE } from '../fs/policy/policy.js';
import type { Store } from '../fs/store/store.js';
import { type BlobLink, CHUNKS, EXTRACTED, KEY_VALUES, type KeyValue } from '../fs/store/tables.js';
import { type Attr, type Ino, ROOT } from '../fs/vfs.js';
import type { WorkspaceCore } from './core.js';
import { BeingChanged, isSameState, stateOf, storedBelow } from './stored-files.js';

const STEP_BYTES = 4 * 2 ** 20;
const STEP_NODES = 500;
const PAGE_ROWS = 8;
const WRITING = { read: false, write: true };

interface Node {
  readonly path: string;
  readonly attr: Attr;
  readonly target: string | undefined;
  readonly blob: BlobLink | undefined;
  readonly fault: string | undefined;
  readonly isExtracted: boolean;
}

/** One change to the copy, with what it needs of the original already read. */
type Step = (store: Store) => Promise<unknown>;

interface Copying {
  /** Blobs are not copied. This must keep them for both, and is called before they are seen to be still in use. */
  shareBlobs(links: BlobLink[]): Promise<void>;
  /** Why a file's copy is unfinished, if it is. */
  faultOf(store: Store, attr: Attr): Promise<string | undefined>;
}

export async function copyChannel(from: WorkspaceCore, to: WorkspaceCore, copying: Copying): Promise<void> {
  const nodes = await from.read(() => describe(from.store, copying), ['no-direct-run']);
  await copying.shareBlobs(nodes.flatMap(({ blob }) => blob ?? []));
  const steps = stepsToCopy(from.store, nodes);
  for (let isDone = false; !isDone; ) {
    const batch: Step[] = [];
    // Each transaction goes on with the generator where the last one left it.
    await from.read(async () => {
      for (let bytes = 0; bytes < STEP_BYTES && batch.length < STEP_NODES; ) {
        const { done, value } = await steps.next();
        isDone = done === true;
        if (done) return;
        batch.push(value.step);
        bytes += value.bytes ?? 0;
      }
    });
    await to.write(async () => {
      for (const step of batch) await step(to.store);
    });
  }
}

async function describe(store: Store, { faultOf }: Copying): Promise<Node[]> {
  const nodes: Node[] = [];
  const { inodes } = store.tree;
  for (const [path, attr] of await storedBelow(store, '/', (path) => path !== META_FILE)) {
    nodes.push({
      path,
      attr,
      target: isSymlink(attr) ? await inodes.target(attr.ino) : undefined,
      blob: await store.blobs.of(attr.ino),
      fault: isFile(attr) ? await faultOf(store, attr) : undefined,
      isExtracted: (await store.rows.get(EXTRACTED, path))?.state === stateOf(attr),
    });
  }
  return nodes;
}

/** Reads the original as it goes, so it may only be advanced inside a transaction. */
async function* stepsToCopy(source: Store, nodes: readonly Node[]): AsyncGenerator<{ step: Step; bytes?: number }> {
  const copies = new Map<Ino, Ino>();
  const directories = new Map<string, Ino>([['/', ROOT]]);
  const seen = new Set<Ino>();
  for (const node of nodes) {
    const { path, attr } = node;
    const [parent, name] = [(): Ino => directories.get(parentPath(path)) as Ino, baseName(path)];
    const copy = (): Ino => copies.get(attr.ino) as Ino;
    if (seen.has(attr.ino)) {
      yield { step: ({ tree }) => tree.link(attr, copy(), parent(), name) };
      continue;
    }
    seen.add(attr.ino);
    yield {
      async step(store) {
        const ino = await make(store, node, parent());
        copies.set(attr.ino, ino);
        if (isDirectory(attr)) directories.set(path, ino);
      },
    };
    const { xattrs } = source.tree.inodes;
    for (const key of await xattrs.list(attr.ino)) {
      const value = await xattrs.get(attr.ino, key);
      if (value) yield { step: ({ tree }) => tree.setxattr(attr, copy(), key, value, 'create'), bytes: value.length };
    }
    if (!isFile(attr)) continue;
    for await (const { offset, data } of chunksOf(source, node))
      yield { step: ({ tree }) => tree.write({ ino: copy(), access: WRITING }, offset, data), bytes: data.length };
  }
  // Only now, since each new entry and each write changes a time.
  for (const { attr } of nodes) {
    const [atime, mtime] = [
      { sec: attr.atime, nsec: attr.atimeNsec },
      { sec: attr.mtime, nsec: attr.mtimeNsec },
    ];
    yield { step: ({ tree }) => tree.setattr(attr, copies.get(attr.ino) as Ino, { mode: attr.mode, atime, mtime }) };
  }
  for (const { path, attr } of nodes.filter(({ isExtracted }) => isExtracted))
    yield {
      step: async ({ rows, tree }) =>
        rows.put(EXTRACTED, { path, state: stateOf(await tree.inodes.get(copies.get(attr.ino) as Ino)) }),
    };
  for await (const { key, value } of source.rows.walk<KeyValue>(KEY_VALUES, {}, PAGE_ROWS))
    yield { step: ({ keyValues }) => keyValues.set(key, value), bytes: value.length };
}

async function make(store: Store, { path, attr, target, blob, fault }: Node, parent: Ino): Promise<Ino> {
  const { tree } = store;
  const laidOut = isDirectory(attr) && (await tree.entries.child(parent, baseName(path)));
  const { mode, rdev, size } = attr;
  const { ino } =
    laidOut || (await tree.mknod(attr, parent, baseName(path), { mode, rdev, ...(target && { target }) }));
  if (isFile(attr) && size > 0) await tree.setattr(attr, ino, { size });
  if (blob) store.blobs.attach({ ...blob, ino });
  if (fault) await store.outputMarks.set(ino, { fault });
  return ino;
}

/** What is stored of a file besides its blob and its holes. */
async function* chunksOf(store: Store, { path, attr }: Node): AsyncGenerator<{ offset: number; data: Uint8Array }> {
  const { inodes } = store.tree;
  const { chunkSize } = inodes.content;
  const limit = Math.ceil(STEP_BYTES / chunkSize);
  for (let above = -1; ; ) {
    const current = await inodes.find(attr.ino);
    if (!current || !isSameState(current, attr)) throw new BeingChanged(path);
    const chunks = await store.rows.scan(CHUNKS, { equal: [attr.ino], above, limit });
    for (const { index, data } of chunks)
      yield { offset: index * chunkSize, data: data.subarray(0, Math.max(0, attr.size - index * chunkSize)) };
    if (chunks.length < limit) return;
    above = chunks.at(-1)?.index as number;
  }
}
