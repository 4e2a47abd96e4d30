import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { render } from '../../bench/report.js';
import { inCheckout } from './examples.js';

const read = (path: string) => readFileSync(inCheckout(path), 'utf8');
const PAGE = read('docs/reference/performance.md');
const STORED = JSON.parse(read('bench/results.json'));

test('the performance page and its chart are what `node bench/report.js` makes of the stored results', () => {
  expect(render(PAGE, STORED)).toMatchObject({ page: PAGE, chart: read('docs/reference/performance.svg') });
});

test("neither a goal, a verdict nor another machine's row reaches the page or the chart", () => {
  const judged = STORED.map((row) => ({ ...row, goal: 'another goal', result: '9 ×', share: 9, met: 'floor' }));
  expect(render(PAGE, [{ ...STORED[0], own: '1', machine: 'another' }, ...judged])).toEqual(render(PAGE, STORED));
});
