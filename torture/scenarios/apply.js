import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { differences, expectOneOf, readTree, readWorkspace } from '../workload.js';
import { prepare, reopen } from './writes.js';

const STAGING = '/.sluice-apply';

export async function apply(place, trial) {
  const { states, victim } = await prepare(place, 14, { done: 14 });
  const [before, after] = [states[0], states.at(-1)];
  const { lines, errors } = await trial.start(victim('apply')).ended;

  const project = new Map([...readTree(place.project)].filter(([path]) => !path.startsWith(STAGING)));
  const changed = new Set(differences(project, before));
  assert.deepEqual(
    differences(project, after).filter((path) => changed.has(path)),
    [],
    'These files are torn',
  );
  if (lines.includes('applied')) expectOneOf(project, [after], 'After a finished apply the project');
  if (errors.includes('Nothing was applied')) expectOneOf(project, [before], `After "${errors.trim()}" the project`);
  else if (errors && changed.size > 0 && !lines.includes('applied'))
    assert.match(errors, /applied|part of it/, 'The error keeps quiet about the project');

  await reopen(place, async (workspace) => {
    await workspace.rollBackApply();
    expectOneOf(readTree(place.project), [before, after], 'After a roll-back the project');
    expectOneOf(await readWorkspace(workspace), [after], 'The workspace');
    await workspace.apply();
    expectOneOf(readTree(place.project), [after], 'After a second apply the project');
    assert.deepEqual(await workspace.changes(), []);
    assert(!existsSync(place.project + STAGING));
  });
}
