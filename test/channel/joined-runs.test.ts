import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { jsonLines } from '../support/channel.js';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

async function channel() {
  const project = makeProject();
  await succeeds(project.sh('sluice init job --channel'));
  const args = (script, more) => ['run', '--session', 'job', ...more, '--', 'bash', '-c', `cd output; ${script}`];
  return {
    project,
    run: (script, ...more) => project.sluice(args(script, more)),
    /** Does `script`, and `afterwards` once it is told to finish. */
    async hold(script, afterwards) {
      const live = project.start(args(`${script}; echo ready; cat; ${afterwards}`, []));
      await live.printed('ready');
      return { ...live, finish: () => live.child.stdin.end() && live.finished };
    },
    left: async () => (await project.sluice(['extract', 'job', 'out'])).stderr.match(/Left .*/g)?.sort() ?? [],
    delivered: () => readdirSync(join(project.dir, 'out')).sort(),
  };
}

describe('of runs that share a mount', () => {
  test("a joined one delivers its own files and none of the first's, and the log names each", async () => {
    const { project, run, hold, left, delivered } = await channel();
    const first = await hold('echo half | tee first moved > both', 'echo half > spoilt; false');
    const orphan = '(setsid sh -c "sleep 0.1; echo whole > orphan" &) | cat';
    const { stderr } = await run(`echo whole | tee spoilt >> both; mv moved taken; ${orphan}`, '--output', 'out');
    expect(delivered()).toEqual(['orphan', 'spoilt']);
    expect(stderr).toContain('Left /output/first: its run has not ended');
    await first.finish();
    expect(await left()).toEqual(
      ['both', 'first', 'spoilt', 'taken'].map((name) => `Left /output/${name}: its run ended with status 1`),
    );
    await succeeds(project.sluice(['extract', 'job', 'again']));
    expect(project.read('again/spoilt')).toBe('whole\n');

    const events = jsonLines(await succeeds(project.sh('sluice log job --json')));
    const writtenBy = ({ run, call }) =>
      events
        .filter((event) => event.op === 'write' && event.run === run && event.call === call)
        .map(({ path }) => path.slice('/output/'.length))
        .sort();
    expect(events.filter(({ op }) => op === 'run').map(writtenBy)).toEqual([
      ['both', 'first', 'moved', 'spoilt'],
      ['both', 'orphan', 'spoilt'],
    ]);
  });

  test('one that fails or is killed spoils only its own files', async () => {
    const { hold, left, delivered } = await channel();
    const first = await hold(':', 'echo whole > first');
    const [failing, killed] = await Promise.all([
      hold('echo half > failed', 'exit 3'),
      hold('echo half > killed', ':'),
    ]);
    const good = await hold('echo whole > good', ':');
    killed.child.kill('SIGKILL');
    await Promise.all([killed.finished, failing.finish()]);
    first.child.stdin.end();
    await first.printed('Serving it until it ends');
    expect(await left()).toEqual([
      'Left /output/failed: its run ended with status 3',
      'Left /output/good: its run has not ended',
      'Left /output/killed: its run was killed',
    ]);
    expect(delivered()).toEqual(['first']);
    await Promise.all([succeeds(good.finish()), succeeds(first.finished)]);
    await left();
    expect(delivered()).toEqual(['first', 'good']);
  });

  test('one from another PID namespace, which the mount cannot tell apart, never passes for whole', async () => {
    const { project, hold, left } = await channel();
    const first = await hold(':', ':');
    const apart = `unshare ${process.getuid() === 0 ? '' : '--map-current-user'} --pid --fork --mount-proc`;
    await project.sh(`${apart} sluice run --session job --output out -- sh -c 'echo half > output/apart; exit 3'`);
    await succeeds(first.finish());
    expect(await left()).toEqual(['Left /output/apart: its run ended with status 3']);
  });

  test('undo takes back the whole of a joined one', async () => {
    const { project, run, hold } = await channel();
    const first = await hold('echo whole > first', ':');
    await succeeds(run('echo whole > second'));
    await succeeds(first.finish());
    expect(await succeeds(project.sh('sluice undo job > /dev/null; sluice fs job ls /output'))).toMatch(/^.*first\n$/);
  });

  test('a joined one is unfinished if it loses the mount', async () => {
    const { hold, left } = await channel();
    const first = await hold('echo whole > first', ':');
    const second = await hold('echo half > second', ':');
    first.child.stdin.end();
    await first.printed('Serving it until it ends');
    first.child.kill('SIGINT');
    await Promise.all([first.finished, second.finished]);
    expect(await left()).toEqual(['Left /output/second: its run broke off']);
  });
});
