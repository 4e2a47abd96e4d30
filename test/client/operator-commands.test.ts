import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/client/index.js';
import { exportRemote } from '../../src/sdk/node/export-remote.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';

const LISTING = `find . -path ./.meta -prune -o -printf '%p %y %m %n %l\\n' | sort; find input output -type f -exec sha256sum {} + | sort`;

async function setUp(terms = {}, files = {}) {
  const gateway = await testGateway();
  const owner = await gateway.workspace('job', terms);
  const project = makeProject(files);
  const env = { URL: owner.url, SLUICE_TOKEN: owner.token };
  return {
    gateway,
    owner,
    project,
    remote: connect(owner.url, owner),
    sh: (script, more = {}) => project.sh(script, { env: { ...env, ...more } }),
  };
}

test("an export of a URL holds what a local channel's does, now and at a snapshot", async () => {
  const { sh, remote, project } = await setUp();
  const work = `cd output; mkdir -p a/empty; printf x > "$(printf "odd\\377")"; echo one > a/f; ln a/f hard; ln -s a/f soft
    : > none; chmod 751 a/f; for i in $(seq 20); do echo $i > n$i; done`;
  const printed = await succeeds(
    sh(
      `head -c 9M /dev/urandom > large; head -c 2M /dev/urandom > medium; sluice init job --channel > /dev/null
      for w in job $URL; do
        sluice inject $w large medium > /dev/null; sluice run --session $w -- bash -ec "$WORK" > /dev/null
        sluice snapshot $w good > /dev/null; echo changed | sluice fs $w write /input/large > /dev/null
        sluice export $w at\${#w} --at good | sed 's/ to .*//'; sluice export $w now\${#w} > /dev/null
      done
      for when in at now; do diff -a <(cd \${when}3; ${LISTING}) <(cd $when\${#URL}; ${LISTING}); done
      cmp large at\${#URL}/input/large; cat now\${#URL}/input/large; cp now\${#URL}/.meta/workspace.json .`,
      { WORK: work },
    ),
  );
  const exported = 'Exported 28 files (11 MiB) from job';
  expect(printed.split('\n')).toEqual([exported, exported, 'changed', '']);
  expect(JSON.parse(project.read('workspace.json')).id).toBe('job');

  await remote.fs.unlink('/output/odd\udcff');
  expect(await succeeds(sh('sluice export $URL - | tar -xO output/n20 output/hard'))).toContain('20\n');
  const logged = [];
  for await (const { destination, snapshot } of remote.events({ op: 'export' })) logged.push([destination, snapshot]);
  expect(logged).toEqual([
    [expect.stringMatching(/project\/at\d+$/), 'good'],
    [expect.stringMatching(/project\/now\d+$/), undefined],
    ['-', undefined],
  ]);
});

test('an export that loses its gateway, or whose file changes, leaves nothing', async () => {
  const { owner, remote } = await setUp();
  await remote.fs.writeFile('/output/a', 'first');
  await remote.fs.writeFile('/output/b', 'x'.repeat(512));
  const root = temporaryDirectory();
  const before = (act) =>
    connect(owner.url, {
      ...owner,
      retries: 0,
      fetch: async (url, init) => {
        if (new URL(url).pathname.endsWith('/output/b')) await act();
        return fetch(url, init);
      },
    });
  const away = before(() => Promise.reject(new Error('connection refused')));
  await expect(exportRemote(away, join(root, 'out'), {})).rejects.toThrow(/b could not be read .*did not answer/);
  const growing = before(() => remote.fs.appendFile('/output/b', 'more'));
  await expect(exportRemote(growing, join(root, 'out.tar'), {})).rejects.toThrow('it changed meanwhile');
  expect(readdirSync(root)).toEqual([]);
});

