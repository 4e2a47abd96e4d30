// What `sluice run` does and says once its command has ended.

import { SluiceError } from '../../../base/errors.js';
import type { ExtractOptions, ExtractResult } from '../../../channel/extract.js';
import type { RunResult } from '../../../run/options.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import type { Entry } from '../../../workspace/catalog/catalog.js';
import { outlineRun } from '../../../workspace/summary/one-run.js';
import { workspaceWord } from '../../open.js';
import { describeIgnored, overview, tally } from '../../terminal/changes.js';
import { explain } from '../../terminal/failure.js';
import { notice } from '../../terminal/output.js';
import { outlineLines } from '../../terminal/summary.js';
import { count } from '../../terminal/words.js';
import { amount, extractionLines } from '../channel/transfers.js';

interface Delivery extends ExtractResult {
  readonly directory: string;
}

export async function deliverOutput(
  workspace: Workspace,
  entry: Entry,
  directory: string,
  { exitCode }: RunResult,
  { partial, overwrite }: ExtractOptions,
): Promise<Delivery> {
  try {
    return { ...(await workspace.extract(directory, { partial, overwrite })), directory };
  } catch (error) {
    const { code, message, cures } = explain(error);
    throw new SluiceError(
      code,
      `The command ended with status ${exitCode}, but its output could not be extracted. ${message}`,
      ...(error instanceof SluiceError ? cures : []),
      `It is safe in the workspace. Get it: sluice extract ${workspaceWord(entry)} DIR`,
    );
  }
}

export async function summarizeChannel(
  workspace: Workspace,
  entry: Entry,
  result: RunResult,
  delivery: Delivery | undefined,
): Promise<void> {
  const name = workspaceWord(entry);
  const details = await activityLines(workspace, name, result);
  if (delivery) {
    const headline = `Extracted ${amount(delivery.files)} from ${entry.id} to ${delivery.directory}`;
    return notice(headline, [...(await extractionLines(workspace, entry, delivery.directory, delivery)), ...details]);
  }
  const waiting = (await workspace.unextracted()).length;
  if (waiting === 0) return notice(`No output waits in ${entry.id}`, details);
  notice(`${count(waiting, 'file')} of output in ${entry.id}, not yet extracted`, [
    `Get it:   sluice extract ${name} DIR`,
    ...details,
  ]);
}

export async function summarizeProject(workspace: Workspace, entry: Entry, result: RunResult): Promise<void> {
  const { changes, ignored } = await workspace.review();
  const name = workspaceWord(entry);
  const left =
    ignored.length > 0
      ? [`Left out: ${await describeIgnored(ignored, workspace.base)}; add --ignored to a diff or an apply`]
      : [];
  const activity = await activityLines(workspace, name, result);
  if (changes.length === 0) return notice(`No changes in ${entry.id}`, [...left, ...activity]);
  notice(`${tally(changes)} in ${entry.id}, not yet in the project`, [
    ...(await overview(changes, workspace.base)),
    ...left,
    ...activity,
    `Review:   sluice diff ${name} -p`,
    `Keep:     sluice apply ${name}`,
    `Undo:     sluice undo ${name}`,
    `Drop:     sluice discard ${name}`,
    `Continue: sluice run --session ${name}`,
  ]);
}

async function activityLines(workspace: Workspace, name: string, { run }: RunResult): Promise<string[]> {
  return [...outlineLines(await outlineRun(workspace, run)), `Log:      sluice log ${name} --summary --run ${run}`];
}
