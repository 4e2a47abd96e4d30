import { errorCode, SluiceError, shortList } from '../../../base/errors.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import {
  deleteWorkspace,
  type Entry,
  findWorkspace,
  lastUsed,
  listWorkspaces,
  withoutRepeats,
} from '../../../workspace/catalog/catalog.js';
import { hasUsedHome } from '../../../workspace/catalog/home-contents.js';
import { readActivity } from '../../../workspace/catalog/summary.js';
import { parseDuration } from '../../../workspace/policy/quantities.js';
import { type Loss, lossOnRemoteRemoval, lossOnRemoval, lossUnlessNamed, undoableApply } from '../../losses.js';
import { ANY_KIND, refuseIfLive, withWorkspace, workspaceWord } from '../../open.js';
import { connectTo, entryOf, isUrl, refuseKeys, type TokenOptions, takeToken } from '../../remote.js';
import { showActivity } from '../../terminal/activity.js';
import { explain, printFailure } from '../../terminal/failure.js';
import { canAsk, confirm } from '../../terminal/interaction.js';
import { notice, print } from '../../terminal/output.js';
import { count } from '../../terminal/words.js';

const IDS_NAMED = 100;
/** Of a workspace that a filter chose, these are reasons to keep it, and no failure. */
const NO_FAULT = new Set([
  'workspace-in-use',
  'declined',
  'unapplied-changes',
  'unextracted-output',
  'settled-conflicts',
  'own-data',
]);

export interface RmOptions extends TokenOptions {
  force?: boolean;
  dryRun?: boolean;
  applied?: boolean;
  olderThan?: string;
}

export function rm(references: readonly string[], options: RmOptions): Promise<void> {
  return references.length > 0 ? removeNamed(references, options) : removeMatching(options);
}

async function removeNamed(references: readonly string[], options: RmOptions): Promise<void> {
  // All are found first, so that a mistyped name removes nothing.
  const remotes = await findRemotes(references, options);
  const names = references.filter((reference) => !isUrl(reference));
  const entries = withoutRepeats(names.map((name) => findWorkspace(name, { unique: true })));
  const listed = new Set(listWorkspaces().map(({ path }) => path));
  // Outside Sluice's own directories, not even --force deletes a file that doesn't open as a workspace.
  for (const entry of entries) if (!listed.has(entry.path)) await withWorkspace(entry, async () => {});
  const removals = [
    ...entries.map((entry) => () => remove(entry, options, true)),
    ...remotes.map((remote) => () => removeRemote(remote, options)),
  ];
  for (const removal of removals) {
    await removal().catch((error) => {
      if (removals.length === 1 || errorCode(error) === 'output-closed') throw error;
      printFailure(error);
      process.exitCode = 1;
    });
  }
}

async function removeMatching(options: RmOptions): Promise<void> {
  const entries = await findMatching(options);
  if (entries.length === 0) return print('Nothing to remove');
  if (canAsk() && !options.force && !options.dryRun) {
    const ids = entries.map(({ id }) => id);
    notice(`Found ${count(ids.length, 'workspace')}: ${shortList(ids, IDS_NAMED)}`, [
      "Their agents' conversations and installed tools go with them, and their applies can't be taken back then.",
    ]);
    if (!(await confirm('Remove them?'))) throw new SluiceError('declined', 'Nothing was done.');
  }
  for (const entry of entries) {
    await remove(entry, options, false).catch((error) => {
      const { code, message, cures } = explain(error);
      if (code === 'output-closed') throw error;
      notice(code === 'declined' ? `Kept ${entry.id}.` : `Kept ${entry.id}. ${message}`, cures);
      if (!NO_FAULT.has(code)) process.exitCode = 1;
    });
  }
}

