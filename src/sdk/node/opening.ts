import { invalidArgument } from '../../base/errors.js';
import { readDirectRecord } from '../../workspace/direct-record.js';
import { LocalWorkspace, type OpenOptions } from '../../workspace/local.js';

const KNOWN: Record<keyof OpenOptions, true> = {
  id: true,
  path: true,
  base: true,
  create: true,
  freeze: true,
  pin: true,
  onApproval: true,
  channel: true,
  policy: true,
  scope: true,
  ttl: true,
  key: true,
  keyFile: true,
  cipher: true,
  backend: true,
  blobs: true,
  endpoint: true,
  isCopy: true,
  geometry: true,
  isHereOnly: true,
  onNotice: true,
};

/** Opens a workspace with all of its changes in it, also those that a direct run could not import. */
export async function openRecovered(options: OpenOptions): Promise<LocalWorkspace> {
  // A misspelt `policy` or `key` would open the workspace without it.
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(KNOWN, name));
  if (unknown !== undefined && !options.isHereOnly) throw invalidArgument(`A workspace has no option ${unknown}.`);
  const local = await LocalWorkspace.open(options);
  try {
    const record = await local.read(() => readDirectRecord(local));
    if (record) await (await import('../../run/direct/direct-run.js')).importAbandoned(local, record, options.onNotice);
    return local;
  } catch (error) {
    await local.close();
    throw error;
  }
}
