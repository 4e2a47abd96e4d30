import { SluiceError } from '../../../base/errors.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import type { EventFilter } from '../../../workspace/events.js';
import { withWorkspace } from '../../open.js';
import { timeOption } from '../../option-values.js';
import { meaningsOf, withoutWorkspaceRoot } from '../../path-arguments.js';
import { connectTo, isUrl, type TokenOptions, takeToken } from '../../remote.js';
import { interruption } from '../../signals.js';
import { showActivity } from '../../terminal/activity.js';
import { printableJson } from '../../terminal/escape.js';
import { eventLine, repeatedLine } from '../../terminal/events.js';
import { print, printLines, write } from '../../terminal/output.js';
import { foldRepeats } from '../../terminal/repeats.js';
import { summaryLines } from '../../terminal/summary.js';
import { count } from '../../terminal/words.js';

const PIPED_COLUMNS = 120;

/** A gateway's workspace has neither `base` nor `isChannel`: it is always a channel. */
type Logged = Pick<Workspace, 'events' | 'summarizeLog' | 'verifyLog' | 'id'> &
  Partial<Pick<Workspace, 'base' | 'isChannel'>>;

interface Options
  extends TokenOptions,
    Pick<EventFilter, 'path' | 'op' | 'denied' | 'agent' | 'run' | 'priority' | 'follow'> {
  json?: boolean;
  summary?: boolean;
  verify?: boolean;
  since?: string;
}

export async function log(
  reference: string | undefined,
  { json, summary, verify, tokenFile, ...options }: Options,
): Promise<void> {
  const since = timeOption(options.since, '--since');
  const show = async (workspace: Logged): Promise<void> => {
    if (verify) return verifyChain(workspace, json);
    const path = options.path === undefined ? undefined : await meantPath(workspace, options.path);
    const filter = { ...options, op: options.op?.toLowerCase(), path, since };
    if (summary) {
      showActivity('Reading the log');
      const found = await workspace.summarizeLog(filter);
      const columns = process.stdout.columns || PIPED_COLUMNS;
      return printLines(json ? [printableJson(found)] : summaryLines(workspace.id, found, columns));
    }
    const events = workspace.events({ ...filter, signal: options.follow ? interruption() : undefined });
    async function* lines(): AsyncGenerator<string> {
      if (json || !process.stdout.isTTY) {
        for await (const event of events) yield json ? printableJson(event) : eventLine(event);
      } else {
        for await (const repeated of foldRepeats(events, options.follow === true)) yield repeatedLine(repeated);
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
