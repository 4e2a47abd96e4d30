import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventsOf, eventually, jsonLines, openJob } from '../support/channel.js';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const example = (name) => readFileSync(new URL(`../../examples/channel/${name}`, import.meta.url));
const sha256 = (content) => createHash('sha256').update(content).digest('hex');

test('a Python script turns a CSV into a table and a zip, and the log tells it from inject to extract', async () => {
  const project = makeProject({ 'data.csv': example('data.csv'), 'job.py': example('job.py') });
  const command = 'sluice run --input data.csv --input job.py --output results/ -- python3 /workspace/input/job.py';
  expect(await succeeds(project.sh(command))).toBe('Fitted 4 series\n');
  const summary = project.read('results/summary.csv');
  expect(summary.split('\r\n').slice(1, -1)).toEqual(
    ['I', 'II', 'III', 'IV'].map((name) => `${name},11,7.50,0.50,3.00`),
  );
  expect(
    await succeeds(project.sh('python3 -m zipfile -e results/series.zip unpacked; head -n 1 unpacked/I.csv')),
  ).toBe('10.0,8.04\n');

  const events = jsonLines(await succeeds(project.sluice(['log', '--json'])));
  const story = events.filter(
    ({ outcome, op, path }) => outcome === 'ok' && !(op === 'open' && path === '/input/job.py'),
  );
  const zip = { path: '/output/series.zip', sha256: sha256(readFileSync(join(project.dir, 'results/series.zip'))) };
  const table = { path: '/output/summary.csv', sha256: sha256(summary), size: summary.length };
  expect(story).toMatchObject([
    {
      op: 'inject',
      path: '/input/data.csv',
      source: join(project.dir, 'data.csv'),
      sha256: sha256(example('data.csv')),
    },
    { op: 'inject', path: '/input/job.py', size: example('job.py').length },
    { op: 'run', command: ['python3', '/workspace/input/job.py'] },
    { op: 'open', path: '/input/data.csv', mode: 'read' },
    { op: 'create', path: table.path },
    { op: 'write', ...table },
    { op: 'create', path: zip.path },
    { op: 'write', ...zip },
    { op: 'exit', exitCode: 0 },
    { op: 'extract', ...zip },
    { op: 'extract', ...table },
    { op: 'end' },
  ]);
});

test('a tree comes out as it went in: empty directories, modes, links, spaces and large files', async () => {
  const project = makeProject({ 'my tree/a b/run me.sh': '#!/bin/sh\n', 'my tree/large': randomBytes(9 * 2 ** 20) });
  await succeeds(
    project.sh(`cd 'my tree'; mkdir -m 750 empty; touch private shared frozen $'caf\\xe9'; ln -s 'a b/run me.sh' link
      chmod 755 'a b/run me.sh'; chmod 600 private; chmod 664 shared; chmod 444 frozen`),
  );
  const copy = ['cp', '-a', '/workspace/input/my tree', '/workspace/output/'];
  await succeeds(project.sluice(['run', '--input', 'my tree', '--output', 'out', '--', ...copy]));
  const listing = (top) => succeeds(project.sh(`cd '${top}'; find . -printf '%p %y %m %l\\n' | sort`));
  expect(await listing('out/my tree')).toBe(await listing('my tree'));
  await succeeds(project.sh(`diff -r 'my tree' 'out/my tree'`));
});

test('an inject or extract that fails names its file, and leaves no part of it', async () => {
  const project = makeProject({ 'tree/fine': 'x', large: Buffer.alloc(9 * 2 ** 20, 1), 'out/taken/mine': 'mine' });
  const job = await openJob(project, { channel: true, policy: { quotas: [{ bytes: '5MiB' }] } });
  await succeeds(project.sh('mkfifo "tree/a pipe"'));
  expect(await fails(project.sluice(['inject', 'job', 'tree']))).toMatch(/tree\/a pipe.*Nothing was injected/);
  expect(await fails(project.sluice(['inject', 'job', 'large']))).toMatch(/large.*quota/);
  await expect(job.inject([job.path])).rejects.toThrow("Sluice's own files");
  expect(await job.fs.readdir('/input')).toEqual([]);
  expect((await job.status()).quotas[0].usedBytes).toBe(0);

  await job.agent('a').fs.writeFile('/output/taken', 'theirs');
  const { skipped, taskEnded } = await job.extract(join(project.dir, 'out'));
  expect(skipped).toEqual([{ path: '/output/taken', reason: expect.stringContaining('in the way') }]);
  expect([taskEnded, project.read('out/taken/mine')]).toEqual([false, 'mine']);
});

test('injecting a whole directory leaves out the workspaces in it', async () => {
  const project = makeProject({ a: '', '.agentfs/other.db': 'private' });
  const job = await openJob(project);
  expect((await job.inject([project.dir])).map(({ path }) => path)).toEqual(['/input/project/a']);
});

