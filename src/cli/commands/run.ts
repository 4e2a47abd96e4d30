import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { CHANNEL } from '../../gate/policy.js';
import type { RunOptions } from '../../sdk/running.js';
import type { Workspace } from '../../sdk/workspace.js';
import { errorMessage, SluiceError } from '../../vfs/errors.js';
import { isWithin } from '../../vfs/paths.js';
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
} from '../../workspace/catalog.js';
import { givenKey } from '../given-key.js';
import { newId } from '../new-id.js';
import { learnProject, namingWorkspace, openWorkspace, withWorkspace } from '../open.js';
import { bytesOption, environmentOption, millisecondsOption } from '../option-values.js';
import { isUrl, type TokenOptions, takeToken } from '../remote.js';
import { deliverOutput, summarizeChannel, summarizeProject } from '../run-ending.js';
import { SCOPE_NEEDS_CHANNEL, type Terms } from '../syntax/define.js';
import { endActivity, showActivity } from '../terminal/activity.js';
import { printFailure } from '../terminal/failure.js';
import { notice } from '../terminal/output.js';
import { checkDestination, checkInput, injectWithProgress } from '../transfers.js';

interface Options
  extends Terms,
    TokenOptions,
    Pick<RunOptions, 'mode' | 'agent' | 'allow' | 'defaultAllows' | 'net' | 'cpus' | 'pids'> {
  session?: string;
  continue?: boolean;
  freeze?: boolean;
  input?: string[];
  output?: string;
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

  const workspace = await openForRun(options);
  const entry: Entry = { id: idOf(workspace.path), path: workspace.path };
  let status: number;
  try {
    endActivity();
    markUsed(workspace.path, process.cwd());
    if (options.scope === 'task' && !workspace.isChannel) notice(SCOPE_NEEDS_CHANNEL);
    if (input.length > 0) await injectWithProgress(workspace, input);
    if (words.length === 0) notice(`Starting a shell in the workspace ${entry.id}. Leave it with exit.`);
    const command = words.length > 0 ? words : [process.env.SHELL || '/bin/sh'];
    // Direct mode's own notice ends this, before the command starts.
    if (options.mode === 'direct') showActivity('Laying out the files');
    const result = await workspace.run(command, { ...sandbox, cwd: startingDirectory(workspace) });
    const delivery = output === undefined ? undefined : await deliverOutput(workspace, entry, output, result);
    const summary = workspace.isChannel
      ? summarizeChannel(workspace, entry, result, delivery)
      : summarizeProject(workspace, entry);
    // The command's status matters more than the summary.
    await summary.catch((error) => notice(`Could not list the changes: ${errorMessage(error)}`));
    status = result.exitCode;
  } catch (error) {
    // A workspace that nobody named and that holds nothing would only hide the project's real latest.
    const isUnwanted = options.session === undefined && !options.continue && (await holdsNoWork(workspace));
    // On a failing disk this fails too, and must not hide the first cause.
    await workspace.close().catch(printFailure);
    if (isUnwanted) deleteWorkspace(entry.path);
    throw namingWorkspace(error, entry);
  }
  await workspace.close();
  return status;
}

function sandboxOptions(options: Options): RunOptions {
  const { mode, agent, defaultAllows, net, cpus, pids } = options;
  return {
    mode,
    agent,
    allow: options.allow?.map((path) => resolve(path)),
    defaultAllows,
    net,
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

/** Before opening, which would store them for good. */
async function checkDirectOptions({ policy, freeze = false }: Options, isNew: boolean): Promise<void> {
  const { checkKind, checkPolicy } = await import('../../direct/admission.js');
  const { key, keyFile } = givenKey();
  checkKind({ isEncrypted: isNew && (key ?? keyFile) !== undefined, isFrozen: freeze });
  if (policy !== undefined)
    await checkPolicy((await import('../../workspace/policy-file.js')).readPolicyFile(policy), false);
}

async function openForRun(options: Options): Promise<Workspace> {
  const { session, freeze, policy, scope, ttl } = options;
  const channel = options.input !== undefined || options.output !== undefined;
  if (options.continue) await learnProject(latestWorkspace());
  else if (session !== undefined) await learnProject(lookUpWorkspace(session, { unique: true }));
  const existing = options.continue
    ? findWorkspace(undefined)
    : session !== undefined && lookUpWorkspace(session, { unique: true, ofThisProject: true });
  if (options.mode === 'direct') await checkDirectOptions(options, !existing);
  if (existing) {
    if (channel) await requireChannel(existing);
    if (givenKey().isFromVariable && protectionOf(existing.path) === 'plain')
      notice(`${existing.id} was made without a key, and stays unencrypted.`);
    return openWorkspace({ path: existing.path, create: false, freeze, policy, scope, ttl });
  }
  const path = newRunPath(session ?? newId());
  try {
    const kind = channel ? { channel } : { base: process.cwd(), freeze };
    return await openWorkspace({ path, policy, scope, ttl, ...kind });
  } catch (error) {
    if (session === undefined) deleteWorkspace(path);
    throw error;
  }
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

function holdsNoWork(workspace: Workspace): Promise<boolean> {
  const { input, meta } = CHANNEL;
  const isFromHost = (path: string) =>
    isWithin(path, input) || isWithin(path, meta) || Object.values<string>(CHANNEL).includes(path);
  return workspace.changes().then(
    (changes) => changes.every(({ path }) => workspace.isChannel && isFromHost(path)),
    () => false,
  );
}
