// What `run`, `inject` and `extract` share.

import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { errorCode, errorMessage, SluiceError, shortList } from '../../../base/errors.js';
import { type ExtractOptions, type ExtractResult, extract } from '../../../channel/extract.js';
import { type Injected, inject } from '../../../channel/inject.js';
import { remoteChannel } from '../../../channel/remote.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import { hostPath } from '../../../platform/host-path.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import type { Entry } from '../../../workspace/catalog/catalog.js';
import { sluiceHome } from '../../../workspace/catalog/home.js';
import { workspaceWord } from '../../open.js';
import type { TokenOptions } from '../../remote.js';
import { printableName, shellWord } from '../../terminal/escape.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice } from '../../terminal/output.js';
import { count, sizeOf } from '../../terminal/words.js';

const SKIPS_NAMED = 10;

/** `2 files (1.5 KiB)`. */
export function amount(files: readonly { size: number }[]): string {
  return `${count(files.length, 'file')} (${sizeOf(files.reduce((sum, { size }) => sum + size, 0))})`;
}

export async function extractionLines(
  workspace: Workspace,
  entry: Entry,
  directory: string,
  extraction: ExtractResult,
): Promise<string[]> {
  return outcomeLines(extraction, await workspace.status(), `${workspaceWord(entry)} ${shellWord(directory)}`);
}

/** What an extract left behind, and what became of the task. */
function outcomeLines(
  extraction: ExtractResult,
  { scope, inUse, ended }: { scope?: string | undefined; inUse?: boolean; ended?: unknown },
  operands: string,
): string[] {
  const lines = [...unchangedLines(extraction), ...skipLines(extraction)];
  if (scope !== 'task') return lines;
  if (ended) return [...lines, "The task has ended: the workspace's files are gone, and its log stays."];
  if (inUse) return [...lines, 'The task goes on, since the workspace is in use.'];
  if (extraction.skipped.length === 0) return lines;
  return [...lines, `End the task without them: sluice extract ${operands} --force`];
}

function skipLines({ skipped, withdrawn }: ExtractResult): string[] {
  const lines = skipped.slice(0, SKIPS_NAMED).map(({ path, reason }) => `Left ${printableName(path)}: ${reason}`);
  if (skipped.length > SKIPS_NAMED) lines.push(`... and ${skipped.length - SKIPS_NAMED} more`);
  if (withdrawn) lines.unshift(`Took back the early copy of ${shortList(withdrawn.map(printableName), SKIPS_NAMED)}`);
  const needs = (option: string): boolean => skipped.some(({ cure }) => cure === option);
  if (needs('partial')) lines.push('To take unfinished files as they are, extract with --partial');
  if (needs('live')) lines.push('To take what a run has closed so far, extract with --live');
  if (needs('overwrite')) lines.push('To replace the files that are there, extract with --overwrite');
  return lines;
}

const unchangedLines = ({ unchanged }: ExtractResult): string[] =>
  unchanged === 0
    ? []
    : [`${count(unchanged, 'file')} came here before, unchanged since; --overwrite delivers all again`];

export function injectWithProgress(workspace: Workspace, paths: readonly string[]): Promise<Injected[]> {
  return withProgress('Injecting', (onProgress) => workspace.inject(paths, { onProgress }), sizeOf);
}

export function checkInput(path: string): void {
  try {
    accessSync(hostPath(path), constants.R_OK);
  } catch (error) {
    const cause = errorCode(error) === 'ENOENT' ? 'does not exist' : `can't be read (${errorMessage(error)})`;
    throw new SluiceError('bad-input', `The input "${path}" ${cause}.`, 'Give a file or directory that you can read.');
  }
}

/** Makes nothing, so that a run that is refused leaves no trace. */
export function checkDestination(directory: string): void {
  const cure = 'Give a directory that you can write, or a new name in one.';
  if (directory === '') throw new SluiceError('usage', "The output directory's name is empty.", cure);
  let nearest = resolve(directory);
  while (!existsSync(nearest)) nearest = dirname(nearest);
  const refusal = (why: string) => new SluiceError('bad-output', `Output can't go to ${directory}: ${why}.`, cure);
  if (!statSync(nearest).isDirectory()) throw refusal(`${nearest} is not a directory`);
  try {
    accessSync(nearest, constants.W_OK | constants.X_OK);
  } catch (error) {
    throw refusal(errorMessage(error));
  }
}

/** The host paths that are never injected, overwritten or shown to a command. */
export function privatePaths({ tokenFile }: TokenOptions): string[] {
  const paths = tokenFile === undefined ? [sluiceHome()] : [sluiceHome(), tokenFile];
  // A pipe, such as /dev/fd/63, has no real path.
  return paths.flatMap((path) =>
    existsSync(path) && !/^\/(dev\/(fd|stdin)|proc)\b/.test(path) ? realpathSync(path) : [],
  );
}

export function injectRemotely(
  workspace: RemoteWorkspace,
  paths: string[],
  options: TokenOptions,
): Promise<Injected[]> {
  const channel = remoteChannel(workspace, privatePaths(options));
  return withProgress('Injecting', (onProgress) => inject(channel, paths, { onProgress }), sizeOf);
}

export async function extractRemotely(
  workspace: RemoteWorkspace,
  directory: string,
  options: TokenOptions & ExtractOptions,
): Promise<void> {
  const channel = remoteChannel(workspace, privatePaths(options));
  const { scope } = await workspace.info();
  const result = await withProgress(
    'Extracting',
    (onProgress, clear) => {
      const onFile: ExtractOptions['onFile'] = (file) => {
        clear();
        options.onFile?.(file);
      };
      return extract(channel, directory, { ...options, onProgress, onFile });
    },
    sizeOf,
  );
  const task = { scope, ended: result.taskEnded };
  const lines = outcomeLines(result, task, `${shellWord(workspace.url)} ${shellWord(directory)}`);
  notice(`Extracted ${amount(result.files)} to ${directory}`, lines);
}
