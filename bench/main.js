import { mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fail, say } from '../scripts/commands.js';
import { compile } from '../scripts/compile.js';
import { setUp } from '../scripts/setup.js';
import { Fixtures } from './fixtures.js';
import { Measurement } from './measure.js';
import { readPlan, USAGE } from './plan.js';
import { interrupt, interrupted, removeTree } from './processes.js';
import { formatRows, writeRows } from './report.js';
import { rowsOf } from './rows.js';

async function benchSuite(suite, plan, fixtures) {
  const start = performance.now();
  const measurement = new Measurement(suite, plan, fixtures);
  await measurement.take();
  const rows = rowsOf(measurement, plan.remark);
  console.log(formatRows(rows));
  if (plan.write) writeRows(rows);
  say(`${suite.name} took ${Math.round((performance.now() - start) / 1000)} s`);
  if (measurement.failures.length > 0) process.exitCode = 1;
}

async function bench(plan) {
  setUp('bench');
  if (!compile()) say('The build has errors; measuring it all the same');
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, interrupt);
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-bench-')));
  // For the SDK's jobs, which must leave the user's own state alone.
  process.env.SLUICE_HOME = join(root, 'state');
  try {
    const fixtures = new Fixtures(root, plan.sizes);
    for (const suite of plan.suites) if (!interrupted.aborted) await benchSuite(suite, plan, fixtures);
  } finally {
    await removeTree(root);
  }
  if (interrupted.aborted) process.exitCode = 130;
}

let plan;
try {
  plan = readPlan(process.argv.slice(2));
} catch (error) {
  fail(error.message, ...USAGE);
}
await bench(plan).catch((error) => fail(error.message));
