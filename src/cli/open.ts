// Every command opens its workspace through here, with the key that it was given.
import { realpathSync, statSync } from 'node:fs';
import { type Facts, SluiceError } from '../base/errors.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { listLive } from '../mount/registry.js';
import { Workspace } from '../sdk/node/workspace.js';
import {
  type Entry,
  findWorkspace,
  idOf,
  type Lookup,
  protectionOf,
  referenceTo,
  rememberProject,
} from '../workspace/catalog/catalog.js';
import { type KeyOptions, readKey } from '../workspace/key.js';
import type { OpenOptions } from '../workspace/local.js';
import { adoptKey, type GivenKey, givenKey, LIKE_A_KEY } from './given-key.js';
import { connectAsOwner, entryOf, isUrl, type TokenOptions } from './remote.js';
import { shellWord } from './terminal/escape.js';
import { printFailure } from './terminal/failure.js';
import { notice } from './terminal/output.js';

interface KeyUse {
  /** The command comes upon workspaces of all kinds, so even a key given as an option is only for encrypted ones. */
  readonly isKeyOptional?: boolean;
}

export const ANY_KIND: KeyUse = { isKeyOptional: true };

/** The key for the file at `path`, in a form that can be used again and from any directory. */
export function keyFor(path: string, { isKeyOptional }: KeyUse = {}): KeyOptions {
  const { isFromVariable, ...options } = resolvedKey();
  return (isFromVariable || isKeyOptional) && protectionOf(path) === 'plain' ? {} : options;
}

export function resolvedKey(): GivenKey {
  const given = givenKey();
  const { keyFile, cipher } = given;
  const file = keyFile === undefined ? undefined : statSync(keyFile, { throwIfNoEntry: false });
  if (LIKE_A_KEY.test(cipher ?? '') || (!file && LIKE_A_KEY.test(keyFile ?? '')))
    throw new SluiceError('usage', 'What looks like a key was given as a cipher or a key file.', 'Give it with --key.');
  if (keyFile === undefined) return given;
  // A pipe can be read only once.
  adoptKey(file?.isFile() ? { ...given, keyFile: realpathSync(keyFile) } : { key: readKey(given)?.key, cipher });
  return givenKey();
}

export async function openWorkspace(options: OpenOptions & { path: string }, keyUse?: KeyUse): Promise<Workspace> {
  const key = keyFor(options.path, keyUse);
  const workspace = await Workspace.open({ id: idOf(options.path), onNotice: notice, ...options, ...key });
  try {
    if (key.key ?? key.keyFile) rememberProject(workspace.path, workspace.base);
    return workspace;
  } catch (error) {
    await workspace.close();
    throw error;
  }
}

/** Opens a workspace that exists, for as long as `use` takes. */
export async function withWorkspace<T>(
  entry: Entry,
  use: (workspace: Workspace) => Promise<T>,
  keyUse?: KeyUse,
): Promise<T> {
  const workspace = await openWorkspace({ path: entry.path, create: false }, keyUse);
  const result = await use(workspace).catch(async (error) => {
    // On a failing disk this fails too, and must not hide what became of the work.
    await workspace.close().catch(printFailure);
    throw namingWorkspace(error, entry);
  });
  await workspace.close();
  return result;
}

/** Like `withWorkspace`, for a reference that may be a gateway's URL. */
export async function withAnyWorkspace<T>(
  reference: string | undefined,
  options: TokenOptions & Lookup,
  use: (workspace: Workspace | RemoteWorkspace, entry: Entry) => Promise<T>,
): Promise<T> {
  if (isUrl(reference)) {
    const remote = await connectAsOwner(reference, options);
    return use(remote, entryOf(remote));
  }
  const entry = findWorkspace(reference, { unique: options.unique ?? false });
  return withWorkspace(entry, (workspace) => use(workspace, entry));
}

/** Refreshes the catalog's note of an encrypted workspace's project, which the catalog can't read without the key. */
export async function learnProject(entry: Entry | undefined): Promise<void> {
  if (entry && protectionOf(entry.path) === 'encrypted') await withWorkspace(entry, async () => {});
}

/** Adds the workspace's command-line name, which the library doesn't know, to an error's cures. */
export function namingWorkspace(error: unknown, entry: Entry): unknown {
  if (!(error instanceof SluiceError) || error.remedies.every((cure) => typeof cure === 'string')) return error;
  const workspace = referenceTo(entry);
  const isOwn = ({ workspace: named = entry.id }: Facts): boolean => named === entry.id || named === entry.path;
  const named = error.remedies.map((cure) =>
    typeof cure === 'string' || !isOwn(cure) ? cure : { ...cure, workspace },
  );
  return new SluiceError(error.code, error.message, ...named);
}

/** How a suggested command names this workspace. */
export function workspaceWord(entry: Entry): string {
  return shellWord(referenceTo(entry));
}

export function refuseIfLive({ id, path }: Entry): void {
  const live = listLive().find(({ workspace }) => workspace === path);
  if (!live) return;
  throw new SluiceError(
    'workspace-in-use',
    `The workspace ${id} is in use by process ${live.pid}.`,
    live.kind === 'mount' ? `Unmount it: sluice unmount ${shellWord(live.mountpoint)}` : 'Let that command end first.',
    'See what is live: sluice ps',
  );
}
