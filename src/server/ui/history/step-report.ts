// What one prompt or run did.

import { SluiceError } from '../../../base/errors.js';
import { decodeName } from '../../../base/names.js';
import { allAbove, pathParts } from '../../../base/paths.js';
import { toAuditEvent } from '../../../fs/store/audit-log.js';
import type { AuditRow } from '../../../fs/store/tables.js';
import type { Snapshot } from '../../../workspace/snapshot.js';
import { hostWithPort, type LogSummary, Summarizer } from '../../../workspace/summary/summary.js';
import type { FilePatch, Input, StepDiff, StepReport } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { some } from '../some.js';
import { END_OF_LOG, IS_DENIAL, select } from './sql.js';
import { type PlacedStep, readSteps } from './steps.js';

const MAX_PATCH_BYTES = 2 ** 18;
const MAX_PATCH_LINES = 1000;

export async function reportOn(workspace: Reviewed, id: number): Promise<StepReport> {
  const all = await readSteps(workspace);
  const placed = all.find(({ step }) => step.id === id);
  if (!placed) throw new SluiceError('ENOENT', 'The log has no such prompt or run.', 'Choose one from the list.');
  const { commands, hosts, refused } = await summarize(workspace, placed);
  return {
    commands: some(commands.map(({ command, times }) => ({ text: command, times }))),
    hosts: some(hosts.map(({ host, port, times }) => ({ text: hostWithPort(host, port), times }))),
    refused: some(refused.map(({ op, target, times }) => ({ text: `${op} ${target ?? ''}`, times }))),
    diff: await diffOf(workspace, placed, all),
  };
}

async function summarize(workspace: Reviewed, { step, end }: PlacedStep): Promise<LogSummary> {
  const rows = await select<AuditRow & { times: number }>(
    workspace,
    `SELECT count(*) AS times, min(seq) AS seq, time, op, outcome, CAST(path AS BLOB) AS path, detail, run
     FROM sluice_audit
     WHERE seq >= ? AND seq < ? AND (op IN ('run', 'tool', 'connect', 'resolve') OR ${IS_DENIAL}) AND run = ?
     GROUP BY op, outcome, path, detail ORDER BY 2`,
    step.id,
    end?.seq ?? END_OF_LOG,
    step.run,
  );
  const summarizer = new Summarizer();
  for (const { times, ...row } of rows) summarizer.add(toAuditEvent(row), times);
  return summarizer.result();
}

async function diffOf(workspace: Reviewed, placed: PlacedStep, all: readonly PlacedStep[]): Promise<StepDiff | null> {
  const { step, end } = placed;
  const from = step.snapshot;
  if (from === null) return null;
  const later = (await workspace.snapshots()).filter(({ id, isUsable }) => id > from && isUsable);
  const to = later.find((snapshot, at) => closes(placed, snapshot, later[at + 1]));
  const hasLaterWork = all.some(
    ({ step: other }) => other.id >= (end?.seq ?? END_OF_LOG) && other.time < +(to?.takenAt ?? Infinity),
  );
  const span = { from, to: to?.id };
  const { changes, ignored } = await workspace.review(span);
  const parents = allAbove(changes.map(({ path }) => path));
  const leaves = changes.filter(({ path, type }) => type !== 'directory' || !parents.has(path));
  const listed = leaves.filter(({ path }) => !pathParts(path).includes('.git'));
  return {
    span,
    hasLaterWork,
    files: some(listed.map(({ path, status, type }) => ({ path, status, isDirectory: type === 'directory' }))),
    unlisted: leaves.length - listed.length + ignored.length,
  };
}

/** No snapshot is taken when a step ends, so the one before whatever came next shows how the step left the files. */
function closes({ step, end }: PlacedStep, { kind, takenAt }: Snapshot, next: Snapshot | undefined): boolean {
  if (end ? +takenAt >= end.time : kind === 'run') return true;
  if (step.kind === 'run') return false;
  // A prompt starts by bringing in the person's newer work, which is no part of the prompt before it.
  return kind === 'update' ? next?.kind === 'prompt' : ['prompt', 'restore', 'undo'].includes(kind);
}

export async function patchOf(workspace: Reviewed, { path, from, to }: Input<'stepPatch'>): Promise<FilePatch> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of workspace.patch({ from, to, paths: [path] })) {
    pieces.push(piece);
    size += piece.length;
    if (size > MAX_PATCH_BYTES) break;
  }
  const all = decodeName(Buffer.concat(pieces, Math.min(size, MAX_PATCH_BYTES))).split('\n');
  if (all.includes('GIT binary patch')) return { lines: [], remark: 'A binary or very large file.' };
  const start = all.findIndex((line) => line.startsWith('@@'));
  const lines = start < 0 ? [] : all.slice(start, -1);
  const remarks = [
    ...all.filter((line) => /^(old|new) mode /.test(line)).map((line) => `The ${line.replace(/ \d{3}/, ': ')}.`),
    ...(size > MAX_PATCH_BYTES || lines.length > MAX_PATCH_LINES
      ? [`This is only the start. For all of it: sluice diff -p --from ${from}${to === undefined ? '' : ` --to ${to}`}`]
      : []),
  ];
  return {
    lines: lines.slice(0, MAX_PATCH_LINES),
    remark: remarks.join(' ') || (lines.length === 0 ? 'No lines to show.' : null),
  };
}
