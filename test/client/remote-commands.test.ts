import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startMinio } from '../../scripts/minio.js';
import { extract } from '../../src/channel/extract.js';
import { remoteChannel } from '../../src/channel/remote.js';
import { connect } from '../../src/client/index.js';
import { testGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { makeProject } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';

const LISTING = `find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec sha256sum {} + | sort`;

test('a tree goes in through one gateway, is copied in a sandbox on another, and comes out equal', async () => {
  const [postgres, minio] = await Promise.all([startPostgres(), startMinio()]);
  onTestFinished(() => Promise.all([postgres.stop(), minio.stop()]));
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const options = { store: postgres.url, blobs: minio.bucket };
  const [first, second] = [await testGateway(options), await testGateway(options)];
  const owner = await first.workspace();
  const agent = await owner.agent('coder');
  const project = makeProject({ 'tree/a b/no bytes': '' });
  const env = {
    SLUICE_TOKEN: owner.token,
    AGENT_TOKEN: agent.token,
    FIRST: owner.url,
    SECOND: owner.url.replace(first.url, second.url),
  };
  const script = `mkdir tree/empty; echo 'echo ran' > tree/go.sh; chmod 755 tree/go.sh; ln -s go.sh tree/link
    head -c 130000 /dev/urandom > tree/medium; head -c 33M /dev/urandom > tree/large
    sluice inject $FIRST tree > /dev/null
    SLUICE_TOKEN=$AGENT_TOKEN sluice run --session $SECOND --env SLUICE_TOKEN -- sh -ec '
      input/tree/link; echo $WORKSPACE_ID; cp -r input/tree output/; cat /proc/[0-9]*/environ > output/environ 2> /dev/null || true'
    sluice extract $FIRST out > /dev/null
    diff <(cd tree; ${LISTING}) <(cd out/tree; ${LISTING})`;
  expect(await project.sh(script, { env })).toMatchObject({ status: 0, stdout: 'ran\ntask\n' });
  expect(project.read('out/environ')).toContain('WORKSPACE_ID=task');
  expect(project.read('out/environ')).not.toContain(agent.token);
}, 90_000);

test('mount, fs and log take a URL and a token file', async () => {
  const owner = await (await testGateway()).workspace();
  const project = makeProject({ token: `${(await owner.agent('coder')).token}\n` });
  const script = `mkdir m; sluice mount --token-file token $URL m
    echo piped | sluice fs $URL write /scratch/a; cat m/scratch/a; echo mounted > m/scratch/b
    ! touch m/input/x; sluice unmount m
    sluice fs $URL cat /scratch/b; sluice fs $URL ls /scratch; sluice log $URL --denied --json`;
  const { status, stdout } = await project.sh(script, { env: { URL: owner.url, SLUICE_TOKEN: owner.token } });
  const lines = stdout.trim().split('\n');
  expect([status, ...lines.slice(0, 4)]).toEqual([0, 'piped', 'mounted', 'f scratch/a', 'f scratch/b']);
  expect(JSON.parse(lines[4])).toMatchObject({ path: '/input/x', agent: 'coder', outcome: 'denied' });
});

test("a run with the tenant's token is still held to the rules, and a failed inject names its file", async () => {
  const policy = { quotas: [{ prefix: '/workspace/input', bytes: 100 }] };
  const owner = await (await testGateway()).workspace('task', { policy });
  const project = makeProject({ small: 'hi', 'too big': 'x'.repeat(200) });
  const env = { SLUICE_TOKEN: owner.token };
  const command = ['sh', '-c', 'cp input/small output/; rm input/small'];
  const [run, inject] = await Promise.all([
    project.sluice(
      ['run', '--session', owner.url, '--input', 'small', '--output', 'out', '--partial', '--', ...command],
      { env },
    ),
    project.sluice(['inject', owner.url, 'too big'], { env }),
  ]);
  expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining('Permission denied') });
  expect(project.read('out/small')).toBe('hi');
  expect((await owner.get('/tokens')).json.tokens.filter(({ revokedAt }) => !revokedAt)).toEqual([]);
  expect(inject).toMatchObject({ status: 1, stderr: expect.stringMatching(/Cannot inject \S+\/too big: EDQUOT/) });
});

test('an extract writes nothing outside its directory, whatever the server lists', async () => {
  const entry = (path, type, more = {}) => ({
    path,
    type,
    ino: 2,
    mode: 0o4777,
    nlink: 1,
    size: 1,
    mtimeMs: 0,
    etag: '"1"',
    ...more,
  });
  const hostile = [
    entry('/output/../escaped', 'file'),
    entry('/output/..', 'directory'),
    entry('/output-side', 'file'),
    entry('relative', 'file'),
    entry('/output/up', 'symlink', { target: '..' }),
    entry('/output/up/escaped', 'file'),
    entry('/output/here', 'symlink', { target: '.' }),
    entry('/output/here/further', 'symlink', { target: '../escaped' }),
    entry('/output/device', 'other'),
    entry('/output/good', 'file'),
  ];
  const server = createServer(({ url, method }, response) => {
    const answer = method === 'GET' ? { files: hostile, skipped: [] } : { recorded: ['/output/good', '/output/here'] };
    response.end(url.endsWith('/extract') ? JSON.stringify(answer) : 'x');
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const root = temporaryDirectory();
  const workspace = connect(`http://127.0.0.1:${server.address().port}/v1/workspaces/w`, { token: 't' });
  const { skipped } = await extract(remoteChannel(workspace, []), join(root, 'out'));
  expect([readdirSync(root), readdirSync(join(root, 'out'))]).toEqual([['out'], ['good', 'here']]);
  expect(skipped).toHaveLength(8);
  expect(statSync(join(root, 'out/good')).mode & 0o7777).toBe(0o775);
});
