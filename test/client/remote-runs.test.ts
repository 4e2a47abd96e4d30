import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { condaProgram } from '../../scripts/conda.js';
import { succeeds } from '../support/expectations.js';
import { caller, testGateway } from '../support/gateway.js';
import { expectOwnOutputOnly, PRYING } from '../support/own-output.js';
import { startPostgres } from '../support/postgres.js';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;

async function setUp(terms = {}) {
  const owner = await (await testGateway({ settings: { largeFileBytes: MIB } })).workspace('task', terms);
  const [project, options] = [makeProject(), { env: { SLUICE_TOKEN: owner.token }, timeout: 100_000 }];
  const args = (script, more) => ['run', '--session', owner.url, ...more, '--', 'bash', '-c', script];
  return {
    owner,
    project,
    options,
    run: (script, ...more) => project.sluice(args(script, more), options),
    start: (script) => project.start(args(script, []), options),
    extract: (...more) => project.sluice(['extract', owner.url, 'out', ...more], options),
    delivered: () => readdirSync(join(project.dir, 'out')).sort(),
  };
}

const events = async (owner, query) => (await owner.get(`/audit?${query}`)).json.events;

test('no extract ends the task or takes an open file under a live run, and one that follows ends it afterwards', async () => {
  const { owner, project, options, start, extract, delivered } = await setUp({ scope: 'task' });
  const script = `echo one > scratch/sum; exec 3> output/open; /bin/echo half >&3; cp .meta/workspace.json output/meta
    echo ready; cat; echo rest >&3; cat scratch/sum > output/sum`;
  const live = start(script);
  await live.printed('ready');
  expect((await extract()).stderr).toContain('Left /output/meta: its run has not ended');
  expect(delivered()).toEqual([]);
  expect((await extract('--force', '--live')).stderr).toContain('Left /output/open: it is still open for writing');
  expect(delivered()).toEqual(['meta']);
  expect((await owner.delete()).status).toBe(409);
  await owner.put('/files/output/sign', 'following');
  const following = project.start(['extract', owner.url, 'out', '--follow'], options);
  await following.printed('sign');
  live.child.stdin.end();
  await Promise.all([succeeds(live.finished), succeeds(following.finished)]);
  expect([project.read('out/open'), project.read('out/sum')]).toEqual(['half\nrest\n', 'one\n']);
  expect(JSON.parse(project.read('out/meta')).endpoint).toBe(owner.url);
  expect((await owner.get()).json.status).toBe('ended');
  const logged = await events(owner, 'agent=agent');
  expect([logged[0], logged.at(-1)]).toMatchObject([
    { op: 'run', command: ['bash', '-c', script], run: expect.any(String) },
    { op: 'exit', exitCode: 0 },
  ]);
  expect(new Set(logged.map(({ run }) => run)).size).toBe(1);
}, 110_000);

test('unfinished files are held back and named, and their last whole versions survive', async () => {
  const { project, run, extract } = await setUp({ policy: { quotas: [{ bytes: 8 * MIB }] } });
  await succeeds(
    run(
      'cd output; echo whole | tee killed refused failed > large; dd if=/dev/zero bs=1M count=2 status=none >> large',
    ),
  );
  await succeeds(
    run(`(exec > output/killed; echo half; kill -KILL $BASHPID)
      { echo half; dd if=/dev/zero bs=1M count=9 status=none; } > output/refused; truncate -s 5 output/refused`),
  );
  const last = 'echo half > output/failed; { echo half; dd if=/dev/zero bs=1M count=2 status=none; } > output/large';
  const { stderr } = await run(`${last}; echo a > scratch/a; mv scratch/a output/moved; exit 3`, '--output', 'out');
  expect(stderr.match(/Left .*/g).sort()).toEqual([
    'Left /output/failed: its run ended with status 3',
    'Left /output/killed: its writer was killed',
    'Left /output/large: its run ended with status 3',
    'Left /output/refused: a write to it was refused',
  ]);
  const beginnings = () =>
    ['killed', 'refused', 'failed', 'large'].map((name) => project.read(`out/${name}`).slice(0, 5));
  expect([...beginnings(), project.read('out/moved')]).toEqual([...Array(4).fill('whole'), 'a\n']);
  expect((await extract('--partial')).stderr).not.toContain('Left');
  expect(beginnings()).toEqual(Array(4).fill('half\n'));
}, 110_000);

