// Prints rows, and writes them to the performance page. `node bench/report.js` rewrites the page from the stored rows.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { installedTool, ROOT, say, succeeds } from '../scripts/commands.js';
import { chartOf } from './chart.js';
import { SUITES } from './plan.js';

const PAGE = join(ROOT, 'docs/reference/performance.md');
const CHART = join(ROOT, 'docs/reference/performance.svg');
/** Each job's latest row from each machine, kept so that a run can replace some of them. */
const RESULTS = join(ROOT, 'bench/results.json');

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

/** Figures from two machines can't be compared, so the page shows only the machine that has the most rows. */
function fromOneMachine(rows) {
  const machines = [...new Set(rows.map(({ machine }) => machine))];
  const groups = machines.map((machine) => rows.filter((row) => row.machine === machine));
  return groups.toSorted((a, b) => b.length - a.length)[0];
}

/** Takes apart a row's `others`, each of which reads `NAME FIGURE` or `NAME FIGURE: COSTS`. */
function withPeers(row) {
  const peers = row.others.map((text) => /^(?<name>\S+) (?<figure>[^:]+)(?:: (?<costs>.+))?$/.exec(text).groups);
  return { ...row, peers };
}

function cellOf({ figure, costs }) {
  return costs ? `${figure}<br><sub>${costs}</sub>` : figure;
}

/** A peer that stands beside at least half of the rows gets a column, and the other peers share one. */
function tableOf(rows) {
  if (rows.length === 0) return 'These jobs have no figures from the machine above.';
  const names = rows.flatMap(({ peers }) => peers.map(({ name }) => name));
  const common = [...new Set(names)].filter((name) => names.filter((each) => each === name).length >= rows.length / 2);
  const peersCell = (row, isWanted, format) => row.peers.filter(isWanted).map(format).join('<br>');
  const isRare = ({ name }) => !common.includes(name);
  const columns = [
    ['Job', ({ title, remark }) => `\`${title}\`${remark ? ` (${remark})` : ''}`],
    ['Sluice', ({ own, costs }) => cellOf({ figure: own, costs })],
    ...common.map((name) => [name, (row) => peersCell(row, (peer) => peer.name === name, cellOf)]),
    ['Beside it', (row) => peersCell(row, isRare, (peer) => `${peer.name} ${cellOf(peer)}`)],
    ['Rounds', ({ rounds }) => rounds],
  ].filter(([, cell]) => rows.some(cell));
  const lines = [
    columns.map(([head]) => head),
    columns.map(() => '---'),
    ...rows.map((row) => columns.map(([, cell]) => cell(row))),
  ];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** Replaces what stands between `<!-- figures: NAME -->` and the next `<!-- end -->`. */
function fillIn(page, [name, text]) {
  const place = new RegExp(`(<!-- figures: ${name} -->\n).*?(<!-- end -->)`, 's');
  if (!place.test(page)) throw new Error(`${PAGE} has lost the two comments that mark the figures of "${name}".`);
  return page.replace(place, (_, start, end) => `${start}${text}\n${end}`);
}

/** The page and its chart as these stored rows make them. They hold figures only: goals are for the terminal. */
export function render(page, stored) {
  // A row without a figure of its own only judges other rows.
  const rows = fromOneMachine(stored.filter(({ own }) => own)).map(withPeers);
  const tables = Object.keys(SUITES).map((name) => [name, tableOf(rows.filter(({ suite }) => suite === name))]);
  const { machine } = rows[0];
  const parts = [['machine', `All figures are from one machine: ${machine}.`], ...tables];
  return { page: parts.reduce(fillIn, page), chart: chartOf(rows), machine };
}

/** Stores these rows in place of the same machine's earlier ones, and rewrites the page and the chart. */
export function writeRows(rows) {
  const earlier = JSON.parse(readFileSync(RESULTS, 'utf8'));
  // A row that was measured without its peers doesn't replace one that has them.
  const byPreference = [...rows.filter(({ met }) => met !== 'unknown'), ...earlier, ...rows];
  const merged = TITLES.flatMap((title) =>
    byPreference
      .filter((row) => row.title === title)
      .filter((row, index, all) => all.findIndex(({ machine }) => machine === row.machine) === index),
  );
  const { page, chart, machine } = render(readFileSync(PAGE, 'utf8'), merged);
  writeFileSync(RESULTS, JSON.stringify(merged, undefined, 2));
  succeeds([installedTool('biome'), 'format', '--write', RESULTS], { stdio: 'ignore' });
  writeFileSync(CHART, chart);
  writeFileSync(PAGE, page);
  if (rows.some((row) => row.machine !== machine)) {
    say(`Stored in bench/results.json. The page shows the machine with the most rows there: ${machine}`);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeRows([]);
