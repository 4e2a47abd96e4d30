import { readFileSync } from 'node:fs';
import { atMost } from '../goals.js';
import { JOBS } from '../jobs.js';
import { program, quoted, run, shell, sluice } from '../processes.js';
import { runOn, stateIn, TARGETS } from '../targets.js';

/** Has `launch` run the scripts, which time the command themselves. What follows them is the import. */
async function timeInside(launch, { prepare = ':', command, check = ':' }) {
  const now = 'date +%s%6N';
  const printed = await launch(
    `${prepare}\nfrom=$(${now}); (${command}); to=$(${now})\n${check}\necho $from $to $(${now})`,
  );
  const ended = Date.now();
  const lines = printed.trimEnd().split('\n');
  const [from, to, last] = lines
    .pop()
    .split(' ')
    .map((microseconds) => microseconds / 1000);
  return { value: to - from, afterMs: ended - last, output: lines.join('\n') };
}

const real = (job) => ({
  targets: ['overlayfs', 'sluice-direct'],
  subject: 'sluice-direct',
  goal: atMost(1.1, 'overlayfs'),
  setUp: JOBS[job],
  // Each job has a new mount and a new workspace, so it starts cold and only its own changes are imported.
  isAlone: true,
  async measure(_, scripts, context) {
    const { name, scratch, fixtures } = context;
    if (name === 'overlayfs') {
      const target = await TARGETS.overlayfs(context);
      const { value, output } = await timeInside((script) => runOn(target, script), scripts).finally(target.close);
      return { value, output };
    }
    // The sandbox has a /tmp of its own, which would hide the repository.
    const allowed = job === 'git-clone' ? ['--allow', await fixtures.origin()] : [];
    const launch = (script) =>
      run(sluice('run', '--mode', 'direct', ...allowed, '--', ...shell(script)), stateIn(scratch, fixtures.project));
    return timeInside(launch, scripts);
  },
});

const python = {
  targets: ['plain', 'sluice-direct', 'sluice'],
  goal: atMost(1.75, 'sluice-direct'),
  isAlone: true,
  setUp: (fixtures, { files }) => fixtures.tree(files, 1024),
  async measure(_, input, { name, scratch }) {
    const job = (from, to) => ({
      command: `PATH=/usr/bin:/bin:$PATH; python3 -c ${quoted(readFileSync(program('count-words.py'), 'utf8'), from, to)}`,
    });
    if (name === 'plain') {
      const { value, output } = await timeInside((script) => run(shell(script)), job(input, scratch));
      return { value, output };
    }
    const mode = name === 'sluice' ? [] : ['--mode', 'direct'];
    const launch = (script) => run(sluice('run', ...mode, '--input', input, '--', ...shell(script)), stateIn(scratch));
    return timeInside(launch, job('/workspace/input', '/workspace/output'));
  },
};

const REAL = ['npm-ci', 'build', 'git-clone', 'git-status', 'git-checkout'];

export const direct = { jobs: { ...Object.fromEntries(REAL.map((job) => [`direct-${job}`, real(job)])), python } };