test('each of two overlapping runs answers for what it wrote', async () => {
  const { project, run, start, extract, delivered } = await setUp({ scope: 'task' });
  const good = start('echo whole > output/result; echo ready; cat');
  await good.printed('ready');
  const bad = start('echo half > output/log; echo ready; cat; echo half > output/result; false');
  await bad.printed('ready');
  good.child.stdin.end();
  await succeeds(good.finished);
  await succeeds(run('echo more >> output/log'));
  bad.child.stdin.end();
  await bad.finished;
  expect((await extract()).stderr).toMatch(/Left \/output\/log: its run ended with status 1.*End the task without/s);
  expect([delivered(), project.read('out/result')]).toEqual([['result'], 'whole\n']);
  expect((await extract('--partial')).stderr).toContain('The task has ended');
}, 110_000);

test("a process can shorten another's output, which it may not read", async () => {
  const { project, run } = await setUp();
  await succeeds(run('echo abcdef > output/a; truncate -s 3 output/a; echo d >> output/a', '--output', 'out'));
  expect(project.read('out/a')).toBe('abcd\n');
}, 110_000);

test('a run whose write was not stored does not end with 0', async () => {
  const { owner, start } = await setUp();
  const live = start('exec 3> scratch/f; echo ready; cat; echo late >&3; exec 3>&-; true');
  await live.printed('ready');
  await owner.put('/locks/scratch/f', { ttl: '1h' });
  live.child.stdin.end();
  expect(await live.finished).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('/scratch/f was not stored'),
  });
  expect(await events(owner, 'op=exit')).toMatchObject([{ exitCode: 1 }]);
}, 110_000);

test('a process in output/ sees only its own files, even before they are closed', async () => {
  const script = `import os, subprocess
os.chdir('output')
with open('own', 'w') as own, open('second', 'w'), open('third', 'w'):
    for line in ['rm own', 'cat second', 'ls']: print(subprocess.run(line, shell=True, capture_output=True).returncode)
    os.system('echo secret > theirs'); own.write('mine')
    print(sorted(os.listdir('.')))
print(open('own').read(), os.system('cat theirs 2> /dev/null') != 0)`;
  const { run } = await setUp();
  expect(await succeeds(run(`/usr/bin/python3 - <<'END'\n${script}\nEND`))).toBe(
    "1\n1\n2\n['own', 'second', 'third']\nmine True\n",
  );
}, 110_000);

test("a remote output/ keeps a process from others' files as a local one does, and says so of a listing", async () => {
  const { run } = await setUp();
  expectOwnOutputOnly(await run(`/usr/bin/python3 - <<'END'\n${PRYING}\nEND`));
}, 110_000);

test("a file that its maker reads counts as whole, refuses other writers until the close, and a run's short listing is told at once", async () => {
  const { owner, start, extract, delivered } = await setUp();
  const live = start(`exec /usr/bin/python3 -c "import os
open('output/own', 'w').close(); os.listdir('output'); reader = open('output/own'); print('ready', flush=True); input()
os.listdir('output'); input(); reader.close(); open('scratch/next', 'w').close(); print('closed', flush=True); input()"`);
  await live.printed('ready');
  const other = await owner.agent('other');
  expect((await other.put('/files/output/own', 'secret')).status).toBe(403);
  await extract('--live');
  expect(delivered()).toEqual(['own']);
  await other.put('/files/output/theirs', 'secret');
  live.child.stdin.write('\n');
  await live.printed('A listing of /workspace/output left out');
  expect((await other.put('/files/output/own', 'secret')).status).toBe(403);
  live.child.stdin.write('\n');
  await live.printed('closed');
  expect((await other.put('/files/output/own', 'secret')).status).toBeLessThan(300);
  live.child.stdin.end('\n');
  await succeeds(live.finished);
}, 110_000);

