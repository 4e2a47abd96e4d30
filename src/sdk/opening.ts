import { readDirectRecord } from '../workspace/direct-record.js';
import { type Geometry, LocalWorkspace, type OpenOptions } from '../workspace/local.js';

/** Opens a workspace with all of its changes in it, also those that a direct run could not gather. */
export async function openGathered(options: OpenOptions, geometry?: Geometry): Promise<LocalWorkspace> {
  const local = await LocalWorkspace.open(options, geometry);
  try {
    const record = await local.store.transactor.run('read', () => readDirectRecord(local.store));
    if (record) await (await import('../direct/direct-run.js')).gatherAbandoned(local, record);
    return local;
  } catch (error) {
    await local.close();
    throw error;
  }
}
