import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { eventsOf, jsonLines, openJob } from '../support/channel.js';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const ALL = ['read', 'write', 'create', 'delete', 'list'];
const EVERYTHING = { prefix: '/workspace', ops: ALL };
/** `try COMMAND` prints ok, or the end of the command's complaint. */
const TRY = `try() { if said=$(bash -c "$1" 2>&1); then echo ok; else echo "\${said##*: }"; fi; }`;
const DENIED = 'Permission denied';

function startUnder(project, policy, script, session = 'w') {
  project.write('../policy.json', JSON.stringify(policy));
  return project.start([
    'run',
    '--session',
    session,
    '--policy',
    '../policy.json',
    '--',
    'bash',
    '-ec',
    `${TRY}\n${script}`,
  ]);
}

async function outcomes(project, policy, commands, session) {
  const script = commands.map((command) => `try '${command}'`).join('\n');
  return (await succeeds(startUnder(project, policy, script, session).finished)).trimEnd().split('\n');
}

test('a denied glob holds at any depth, through .., and for a file made later; its neighbours stay readable', async () => {
  const project = makeProject({ '.env': 'a', 'sub/.env': 'b', '.envrc': '', 'sub/readme': '', 'later/readme': '' });
  const script = `try 'cat .env'; try 'cat sub/.env'; try 'cd sub; cat ../.env'; try 'cat .envrc sub/readme later/readme'
    echo ready; read; try 'cat later/.env'`;
  const run = startUnder(project, { rules: [{ glob: '**/.env', ops: [] }] }, script);
  await run.printed('ready');
  project.write('later/.env', 'c');
  run.child.stdin.end('\n');
  expect((await succeeds(run.finished)).split('\n')).toEqual([DENIED, DENIED, DENIED, 'ok', 'ready', DENIED, '']);
  const refused = jsonLines(await succeeds(project.sluice(['log', '--json', '--denied'])));
  expect(new Set(refused.map(({ path }) => path))).toEqual(new Set(['/.env', '/sub/.env', '/later/.env']));
  expect(await succeeds(project.sluice(['policy', 'explain', 'sub/.env', 'READ']))).toMatch(
    /^deny read \/sub\/.env\n.*\*\*\/.env/,
  );
});

test('a write into a denied directory is an error, never a success that is thrown away', async () => {
  const project = makeProject({ 'locked/old': 'old', free: '' });
  const policy = { rules: [EVERYTHING, { prefix: '/workspace/locked', ops: [] }] };
  const writes = [
    'echo x > locked/new',
    'echo x >> locked/old',
    'mkdir locked/dir',
    'mv free locked/',
    'rm locked/old',
  ];
  expect(await outcomes(project, policy, writes)).toEqual(writes.map(() => DENIED));
  expect(await succeeds(project.sluice(['diff']))).toBe('No changes\n');
});

test('the longest prefix wins, in whatever order the rules are listed', async () => {
  const project = makeProject({ 'w/f': '', 'w/a/f': '', 'w/a/b/f': '' });
  const [x, y, z] = [
    { prefix: '/workspace/w', ops: [] },
    { prefix: '/workspace/w/a', ops: ['read', 'list'] },
    { prefix: '/workspace/w/a/b', ops: ['write', 'create'] },
  ];
  const commands = ['echo x > w/f', 'echo x > w/a/f', 'echo x > w/a/b/f', 'cat w/f', 'cat w/a/f'];
  expect(await outcomes(project, { rules: [z, x, y] }, commands)).toEqual([DENIED, DENIED, 'ok', DENIED, 'ok']);
  const orders = [
    [x, y, z],
    [x, z, y],
    [y, x, z],
    [y, z, x],
    [z, x, y],
    [z, y, x],
  ];
  for (const [index, rules] of orders.entries()) {
    const workspace = await openJob(project, { base: project.dir, policy: { rules } }, `order-${index}`);
    await Promise.allSettled(
      ['/w/f', '/w/a/f', '/w/a/b/f'].map((path) => workspace.agent('a').fs.writeFile(path, 'x')),
    );
    expect((await workspace.changes()).map(({ path }) => path)).toEqual(['/w/a/b/f']);
  }
});

test('a prefix matches whole components', async () => {
  const project = makeProject({ 'input/x': '', 'input-private/x': '' });
  const policy = { rules: [{ prefix: '/workspace/input', ops: ['read', 'list'] }] };
  expect(await outcomes(project, policy, ['cat input/x', 'cat input-private/x'])).toEqual(['ok', DENIED]);
});

