import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Workspace } from '../../dist/index.js';
import { SLUICE } from '../../scripts/commands.js';
import { acknowledged, VICTIM } from '../place.js';
import { differences, expectOneOf, perform, readTree, readWorkspace, workload, writeTree } from '../workload.js';

const QUOTAS = { quotas: [{ bytes: '1GiB' }, { prefix: '/workspace/d1', inodes: 1000 }] };

/** Makes the project and a workspace on it, in which the first `done` steps have been taken. */
export async function prepare(place, length, { done = 0, policy = QUOTAS, afterStep } = {}) {
  const { steps, states } = workload(place.seed, length);
  writeTree(place.project, states[0]);
  const workspace = await Workspace.open({ path: place.path, base: place.project, policy });
  for (const [i, step] of steps.slice(0, done).entries()) {
    await perform(workspace.fs, step);
    await afterStep?.(workspace, i + 1);
  }
  await workspace.close();
  return { steps, states, victim: (role) => [VICTIM, role, place.path, place.seed, String(length)] };
}

/** Checks the file as it was left, and again after `inspect` has used it. */
export async function reopen(place, inspect) {
  await place.sluice('fsck', place.path);
  const workspace = await Workspace.open({ path: place.path, create: false });
  await inspect(workspace).finally(() => workspace.close());
  await place.sluice('fsck', place.path);
}

const expectUntouched = (place, states) => expectOneOf(readTree(place.project), [states[0]], 'The project');

export async function sdkWrites(place, trial) {
  const { states, victim } = await prepare(place, 40);
  const done = acknowledged(await trial.start(victim('sdk')).ended);
  await reopen(place, async (workspace) =>
    expectOneOf(await readWorkspace(workspace), states.slice(done, done + 2), `After step ${done} the workspace`),
  );
  expectUntouched(place, states);
}

export async function unhurriedWrites(place, trial) {
  const { states, victim } = await prepare(place, 40);
  const done = acknowledged(await trial.start(victim('unhurried')).ended);
  await reopen(place, async (workspace) =>
    expectOneOf(await readWorkspace(workspace), states.slice(done), `A second after step ${done} the workspace`),
  );
  expectUntouched(place, states);
}

export async function mountWrites(place, trial) {
  const { steps, states, victim } = await prepare(place, 60);
  const server = trial.start([SLUICE, 'mount', '--foreground', place.path, place.mountpoint]);
  const isMounted = () => readFileSync('/proc/self/mountinfo', 'utf8').includes(` ${place.mountpoint} `);
  while (server.status === undefined && !isMounted()) await sleep(5);
  let done = 0;
  if (server.status === undefined) {
    const writer = place.start(victim('mounted'), { cwd: place.mountpoint });
    writer.reader.once('line', () => trial.begin());
    await writer.ended;
    if (writer.status === 0) trial.finish();
    done = acknowledged(writer);
    server.child.kill('SIGTERM');
  }
  await server.ended;
  await reopen(place, async (workspace) => {
    const files = await readWorkspace(workspace);
    // The kernel may send one write in several pieces.
    const isPartly = ({ kind, path }, i) =>
      i >= done &&
      kind === 'append' &&
      differences(files, states[i]).join() === path &&
      files.get(path)?.length > states[i].get(path).length &&
      states[i + 1].get(path).subarray(0, files.get(path).length).equals(files.get(path));
    if (!steps.some(isPartly)) expectOneOf(files, states.slice(done), `After an fsync at step ${done} the workspace`);
  });
  expectUntouched(place, states);
}

export async function restore(place, trial) {
  const afterStep = (workspace, done) => done === 15 && workspace.snapshot('early');
  const { states, victim } = await prepare(place, 60, { done: 60, afterStep });
  const { lines } = await trial.start(victim('restore')).ended;
  await reopen(place, async (workspace) => {
    const possible = lines.includes('done') ? [states[15]] : [states[15], states[60]];
    expectOneOf(await readWorkspace(workspace), possible, 'The workspace');
    await workspace.restore('early');
    expectOneOf(await readWorkspace(workspace), [states[15]], 'After a second restore the workspace');
  });
}

async function runDirectly(place, trial) {
  const { states, victim } = await prepare(place, 30, { policy: {} });
  // The sandbox may hide the checkout.
  cpSync(dirname(VICTIM), place.env.HOME, { recursive: true });
  writeFileSync(join(place.env.HOME, 'package.json'), '{ "type": "module" }');
  const script = victim('direct').with(0, join(place.env.HOME, basename(VICTIM)));
  const direct = [
    'run',
    '--mode',
    'direct',
    '--session',
    place.path,
    '--read',
    place.env.HOME,
    '--',
    process.execPath,
    ...script,
  ];
  const { lines, status } = await trial.start([SLUICE, ...direct]).ended;
  if (status === 0) trial.finish();
  return { states, lines, status };
}

/** A run that has ended is whole. Of one that has not, no apply may take a file that was cut short. */
export async function directWrites(place, trial) {
  const { states, status } = await runDirectly(place, trial);
  await place.sluice('diff', place.path);
  expectUntouched(place, states);
  if (status === 0)
    return reopen(place, async (workspace) =>
      expectOneOf(await readWorkspace(workspace), [states[30]], 'The workspace'),
    );
  const applying = await place.start([SLUICE, 'apply', '--yes', place.path]).ended;
  if (applying.status !== 0) {
    assert.match(applying.errors + applying.lines.join(), /marked as damaged/);
    return expectUntouched(place, states);
  }
  for (const [path, data] of readTree(place.project))
    assert(
      states.some((state) => state.get(path)?.equals(data)),
      `${path} was applied with contents that it never had`,
    );
  await place.sluice('fsck', place.path);
}

export async function gathering(place, trial) {
  const { states, lines } = await runDirectly(place, trial);
  await place.sluice('fsck', place.path);
  await place.sluice('diff', place.path);
  await reopen(place, async (workspace) =>
    expectOneOf(await readWorkspace(workspace), [states[lines.includes('go') ? 30 : 0]], 'The workspace'),
  );
  expectUntouched(place, states);
}
