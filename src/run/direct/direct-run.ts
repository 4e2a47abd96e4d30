import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { noteDirectPeriod } from '../../fs/overlay/direct-periods.js';
import { STAGING_NAME } from '../../fs/overlay/project.js';
import { ROOT } from '../../fs/vfs.js';
import { LOCAL_DIRECTORY } from '../../workspace/catalog/home.js';
import {
  type DirectRecord,
  readDirectRecord,
  refuseDuringDirectRun,
  saveDirectRecord,
} from '../../workspace/direct-record.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { describeLimits } from './admission.js';
import { UpperImport } from './import-upper.js';
import { scanProject } from './project-scan.js';
import { type Manifest, RunDirectory } from './run-directory.js';
import { type Owner, READ_ONLY_AREAS, WriteOut } from './write-out.js';

interface DirectOptions extends Pick<Manifest, 'agent' | 'run' | 'call'> {
  /** Who a channel's command is. */
  readonly user: Owner | undefined;
  /** Real paths that the command must not find, beside the workspace's own. */
  readonly secrets: readonly string[];
  notice(text: string): void;
}

/** A workspace as plain directories, for the kernel to mount. */
export interface DirectRun {
  /** The upper directory of an overlay on the project, or the whole of a channel. */
  readonly tree: string;
  readonly work: string;
  /** The same two, for an overlay on a repository outside the project. */
  readonly outsideGit: { readonly upper: string; readonly work: string };
  /** From the workspace's root. */
  readonly readOnly: readonly string[];
  /** Imports the changes. Only for when the sandbox is gone. */
  end(): Promise<void>;
}

export async function beginDirectRun(local: LocalWorkspace, options: DirectOptions): Promise<DirectRun> {
  const { agent, run, call, user, secrets, notice } = options;
  const { transactor, tree } = local.store;
  const directory = createDirectory();
  try {
    await claimWorkspace(local, directory);
  } catch (error) {
    await directory.remove().finally(() => directory.close());
    throw error;
  }
  const end = async (): Promise<void> => {
    try {
      for (const text of await finish(local, directory)) notice(text);
    } finally {
      directory.close();
      await transactor.run('grouped-write', async () => tree.inodes.holds.release(ROOT, false));
    }
  };
  try {
    const hidden = [...local.privatePaths(), ...secrets, ...(local.base ? [join(local.base, LOCAL_DIRECTORY)] : [])];
    const written = [...(await new WriteOut(local, directory, user).run(hidden))];
    const scan = local.layers && scanProject(local.layers.project);
    await pinForRun(local, hidden);
    await transactor.sync();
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
  const { transactor, tree } = local.store;
  // It may be live in another container, whose directories can't be seen from here.
  if (isCopy || !(await transactor.run('read', () => tree.inodes.holds.isOpen(ROOT))))
    await forget(local, record.directory);
}

/**
 * The kernel doesn't say which version of a file the command began from. So a checkout is pinned until the changes are
 * imported, and they count as changes to what it held at the start.
 */
async function pinForRun({ store, layers }: LocalWorkspace, hidden: readonly string[]): Promise<void> {
  for (const path of hidden) layers?.host.hide(path);
  const pin = await layers?.pins?.capture();
  if (pin) await store.transactor.run('write', async () => layers?.pins?.switchTo(pin));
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

/** Holding the root, as a mount does, makes the workspace count as in use. */
function claimWorkspace({ store, core, id, path, base }: LocalWorkspace, directory: RunDirectory): Promise<void> {
  const { holds } = store.tree.inodes;
  return store.transactor.run('write', async () => {
    await refuseDuringDirectRun(store);
    const isApplying = base !== undefined && existsSync(join(base, STAGING_NAME));
    if (isApplying || (await holds.isOpen(ROOT))) {
      const user = isApplying ? 'an apply is under way' : 'another run, a mount or a server is using it';
      throw new SluiceError(
        'workspace-in-use',
        `A direct run needs ${id} to itself, and ${user}. Nothing was run.`,
        'Let that end first, or leave out --mode direct.',
        'See what is live: sluice ps',
      );
    }
    await saveDirectRecord(core, { directory: directory.path, workspace: path, claimedAt: Date.now() });
    holds.acquire(ROOT, false);
  });
}

async function finish(local: LocalWorkspace, directory: RunDirectory): Promise<string[]> {
  const manifest = directory.readManifest();
  if (manifest) directory.attachOutside();
  const notices = manifest ? await new UpperImport(local, directory, manifest).run() : [];
  await directory
    .remove()
    .catch(() => notices.push(`${directory.path} is no longer needed, but could not be removed.`));
  await forget(local, directory.path);
  return notices;
}

function forget({ store, core, layers }: LocalWorkspace, directory: string): Promise<void> {
  return store.transactor.run('write', async () => {
    const record = await readDirectRecord(store);
    if (record?.directory !== directory) return;
    if (layers) await noteDirectPeriod(store, record.claimedAt);
    await layers?.pins?.switchTo(undefined);
    await layers?.pins?.sweep();
    await saveDirectRecord(core, undefined);
  });
}
