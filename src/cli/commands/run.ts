import { basename, resolve } from 'node:path';
import { Workspace } from '../../sdk/workspace.js';
import { errorMessage } from '../../vfs/errors.js';
import { isWithin } from '../../vfs/paths.js';
import {
  deleteWorkspace,
  type Entry,
  findWorkspace,
  lookUpWorkspace,
  markUsed,
  newRunPath,
} from '../../workspace/catalog.js';
import { newId } from '../new-id.js';
import { workspaceWord } from '../open.js';
import { summarize, tally } from '../terminal/changes.js';
import { notice } from '../terminal/output.js';

interface Options {
  session?: string;
  continue?: boolean;
  agent?: string;
  allow?: string[];
  defaultAllows: boolean;
}

export async function run(words: string[], options: Options): Promise<number> {
  const workspace = await openForRun(options);
  const entry: Entry = { id: basename(workspace.path, '.db'), path: workspace.path };
  const here = process.cwd();
  let isUnwanted = false;
  try {
    markUsed(workspace.path);
    if (words.length === 0) notice(`Starting a shell in the workspace ${entry.id}. Leave it with exit.`);
    const { exitCode } = await workspace.run(words.length > 0 ? words : [process.env.SHELL || '/bin/sh'], {
      cwd: workspace.base === undefined || isWithin(here, workspace.base) ? here : workspace.base,
      agent: options.agent,
      allow: options.allow?.map((path) => resolve(path)),
      defaultAllows: options.defaultAllows,
      forwardSignals: true,
      onNotice: (text) => notice(text),
    });
    // The command's status matters more than the summary.
    await printSummary(workspace, entry).catch((error) => notice(`Could not list the changes: ${errorMessage(error)}`));
    return exitCode;
  } catch (error) {
    // A workspace that nobody named and that holds nothing would only hide the project's real latest.
    isUnwanted = options.session === undefined && !options.continue && (await isEmpty(workspace));
    throw error;
  } finally {
    await workspace.close();
    if (isUnwanted) deleteWorkspace(entry.path);
  }
}

function openForRun(options: Options): Promise<Workspace> {
  const existing = options.continue
    ? findWorkspace(undefined)
    : options.session !== undefined && lookUpWorkspace(options.session, { unique: true, ofThisProject: true });
  if (existing) return Workspace.open({ path: existing.path, create: false });
  return Workspace.open({ path: newRunPath(options.session ?? newId()), base: process.cwd() });
}

function isEmpty(workspace: Workspace): Promise<boolean> {
  return workspace.changes().then(
    (changes) => changes.length === 0,
    () => false,
  );
}

async function printSummary(workspace: Workspace, entry: Entry): Promise<void> {
  const changes = await workspace.changes();
  const name = workspaceWord(entry);
  if (changes.length === 0) return notice(`No changes in ${entry.id}. See what was read: sluice log ${name}`);
  notice(`${tally(changes)} in ${entry.id}, not yet in the project`, [
    ...summarize(changes),
    `Review:   sluice diff ${name} -p`,
    `Keep:     sluice apply ${name}`,
    `Drop:     sluice discard ${name}`,
    `Continue: sluice run --session ${name}`,
  ]);
}