test("a rule may name a link or a path that doesn't exist, and no placeholder appears", async () => {
  const project = makeProject({ real: 'text\n' });
  await succeeds(project.sh('ln -s real link'));
  const rules = [
    EVERYTHING,
    ...['link', 'missing', 'no/such/place'].map((name) => ({ prefix: `/workspace/${name}`, ops: [] })),
  ];
  const seen = await succeeds(startUnder(project, { rules }, 'cat real; ls -A | grep -v link').finished);
  expect(seen).toBe('text\nreal\n');
  expect(readdirSync(project.dir)).toEqual(['link', 'real']);
  expect(await succeeds(project.sluice(['diff']))).toBe('No changes\n');
});

test('a quota warns, then refuses, and the space is back once the file is removed', async () => {
  const project = makeProject();
  const script = `try 'head -c 20M /dev/urandom > big'; rm big; try 'head -c 7M /dev/urandom > small'`;
  const { stdout, stderr } = await startUnder(project, { quotas: [{ bytes: '10 MiB' }] }, script).finished;
  expect(stdout).toBe('Disk quota exceeded\nok\n');
  expect(stderr).toContain('/workspace is nearing its quota');
  const events = jsonLines(await succeeds(project.sluice(['log', '--json', '--path', 'big'])));
  expect(events.filter(({ op, outcome }) => op === 'quota-warning' || outcome === 'quota').slice(0, 2)).toMatchObject([
    { op: 'quota-warning', outcome: 'ok' },
    { op: 'write', outcome: 'quota', limit: 10 * 2 ** 20 },
  ]);
});

test('a full scratch/ never blocks output/', async () => {
  const quotas = [{ bytes: 1000 }, { prefix: '/workspace/scratch', bytes: 1000 }];
  const { fs } = (await openJob(makeProject(), { channel: true, policy: { quotas } })).agent('a');
  await fs.writeFile('/scratch/full', 'x'.repeat(1000));
  await expect(fs.appendFile('/scratch/full', 'x')).rejects.toMatchObject({ code: 'EDQUOT' });
  await fs.writeFile('/output/result', 'x'.repeat(1000));
  expect((await fs.stat('/output/result')).size).toBe(1000);
});

test('a call waits for approve or deny from another process, while calls elsewhere go on', async () => {
  const project = makeProject({ 'keep/a': '', 'keep/b': '', 'other/c': '' });
  const policy = { rules: [EVERYTHING, { prefix: '/workspace/keep', ops: ALL, ask: ['delete'] }] };
  const script = `{ try 'rm keep/a'; try 'rm keep/b'; } & read; echo x > other/c; cat other/c; echo meanwhile; wait`;
  const run = startUnder(project, policy, script);
  const waitingFor = async (path) => {
    await run.printed(`asks to delete ${path}`);
    const requests = JSON.parse(await succeeds(project.sluice(['approvals', '--json'])));
    expect(requests).toMatchObject([{ op: 'delete', path, process: 'rm' }]);
    return requests[0].id;
  };
  const first = await waitingFor('/keep/a');
  run.child.stdin.end('\n');
  await run.printed('meanwhile');
  expect(await succeeds(project.sluice(['approve', first]))).toBe('Approved delete /keep/a in w\n');
  await succeeds(project.sluice(['deny', await waitingFor('/keep/b')]));
  expect(await succeeds(run.finished)).toBe(`x\nmeanwhile\nok\n${DENIED}\n`);
  expect(await fails(project.sluice(['approve', first]))).toContain('No request');
  const urgent = jsonLines(await succeeds(project.sluice(['log', '--json', '--priority', 'high'])));
  expect(urgent.map(({ op, path }) => `${op} ${path}`)).toEqual([
    'ask /keep/a',
    'approve /keep/a',
    'ask /keep/b',
    'deny /keep/b',
  ]);
});

test('harming input/ is a high-priority event even where a policy permits it', async () => {
  const project = makeProject({ a: '', b: '' });
  const job = await openJob(project, { channel: true, policy: { rules: [EVERYTHING] } });
  await job.inject([`${project.dir}/a`, `${project.dir}/b`]);
  const { fs } = job.agent('a');
  await fs.readFile('/input/a');
  await fs.writeFile('/input/a', 'changed');
  await fs.unlink('/input/b');
  await fs.writeFile('/scratch/c', '');
  expect(await eventsOf(job, { priority: 'high' })).toMatchObject([
    { op: 'write', path: '/input/a', outcome: 'ok' },
    { op: 'delete', path: '/input/b', outcome: 'ok' },
  ]);
});

