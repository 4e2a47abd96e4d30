import { SluiceError } from '../../../base/errors.js';
import { Store } from '../../../fs/store/store.js';
import { blobLocation, openStorage, type StorageOptions } from '../../../server/gateway/tenants/storage.js';
import { openBlobStore } from '../../../storage/blobs/open.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { checkFile, type Report } from '../../../workspace/fsck/file.js';
import type { Problem } from '../../../workspace/fsck/inspection.js';
import { checkStore } from '../../../workspace/fsck/store.js';
import { nodeHashing } from '../../../workspace/hashing/node.js';
import { readKey } from '../../../workspace/key.js';
import { GEOMETRY } from '../../../workspace/local.js';
import { keyFor, resolvedKey } from '../../open.js';
import { printable, printableJson } from '../../terminal/escape.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice, print, printLines } from '../../terminal/output.js';
import { count } from '../../terminal/words.js';

interface FsckOptions extends StorageOptions {
  readonly repair?: boolean;
  readonly json?: boolean;
  readonly tenant?: string;
  readonly blobs?: string;
}

type OnProgress = (rows: number) => void;

const MAX_SHOWN = 200;

export async function fsck(reference: string | undefined, options: FsckOptions): Promise<void> {
  const report = await withProgress('Checking rows', (onProgress) =>
    options.tenant === undefined
      ? checkLocal(reference, options, onProgress)
      : checkTenants(reference, options.tenant, options, onProgress),
  );
  const { problems, backup, uncheckedBlobs } = report;
  const remaining = problems.filter(({ remedy }) => remedy === null || backup === undefined);
  if (remaining.length > 0) process.exitCode = 1;
  if (options.json) return printLines([printableJson(report)]);
  await printLines(problems.slice(0, MAX_SHOWN).map((problem) => printable(describe(problem, backup !== undefined))));
  if (problems.length > MAX_SHOWN) notice(`${problems.length - MAX_SHOWN} more are not shown. --json lists them all.`);
  if (uncheckedBlobs > 0) notice(`The blobs of ${count(uncheckedBlobs, 'file')} were not checked. Give --blobs.`);
  if (problems.length === 0) return print(`Clean: ${count(report.inodes, 'inode')}, ${count(report.events, 'event')}`);
  if (backup !== undefined) {
    const mended = problems.length - remaining.length;
    return notice(`Mended ${mended} of ${count(problems.length, 'problem')}.`, [`The file as it was: ${backup}`]);
  }
  notice(`Found ${count(problems.length, 'problem')}. Nothing was changed.`, [
    problems.some(({ remedy }) => remedy !== null)
      ? 'To mend what can be, with a copy kept, add --repair.'
      : 'Only a backup can bring that back.',
  ]);
}

function describe({ path, what, remedy }: Problem, isRepaired: boolean): string {
  const cure = remedy === null ? "can't be mended" : `${isRepaired ? 'done' : 'repair'}: ${remedy}`;
  return `${path === null ? '' : `${path} `}${what}; ${cure}`;
}

async function checkLocal(
  reference: string | undefined,
  options: FsckOptions,
  onProgress: OnProgress,
): Promise<Report> {
  if (options.data !== undefined)
    throw new SluiceError('usage', "--data is for a gateway's workspace.", 'Add --tenant.');
  const { path } = findWorkspace(reference, { unique: true });
  const key = keyFor(path);
  const blobs =
    options.blobs === undefined ? undefined : await openBlobStore(options.blobs, process.env, readKey(key)?.key);
  return checkFile(path, { ...key, repair: options.repair, blobs, onProgress });
}

async function checkTenants(
  id: string | undefined,
  tenant: string,
  options: FsckOptions,
  onProgress: OnProgress,
): Promise<Report> {
  if (id === undefined) throw new SluiceError('usage', '--tenant needs the id of a workspace.');
  if (options.repair && options.store !== undefined)
    throw new SluiceError(
      'usage',
      "--repair can't keep a copy of a workspace in PostgreSQL.",
      'Restore it from a backup.',
    );
  const storage = await openStorage(options);
  try {
    const record = await storage.registry.find(tenant, id);
    if (!record) throw new SluiceError('unknown-workspace', `The tenant ${tenant} has no workspace ${id}.`);
    const { path, backend } = storage.locate(record);
    const { storageKey } = storage.registry;
    const given = resolvedKey();
    const encryption = given.isFromVariable && !(await storageKey.isSet()) ? undefined : readKey(given);
    await storageKey.check(encryption?.key);
    const blobs = await openBlobStore(blobLocation(options), process.env, encryption?.key);
    if (!backend) return await checkFile(path as string, { ...encryption, repair: options.repair, blobs, onProgress });
    const store = await Store.inspect(backend.driver, { id, hashing: nodeHashing, chunkSize: GEOMETRY.chunkSize });
    return await checkStore(store, { blobs, onProgress }).finally(() => store.close());
  } finally {
    await storage.registry.close();
  }
}
