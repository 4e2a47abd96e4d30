import { type BlobStore, measure } from '../blobs/blob-store.js';
import type { Store } from '../store/store.js';
import { BLOB_LINKS, type BlobLink, CONFIG, SEEN_BY_AGENTFS_KEY } from '../store/tables.js';
import { errorCode } from '../vfs/errors.js';
import { verifyLog } from '../workspace/events.js';
import { checkContents } from './contents.js';
import { checkHashes } from './hashes.js';
import { Inspection, type Problem } from './inspection.js';
import { TreeCheck } from './tree.js';

export interface StoreCheck {
  readonly blobs?: BlobStore | undefined;
  readonly mends?: boolean;
  readonly wasSalvaged?: boolean;
  readonly onProgress?: ((rows: number) => void) | undefined;
}

export interface Findings {
  readonly problems: Problem[];
  readonly inodes: number;
  readonly events: number;
  /** Files whose contents are in a blob store that wasn't given. */
  readonly uncheckedBlobs: number;
}

/** Checks the rows of a workspace, on any driver and while others use it. A repair takes effect whole or not at all. */
export async function checkStore(store: Store, options: StoreCheck): Promise<Findings> {
  const { mends = false, wasSalvaged = false, blobs } = options;
  const inspection = new Inspection(store, mends, options.onProgress);
  const tree = new TreeCheck(inspection);
  const links: BlobLink[] = [];
  await store.transactor.run(mends ? 'write' : 'read', async () => {
    await checkChunkSize(inspection);
    await tree.run();
    await checkContents(inspection, tree, wasSalvaged);
    // Counting walks the tree, which must be sound.
    if (mends || inspection.problems.length === 0) await checkQuotas(inspection);
    await checkHashes(inspection, tree);
    for await (const link of inspection.rowsOf(BLOB_LINKS)) links.push(link);
    if (!mends) return;
    if (wasSalvaged) await store.snapshots.voidAll();
    store.transactor.feed.noteEverything();
    await store.audit.append({ uid: 0, gid: 0 }, { op: 'repair', detail: { problems: inspection.problems.length } });
  });
  const log = await verifyLog(store);
  // A log that could be mended would prove nothing.
  if (!log.ok) await inspection.report('log', undefined, `the log breaks at event ${log.seq}: ${log.reason}`);
  for (const link of blobs ? links : []) {
    const fault = await faultOf(blobs as BlobStore, link);
    if (fault) await inspection.report('blob', tree.pathOf(link.ino), `${fault} (${link.key})`);
  }
  const { problems } = inspection;
  return {
    problems,
    inodes: tree.nodes.size,
    events: log.ok ? log.events : 0,
    uncheckedBlobs: blobs ? 0 : links.length,
  };
}

async function checkChunkSize(inspection: Inspection): Promise<void> {
  const { rows, tree } = inspection.store;
  const row = { key: 'chunk_size', value: String(tree.inodes.content.chunkSize) };
  if ((await rows.get(CONFIG, row.key))?.value === row.value) return;
  await inspection.report('contents', undefined, 'the size of a chunk is missing', [
    `set it to ${row.value}`,
    () => rows.put(CONFIG, row),
  ]);
}

async function checkQuotas(inspection: Inspection): Promise<void> {
  const { store } = inspection;
  // The next open counts them afresh.
  if (await store.setting(SEEN_BY_AGENTFS_KEY)) return;
  store.rows.reset();
  for (const right of await store.countUsage()) {
    const { bytes, inodes } = await store.usage.used(right.prefix);
    if (bytes === right.bytes && inodes === right.inodes) continue;
    const what = `counts ${bytes} bytes and ${inodes} inodes towards its quota, not ${right.bytes} and ${right.inodes}`;
    await inspection.report('quota', right.prefix, what, ['correct the count', () => store.usage.correct(right)]);
  }
}

async function faultOf(blobs: BlobStore, { key, length, sha256 }: BlobLink): Promise<string | undefined> {
  try {
    if ((await blobs.size(key)) < length) return 'has a blob that is cut short';
    return sha256 === null || (await measure(blobs, key)).sha256 === sha256 ? undefined : 'has a blob that was altered';
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return 'has lost its blob';
    throw error;
  }
}
