import { errorCode } from '../../base/errors.js';
import { isVersioned } from '../../fs/store/snapshots/history.js';
import type { Store } from '../../fs/store/store.js';
import {
  AGENTFS_TABLES,
  BLOB_LINKS,
  type BlobLink,
  CHUNKS,
  HISTORY,
  META,
  SEEN_BY_AGENTFS_KEY,
  SLUICE_TABLES,
  SNAPSHOTS,
} from '../../fs/store/tables.js';
import { type BlobStore, measure } from '../../storage/blobs/blob-store.js';
import { verifyLog } from '../events.js';
import { checkContents } from './contents.js';
import { Inspection, type Problem } from './inspection.js';
import { readWrites } from './logged-writes.js';
import { checkLosses } from './losses.js';
import { checkOriginals } from './originals.js';
import { checkSettings } from './settings.js';
import { TreeCheck } from './tree.js';

const BEHIND_SNAPSHOTS = [...[...AGENTFS_TABLES, ...SLUICE_TABLES].filter(isVersioned), HISTORY, SNAPSHOTS, META];

export interface StoreCheck {
  readonly blobs?: BlobStore | undefined;
  readonly mends?: boolean;
  /** The tables that lost rows in a salvage. */
  readonly lossy?: readonly string[];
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
  const { mends = false, lossy = [], blobs } = options;
  const inspection = new Inspection(store, mends, options.onProgress);
  const tree = new TreeCheck(inspection);
  const links: BlobLink[] = [];
  const isReadable = await store.transactor.run(mends ? 'write' : 'read', async () => {
    if (!(await checkSettings(inspection))) return false;
    await tree.run();
    const lastWriteAt = await readWrites(inspection);
    const storedBytes = await checkContents(inspection, tree, lastWriteAt);
    // These walk the tree, which must be sound.
    const isSound = mends || inspection.firstHarm === undefined;
    if (isSound) await checkOriginals(inspection);
    await checkLosses(inspection, tree, { lastWriteAt, storedBytes, hasLostChunks: lossy.includes(CHUNKS.name) });
    if (isSound) await checkQuotas(inspection);
    for await (const link of inspection.rowsOf(BLOB_LINKS)) links.push(link);
    if (mends) await finishRepair(inspection, lossy);
    return true;
  });
  if (!isReadable) return { problems: inspection.problems, inodes: 0, events: 0, uncheckedBlobs: 0 };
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

async function finishRepair(inspection: Inspection, lossy: readonly string[]): Promise<void> {
  const { snapshots, transactor, audit } = inspection.store;
  if (BEHIND_SNAPSHOTS.some(({ name }) => lossy.includes(name)) && (await snapshots.list()).length > 0) {
    await inspection.report('file', undefined, 'the snapshots may have lost rows', [
      'put them out of use',
      () => snapshots.voidAll(),
    ]);
  }
  transactor.feed.noteEverything();
  await audit.append({ uid: 0, gid: 0 }, { op: 'repair', detail: { problems: inspection.problems.length } });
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
