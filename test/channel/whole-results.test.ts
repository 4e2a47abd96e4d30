import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { condaProgram } from '../../scripts/conda.js';
import { jsonLines } from '../support/channel.js';
import { fails, succeeds } from '../support/expectations.js';
import { serveInProcess } from '../support/nfs-server.js';
import { expectOwnOutputOnly, PRYING } from '../support/own-output.js';
import { makeProject } from '../support/sluice.js';

async function channel(files = {}, flags = '') {
  const project = makeProject(files);
  const sh = (script) => succeeds(project.sh(script));
  await sh(`sluice init job --channel ${flags}`);
  const args = (script, more = []) => ['run', '--session', 'job', ...more, '--', 'bash', '-c', script];
  const run = (script, more) => project.sluice(args(script, more));
  const extract = (...more) => project.sluice(['extract', 'job', 'out', ...more]);
  const delivered = () => readdirSync(join(project.dir, 'out')).sort();
  return { project, sh, run, extract, delivered, start: (script) => project.start(args(script)) };
}

describe('an unfinished file', () => {
  test.each([
    ['its writer was killed', `(exec > output/r; echo half; kill -KILL $BASHPID); true`, []],
    ['its writer was killed', `(exec > scratch/r; echo half; kill -SEGV $BASHPID); mv scratch/r output/r`, []],
    ['its writer was killed', '{ echo half; sleep 60; } > output/r', ['--timeout', '3s']],
    ['a write to it was refused', '{ echo half; head -c 2M /dev/zero; } > output/r; true', []],
    ['its run ended with status 3', 'echo half > output/r; exit 3', []],
  ])('is held back and named if %s, and the last whole version survives', async (reason, script, flags) => {
    const { project, run, extract } = await channel(
      { 'policy.json': '{"quotas": [{"bytes": "1MiB"}]}' },
      '--policy policy.json',
    );
    await succeeds(run('echo whole > output/r'));
    await run(script, flags);
    expect((await extract()).stderr).toMatch(new RegExp(`Left /output/r: ${reason}\\n.*--partial`));
    expect(project.read('out/r')).toBe('whole\n');
    await succeeds(extract('--partial'));
    expect(project.read('out/r')).toMatch(/^half\n/);
  });

  test('is whole again once it is written anew, but not by an append', async () => {
    const { run, extract, delivered } = await channel();
    await run('echo half | tee output/anew > output/appended; false');
    await succeeds(run('echo whole > output/anew; echo more >> output/appended'));
    await extract();
    expect(delivered()).toEqual(['anew']);
  });

  test('is not one that a failed run renamed into place, only opened, or that a killed process merely inherited', async () => {
    const { run, extract, delivered } = await channel();
    await succeeds(run('echo a > output/opened; { timeout -s KILL 0.1 sleep 9; echo b; } > output/inherited'));
    await run(
      'echo c > scratch/c; mv scratch/c output/moved; echo d > output/d; mv output/d output/renamed; : >> output/opened; false',
    );
    await extract();
    expect(delivered()).toEqual(['inherited', 'moved', 'opened', 'renamed']);
  });

  test('is all that a run wrote in place if Sluice itself is killed, also after another run', async () => {
    const { start, run, sh, extract, delivered } = await channel();
    const killed = start('echo a > output/closed; sync output/closed; echo ready; cat');
    await killed.printed('ready');
    killed.child.kill('SIGKILL');
    await killed.finished;
    expect((await extract()).stderr).toContain('Left /output/closed: its run was killed');
    await succeeds(run('echo b > output/later'));
    await extract();
    expect(delivered()).toEqual(['later']);
    await sh('sluice fsck job');
  });

  test('is what a failed run wrote after the rename, through a handle from before it', async () => {
    const { run, extract } = await channel();
    await run('exec 3> output/part; echo a >&3; mv output/part output/late; echo b >&3; exec 3>&-; false');
    expect((await extract()).stderr).toContain('Left /output/late: its run ended with status 1');
  });

  test("is what a killed run wrote, while the workspace is in another's use", async () => {
    const { project, start, extract } = await channel();
    const killed = start('echo a > output/rows; sync output/rows; echo ready; cat');
    await killed.printed('ready');
    killed.child.kill('SIGKILL');
    await killed.finished;
    const server = await serveInProcess(project, 'job');
    expect((await extract()).stderr).toContain('Left /output/rows: its run was killed');
    await server.stop();
  });

  test('is what a run under way wrote in place, until that run ends well', async () => {
    const { project, run, start, extract, delivered } = await channel();
    await succeeds(run('echo whole > output/old'));
    const live = start('cd output; echo new | tee old rows a.tmp; mv a.tmp moved; sync rows; echo ready; cat');
    await live.printed('ready');
    expect((await extract()).stderr).toMatch(/Left \/output\/rows: its run has not ended\n.*--live/);
    expect([delivered(), project.read('out/old')]).toEqual([['moved', 'old'], 'whole\n']);
    live.child.stdin.end();
    await succeeds(live.finished);
    await extract();
    expect([delivered(), project.read('out/old')]).toEqual([['moved', 'old', 'rows'], 'new\n']);
  });

  test('is taken back by --follow when its run fails, unless somebody has changed the copy', async () => {
    const { project, run, start, delivered } = await channel();
    await succeeds(run('echo whole > output/old'));
    const live = start('cd output; echo half | tee old rows edited; sync rows; echo ready; cat; false');
    await live.printed('ready');
    const follower = project.start(['extract', 'job', 'out', '--follow']);
    await follower.printed('rows');
    expect(project.read('out/old')).toBe('half\n');
    project.write('out/edited', 'mine\n');
    live.child.stdin.end();
    await succeeds(follower.finished);
    expect([delivered(), project.read('out/old')]).toEqual([['edited', 'old'], 'whole\n']);
  });

  test("is taken back by --follow when its run removes it, and never costs another workspace's result", async () => {
    const { project, start, extract, delivered } = await channel();
    const other = (script) => project.sluice(['run', '--output', 'out', 'sh', '-c', script]);
    await succeeds(other('echo good > output/whole'));
    const live = start('cd output; echo half | tee whole part early; sync early; echo ready; cat; false');
    await live.printed('ready');
    await extract('--live');
    await other('echo bad > output/early; false');
    expect([project.read('out/whole'), project.read('out/early')]).toEqual(['good\n', 'half\n']);
    live.child.stdin.end();
    await live.finished;
    await extract();
    const tidy = start(`exec python3 -c "import os
open('output/gone', 'w').write('half'); print('ready', flush=True); input(); os.remove('output/gone'); exit(1)"`);
    await tidy.printed('ready');
    const follower = project.start(['extract', 'job', 'out', '--follow']);
    await follower.printed('gone');
    tidy.child.stdin.end('\n');
    expect((await follower.finished).stderr).toContain('Took back the early copy of /output/gone');
    expect([delivered(), project.read('out/whole')]).toEqual([['whole'], 'good\n']);
  });

  test.each(['fails', 'is killed'])('is taken back if --live delivered it before its run %s', async (ending) => {
    const { start, extract, delivered } = await channel({}, '--scope task');
    const live = start('echo a > output/rows; sync output/rows; echo ready; cat; false');
    await live.printed('ready');
    await extract('--live');
    expect(delivered()).toEqual(['rows']);
    if (ending === 'fails') live.child.stdin.end();
    else live.child.kill('SIGKILL');
    await live.finished;
    expect((await extract()).stderr).toMatch(/Left \/output\/rows.*\n.*\n *End the task without them/);
    expect(delivered()).toEqual([]);
    expect((await extract('--partial')).stderr).toContain('The task has ended');
  });

  test('is what a failed run wrote in direct mode', async () => {
    const { run, extract } = await channel();
    await run('echo a > output/direct; false', ['--mode', 'direct']);
    expect((await extract()).stderr).toContain('Left /output/direct: its run ended with status 1');
  });

  test('is one that is marked as damaged, which an export leaves out too', async () => {
    const { project, run, sh, extract, delivered } = await channel();
    await succeeds(run('touch output/sound output/damaged; setfattr -n user.sluice.damaged -v 1 output/damaged'));
    await extract();
    expect(delivered()).toEqual(['sound']);
    expect(await sh('sluice export job all 2>&1; ls all/output')).toMatch(
      /damaged.*\n.*\/output\/damaged\n(.*\n)+sound\n$/,
    );
    await sh('sluice export job more --partial');
    expect(existsSync(join(project.dir, 'more/output/damaged'))).toBe(true);
  });
});

