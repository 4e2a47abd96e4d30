import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { endRunOutput } from '../../channel/unfinished.js';
import { noteDirectPeriod } from '../../fs/overlay/direct-periods.js';
import { isUnpinnable } from '../../fs/overlay/pin/survey.js';
import { STAGING_NAME } from '../../fs/overlay/project.js';
import { LOCAL_DIRECTORY } from '../../workspace/catalog/home.js';
import { holdsHome } from '../../workspace/catalog/project-root.js';
import {
  type DirectRecord,
  leaseForDirectRun,
  readDirectRecord,
  saveDirectRecord,
} from '../../workspace/direct-record.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import type { DirectLayout } from '../sandbox/spec.js';
import { describeLimits } from './admission.js';
import { UpperImport } from './import-upper.js';
import { scanProject } from './project-scan.js';
import { type Manifest, RunDirectory } from './run-directory.js';
import { type Owner, READ_ONLY_AREAS, WriteOut } from './write-out.js';

/** A run's tree with so many entries takes long enough to delete that this is left to the background. */
const MANY_ENTRIES = 500;

interface DirectOptions extends Pick<Manifest, 'agent' | 'run' | 'call'> {
  /** Who a channel's command is. */
  readonly user: Owner | undefined;
  /** Real paths that the command must not find, beside the workspace's own. */
  readonly secrets: readonly string[];
  notice(text: string): void;
}

export interface DirectRun extends DirectLayout {
  /** Imports the changes. Only for when the sandbox is gone. */
  end(): Promise<void>;
}

export async function beginDirectRun(local: LocalWorkspace, options: DirectOptions): Promise<DirectRun> {
  const { agent, run, call, user, secrets, notice } = options;
  const directory = createDirectory();
  const record = { directory: directory.path, workspace: local.path, claimedAt: Date.now() };
  const isApplying = (): boolean => local.base !== undefined && existsSync(join(local.base, STAGING_NAME));
  const lease = await leaseForDirectRun(local, record, isApplying).catch(async (error) => {
    await directory.remove().finally(() => directory.close());
    throw error;
  });
  const end = async (): Promise<void> => {
    try {
      for (const text of await finish(local, directory)) notice(text);
    } finally {
      directory.close();
      await lease.release();
    }
  };
  try {
    const hidden = [...local.privatePaths(), ...secrets, ...(local.base ? [join(local.base, LOCAL_DIRECTORY)] : [])];
    const written = [...(await new WriteOut(local, directory, user).run(hidden))];
    const scan = local.layers && scanProject(local.layers.project);
    await pinForRun(local, hidden);
    await local.sync();
    directory.saveManifest({
      agent,
      run,
      call,
      hidden,
      written,
      ...scan,
      startedAt: Date.now() + 1,
      cache: directory.cacheId(),
    });
    if (local.layers?.host.outsideGit !== undefined) directory.detachOutside();
  } catch (error) {
    await end();
    throw cannotPrepare(error);
  }
  notice(describeLimits(local.isChannel));
  return {
    tree: directory.tree,
    work: directory.work,
    outsideGit: directory.outsideGit,
    readOnly: local.isChannel ? READ_ONLY_AREAS : [],
    end,
  };
}

/** Imports what a direct run left behind, unless that run is still live. */
export async function importAbandoned(
  local: LocalWorkspace,
  record: DirectRecord,
  notice?: DirectOptions['notice'],
): Promise<void> {
  // A copy of the workspace's file must leave the original its changes.
  const isCopy = record.workspace !== local.path && existsSync(record.workspace);
  const directory = isCopy ? 'missing' : RunDirectory.claim(record.directory);
  if (directory === 'live') return;
  if (directory !== 'missing') {
    for (const text of await finish(local, directory).finally(() => directory.close())) notice?.(text);
    return;
  }
  // It may be live in another container, whose directories can't be seen from here.
  if (isCopy || !(await local.read(() => local.store.leases.isHeld('direct')))) await forget(local, record.directory);
}

/**
 * The kernel doesn't say which version of a file the command began from. So a checkout is pinned until the changes are
 * imported, and they count as changes to what it held at the start.
 */
async function pinForRun(local: LocalWorkspace, hidden: readonly string[]): Promise<void> {
  const { layers } = local;
  if (!layers || holdsHome(layers.host.root)) return;
  for (const path of hidden) layers.host.hide(path);
  // Without a pin, as in a project without git, a file that both sides change is a conflict.
  const pin = await layers.pins?.capture().catch((error) => {
    if (!isUnpinnable(error)) throw error;
  });
  if (pin) await local.write(async () => layers.pins?.switchTo(pin));
}

function createDirectory(): RunDirectory {
  try {
    return RunDirectory.create();
  } catch (error) {
    throw cannotPrepare(error);
  }
}

function cannotPrepare(error: unknown): SluiceError {
  if (error instanceof SluiceError) return error;
  return new SluiceError(
    errorCode(error) ?? 'EIO',
    `The workspace could not be written out for direct mode (${errorMessage(error)}). Nothing was run.`,
    'Set SLUICE_HOME to a place on a local disk with room for it, or leave out --mode direct.',
  );
}

async function finish(local: LocalWorkspace, directory: RunDirectory): Promise<string[]> {
  const manifest = directory.readManifest();
  if (manifest) directory.attachOutside();
  const { notices = [], entries = 0 } = manifest ? await new UpperImport(local, directory, manifest).run() : {};
  // A task's end promises that its files are erased, and may follow at once.
  const isWaitedFor = entries < MANY_ENTRIES || (await local.accessConfig()).stored.scope === 'task';
  await directory
    .remove(isWaitedFor ? 'now' : 'later')
    .catch(() => notices.push(`${directory.path} is no longer needed, but could not be removed.`));
  await forget(local, directory.path, manifest?.run);
  return notices;
}

function forget(local: LocalWorkspace, directory: string, run?: string): Promise<void> {
  const { store, layers } = local;
  return local.write(async () => {
    const record = await readDirectRecord(local);
    if (record?.directory !== directory) return;
    if (local.isChannel && run !== undefined) await endRunOutput(store, run, record.exitCode);
    if (layers) await noteDirectPeriod(store, record.claimedAt);
    await layers?.pins?.switchTo(undefined);
    await layers?.pins?.sweep();
    await saveDirectRecord(local, undefined);
  });
}
