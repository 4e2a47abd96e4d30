import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../scripts/commands.js';

const PAGE = join(ROOT, 'docs/performance.md');
const FIGURES = /(<!-- figures -->\n).*?(<!-- end of figures -->)/s;
const BASELINES = ['plain', 'fuse-overlayfs'];

const whole = (number) => Math.round(number).toLocaleString('en-US');

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

function markdownTable([head, ...rows], textColumns) {
  const widths = head.map((_, i) => Math.max(...[head, ...rows].map((row) => row[i].length)));
  const pad = (cell, i) => (i < textColumns ? cell.padEnd(widths[i]) : cell.padStart(widths[i]));
  const rule = widths.map((width, i) => '-'.repeat(width - 1) + (i < textColumns ? '-' : ':'));
  return [head, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

/** `samples` are `{ job, target, ms }`, with `cpuMs` and `peakBytes` for a target that has a server. */
export function formatReport(samples, { jobs, targets, rounds, modules, largeMebibytes, command }) {
  const valuesOf = (job, target, field) =>
    samples.filter((sample) => sample.job === job && sample.target === target).flatMap((sample) => sample[field] ?? []);
  const baselines = BASELINES.filter((target) => targets.includes(target));

  function row(job, target) {
    const [times, cpu, peaks] = ['ms', 'cpuMs', 'peakBytes'].map((field) => valuesOf(job, target, field));
    return [
      job,
      target,
      whole(median(times)),
      `${whole(Math.min(...times))}–${whole(Math.max(...times))}`,
      ...baselines.map((baseline) => (median(times) / median(valuesOf(job, baseline, 'ms'))).toFixed(2)),
      cpu.length > 0 ? whole(median(cpu)) : '',
      peaks.length > 0 ? whole(Math.max(...peaks) / 1e6) : '',
    ];
  }

  const ratios = baselines.map((baseline) => `× ${baseline}`);
  const head = ['Job', 'Target', 'Median ms', 'Range ms', ...ratios, 'Server CPU ms', 'Server peak MB'];
  return [
    markdownTable([head, ...jobs.flatMap((job) => targets.map((target) => row(job, target)))], 2),
    '',
    `- Command: \`${command}\`. Rounds: ${rounds}.`,
    `- Work: ${whole(modules.files)} files of ${whole(modules.bytes / 1e6)} MB in all; a large file of ${whole(largeMebibytes)} MiB.`,
    `- Machine: ${availableParallelism()} cores of ${cpus()[0].model}, ${whole(totalmem() / 2 ** 30)} GiB, Linux ${/^[\d.]+/.exec(release())}, Node ${process.versions.node}.`,
  ].join('\n');
}

export function writeReport(report) {
  const page = readFileSync(PAGE, 'utf8');
  if (!FIGURES.test(page)) throw new Error(`${PAGE} has lost the two comments that mark its figures.`);
  writeFileSync(
    PAGE,
    page.replace(FIGURES, (_, start, end) => `${start}${report}\n${end}`),
  );
}