describe('an extract', () => {
  test('replaces only what an extract delivered and nobody changed, unless it may overwrite', async () => {
    const project = makeProject({ 'out/mine': 'mine\n', 'out/same': '1\n' });
    const deliver = (text, ...flags) =>
      project.sluice([
        'run',
        '--output',
        'out',
        ...flags,
        'sh',
        '-c',
        `cd output; echo ${text} | tee mine same ours edited`,
      ]);
    const contents = () => ['mine', 'same', 'ours', 'edited'].map((name) => project.read(`out/${name}`).trim());
    expect((await deliver(1)).stderr).toMatch(/Left \/output\/mine: .*\n.*--overwrite/);
    project.write('out/edited', 'edited\n');
    await deliver(2);
    expect(contents()).toEqual(['mine', '1', '2', 'edited']);
    await deliver(3, '--overwrite');
    expect(contents()).toEqual(['3', '3', '3', '3']);
  });

  test('delivers to the same place only what is new or changed', async () => {
    const { project, run, extract, delivered } = await channel();
    await succeeds(run('touch output/taken output/changed'));
    await extract();
    rmSync(join(project.dir, 'out/taken'));
    await succeeds(run('echo more >> output/changed; touch output/new'));
    expect(await extract()).toMatchObject({
      stdout: expect.stringMatching(/^.*changed\n.*new\n$|^.*new\n.*changed\n$/),
      stderr: expect.stringContaining('1 file came here before'),
    });
    rmSync(join(project.dir, 'out'), { recursive: true });
    await extract();
    expect(delivered()).toEqual(['changed', 'new', 'taken']);
  });
});