test('a remote output/ gives pandas, SQLite, DuckDB, tempfile and shutil what a plain directory does', async () => {
  const { owner, project, options } = await setUp();
  const [python, job] = [condaProgram('python3'), join(import.meta.dirname, '../support/library-jobs.py')];
  const listing = (directory) => succeeds(project.sh(`cd ${directory}; find . | sort; cat frame.csv duck.csv moved`));
  const command = [python, 'input/library-jobs.py', 'output', 'scratch'];
  const [plain, remote] = await Promise.all([
    succeeds(project.sh(`mkdir plain scratch; ${python} ${job} plain scratch`, options)),
    succeeds(project.sluice(['run', '--session', owner.url, '--input', job, '--output', 'out', ...command], options)),
  ]);
  expect(remote).toBe(plain);
  expect(await listing('out')).toBe(await listing('plain'));
}, 110_000);

test("a lease holds while it is renewed, is its agent's alone, and lapses into a failed run", async () => {
  const { owner } = await setUp();
  const [agent, other] = [await owner.agent('coder'), await owner.agent('other')];
  const usedBytes = async () => (await owner.get()).json.quotas.find(({ prefix }) => prefix === '/').usedBytes;
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const { id } = (await agent.post('/runs', { command: ['job'] })).json;
  const inRun = { 'Sluice-Run': id };
  await agent.put('/files/output/r', 'half', inRun);
  const before = await usedBytes();
  await agent.post(`/runs/${id}/open`, { number: 1, path: '/output/new', read: false, write: true, ahead: 100 });
  expect((await other.post(`/runs/${id}/end`, { exitCode: 0 })).status).toBe(410);
  for (const _ of [1, 2]) {
    vi.setSystemTime(Date.now() + 50_000);
    expect((await agent.post(`/runs/${id}/renew`)).status).toBe(200);
  }
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(false);
  expect(await usedBytes()).toBe(before + 100);
  vi.setSystemTime(Date.now() + 61_000);
  expect((await agent.put('/files/output/r', 'late', inRun)).json.code).toBe('ENOTCONN');
  expect((await owner.get('/extract')).json).toMatchObject({ files: [], skipped: [{ reason: 'its run broke off' }] });
  expect(await events(owner, 'op=exit')).toMatchObject([{ run: id, exitCode: null, lapsed: true }]);
  expect(await usedBytes()).toBe(before);
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(true);
});

test('leases, open files and anomalies count for the workspace, whichever gateway hears of them', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const first = await testGateway({ store: postgres.url });
  const second = await testGateway({ store: postgres.url, data: first.data });
  const owner = await first.workspace('task', { policy: { openFiles: 2 } });
  const { token } = await owner.agent();
  const nodes = [caller(owner.url, token), caller(owner.url.replace(first.url, second.url), token)];
  const { id } = (await nodes[1].post('/runs', {})).json;
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(false);
  const statuses = [];
  for (const number of [1, 2, 3]) {
    const file = { number, path: `/scratch/${number}`, read: false, write: true };
    statuses.push((await nodes[number % 2].post(`/runs/${id}/open`, file)).status);
  }
  expect(statuses).toEqual([200, 200, 507]);
  expect((await nodes[0].post(`/runs/${id}/end`, {})).status).toBe(204);
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(true);
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  for (let i = 0; i < 24; i++) await nodes[i % 2].put(`/files/input/${i}`, 'x');
  expect(await events(owner, 'op=anomaly')).toMatchObject([{ kind: 'denial-burst' }]);
}, 90_000);