test('during a run an inject appears at once, and an extract takes only what is finished', async () => {
  const project = makeProject({ late: 'in time\n' });
  const job = await openJob(project);
  const script = `cd /workspace; test ! -e input/late; exec 3> output/open; echo half >&3
    echo done > scratch/draft; mv scratch/draft output/done; touch output/part.tmp scratch/note
    ln -s done output/inside; ln -s ../input/late output/up; ln -s /etc/hostname output/absolute
    echo ready; read; cat input/late; echo whole >&3`;
  const run = project.start(['run', '--session', 'job', '--', 'bash', '-ec', script]);
  await run.printed('ready');
  await eventually(async () => expect(await job.unextracted()).toHaveLength(6));
  await succeeds(project.sluice(['inject', 'job', 'late']));
  const early = await project.sluice(['extract', 'job', 'out']);
  expect(readdirSync(join(project.dir, 'out'))).toEqual(['done', 'inside']);
  expect(early.stderr).toMatch(
    /absolute: .*leads out.*open: .*open for writing.*part.tmp: .*temporary.*up: .*leads out/s,
  );
  expect(await fails(project.sluice(['rm', 'job', '--force']))).toContain('in use');
  expect(await job.extract(join(project.dir, 'out'), { force: true })).toMatchObject({ taskEnded: false });

  run.child.stdin.end('\n');
  expect(await succeeds(run.finished)).toBe('ready\nin time\n');
  await job.extract(join(project.dir, 'out'));
  expect(project.read('out/open')).toBe('half\nwhole\n');
  expect(await job.fs.readdir('/scratch')).toEqual(['note']);
});

test('extract follows no link in the destination, and makes nothing setuid or writable by all', async () => {
  const project = makeProject({ 'elsewhere/file': 'mine' });
  await succeeds(project.sh('mkdir out; ln -s ../elsewhere out/dir; ln -s ../elsewhere/file out/file'));
  const job = await openJob(project);
  const { fs } = job.agent('a');
  await fs.writeFile('/output/dir/file', 'theirs');
  await fs.writeFile('/output/file', 'theirs', { mode: 0o4777 });
  await job.extract(join(project.dir, 'out'), { overwrite: true });
  expect([project.read('elsewhere/file'), project.read('out/file')]).toEqual(['mine', 'theirs']);
  expect(statSync(join(project.dir, 'out/file')).mode & 0o7777).toBe(0o775);
});

test('extract --follow delivers each result as it is finished, and ends with the run', async () => {
  const project = makeProject();
  await openJob(project, { channel: true, scope: 'task' });
  const follower = project.start(['extract', 'job', 'out', '--follow', '--json']);
  await follower.printed('Following');
  const script = 'cd /workspace/output; mkdir -p a/b; echo 1 > a/b/first; read; echo 2 > a/b/second';
  const run = project.start(['run', '--session', 'job', '--', 'bash', '-ec', script]);
  await follower.printed('first');
  await succeeds(project.sh('mv out/a taken'));
  run.child.stdin.end('\n');
  await succeeds(run.finished);
  const { status, stdout, stderr } = await follower.finished;
  expect([status, ...jsonLines(stdout).map(({ path }) => path)]).toEqual([
    0,
    '/output/a/b/first',
    '/output/a/b/second',
  ]);
  expect([project.read('taken/b/first'), project.read('out/a/b/second')]).toEqual(['1\n', '2\n']);
  expect(stderr).toContain('The task has ended');
});

test('the environment, .meta/workspace.json and df describe the workspace as it is now', async () => {
  const project = makeProject({
    'p.json': '{ "quotas": [{ "bytes": "8MiB" }, { "prefix": "/workspace/scratch", "bytes": "2MiB" }] }',
  });
  await succeeds(project.sluice(['init', 'job', '--channel', '--policy', 'p.json', '--ttl', '1h']));
  const script = `cd "$WORKSPACE_ROOT"; meta() { tr -d ' \\n' < .meta/workspace.json; echo; }
    echo "[\\"$WORKSPACE_ID\\", $WORKSPACE_QUOTA_BYTES, $WORKSPACE_EXPIRES_AT]"
    meta; head -c 1M /dev/zero > scratch/a; meta
    df -B1 --output=size,avail . scratch | awk 'NR > 1 { print "[" $1 "," $2 "]" }'`;
  const [[id, quota, expiresAt], before, after, whole, scratch] = jsonLines(await succeeds(project.run('job', script)));
  expect([id, quota]).toEqual(['job', 8 * 2 ** 20]);
  expect(expiresAt * 1000).toBeGreaterThan(Date.now());
  expect(before).toMatchObject({ id, expiresAt, version: 1, quotas: [{ bytes: quota }, { usedBytes: 0 }] });
  expect(before.rules).toContainEqual({ prefix: '/workspace/output', ops: ['write', 'create'] });
  expect(after.quotas[1]).toMatchObject({ prefix: '/workspace/scratch', usedBytes: 2 ** 20, leftBytes: 2 ** 20 });
  expect([whole, scratch]).toEqual([
    [quota, quota],
    [2 * 2 ** 20, 2 ** 20],
  ]);
});