describe('output/', () => {
  test('gives pandas, SQLite, DuckDB, tempfile and shutil what a plain directory does', async () => {
    const project = makeProject();
    const [python, job] = [condaProgram('python3'), join(import.meta.dirname, '../support/library-jobs.py')];
    const listing = (directory) => succeeds(project.sh(`cd ${directory}; find . | sort; cat frame.csv duck.csv moved`));
    const plain = await succeeds(project.sh(`mkdir plain scratch; ${python} ${job} plain scratch`));
    const inChannel = project.sluice([
      'run',
      '--input',
      job,
      '--output',
      'out',
      python,
      'input/library-jobs.py',
      'output',
      'scratch',
    ]);
    expect(await succeeds(inChannel)).toBe(plain);
    expect(await listing('out')).toBe(await listing('plain'));
  });

  test('shows a process nothing of what another has made, written to, or put into its directory', async () => {
    const { project } = await channel();
    expectOwnOutputOnly(await project.sluice(['run', '--session', 'job', '/usr/bin/python3', '-c', PRYING]));
  });
});

test('a policy that extends the defaults keeps the rules that it does not name', async () => {
  const policy =
    '{"extends": "Defaults", "rules": [{"prefix": "/workspace/output", "ops": ["read", "write", "create"]}]}';
  const { run } = await channel({ 'policy.json': policy }, '--policy policy.json');
  expect(await succeeds(run('echo a > scratch/a; cp scratch/a output/a; cat output/a; ! touch input/a'))).toBe('a\n');
});

test.each(['\u00a0', '\u2009', '\u3164', '\ufe0f'])(
  'the invisible character %j in a rule is an error with its place',
  async (character) => {
    const project = makeProject({ 'policy.json': `{"rules": [\n{"glob": "my${character}secrets/**", "ops": []}]}` });
    expect(await fails(project.sh('sluice init job --channel --policy policy.json'))).toMatch(
      /policy.json:2:2.*invisible character \(U\+/,
    );
  },
);

test("an input whose name isn't UTF-8 is injected like any other", async () => {
  const { sh } = await channel();
  const script = `name=$(printf 'caf\\351'); mkdir dir; echo a > $name; echo b > dir/$name
    sluice inject job $name dir > /dev/null; sluice run --session job --input $name -- sh -c 'cat input/caf? input/dir/*; ls -b input'`;
  expect(await sh(script)).toBe('a\nb\ncaf\\351\ndir\n');
});

test("the log has an agent's times and attributes, and each refusal under its own op", async () => {
  const { run, sh } = await channel(
    { 'policy.json': '{"quotas": [{"prefix": "/workspace/artifacts", "inodes": 2}]}' },
    '--policy policy.json',
  );
  await run(
    'cd artifacts; echo > a; touch -d 2001-01-01 a; setfattr -n user.a a; setfattr -x user.a a; : > b; : > c; mkdir d; ln -s a e',
  );
  const events = jsonLines(await sh('sluice log job --json')).map(({ op, outcome }) => `${op} ${outcome}`);
  expect(events).toEqual(
    expect.arrayContaining([
      'utimes ok',
      'setxattr ok',
      'removexattr ok',
      'create quota',
      'mkdir quota',
      'symlink quota',
    ]),
  );
  expect(events).not.toContain('write quota');
});
