import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { PYTHON } from '../../scripts/python.js';
import { succeeds } from '../support/expectations.js';
import { startPostgres } from '../support/postgres.js';
import { makeProject } from '../support/sluice.js';
import { startRemote } from '../support/turso.js';
import { filledIn, freePort, inCheckout, runShell, testOf } from './examples.js';
import { channelJob, FITTED, nodeProject } from './projects.js';

testOf(['README#Sluice'], 'the first example shows its change, logs it and applies it', async ([code]) => {
  const project = nodeProject();
  const job = filledIn(code, { claude: "sh -c 'npm ci && npm test && sed -i s/old/new/ src/a.ts'" });
  expect(await runShell(project, 'ln -s project ../my-project; cd ..', job)).toMatch(
    /-old\n\+new\n.*rename .*a\.ts.*Applied/s,
  );
  expect(project.read('src/a.ts')).toBe('new\n');
});

testOf(
  ['README#Give an agent inputs, and take its results', 'channel#The file channel', 'channel#The file channel 2'],
  'a channel job delivers its results, in one step or in four',
  async (blocks) => {
    const printed = await runShell(
      channelJob(),
      ...blocks.map((code) => `${code}cat results/summary.csv; rm -r results`),
    );
    expect(printed.split(FITTED)).toHaveLength(blocks.length + 1);
  },
);

testOf(
  ['snapshots#Snapshots, forks and exports', 'snapshots#Freeze', 'direct-mode#Direct mode'],
  'snapshots, a frozen workspace and a direct run work on a Node project',
  async ([snapshots, freeze, direct]) => {
    const project = nodeProject();
    expect(await runShell(project, snapshots)).toMatch(/Took back.*Forked fix into other-way.*Restored fix/s);
    expect(await runShell(project, filledIn(freeze, { 'there:': '\necho edited > src/a.ts' }))).toMatch(
      /old\n.*old\n/s,
    );
    expect(await runShell(project, direct, 'sluice log build --op run --json')).toContain('"mode":"direct"');
  },
);

testOf(
  ['pinning#Keep working while the agent does'],
  'the work arrives on a branch, on top of a later commit',
  async ([code]) => {
    const printed = await runShell(
      nodeProject(),
      'git init -qb main; git add .; git commit -qm first',
      code,
      'git log --format=%s fix; git show fix:src/a.ts',
    );
    expect(printed).toMatch(/Updated fix.*Made the branch fix.*\nMy own work\nfirst\nnew\n$/s);
  },
);

testOf(['audit-log#The audit log'], "the log shows a run's events, and verifies", async ([code]) => {
  const printed = await runShell(nodeProject(), 'sluice run -- rm package.json src/a.ts', code);
  expect(printed.match(/delete +\S+/g).map((line) => line.split(/ +/)[1])).toEqual([
    '/package.json',
    '/src/a.ts',
    '/src/a.ts',
  ]);
  expect(printed).toMatch(/^Changed \(2\) +-\/package.json +-\/src\/a.ts$/m);
  expect(printed).toMatch(/[0-9a-f]{64}/);
});

testOf(
  ['sandbox#The sandbox', 'sandbox#The sandbox 2'],
  'a command gets the paths and the variable that are named, and the doctor says that others would not',
  async ([run, doctor]) => {
    const job = "sh -c 'cat ~/datasets/a > ~/results/b; echo $GITHUB_TOKEN >> ~/results/b'";
    const before = 'mkdir ~/datasets ~/results; echo data > ~/datasets/a; export GITHUB_TOKEN=dummy';
    expect(
      await runShell(nodeProject(), before, filledIn(run, { 'npm test': job }), 'cat ~/results/b', doctor),
    ).toMatch(
      /^data\ndummy\nhidden .*--read ~\/datasets\nhidden .*--env GITHUB_TOKEN\nhidden .*--allow-host localhost:5432\n$/,
    );
  },
);