async function findMatching({ applied, olderThan }: RmOptions): Promise<Entry[]> {
  const before = olderThan === undefined ? Infinity : Date.now() - parseDuration(olderThan, '--older-than');
  const old = listWorkspaces().filter(({ path }) => lastUsed(path).getTime() < before);
  if (!applied) return old;
  showActivity('Looking at the workspaces');
  const found: Entry[] = [];
  for (const entry of old) {
    const isChosen = await withWorkspace(entry, isApplied, ANY_KIND).catch((error) => {
      notice(`Kept ${entry.id}, whose changes can't be read. ${explain(error).message}`);
    });
    if (isChosen) found.push(entry);
  }
  return found;
}

const isApplied = async (workspace: Workspace): Promise<boolean> =>
  workspace.base !== undefined && (await workspace.changes()).length === 0;

async function remove(entry: Entry, { force, dryRun }: RmOptions, isNamed: boolean): Promise<void> {
  const loss = (await lossOnRemoval(entry)) ?? (isNamed ? undefined : await lossUnlessNamed(entry));
  if (loss && !force && (dryRun || !canAsk())) throw refusal(entry, loss);
  // A workspace that can't be read already counts as a loss.
  const { endsUndo, hadAgent } = await withWorkspace(entry, sideEffects, ANY_KIND).catch(() => NO_SIDE_EFFECTS);
  if (endsUndo) notice(`Without ${entry.id}, its last apply can't be taken back.`);
  if (hadAgent || hasUsedHome(entry.path))
    notice(`The agent's conversations and installed tools go with ${entry.id}, since they are in its private home.`);
  if (dryRun) return print(`Would remove ${entry.id}`);
  // A script that applies and then removes is stopped only by a loss of work.
  if (!force && canAsk() && (loss || (endsUndo && isNamed))) await ask(loss);
  refuseIfLive(entry);
  await deleteWorkspace(entry.path);
  await print(`Removed ${entry.id}`);
}

async function findRemotes(references: readonly string[], options: RmOptions): Promise<RemoteWorkspace[]> {
  const urls = references.filter(isUrl);
  if (urls.length === 0) return [];
  if (urls.length === references.length) refuseKeys(options);
  const token = takeToken(options);
  const remotes = await Promise.all(urls.map((url) => connectTo(url, token)));
  if (new Set(remotes.map(({ url }) => new URL(url).origin)).size > 1)
    throw new SluiceError(
      'usage',
      'These URLs name several gateways, and a token is for one.',
      'Give one command for each.',
    );
  for (const remote of remotes) await lossOnRemoteRemoval(remote).catch(unlessInUse);
  return [...new Map(remotes.map((remote) => [remote.url, remote])).values()];
}

function unlessInUse(error: unknown): void {
  if (errorCode(error) !== 'workspace-in-use') throw error;
}

async function removeRemote(remote: RemoteWorkspace, { force, dryRun }: RmOptions): Promise<void> {
  const loss = await lossOnRemoteRemoval(remote);
  if (loss && !force && (dryRun || !canAsk())) throw refusal(entryOf(remote), loss);
  if (dryRun) return print(`Would remove ${remote.id}`);
  if (loss && !force) {
    await ask(loss);
    // A run may have begun while the question stood.
    await lossOnRemoteRemoval(remote);
  }
  // Without a loss that was accepted, the gateway looks again in the transaction that shuts the agents out.
  await remote.delete({ force: force || loss !== undefined });
  await print(`Removed ${remote.id}`);
}

async function ask(loss: Loss | undefined): Promise<void> {
  if (loss) notice(loss.cause);
  if (!(await confirm('Remove it?'))) throw new SluiceError('declined', 'Nothing was done.');
}

const NO_SIDE_EFFECTS = { endsUndo: false, hadAgent: false };

async function sideEffects(workspace: Workspace): Promise<typeof NO_SIDE_EFFECTS> {
  const { agent } = await readActivity(workspace.core);
  return { endsUndo: (await undoableApply(workspace)) !== undefined, hadAgent: agent !== null };
}

const refusal = (entry: Entry, { code, cause, cure }: Loss): SluiceError =>
  new SluiceError(code, cause, cure, `Remove anyway: sluice rm ${workspaceWord(entry)} --force`);
