import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject, mountsUnder } from '../support/sluice.js';

test("a run leaves the project alone, returns its command's status, and ends with the next commands", async () => {
  const project = makeProject({ a: 'old\n', b: '' });
  const { status, stdout, stderr } = await project.run('fix', 'echo new > a; rm b; cat a; exit 7');
  expect({ status, stdout }).toEqual({ status: 7, stdout: 'new\n' });
  expect(stderr).toContain('2 changes (1 modified, 1 deleted)');
  expect(stderr).toContain('sluice apply fix');
  expect(project.read('a')).toBe('old\n');
  expect(readdirSync(project.dir)).toEqual(['a', 'b']);
  expect(statSync(join(project.home, 'workspaces')).mode & 0o777).toBe(0o700);
  expect(mountsUnder(project.root)).toEqual([]);
});

test("options after the command are the command's, and without one the user's shell runs", async () => {
  const project = makeProject();
  expect(await succeeds(project.sluice(['run', 'echo', '--session', '--help']))).toBe('--session --help\n');
  const shell = project.sluice(['run'], { env: { SHELL: '/bin/bash' }, input: 'echo $0' });
  expect(await succeeds(shell)).toBe('/bin/bash\n');
  const ids = JSON.parse(await succeeds(project.sluice(['ls', '--json']))).map(({ id }) => id);
  expect(ids).toEqual([expect.stringMatching(/^[a-z]+-[a-z]+$/), expect.stringMatching(/^[a-z]+-[a-z]+$/)]);
});

test("the default is this project's latest run, from a subdirectory too, whatever was reviewed since", async () => {
  const project = makeProject({ 'sub/kept': '', '../other/file': '' });
  await succeeds(project.run('first', 'touch one'));
  await succeeds(project.run('second', 'touch two'));
  await succeeds(project.run('elsewhere', 'touch three', { cwd: join(project.root, 'other') }));
  await succeeds(project.sluice(['discard', 'first']));
  const cwd = join(project.dir, 'sub');
  const resumed = project.sluice(['run', '--continue', 'sh', '-c', 'pwd; ls ..'], { cwd });
  expect(await succeeds(resumed)).toBe(`${cwd}\nsub\ntwo\n`);
  expect(await succeeds(project.sluice(['diff'], { cwd }))).toBe('A f /two\n');
});

test("run and apply refuse another project's id, and an id found in both places, but take a path", async () => {
  const project = makeProject({ '../other/file': '' });
  const cwd = join(project.root, 'other');
  const path = join(project.home, 'workspaces/fix.db');
  await succeeds(project.run('fix', 'touch new'));
  expect(await fails(project.run('fix', 'true', { cwd }), 125)).toContain('another project');
  expect(await fails(project.sluice(['apply', 'fix'], { cwd }))).toContain('another project');
  expect(await succeeds(project.run(path, 'pwd', { cwd }))).toBe(`${project.dir}\n`);

  await succeeds(project.sluice(['init', 'fix', '--base', '.']));
  expect(await fails(project.run('fix', 'true'), 125)).toContain(path);
  expect(await fails(project.sluice(['apply', 'fix']))).toContain(path);
  await succeeds(project.sluice(['apply', path], { cwd }));
  expect(existsSync(join(project.dir, 'new'))).toBe(true);
});

test('--allow makes a host path really writable, and --agent names who did it', async () => {
  const project = makeProject({ '../shared/kept': '' });
  const options = ['--allow', '../shared', '--no-default-allows', '--agent', 'planner'];
  await succeeds(project.sluice(['run', ...options, 'sh', '-c', 'echo real > ../shared/out; touch in']));
  expect(project.read('../shared/out')).toBe('real\n');
  const event = JSON.parse(await succeeds(project.sluice(['log', '--json', '--op', 'create'])));
  expect(event).toMatchObject({ path: '/in', agent: 'planner', process: 'touch', outcome: 'ok' });
});

test('a live run is listed by ps, and keeps rm from removing its workspace', async () => {
  const project = makeProject();
  const run = project.start(['run', '--session', 'busy', 'sh', '-c', 'echo started; cat']);
  await run.printed('started');
  expect(await succeeds(project.sluice(['ps']))).toMatch(/busy +run .*echo started/);
  expect(await fails(project.sluice(['rm', 'busy', '--force']))).toContain('in use');
  run.child.stdin.end();
  await succeeds(run.finished);
  expect(await succeeds(project.sluice(['ps', '--json']))).not.toContain(project.root);
});

test('doctor passes on this machine, and fails with a cure when bubblewrap is missing', async () => {
  const project = makeProject();
  expect(await succeeds(project.sluice(['doctor']))).toMatch(/^ok .*bubblewrap/im);
  const { status, stdout } = await project.sluice(['doctor', '--json'], { env: { PATH: project.dir } });
  expect(status).toBe(1);
  expect(
    JSON.parse(stdout)
      .filter(({ ok }) => !ok)
      .flatMap(({ cures }) => cures)
      .join(),
  ).toContain('bubblewrap');
});

test("a run's summary gives an ignored tree one line", async () => {
  const project = makeProject({ '.gitignore': 'node_modules\n' });
  const { stderr } = await project.run('w', 'mkdir node_modules; touch node_modules/{1..20} work.ts');
  expect(stderr).toContain('  A f /work.ts\n  Left out: 21 changes that git ignores (/node_modules/)');
});

test('a run without a policy loads no package that only policies or servers need', async () => {
  const { stderr } = await makeProject().sluice(['run', '--', 'true'], { env: { NODE_DEBUG: 'module' } });
  expect(stderr).toContain('node_modules/koffi/');
  expect(stderr.match(/node_modules\/(zod|hono|pg|pino|tar|re2js)\//)?.[0]).toBeUndefined();
});
