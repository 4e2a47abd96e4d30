import { SluiceError } from '../../../base/errors.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import type { EventFilter } from '../../../workspace/events.js';
import { withWorkspace } from '../../open.js';
import { timeOption } from '../../option-values.js';
import { meaningsOf, withoutWorkspaceRoot } from '../../path-arguments.js';
import { connectTo, isUrl, type TokenOptions, takeToken } from '../../remote.js';
import { interruption } from '../../signals.js';
import { printableJson } from '../../terminal/escape.js';
import { eventLine } from '../../terminal/events.js';
import { print, printLines, write } from '../../terminal/output.js';
import { count } from '../../terminal/words.js';

/** A gateway's workspace has neither `base` nor `isChannel`: it is always a channel. */
type Logged = Pick<Workspace, 'events' | 'verifyLog' | 'id'> & Partial<Pick<Workspace, 'base' | 'isChannel'>>;

interface Options
  extends TokenOptions,
    Pick<EventFilter, 'path' | 'op' | 'denied' | 'agent' | 'run' | 'priority' | 'follow'> {
  json?: boolean;
  verify?: boolean;
  since?: string;
}

export async function log(
  reference: string | undefined,
  { json, verify, tokenFile, ...options }: Options,
): Promise<void> {
  const since = timeOption(options.since, '--since');
  const show = async (workspace: Logged): Promise<void> => {
    if (verify) return verifyChain(workspace, json);
    const path = options.path === undefined ? undefined : await meantPath(workspace, options.path);
    const signal = options.follow ? interruption() : undefined;
    async function* lines(): AsyncGenerator<string> {
      for await (const event of workspace.events({ ...options, op: options.op?.toLowerCase(), path, since, signal })) {
        yield json ? printableJson(event) : eventLine(event);
      }
    }
    if (!options.follow) return printLines(lines());
    for await (const line of lines()) await write(`${line}\n`);
  };
  if (!isUrl(reference)) return withWorkspace(findWorkspace(reference), show);
  return show(await connectTo(reference, takeToken({ tokenFile })));
}

/** Of the paths that the argument could mean, the first that has events, or else the likeliest. */
async function meantPath(workspace: Logged, argument: string): Promise<string | undefined> {
  const { base, isChannel = true } = workspace;
  const meanings = meaningsOf(argument, base);
  const asAgentsSpellIt = withoutWorkspaceRoot(argument);
  if (asAgentsSpellIt !== undefined) meanings.splice(isChannel ? 0 : meanings.length, 0, asAgentsSpellIt);
  if (meanings.length > 1) {
    for (const path of meanings) for await (const _event of workspace.events({ path })) return path;
  }
  return meanings[0];
}

async function verifyChain(workspace: Logged, json: boolean | undefined): Promise<void> {
  const result = await workspace.verifyLog();
  if (json) await printLines([printableJson(result)]);
  else if (result.ok) await print(`The log is intact: ${count(result.events, 'event')}, ending in ${result.head}`);
  if (result.ok) return;
  throw new SluiceError(
    'log-tampered',
    `The log of ${workspace.id} was altered at event ${result.seq}: ${result.reason}`,
    "Don't rely on it from there on. Check who can write the workspace's file.",
  );
}
