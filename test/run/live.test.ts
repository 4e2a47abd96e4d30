import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { listLive } from '../../src/mount/registry.js';
import { jsonLines } from '../support/channel.js';
import { makeProject, mountsUnder } from '../support/sluice.js';

/** Starts a run that does `script` and then lasts until its input ends. */
async function hold(project, script = ':', afterwards = ':') {
  const run = project.start(['run', '--session', 's', '--', 'sh', '-c', `${script}; echo ready; cat; ${afterwards}`]);
  await run.printed('ready');
  return run;
}

const liveIn = (project) => listLive().filter(({ workspace }) => workspace.startsWith(`${project.root}/`));

describe('a live run', { timeout: 60_000 }, () => {
  test('is listed, and leaves no mount or directory', async () => {
    const project = makeProject();
    const run = await hold(project, 'mkdir -p ~/go/a/b; chmod 500 ~/go/a');
    const [live] = liveIn(project);
    expect(live).toMatchObject({ kind: 'run', pid: run.child.pid });
    expect(mountsUnder(live.directory)).toEqual([live.mountpoint]);
    run.child.stdin.end();
    await run.finished;
    expect(mountsUnder(live.directory)).toEqual([]);
    expect(existsSync(live.directory)).toBe(false);
  });

  test('shares its files and locks with a run that joins, and serves it to its end', async () => {
    const project = makeProject();
    const first = await hold(project, 'echo first > file; exec 9> lock; flock 9', 'exit 3');
    const second = await hold(project, 'cat file; flock -n lock true || echo locked', 'echo second >> file');
    first.child.stdin.end();
    await first.printed('Serving it until it ends');
    second.child.stdin.end();
    expect(await second.finished).toMatchObject({ status: 0, stdout: 'first\nlocked\nready\n' });
    expect((await first.finished).status).toBe(3);
    expect((await project.run('s', 'cat file')).stdout).toBe('first\nsecond\n');
    const events = jsonLines((await project.sluice(['log', 's', '--json'])).stdout);
    const runsOf = (wanted) => events.filter(({ op }) => op === wanted).map(({ run }) => run);
    expect([...new Set(runsOf('write'))]).toEqual(runsOf('run').slice(0, 2));
  });

  test('is the only server among runs that start together', async () => {
    const project = makeProject();
    await project.run('s', 'true');
    const runs = await Promise.all([1, 2, 3].map((n) => hold(project, `echo ${n} >> file`)));
    expect(liveIn(project)).toHaveLength(1);
    for (const run of runs) run.child.stdin.end();
    expect(await Promise.all(runs.map(async (run) => (await run.finished).status))).toEqual([0, 0, 0]);
    expect((await project.run('s', 'sort file')).stdout).toBe('1\n2\n3\n');
  });

  test('stops waiting for a joined run when it is interrupted', async () => {
    const project = makeProject();
    const first = await hold(project);
    const second = await hold(project);
    first.child.stdin.end();
    await first.printed('Serving it until it ends');
    first.child.kill('SIGINT');
    expect((await first.finished).status).toBe(0);
    expect(await second.finished).toMatchObject({ status: 125, stderr: expect.stringContaining('has ended') });
  });

  test('takes its commands with it at kill -9, and the next command cleans up', async () => {
    const project = makeProject();
    const first = await hold(project, 'echo saved > file; sync file; (sleep 600 &)');
    const second = await hold(project);
    const [live] = liveIn(project);
    first.child.kill('SIGKILL');
    // Its output ends only when no process of the sandbox holds it.
    await first.finished;
    expect(await second.finished).toMatchObject({ status: 125, stderr: expect.stringContaining('has ended') });
    expect(liveIn(project)).toEqual([]);
    expect((await project.sluice(['diff', 's'])).stdout).toBe('A f /file\n');
    expect(mountsUnder(live.directory)).toEqual([]);
    expect(existsSync(live.directory)).toBe(false);
    expect((await project.run('s', 'cat file')).stdout).toBe('saved\n');
  });
});
