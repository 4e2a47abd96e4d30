import { SluiceError } from '../../base/errors.js';
import type { OnApproval } from '../../fs/gate/approvals.js';
import { inspectSchema, requireCurrent } from '../../storage/sqlite/schema.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { checkOptions, openPortable } from '../../workspace/open-portable.js';
import type { AccessOptions } from '../../workspace/policy/options.js';
import { BrowserDriver } from './driver.js';
import { explain } from './errors.js';
import { beginMaking, directoryOf, finishMaking, listIds, lock, remove, unknownWorkspace } from './origin.js';

export interface LoadOptions extends AccessOptions {
  readonly id: string;
  readonly policy?: Exclude<AccessOptions['policy'], string>;
  /** Answers the agents' requests. */
  readonly onApproval?: OnApproval | undefined;
}

export interface OpenOptions extends LoadOptions {
  /** Whether a missing workspace is made. True by default. */
  readonly create?: boolean | undefined;
}

const CHUNK_BYTES = 65_536;
const MIN_PAGE_BYTES = 512;

/** With `source`, makes the workspace from that file. A failure leaves the origin's workspaces as they were. */
export async function openInBrowser(
  options: OpenOptions,
  source?: Blob,
): Promise<[WorkspaceCore, BrowserDriver, unlock: () => void]> {
  checkOptions(options, 'create');
  const { id } = options;
  if (source) await checkHeader(source);
  const unlock = await lock(id);
  let driver: BrowserDriver | undefined;
  let isNew = false;
  try {
    isNew = !(await listIds()).includes(id);
    if (source && !isNew) throw new SluiceError('EEXIST', `${id} already exists.`, 'Use another id, or delete it.');
    if (!source && isNew && options.create === false) throw unknownWorkspace(id);
    if (isNew) await beginMaking(id);
    driver = new BrowserDriver(id);
    await driver.call('open', directoryOf(id), source);
    await prepare(driver, id, source !== undefined);
    const core = await openPortable(driver, { ...options, chunkSize: CHUNK_BYTES });
    if (isNew) await finishMaking(id);
    return [core, driver, unlock];
  } catch (error) {
    await driver?.close();
    if (isNew) await remove(id).catch(() => {});
    unlock();
    throw error;
  }
}

const notAWorkspace = (): SluiceError =>
  new SluiceError('not-a-workspace', 'The file is not a workspace.', "Choose a workspace's .db file.");

const notLoadable = (code: string, why: string): SluiceError =>
  new SluiceError(
    code,
    `The workspace ${why}, so a browser can't open it.`,
    'Export its files, and copy them into a workspace that has no project.',
  );

async function checkHeader(source: Blob): Promise<void> {
  const header = String.fromCharCode(...new Uint8Array(await source.slice(0, 24).arrayBuffer()));
  if (!header.startsWith('SQLite format 3\0')) {
    // These three bytes of SQLite's header stay in the clear.
    const isEncrypted = header.slice(21) === '@  ' || header.startsWith('Turso');
    throw isEncrypted ? notLoadable('needs-key', 'is encrypted') : notAWorkspace();
  }
  if (source.size % MIN_PAGE_BYTES !== 0) throw explain({ code: 'damaged', message: 'cut short' }, 'The file');
}

async function prepare(driver: BrowserDriver, id: string, isLoaded: boolean): Promise<void> {
  const verdict = isLoaded ? (await driver.all('PRAGMA integrity_check(1)'))[0]?.[0] : 'ok';
  if (verdict !== 'ok') throw explain({ code: 'damaged', message: String(verdict) }, id);
  const schema = await inspectSchema(driver, id);
  if (!schema.isWorkspace && (isLoaded || !schema.isEmpty)) throw notAWorkspace();
  requireCurrent(schema, 'FILE');
  if (schema.missing.length > 0) {
    await driver.transaction(true, async () => {
      for (const statement of schema.missing) await driver.run(statement);
    });
  }
  const [base] = await driver.all("SELECT value FROM fs_overlay_config WHERE key = 'base_path'");
  if (base) throw notLoadable('has-project', `holds changes to the project ${base[0]}`);
}