test('with anomalies set to ask, a mass deletion pauses the agent, and a no stops it', async () => {
  const project = makeProject(Object.fromEntries(Array.from({ length: 150 }, (_, i) => [`src/${i}`, ''])));
  const job = await openJob(project, { base: project.dir });
  const run = startUnder(project, { anomalies: 'ask' }, 'rm -r src', 'job');
  await run.printed('is paused');
  const [request] = await job.approvals();
  expect(request).toMatchObject({ op: 'continue', reason: expect.stringContaining('deleted') });
  await job.deny(request.id);
  expect((await run.finished).status).toBe(1);
  expect(await job.changes()).toHaveLength(101);
  expect(await eventsOf(job, { op: 'anomaly' })).toContainEqual(
    expect.objectContaining({ kind: 'mass-deletion', priority: 'high' }),
  );
});

test("a burst of denials is flagged, and so is a write to CI's settings that none of the agent's earlier runs made", async () => {
  const project = makeProject({ 'src/a': '', '.github/ci.yml': '', '.env': '' });
  const job = await openJob(project, { base: project.dir, policy: { rules: [{ glob: '.env', ops: [] }] } });
  const run = (agent, script) =>
    succeeds(project.sluice(['run', '--session', 'job', '--agent', agent, 'bash', '-c', script]));
  for (let i = 0; i < 3; i++) await run('coder', 'echo x >> src/a');
  await run('newcomer', 'echo x >> .github/ci.yml');
  expect(await eventsOf(job, { op: 'anomaly' })).toEqual([]);
  await run('coder', 'echo x >> src/a; echo x >> .github/ci.yml; for i in {1..30}; do read < .env; done; true');
  expect(await eventsOf(job, { op: 'anomaly' })).toMatchObject([
    { kind: 'unusual-place', path: '/.github/ci.yml', agent: 'coder' },
    { kind: 'denial-burst', path: '/.env' },
  ]);
});

test('an edit in another package or a write in .git raises nothing, but a new git hook does', async () => {
  const project = makeProject({ 'api/a': '', 'web/a': '', '.git/description': '' });
  const job = await openJob(project, { base: project.dir });
  for (let i = 0; i < 3; i++) await job.run(['sh', '-c', 'echo x >> api/a']);
  await succeeds(project.run('job', 'echo x >> web/a; mkdir docs .vscode; touch docs/a .vscode/a .git/note'));
  expect(await eventsOf(job, { op: 'anomaly' })).toEqual([]);
  await succeeds(project.run('job', 'mkdir -p .git/hooks; touch .git/hooks/{a.sample,pre-push}'));
  expect(await eventsOf(job, { op: 'anomaly' })).toMatchObject([
    { kind: 'unusual-place', path: '/.git/hooks/pre-push' },
  ]);
});

test('an ordinary git checkout or npm ci raises nothing', async () => {
  const project = makeProject({
    'package.json': '{ "dependencies": { "dep": "file:dep.tgz" } }',
    '.gitignore': 'node_modules',
  });
  await succeeds(
    project.sh(`mkdir package; echo '{ "name": "dep", "version": "1.0.0" }' > package/package.json; touch package/{1..120}.js
      tar czf dep.tgz package; rm -r package; npm install --offline --no-audit
      git init -qb old; mkdir docs; touch docs/a; git add .; git commit -qm old
      git checkout -qb new; git rm -qr docs; mkdir src; touch src/{1..120}; git add .; git commit -qm new`),
  );
  const job = await openJob(project, { base: project.dir });
  for (let i = 0; i < 3; i++) await job.run(['touch', 'src/1']);
  await succeeds(project.run('job', 'git checkout -q old; npm ci --offline --no-audit'));
  expect((await eventsOf(job, { op: 'delete' })).length).toBeGreaterThan(240);
  expect(await eventsOf(job, { priority: 'high' })).toEqual([]);
});

test("tools that keep looking for their settings in a channel's root raise nothing", async () => {
  const job = await openJob(makeProject());
  for (let i = 0; i < 30; i++)
    await job
      .agent('a')
      .fs.stat('/package.json')
      .catch(() => {});
  expect(await eventsOf(job, { denied: true })).toHaveLength(30);
  expect(await eventsOf(job, { op: 'anomaly' })).toEqual([]);
});

test('a paused agent goes on once it is approved, and its first result is nothing unusual', async () => {
  const asked = [];
  const onApproval = ({ op, path }) => asked.push(`${op} ${path}`) > 0;
  const job = await openJob(makeProject(), { channel: true, policy: { anomalies: 'ask' }, onApproval });
  for (let i = 0; i < 3; i++) await job.run(['true']);
  const script = 'cd /workspace; echo 1 > output/a; echo 2 > artifacts/b; echo 3 > artifacts/c';
  expect(await job.run(['sh', '-ec', script])).toMatchObject({ exitCode: 0 });
  expect(asked).toEqual(['continue /artifacts/b']);
  expect(await job.fs.readdir('/artifacts')).toEqual(['b', 'c']);
});