test("the end of a task empties scratch/, and a session keeps the rest for the agent's next one", async () => {
  const project = makeProject();
  const job = await openJob(project);
  const out = join(project.dir, 'out');
  await job.agent('a').fs.writeFile('/scratch/early', '');
  expect(await job.extract(out)).toMatchObject({ taskEnded: false });
  const first = 'cd /workspace; ls scratch; echo "$WORKSPACE_EXPIRES_AT" > artifacts/kept';
  expect(await succeeds(project.run('job', first))).toBe('early\n');
  expect(await job.extract(out)).toMatchObject({ files: [], taskEnded: true });
  expect(await succeeds(project.run('job', 'cd /workspace; ls scratch; cat artifacts/kept'))).toBe('0\n');
});

test('a task loses its files once all its output is out, keeps its log, and takes no more work', async () => {
  const project = makeProject({ in: 'secret' });
  const job = await openJob(project, { channel: true, scope: 'task' });
  await job.inject([join(project.dir, 'in')]);
  const { fs } = job.agent('a');
  await fs.writeFile('/output/result', 'ok');
  await fs.writeFile('/output/more.tmp', 'half');
  expect((await project.sluice(['extract', 'job', 'out'])).stderr).toContain('sluice extract job out --force');
  expect(await job.unextracted()).toEqual(['/output/more.tmp']);

  await succeeds(project.sluice(['extract', 'job', 'out', '--force']));
  expect(await job.fs.readdir('/')).toEqual([]);
  expect((await eventsOf(job)).map(({ op }) => op)).toEqual(
    expect.arrayContaining(['inject', 'write', 'extract', 'end']),
  );
  expect(await job.verifyLog()).toMatchObject({ ok: true });
  await expect(fs.writeFile('/output/late', '')).rejects.toMatchObject({ code: 'EACCES' });
  expect(await fails(project.run('job', 'true'), 125)).toContain('task has ended');
  await succeeds(project.sluice(['extract', 'job', 'out', '--follow']));
});

test('output that was never extracted is removed only with --force, whatever the command', async () => {
  const project = makeProject();
  const job = await openJob(project);
  await job.agent('a').fs.writeFile('/output/result', 'first');
  await job.extract(join(project.dir, 'out'));
  await job.agent('a').fs.writeFile('/output/result', 'again');
  for (const command of [
    'rm job',
    'discard job --yes',
    'discard job -- /output/result',
    'init job --channel --force',
  ]) {
    expect(await fails(project.sluice(command.split(' ')))).toContain('sluice extract job DIR');
  }
  expect(await job.fs.readFile('/output/result', 'utf8')).toBe('again');
  await succeeds(project.sluice(['discard', 'job', '--force', '--', '/output/result']));
  expect(await job.unextracted()).toEqual([]);
});

test('an expired workspace refuses agents, and gc removes it unless it holds output', async () => {
  const project = makeProject();
  const paths = {};
  for (const [id, file] of Object.entries({ empty: '/scratch/a', full: '/output/a', young: '/scratch/a' })) {
    const first = await openJob(project, { channel: true }, id);
    await first.agent('a').fs.writeFile(file, 'x');
    const shortened = await openJob(project, { ttl: id === 'young' ? '1h' : '1ms' }, id);
    paths[id] = first.path;
    if (id !== 'young') await eventually(() => expect(first.agent('a').fs.stat(file)).rejects.toThrow('expired'));
    await Promise.all([first.close(), shortened.close()]);
  }
  const left = () => Object.keys(paths).filter((id) => existsSync(paths[id]));
  expect(await fails(project.run('full', 'true'), 125)).toContain('expired');
  expect(await succeeds(project.sluice(['gc', '--dry-run']))).toMatch(/^Would remove empty.*\n$/);
  expect(left()).toEqual(['empty', 'full', 'young']);
  expect((await project.sluice(['gc'])).stderr).toContain('full holds 1 file of output');
  expect(left()).toEqual(['full', 'young']);
  await succeeds(project.sluice(['gc', '--force']));
  expect(left()).toEqual(['young']);
});

test('a run that is asked for something impossible leaves no workspace and no output directory', async () => {
  const project = makeProject({ in: '', 'other/in': '', 'bad.json': '{ "rulez": [] }' });
  const run = (options) => project.sluice(['run', '--input', 'in', '--output', 'out', ...options.split(' '), 'true']);
  expect(await fails(run('--memory lots'), 2)).toContain('--memory');
  expect(await fails(run('--input other/in'), 125)).toContain('also named in');
  expect(await run('--policy bad.json')).toMatchObject({ status: 125, stderr: expect.stringContaining('1:3: rulez') });
  expect(await succeeds(project.sluice(['ls', '--json']))).toBe('[]\n');
  expect(existsSync(join(project.dir, 'out'))).toBe(false);
});
