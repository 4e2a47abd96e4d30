import { existsSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { errorMessage, SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { CHANNEL, underWorkspace } from '../../../fs/policy/policy.js';
import type { UpdateResult } from '../../../review/update/update.js';
import { checkKind, checkPolicy } from '../../../run/direct/admission.js';
import type { RunOptions } from '../../../run/options.js';
import { readDefaults } from '../../../run/settings/defaults.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { realDirectory } from '../../../workspace/base.js';
import {
  deleteWorkspace,
  type Entry,
  findWorkspace,
  idOf,
  latestWorkspace,
  lookUpWorkspace,
  markUsed,
  newRunPath,
  protectionOf,
} from '../../../workspace/catalog/catalog.js';
import { findProjectRoot, holdsHome } from '../../../workspace/catalog/project-root.js';
import { loadPolicyFile } from '../../../workspace/local.js';
import { isUnpinnable } from '../../../workspace/projects.js';
import { givenKey } from '../../given-key.js';
import { newId } from '../../new-id.js';
import { learnProject, namingWorkspace, openWorkspace, withWorkspace, workspaceWord } from '../../open.js';
import { bytesOption, environmentOption, millisecondsOption } from '../../option-values.js';
import { isUrl, type TokenOptions, takeToken } from '../../remote.js';
import { type AccessOptions, SCOPE_NEEDS_CHANNEL } from '../../syntax/define.js';
import { endActivity, showActivity } from '../../terminal/activity.js';
import { shellWord } from '../../terminal/escape.js';
import { printFailure } from '../../terminal/failure.js';
import { notice } from '../../terminal/output.js';
import { describeUnpinned, describeUpdate } from '../../terminal/updates.js';
import { checkDestination, checkInput, injectWithProgress } from '../channel/transfers.js';
import { deliverOutput, summarizeChannel, summarizeProject } from './run-ending.js';

interface Options
  extends AccessOptions,
    TokenOptions,
    Pick<
      RunOptions,
      'mode' | 'agent' | 'allow' | 'read' | 'publish' | 'reset' | 'defaultAllows' | 'net' | 'cpus' | 'pids' | 'follow'
    > {
  session?: string;
  continue?: boolean;
  project?: string;
  freeze?: boolean;
  input?: string[];
  output?: string;
  partial?: boolean;
  overwrite?: boolean;
  allowHost?: string[];
  env?: string[];
  memory?: string;
  timeout?: string;
}

export async function run(words: string[], options: Options): Promise<number> {
  const { input = [], output } = options;
  // First, so that --env can't pass the token on.
  const remote = isUrl(options.session) && { url: options.session, token: takeToken(options) };
  const sandbox = sandboxOptions(options);
  millisecondsOption(options.ttl, '--ttl');
  for (const path of input) checkInput(path);
  if (output !== undefined) checkDestination(output);
  if (remote) return (await import('./run-remote.js')).runAt(remote.url, remote.token, words, options, sandbox);

  const { workspace, isNew } = await openForRun(options);
  const entry: Entry = { id: idOf(workspace.path), path: workspace.path };
  let status: number;
  try {
    endActivity();
    markUsed(workspace.path, process.cwd());
    if (options.scope === 'task' && !workspace.isChannel) notice(SCOPE_NEEDS_CHANNEL);
    if (input.length > 0) await injectWithProgress(workspace, input);
    const command = words.length > 0 ? words : await usualCommand(workspace, entry, options);
    // Direct mode's own notice ends this activity line, before the command starts.
    if (options.mode === 'direct') showActivity('Laying out the files');
    const result = await workspace.run(command, {
      ...sandbox,
      cwd: startingDirectory(workspace),
      follow: options.follow,
      isNew,
      onUpdate: (update) => reportUpdate(update, entry),
    });
    const delivery = output === undefined ? undefined : await deliverOutput(workspace, entry, output, result, options);
    const summary = workspace.isChannel
      ? summarizeChannel(workspace, entry, result, delivery)
      : summarizeProject(workspace, entry, result);
    // The command's status matters more than the summary.
    await summary.catch((error) => notice(`Could not list the changes: ${errorMessage(error)}`));
    status = result.exitCode;
  } catch (error) {
    // A workspace that nobody named and that holds nothing would only hide the project's real latest.
    const isUnwanted = options.session === undefined && !options.continue && (await holdsNoWork(workspace));
    // On a failing disk this fails too, and must not hide the first cause.
    await workspace.close().catch(printFailure);
    if (isUnwanted) await deleteWorkspace(entry.path);
    throw namingWorkspace(error, entry);
  }
  await workspace.close();
  return status;
}

async function usualCommand(workspace: Workspace, entry: Entry, { agent }: Options): Promise<string[]> {
  const resuming = await workspace.resumingCommand({ agent });
  const anew = `If it has nothing to resume, name it: sluice run --session ${workspaceWord(entry)} -- COMMAND`;
  if (resuming) notice(`Resuming in ${entry.id}: ${resuming.map(shellWord).join(' ')}`, [anew]);
  else notice(`Starting a shell in the workspace ${entry.id}. Leave it with exit.`);
  return resuming ?? [process.env.SHELL || '/bin/sh'];
}

function sandboxOptions(options: Options): RunOptions {
  const { mode, agent, defaultAllows, net, publish, reset, cpus, pids } = options;
  return {
    mode,
    agent,
    allow: options.allow?.map((path) => resolve(path)),
    read: options.read?.map((path) => resolve(path)),
    // Commander's default would go over the settings.
    defaultAllows: defaultAllows ? undefined : defaultAllows,
    net,
    publish,
    reset,
    allowHosts: options.allowHost,
    env: environmentOption(options.env),
    memory: bytesOption(options.memory, '--memory'),
    cpus,
    pids,
    timeoutMs: millisecondsOption(options.timeout, '--timeout'),
    forwardSignals: true,
    onNotice: (text) => notice(text),
    onCommandEnd: () => showActivity('Saving the changes'),
  };
}

/** Runs before the workspace is opened, since opening stores the policy and the freeze for good. */
async function checkDirectOptions({ policy, freeze = false }: Options, isNew: boolean): Promise<void> {
  const { key, keyFile } = givenKey();
  checkKind({ isEncrypted: isNew && (key ?? keyFile) !== undefined, isFrozen: freeze });
  if (policy !== undefined) await checkPolicy(await loadPolicyFile(policy), false);
}

function reportUpdate(update: UpdateResult, entry: Entry): void {
  if (update.outcome !== 'current') notice(describeUpdate(update, entry.id, workspaceWord(entry)));
  if (update.outcome === 'updated' && update.unpinned.length > 0) notice(describeUnpinned(update.unpinned));
}

async function openForRun(options: Options): Promise<{ workspace: Workspace; isNew: boolean }> {
  const { session, freeze, policy, scope, ttl } = options;
  const project = options.project === undefined ? undefined : realDirectory(options.project);
  const channel = options.input !== undefined || options.output !== undefined;
  if (channel && project !== undefined)
    throw new SluiceError('usage', 'A channel has no project.', 'Leave out --project, or --input and --output.');
  if (options.continue) await learnProject(latestWorkspace(project));
  else if (session !== undefined) await learnProject(lookUpWorkspace(session, { unique: true }));
  const existing = options.continue
    ? (latestWorkspace(project) ?? findWorkspace(undefined))
    : session !== undefined && lookUpWorkspace(session, { unique: true, ofThisProject: project === undefined });
  if (options.mode === 'direct') await checkDirectOptions(options, !existing);
  if (existing) {
    if (channel) await requireChannel(existing);
    if (givenKey().isFromVariable && protectionOf(existing.path) === 'plain')
      notice(`${existing.id} was made without a key, and stays unencrypted.`);
    const settings = { path: existing.path, base: project, create: false, freeze, policy, scope, ttl };
    return { workspace: await openWorkspace(settings), isNew: false };
  }
  const base = channel ? undefined : (project ?? (await projectAroundHere(policy)));
  const defaults = base === undefined ? {} : (await readDefaults(base)).options;
  const { follow = defaults.follow, mode = defaults.mode } = options;
  const pin = base !== undefined && !follow && !freeze && mode !== 'direct' && !holdsHome(base);
  const path = newRunPath(session ?? newId());
  try {
    const workspace = await openWorkspace({
      path,
      policy,
      scope,
      ttl,
      ...(channel ? { channel } : { base, freeze, pin }),
    });
    if (pin && workspace.view === 'live' && existsSync(`${base}/.git`))
      notice("git doesn't work in this project, so it is not pinned: your edits show in the workspace at once.");
    if (workspace.unpinned.length > 0) notice(describeUnpinned(workspace.unpinned));
    return { workspace, isNew: true };
  } catch (error) {
    // A workspace whose pinning failed would show the live project.
    if (session === undefined || isUnpinnable(error)) await deleteWorkspace(path);
    throw error;
  }
}

/** From a subfolder, the checkout's top. A policy's paths start there too, which its author may not have meant. */
async function projectAroundHere(policyFile: string | undefined): Promise<string> {
  const [here, root] = [process.cwd(), await findProjectRoot(process.cwd())];
  if (root === here || policyFile === undefined) return root;
  const { rules, quotas } = await loadPolicyFile(policyFile);
  const prefix = [...rules, ...quotas].find((rule) => rule.prefix !== undefined && rule.prefix !== '/')?.prefix;
  const glob = rules.find((rule) => rule.glob?.includes('/') && !rule.glob.startsWith('**/'))?.glob;
  if (prefix === undefined && glob === undefined) return root;
  throw new SluiceError(
    'ambiguous-policy',
    `The policy's ${prefix ? underWorkspace(prefix) : glob} could start here, or at the top of the checkout. Nothing was run.`,
    'If /workspace is this directory, add: --project .',
    `If it is the whole checkout, add: --project ${shellWord(relative(here, root))}`,
  );
}

async function requireChannel(entry: Entry): Promise<void> {
  if (await withWorkspace(entry, async ({ isChannel }) => isChannel)) return;
  throw new SluiceError(
    'not-a-channel',
    `--input and --output need a channel, and the workspace ${entry.id} is not one. Nothing was run.`,
    'Leave out --session and --continue, or name a new workspace.',
  );
}

function startingDirectory({ isChannel, base }: Workspace): string | undefined {
  if (isChannel || (base !== undefined && !existsSync(base))) return undefined;
  return base === undefined || isWithin(process.cwd(), base) ? process.cwd() : base;
}

async function holdsNoWork(workspace: Workspace): Promise<boolean> {
  if ((await workspace.snapshots().catch(() => [])).some(({ kind }) => kind === 'prompt')) return false;
  const { input, meta } = CHANNEL;
  const isFromHost = (path: string) =>
    isWithin(path, input) || isWithin(path, meta) || Object.values<string>(CHANNEL).includes(path);
  return workspace.changes({ ignored: true }).then(
    (changes) => changes.every(({ path }) => workspace.isChannel && isFromHost(path)),
    () => false,
  );
}