testOf(['network-and-limits#Network'], "a command reaches a port of the host's, and the log has it", async ([code]) => {
  const database = createServer((_, response) => response.end('rows\n'));
  await once(database.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void database.close());
  const { port } = database.address();
  const job = filledIn(code, {
    ':5432': `:${port}`,
    'npm test': `curl -s localhost:${port}`,
    '8080:': `${await freePort()}:`,
  });
  expect(await runShell(nodeProject(), job)).toMatch(new RegExp(`^rows\n.*connect +\\S+:${port} `));
});

testOf(['network-and-limits#Network and limits'], 'a command runs under all the limits at once', async ([code]) => {
  expect(await runShell(nodeProject(), code)).toContain('old\n');
});

testOf(
  ['settings#Settings', 'settings#Settings 2'],
  "the page's settings are read, and trusting them shows what they allow",
  async ([settings, code]) => {
    const printed = await runShell(nodeProject({ 'sluice.json': settings }), code);
    expect(printed).toMatch(/\/datasets.*NPM_TOKEN.*is trusted/s);
  },
);

testOf(['apply#Apply'], 'a change is shown, applied and taken back', async ([code]) => {
  const project = nodeProject();
  expect(await runShell(project, 'sluice run -- sed -i s/old/new/ src/a.ts', code)).toMatch(/\+new\n.*Applied/s);
  expect(project.read('src/a.ts')).toBe('old\n');
});

testOf(
  ['apply#Git'],
  "the workspace's commits are merged after an apply to a branch that has moved",
  async ([code]) => {
    const before = `git init -qb main; git add .; git commit -qm first
    sluice run --session fix -- sh -c 'echo theirs > a; git commit -qam theirs'
    echo ours > b; git commit -qam ours; sluice apply fix; export GIT_MERGE_AUTOEDIT=no`;
    const project = makeProject({ a: '', b: '' });
    expect(await runShell(project, before, code, 'git log --format=%s; cat a b')).toMatch(
      /^theirs$.*theirs\nours\n$/ms,
    );
  },
);

testOf(
  ['file-format#From Python, Rust and Go', 'file-format#Views'],
  'what Python writes through a mount is found by SQL',
  async (blocks) => {
    expect(await runShell(makeProject(), 'sluice init notes', ...blocks)).toMatch(/\/hello\.txt +2\n.*"writes":1/s);
  },
);

testOf(
  ['policies#Policies', 'policies#Policies 2', 'policies#Approval'],
  "the policy hides .env and asks before a deletion, and the owner's answers hold",
  async ([policy, use, answers]) => {
    const project = makeProject({ 'policy.json': policy, '.env': 'secret', 'src/a/f': '', 'src/b/f': '' });
    expect(await runShell(project, filledIn(use, { claude: 'ls -A' }))).toMatch(/^policy\.json\nsrc\n.*deny/s);

    const job = 'rm src/a/f & rm src/b/f; wait; find src -type f';
    const running = project.start(['run', '--policy', 'policy.json', '--', 'sh', '-c', job], { input: '' });
    await Promise.all([running.printed('/src/a/f'), running.printed('/src/b/f')]);
    const waiting = JSON.parse(await succeeds(project.sluice(['approvals', '--json'])));
    const [a, b] = ['/src/a/f', '/src/b/f'].map((path) => waiting.find((request) => request.path === path).id);
    await runShell(project, filledIn(answers, { 'approve REQUEST': `approve ${a}`, 'deny REQUEST': `deny ${b}` }));
    expect(await succeeds(running.finished)).toBe('src/b/f\n');
  },
);

testOf(['policies#The file'], "a policy's mistake is reported in the page's words", async ([message]) => {
  const project = makeProject({ 'policy.json': '{"rules":[{"prefix":"/workspace/a","ops":["exec"]}]}' });
  expect(await project.sluice(['init', 'w', '--policy', 'policy.json'])).toMatchObject({ status: 1, stderr: message });
});

