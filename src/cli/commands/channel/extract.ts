import { setTimeout as sleep } from 'node:timers/promises';
import type { ExtractOptions, ExtractResult } from '../../../channel/extract.js';
import { watchForRunEnd } from '../../../channel/remote.js';
import { listLive } from '../../../mount/registry.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { connectTo, isUrl, type TokenOptions, takeToken } from '../../remote.js';
import { interruption } from '../../signals.js';
import { showActivity } from '../../terminal/activity.js';
import { printableJson, printableName } from '../../terminal/escape.js';
import { notice, write } from '../../terminal/output.js';
import { amount, checkDestination, extractionLines, extractRemotely } from './transfers.js';

const POLL_MS = 100;

interface Options extends TokenOptions {
  follow?: boolean;
  force?: boolean;
  partial?: boolean;
  live?: boolean;
  overwrite?: boolean;
  json?: boolean;
}

export async function extract(
  reference: string,
  directory: string,
  { follow, force, partial, live, overwrite, json, tokenFile }: Options,
): Promise<void> {
  const options: ExtractOptions = {
    force,
    partial,
    live,
    overwrite,
    // The extract goes on even if the reader of stdout has left.
    onFile: (file) => void write(`${json ? printableJson(file) : printableName(file.destination)}\n`).catch(() => {}),
  };
  if (isUrl(reference)) {
    const workspace = await connectTo(reference, takeToken({ tokenFile }));
    checkDestination(directory);
    if (!follow) return extractRemotely(workspace, directory, { ...options, tokenFile });
    const stop = new AbortController();
    interruption().addEventListener('abort', () => stop.abort());
    const { ended } = await watchForRunEnd(workspace, stop.signal);
    const watching = ended.finally(() => stop.abort());
    notice(`Following the output of ${workspace.id}, until a run ends or you press Ctrl-C.`);
    const extracting = extractRemotely(workspace, directory, { ...options, tokenFile, follow, signal: stop.signal });
    await Promise.allSettled([watching, extracting.finally(() => stop.abort())]);
    await watching;
    return extracting;
  }
  const entry = findWorkspace(reference, { unique: true });
  checkDestination(directory);
  return withWorkspace(entry, async (workspace) => {
    if (!follow) showActivity('Extracting');
    const result = await (follow ? followRun(workspace, directory, options) : workspace.extract(directory, options));
    const details = await extractionLines(workspace, entry, directory, result);
    notice(`Extracted ${amount(result.files)} to ${directory}`, details);
  });
}

async function followRun(workspace: Workspace, directory: string, options: ExtractOptions): Promise<ExtractResult> {
  const stop = new AbortController();
  interruption().addEventListener('abort', () => stop.abort());
  const watching = untilRunEnds(workspace, stop.signal).finally(() => stop.abort());
  const extracting = workspace
    .extract(directory, { ...options, follow: true, signal: stop.signal })
    .finally(() => stop.abort());
  if (workspace.isChannel) notice(`Following the output of ${workspace.id}, until a run ends or you press Ctrl-C.`);
  // Both must end before the workspace is closed, whichever fails.
  await Promise.allSettled([watching, extracting]);
  await watching;
  return extracting;
}

async function untilRunEnds(workspace: Workspace, signal: AbortSignal): Promise<void> {
  const startedAt = Date.now();
  let sawRun = false;
  let after = 0;
  for (; !signal.aborted; await sleep(POLL_MS)) {
    // A short run can come and go between two polls, but not without a trace in the log.
    for await (const { seq, op, time } of workspace.events({ after })) {
      after = seq;
      sawRun ||= op === 'exit' && Date.parse(time) >= startedAt;
    }
    const { inUse, ended, expired } = await workspace.status();
    const live = listLive().filter((mount) => mount.workspace === workspace.path);
    if (live.some(({ kind }) => kind !== 'mount')) sawRun = true;
    // A run leaves the list of live mounts just before its last files are closed. A plain mount may stay for ever.
    else if (sawRun ? live.length > 0 || !inUse : ended || expired) return;
  }
}
