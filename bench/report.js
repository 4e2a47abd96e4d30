import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { installedTool, ROOT, succeeds } from '../scripts/commands.js';
import { chartOf } from './chart.js';
import { SUITES } from './plan.js';

const PAGE = join(ROOT, 'docs/reference/performance.md');
const CHART = join(ROOT, 'docs/reference/performance.svg');
/** The rows on the page, kept so that a run can replace some of them. */
const RESULTS = join(ROOT, 'bench/results.json');
const FIGURES = /(<!-- figures -->\n).*?(<!-- end of figures -->)/s;

const TITLES = Object.values(SUITES).flatMap(({ jobs }) =>
  Object.entries(jobs).flatMap(([name, { also = [] }]) => [name, ...also.map(({ title }) => title)]),
);

/** For a terminal. */
export function formatRows(rows) {
  const lines = rows.flatMap(({ title, own, costs, others, goal, result, met }) => [
    `${met.padEnd(8)}${title.padEnd(22)}${[result, `(${goal})`].join(' ').trim()}`,
    ...[own && `${own}${costs && `: ${costs}`}`, ...others].filter(Boolean).map((line) => `${' '.repeat(32)}${line}`),
  ]);
  return lines.join('\n');
}

function formatPage(rows) {
  const cells = rows.map(({ suite, title, remark, own, costs, others, goal, result, met, rounds }) => [
    suite,
    remark ? `${title} (${remark})` : title,
    [own, costs].filter(Boolean).join('<br>'),
    others.join('<br>'),
    rounds,
    goal,
    result,
    met === 'no' || met === 'failed' ? `**${met}**` : met,
  ]);
  const head = ['Suite', 'Job', 'Sluice', 'Beside it', 'Rounds', 'Target', 'Result', 'Met'];
  return [
    '![Each result over its limit](performance.svg)',
    '',
    ...[head, head.map(() => '---'), ...cells].map((row) => `| ${row.join(' | ')} |`),
    '',
    `Measured on ${[...new Set(rows.map(({ machine }) => machine))].join('; and on ')}.`,
  ].join('\n');
}

/** Replaces these rows on the page and in the chart, and keeps the others. */
export function writeRows(rows) {
  const page = readFileSync(PAGE, 'utf8');
  if (!FIGURES.test(page)) throw new Error(`${PAGE} has lost the two comments that mark its figures.`);
  const earlier = existsSync(RESULTS) ? JSON.parse(readFileSync(RESULTS, 'utf8')) : [];
  // A row that lacks a target to be judged by doesn't replace one that was judged.
  const byPreference = [...rows.filter(({ met }) => met !== 'unknown'), ...earlier, ...rows];
  const merged = TITLES.flatMap((title) => byPreference.find((row) => row.title === title) ?? []);
  writeFileSync(RESULTS, JSON.stringify(merged, undefined, 2));
  succeeds([installedTool('biome'), 'format', '--write', RESULTS], { stdio: 'ignore' });
  writeFileSync(CHART, chartOf(merged));
  writeFileSync(
    PAGE,
    page.replace(FIGURES, (_, start, end) => `${start}${formatPage(merged)}\n${end}`),
  );
}