testOf(
  ['sync#Sync', 'sync#Push and pull'],
  'a second machine pulls, and forks what it changed',
  async ([sync, fork]) => {
    const { url } = await startRemote();
    const first = filledIn(sync, {
      // It is among the packages of the checkout.
      'npm install -g': '#',
      'libsql://notes-me.turso.io': url,
      'push\n': 'push; mkdir ../other; cd ../other\n',
    });
    const diverge = `sluice fs notes write /todo.txt eggs
    (cd ../project; sluice fs notes write /todo.txt tea; sluice sync notes push)`;
    const after = 'sluice fs notes cat /todo.txt; sluice fs notes-mine cat /todo.txt';
    expect(await runShell(makeProject(), first, diverge, fork, after)).toMatch(/teaeggs$/);
  },
);

testOf(
  ['mcp#The MCP server', 'mcp#Set-up', 'mcp#Pages', 'mcp#Over HTTP'],
  "an MCP server that is started as the page says takes a client's calls",
  async ([review, settings, cut, session]) => {
    const project = makeProject({ 'long.txt': '€'.repeat(50_000) });
    const calling = (name, args) => {
      const hello = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
      const requests = [
        { method: 'initialize', params: hello },
        { method: 'tools/call', params: { name, arguments: args } },
      ];
      return requests.map((request, id) => `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`).join('');
    };
    await succeeds(project.sh(review, { input: calling('write_file', { path: '/new.txt', content: 'hello' }) }));
    expect(project.read('new.txt')).toBe('hello');

    const { command, args } = JSON.parse(filledIn(settings, { '/home/me/app': project.dir })).mcpServers.sluice;
    const input = calling('read_file', { path: '/long.txt' });
    expect(await succeeds(project.sh([command, ...args].join(' '), { cwd: '/', input }))).toContain(cut.trim());

    const [typed, ...shown] = filledIn(session, { 8931: await freePort(), '3q2-…': '' })
      .trimEnd()
      .split('\n');
    await project.start(typed.split(' ').slice(2)).printed(shown.join('\n'));
  },
);

testOf(
  ['examples/gateway/README#A code interpreter', 'examples/gateway/README#On gateways of your own'],
  'the code interpreter starts, on its own gateway and on two that are given',
  async ([alone, given]) => {
    const project = makeProject();
    cpSync(inCheckout('examples/gateway'), project.dir, { recursive: true });
    const python = `export PATH='${dirname(PYTHON)}':$PATH PYTHONPATH='${inCheckout('clients/python/src')}'`;
    const ports = { 8000: await freePort(), 8081: await freePort(), 8082: await freePort() };
    const state = `until curl -so /dev/null $PAGE 2>/dev/null; do kill -0 $!; sleep 0.1; done
      curl $PAGE/state -H "Origin: $PAGE" -H "Conversation: ${'a'.repeat(32)}" -d {}`;
    const inBackground = (code: string) => code.replace(/(python3 app\.py)([^#\n]*).*/, `$1 --port ${ports[8000]}$2 &`);
    const start = (...pieces: string[]) =>
      runShell(project, python, `PAGE=http://127.0.0.1:${ports[8000]}`, ...pieces, state);
    expect(await start(inBackground(alone))).toContain('"workspaces": 1');

    const postgres = await startPostgres();
    onTestFinished(postgres.stop);
    const stores = { 'postgres://sluice@db/sluice': `'${postgres.url}'`, 's3://files/sluice': './blobs' };
    expect(await start(inBackground(filledIn(given, { ...ports, ...stores })))).toContain('"workspaces": 1');
  },
);

testOf(
  ['examples/gateway/README#The routes without the package'],
  'the Python example gets its result from a gateway',
  async ([code]) => {
    const flow = readFileSync(new URL('../../examples/gateway/flow.py', import.meta.url));
    const project = makeProject({ 'flow.py': flow, 'some-file': 'some text' });
    expect(await runShell(project, filledIn(code, { 8080: await freePort() }), 'zcat results/*')).toMatch(/some text$/);
  },
);
