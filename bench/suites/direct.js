import { readFileSync } from 'node:fs';
import { timeBare, timeRun } from '../end-to-end.js';
import { atMost, commandAtMost, inLittleMemory } from '../goals.js';
import { JOBS } from '../jobs.js';
import { program, quoted, run, shell } from '../processes.js';
import { runOn, TARGETS } from '../targets.js';

const MODES = { sluice: [], 'sluice-direct': ['--mode', 'direct'] };

const real = (job, goal = commandAtMost(1.1, 'overlayfs')) => ({
  targets: ['plain', 'overlayfs', 'sluice-direct', 'sluice'],
  subject: 'sluice-direct',
  goal,
  setUp: JOBS[job],
  // Each job has a new mount and a new workspace, so it starts cold and only its own changes are imported.
  isAlone: true,
  async measure(_, scripts, context) {
    const { name, scratch, fixtures } = context;
    if (!MODES[name]) {
      const target = await TARGETS[name](context);
      return timeBare((script) => runOn(target, script), scripts).finally(target.close);
    }
    // The sandbox has a /tmp of its own, which would hide the repository.
    const allowed = job === 'git-clone' ? ['--allow', await fixtures.origin()] : [];
    return timeRun([...MODES[name], ...allowed], scripts, { scratch, cwd: fixtures.project });
  },
});

const counting = (from, to) => ({
  command: `PATH=/usr/bin:/bin:$PATH; python3 -c ${quoted(readFileSync(program('count-words.py'), 'utf8'), from, to)}`,
});

const python = {
  targets: ['plain', 'memory', 'sluice-direct', 'sluice'],
  goal: inLittleMemory(atMost(1.3, 'memory')),
  isAlone: true,
  setUp: (fixtures, { files }) => fixtures.tree(files, 1024),
  measure(_, input, context) {
    const { name, scratch } = context;
    if (name === 'plain') return timeBare((script) => run(shell(script)), counting(input, scratch));
    if (MODES[name])
      return timeRun([...MODES[name], '--input', input], counting('/workspace/input', '/workspace/output'), context);
    async function onNewMount(script) {
      const target = await TARGETS.memory(context);
      return runOn(target, script).finally(target.close);
    }
    // A run takes in its input without FUSE, so copying it through FUSE is no part of the floor.
    return timeBare(onNewMount, {
      prepare: `cp -r ${quoted(input)} input; mkdir output`,
      ...counting('input', 'output'),
    });
  },
};

export const direct = {
  jobs: {
    'direct-npm-ci': real('npm-ci', inLittleMemory(atMost(1.25, 'plain'))),
    'direct-build': real('build'),
    'direct-git-clone': real('git-clone', inLittleMemory(atMost(0.75, 'sluice'))),
    'direct-git-status': real('git-status'),
    'direct-git-checkout': real('git-checkout'),
    python,
  },
};