test.each([
  [['/../escaped', 'File']],
  [['/..', 'Directory']],
  [['relative', 'File']],
  [
    ['/up', 'SymbolicLink', '..'],
    ['/up/escaped', 'File'],
  ],
  [
    ['/up', 'SymbolicLink', '../escaped'],
    ['/up', 'File'],
  ],
  [['/hard', 'Link', '/../outside']],
  [['/device', 'CharacterDevice']],
])('an export refuses a server that lists %j', async (...entries) => {
  const items = [['/', 'Directory'], ...entries].map(([path, type, target = '']) => ({
    path,
    type,
    target,
    size: 0,
    mode: 0o755,
    mtime: new Date(),
  }));
  const server = createServer((_request, response) =>
    response.end(JSON.stringify({ items, skipped: [], damaged: [] })),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const [root, url] = [temporaryDirectory(), `http://127.0.0.1:${server.address().port}/v1/workspaces/w`];
  await expect(exportRemote(connect(url, { token: 't' }), join(root, 'out'), {})).rejects.toMatchObject({
    code: 'EPROTO',
  });
  expect(readdirSync(root)).toEqual([]);
});

test('snapshot, snapshots and restore say the same of a URL as of a local channel', async () => {
  const { sh } = await setUp();
  const session = (name) =>
    succeeds(
      sh(`w=${name}; [ $w != job ] || sluice init job --channel > /dev/null 2>&1; exec 2>&1
      sluice fs $w write /scratch/a one; sluice snapshot $w good; sluice snapshot $w; sluice fs $w write /scratch/a two!
      sluice restore $w good; sluice fs $w cat /scratch/a; sluice snapshots $w
      sluice snapshots $w --delete 2 --delete nothing > /dev/null 2>&1 || echo refused
      sluice snapshots $w --prune --delete good --json; sluice snapshots $w --json`),
    );
  const [local, remote] = await Promise.all([session('job'), session('$URL')]);
  const plain = (text) => text.replace(/http:\S+\/job/g, 'job').replace(/\d{4}-\d\d-\d\d[ T][\d:.]+/g, 'TIME');
  expect(plain(remote)).toBe(plain(local));
  expect(remote).toMatch(/Restored job to snapshot 1 \(good\)\n.*1 modified.*\n *M f \/scratch\/a\n.*restore http:/);
});

test('one answer to a gateway covers all below a directory', async () => {
  const policy = {
    extends: 'defaults',
    rules: [{ prefix: '/workspace/scratch', ops: ['read', 'write', 'create', 'list'], ask: ['delete'] }],
  };
  const { sh, owner, remote } = await setUp({ policy });
  const { fs } = connect(owner.url, await owner.agent('coder'));
  for (const path of ['old/a', 'old/b', 'kept']) await fs.writeFile(`/scratch/${path}`, '');
  const waiting = () => vi.waitFor(async () => (await remote.approvals())[0].id, 30_000);

  const first = fs.unlink('/scratch/old/a');
  const id = await waiting();
  expect(await succeeds(sh('sluice approvals $URL'))).toMatch(
    new RegExp(`${id} +delete +/scratch/old/a +coder +\\d+ s`),
  );
  expect(await fails(sh(`sluice approve ${id} --workspace $URL --below input`))).toContain('is not below "input"');
  expect(await succeeds(sh(`sluice approve ${id} --workspace $URL --below scratch/old`))).toBe(
    'Approved delete /scratch/old/a, and the same below scratch/old, in job\n',
  );
  await first;
  await fs.unlink('/scratch/old/b');

  const denied = expect(fs.unlink('/scratch/kept')).rejects.toMatchObject({ code: 'EACCES' });
  await succeeds(sh(`sluice deny ${await waiting()} --workspace $URL`));
  await denied;
});

test('rm of a URL keeps a workspace that is in use, and asks before it loses output', async () => {
  const { sh, owner, remote, project } = await setUp();
  await remote.fs.writeFile('/output/report', 'work');
  const live = project.start(['run', '--session', owner.url, '--', 'sh', '-c', 'echo ready; cat'], {
    env: { SLUICE_TOKEN: owner.token },
  });
  await live.printed('ready');
  expect(await fails(sh('sluice rm $URL --force'))).toContain('job is in use');
  live.child.stdin.end();
  await succeeds(live.finished);

  const refused = await fails(sh('sluice rm $URL'));
  expect(refused).toContain('job holds 1 file of output, never extracted');
  expect(refused).toContain(`sluice rm ${owner.url} --force`);
  expect(await fails(sh('sluice rm $URL "$URL"s --force'))).toContain('no such workspace');
  expect(await succeeds(sh('sluice rm $URL --force --dry-run'))).toBe('Would remove job\n');
  project.write('token', owner.token);
  const answering = (answer) => onTerminal(project, `sluice rm ${owner.url} --token-file token`, `${answer}\n`);
  expect((await answering('n')).stdout).toMatch(/Remove it\?.*Nothing was done/s);
  expect((await owner.get()).status).toBe(200);
  expect((await answering('y')).stdout).toContain('Removed job');
  expect((await owner.get()).status).toBe(404);
});

test('rm of a URL keeps an exchange area until its users are gone', async () => {
  const { sh, gateway, owner } = await setUp();
  const spoke = await gateway.workspace('spoke', { exchange: 'job' });
  expect(await fails(sh('sluice rm $URL'))).toContain('job is the exchange area of others, such as spoke.');
  expect(await succeeds(sh(`sluice rm ${spoke.url} $URL`))).toBe('Removed spoke\nRemoved job\n');
  expect((await owner.get()).status).toBe(404);
});

test("an agent's token, another tenant's and options for local files are refused", async () => {
  const { sh, owner, gateway, project } = await setUp();
  const commands = [
    'ui $URL',
    'approvals $URL',
    'approve 1 --workspace $URL',
    'snapshots $URL',
    'export $URL out',
    'rm $URL -f',
  ];
  const everyCommand = `exec 2>&1; ${commands.map((command) => `if sluice ${command} $MORE; then echo done; fi`).join('\n')}`;
  const causes = async (env) => (await succeeds(sh(everyCommand, env))).match(/^\S.*/gm);
  const each = (cause) => commands.map(() => `sluice: ${cause}`);
  expect(
    await Promise.all([
      causes({ SLUICE_TOKEN: (await owner.agent()).token }),
      causes({ SLUICE_TOKEN: (await gateway.tenant('rival')).token }),
      causes({ MORE: '--key-file key' }),
    ]),
  ).toEqual([
    each("Only the workspace's owner may do this."),
    each('There is no such workspace.'),
    each("--key-file can't be used with a URL."),
  ]);
  expect(await fails(sh('sluice undo $URL'), 2)).toContain('needs a workspace on this machine');
  expect([readdirSync(project.dir), (await owner.get()).status]).toEqual([[], 200]);
});

test('https to a gateway that speaks plain HTTP is explained without the words of OpenSSL', async () => {
  const { owner } = await setUp();
  const secure = connect(owner.url.replace('http:', 'https:'), { ...owner, retries: 0 });
  await expect(secure.snapshots()).rejects.toThrow('did not answer: it does not speak HTTPS.');
});
