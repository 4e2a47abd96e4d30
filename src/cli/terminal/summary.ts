// The log's summary in words: a screen for `sluice log --summary`, and a few lines for the end of a run.

import { regeneratedTreeOf } from '../../base/tool-trees.js';
import type { RunOutline } from '../../workspace/summary/one-run.js';
import { hostWithPort, type LogSummary } from '../../workspace/summary/summary.js';
import { colours } from './colours.js';
import { clip, pack } from './columns.js';
import { printable, printableName } from './escape.js';
import { count, localTime } from './words.js';

const LABEL_WIDTH = 18;
const MIN_WIDTH = 60;
const NAMED_AT_THE_END = 2;
const NAME_WIDTH_AT_THE_END = 40;
const CHANGE_MARKS = { created: '+', written: '~', deleted: '-' };

const repeats = (times: number): string => (times > 1 ? ` ×${times}` : '');
const total = (items: readonly { times: number }[]): number => items.reduce((sum, { times }) => sum + times, 0);

/** Escaped lines, at most 23, so that they fit a terminal of 24 with the shell's prompt. */
export function summaryLines(id: string, summary: LogSummary, columns: number): string[] {
  const { events, from, to, runs, prompts, commands, processes, changed, read, hosts, refused, anomalies } = summary;
  if (from === null || to === null) return [`No such events in the log of ${printable(id)}.`];
  const width = Math.max(columns, MIN_WIDTH) - LABEL_WIDTH;
  const section = (label: string, amount: number, lines: string[], colour = (line: string) => line): string[] =>
    amount === 0
      ? [`${label.padEnd(LABEL_WIDTH)}${colours.dim('none logged')}`]
      : lines.map((line, at) => `${(at === 0 ? `${label} (${amount}) ` : '').padEnd(LABEL_WIDTH)}${colour(line)}`);
  const latest = (items: string[], height: number): string[] => {
    const shown = items.slice(items.length > height ? 1 - height : 0).map((item) => clip(printable(item), width));
    return shown.length < items.length ? [`${items.length - shown.length} earlier, then:`, ...shown] : shown;
  };

  const asked = prompts.map(({ snapshot, prompt }) => (snapshot === null ? prompt : `${snapshot}  ${prompt}`));
  const ran = commands.map(({ command, times }) => `${command}${repeats(times)}`);
  const changes = foldTrees(changed, ({ path, change }) => `${CHANGE_MARKS[change]}${printableName(path)}`);
  const reads = [
    ...read.flatMap(({ path, isSensitive }) => (isSensitive ? `${printableName(path)} (sensitive)` : [])),
    ...foldTrees(
      read.filter(({ isSensitive }) => !isSensitive),
      ({ path }) => printableName(path),
    ),
  ];
  const reached = hosts.map(
    ({ host, port, times }) =>
      `${printable(hostWithPort(host, port))}${port === null ? ' (looked up)' : repeats(times)}`,
  );
  const refusals = refused.map(({ op, target, reason, times }) =>
    printable(`${op}${target ? ` ${printableName(target)}` : ''}${repeats(times)}${reason ? ` (${reason})` : ''}`),
  );
  const warnings = anomalies.map(({ reason }) => printable(reason));
  const direct = runs.some(({ isDirect }) => isDirect) ? "A direct run's reads are not logged. " : '';
  const heading = `${printable(id)}: ${count(runs.length, 'run')}, ${count(events, 'event')}, ${localTime(from)} to ${localTime(to)}`;
  return [
    colours.bold(heading),
    ...section('Prompts', prompts.length, latest(asked, 4)),
    ...section('Commands', total(commands), latest(ran, 4)),
    ...section('Programs', processes.length, pack(processes.map(printableName), width, 1)),
    ...section('Changed', changed.length, pack(changes, width, 3)),
    ...section('Read', read.length, pack(reads, width, 3)),
    ...section('Hosts', hosts.length, pack(reached, width, 2)),
    ...section('Refused', total(refused), pack(refusals, width, 3), colours.red),
    ...(warnings.length > 0 ? section('Anomalies', warnings.length, pack(warnings, width, 1), colours.yellow) : []),
    colours.dim(`${direct}Add --json for the whole lists.`),
  ];
}

/** The person's own files, and after them one item for each tree that git or another tool keeps. */
function foldTrees<File extends { path: string }>(files: readonly File[], name: (file: File) => string): string[] {
  const own: string[] = [];
  const trees = new Map<string, File[]>();
  for (const file of files) {
    const tree = /^.*?\/\.git(?=\/(?!hooks\/))/s.exec(file.path)?.[0] ?? regeneratedTreeOf(file.path);
    if (tree === undefined) own.push(name(file));
    else if (trees.has(tree)) trees.get(tree)?.push(file);
    else trees.set(tree, [file]);
  }
  const folded = Array.from(trees, ([tree, inside]) =>
    inside.length > 1 ? `${printableName(tree)}/ (${inside.length} files)` : name(inside[0] as File),
  );
  return [...own, ...folded];
}

/** A line for what a run did, and one more if some of it deserves a look. What the log has none of goes unsaid. */
export function outlineLines({ prompts, commands, read, hosts, refused, anomalies }: RunOutline): string[] {
  const named = (names: string[]): string => {
    const shown = names.slice(0, NAMED_AT_THE_END).map((name) => clip(printableName(name), NAME_WIDTH_AT_THE_END));
    return `${shown.join(', ')}${names.length > shown.length ? ` and ${names.length - shown.length} more` : ''}`;
  };
  const sensitive = read.flatMap(({ path, isSensitive }) => (isSensitive ? path : []));
  const did = [
    prompts.length > 0 && count(prompts.length, 'prompt'),
    count(total(commands), 'command'),
    read.length > 0 && `read ${count(read.length, 'file')}`,
    hosts.length > 0 && `reached ${named([...new Set(hosts.map(({ host }) => host))])}`,
  ].filter(Boolean);
  const notable = [
    sensitive.length > 0 && `read ${named(sensitive)} (sensitive)`,
    refused.length > 0 && `${count(total(refused), 'call')} refused`,
    anomalies.length > 0 && `unusual: ${named(anomalies.map(({ kind }) => kind))}`,
  ].filter(Boolean);
  return [`Did:      ${did.join(', ')}`, ...(notable.length > 0 ? [`Note:     ${notable.join('; ')}`] : [])];
}
