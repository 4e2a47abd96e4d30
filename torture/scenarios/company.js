// Others are at work on the same workspace or project.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Workspace } from '../../dist/index.js';
import { SLUICE } from '../../scripts/commands.js';
import { acknowledged, STACK_TRACE, VICTIM } from '../place.js';
import { seeded } from '../random.js';
import { expectOneOf, readTree, readWorkspace, workload, writeTree } from '../workload.js';
import { prepare, reopen } from './writes.js';

const STEPS = 30;

async function expectSuccess(processes) {
  for (const { status, errors } of await Promise.all(processes.map(({ ended }) => ended)))
    assert.equal(status, 0, errors);
}

/** Six programs and two mounts. */
export async function crowd(place) {
  const seeds = Array.from({ length: 8 }, (_, i) => `${place.seed}-${i}`);
  for (const seed of seeds) writeTree(join(place.project, seed), workload(seed, 0).states[0]);
  await (
    await Workspace.open({ path: place.path, base: place.project, policy: { quotas: [{ bytes: '1GiB' }] } })
  ).close();
  const victim = (role, seed) => [VICTIM, role, place.path, seed, String(STEPS)];
  const mounted = (seed) => [
    SLUICE,
    'exec',
    place.path,
    '--',
    'env',
    '-C',
    seed,
    process.execPath,
    ...victim('mounted', seed),
  ];
  await expectSuccess(seeds.map((seed, i) => place.start(i < 2 ? mounted(seed) : victim('crowd', seed))));
  await reopen(place, async (workspace) => {
    const expected = new Map([['/shared', Buffer.alloc(6 * STEPS, '.')]]);
    for (const seed of seeds) {
      for (const [path, data] of workload(seed, STEPS).states.at(-1)) expected.set(`/${seed}${path}`, data);
    }
    expectOneOf(await readWorkspace(workspace), [expected], 'The workspace');
    assert.equal(await workspace.kv.get('count'), 6 * STEPS);
  });
}

/** One workspace twice, and beside them another that adds files of its own. */
export async function twoApplies(place) {
  const { states, victim } = await prepare(place, STEPS, { done: STEPS });
  const path = join(place.disk, 'other.db');
  const other = await Workspace.open({ path, base: place.project });
  const expected = new Map(states.at(-1));
  for (const [name, data] of states[0]) {
    await other.fs.writeFile(`/other${name}`, data);
    expected.set(`/other${name}`, data);
  }
  await other.close();
  await expectSuccess(
    [victim('apply'), victim('apply'), victim('apply').with(2, path)].map((args) => place.start(args)),
  );
  expectOneOf(readTree(place.project), [expected], 'The project');
  await reopen(place, async (workspace) => assert.deepEqual(await workspace.changes(), []));
}

/** The project goes away in the middle of the work, as an unplugged disk does, and comes back afterwards. */
export async function vanishingBase(place) {
  const { fraction, pick } = seeded(place.seed);
  const role = pick(['sdk', 'apply']);
  const { states, victim } = await prepare(place, STEPS, { done: role === 'apply' ? STEPS : 0 });
  const running = place.start(victim(role), { cwd: place.root });
  await once(running.reader, 'line');
  await sleep(fraction() * 100);
  const away = join(place.disk, 'away');
  renameSync(place.project, away);
  const { errors } = await running.ended;
  assert.doesNotMatch(errors, STACK_TRACE);
  const done = acknowledged(running);
  const refused = await place.start([SLUICE, 'apply', place.path, '--yes'], { cwd: place.root }).ended;
  assert.match(refused.errors, /sluice rebase/);
  renameSync(away, place.project);
  await reopen(place, async (workspace) => {
    await workspace.rollBackApply();
    const possible = role === 'apply' ? [states.at(-1)] : states.slice(done, done + 2);
    expectOneOf(await readWorkspace(workspace), possible, `With ${role} the workspace`);
    await workspace.apply();
    expectOneOf(readTree(place.project), possible, 'The project');
  });
}
