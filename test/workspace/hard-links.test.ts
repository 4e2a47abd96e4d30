// A rule that hides a project's file hides its other hard links.
import { linkSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Project } from '../../src/fs/overlay/project.js';
import { Workspace } from '../../src/index.js';
import { succeeds } from '../support/expectations.js';
import { failure } from '../support/nfs-workspace.js';
import { repository } from '../support/repository.js';

const ALL = ['read', 'write', 'create', 'delete', 'list'];
const BY_GLOB = { rules: [{ glob: '**/.env', ops: [] }] };
const BY_PREFIX = {
  rules: [
    { prefix: '/workspace', ops: ALL },
    { prefix: '/workspace/.env', ops: [] },
    { prefix: '/workspace/keys', ops: [] },
  ],
};
const BY_CALLBACK = { decide: ({ path }) => (path === '/.env' ? 'deny' : 'allow') };
const LINKS = `printf '.env\\nignored*\\n' > .gitignore; echo DUMMY > .env; mkdir d; ln .env copy.txt; ln .env d/deep; ln b b2
  git add .; git commit -qm Links; ln .env untracked; ln .env ignored`;

async function opened(options: object, setup = LINKS) {
  const { project, host } = await repository(setup);
  const workspace = await Workspace.open({ path: `${project.root}/w.db`, base: project.dir, ...options });
  onTestFinished(() => workspace.close());
  const agent = workspace.agent('tester');
  return { project, host, workspace, agent, fs: agent.fs };
}

describe.each([
  ['live', {}],
  ['pinned', { pin: true }],
  ['frozen', { freeze: true }],
])('in a %s project', (view, options) => {
  test.each([
    ['a glob', BY_GLOB],
    ['a prefix', BY_PREFIX],
    ['a callback', BY_CALLBACK],
  ])('no other name of a file that %s hides can be read, searched or copied up', async (_, policy) => {
    const { workspace, fs } = await opened({ ...options, policy });
    expect(workspace.view).toBe(view);
    for (const path of ['/copy.txt', '/d/deep', '/untracked', '/ignored']) {
      const attempts = [
        () => fs.readFile(path),
        () => fs.rename(path, '/moved'),
        () => fs.rename('/a', path),
        () => fs.link(path, '/linked'),
        () => fs.chmod(path, 0o600),
        () => fs.appendFile(path, 'more'),
        () => fs.writeFile(path, 'other'),
        () => fs.copyFile(path, '/copied'),
        () => fs.unlink(path),
      ];
      for (const attempt of attempts) expect(await failure(attempt()), `${attempt} ${path}`).toBe('EACCES');
    }
    expect(await failure(fs.rename('/d', '/e'))).toBe('EACCES');
    expect(await fs.grep('DUMMY')).toEqual([]);
    expect(await workspace.fs.readFile('/copy.txt', 'utf8')).toBe('DUMMY\n');
    await fs.rename('/b2', '/b3');
    expect(await fs.readFile('/b3', 'utf8')).toBe('b\n');
  });

  test("the agent's diff leaves out the owner's change to such a name", async () => {
    const { workspace, agent } = await opened({ ...options, policy: BY_GLOB });
    await workspace.fs.writeFile('/copy.txt', 'other\n');
    await workspace.fs.writeFile('/b2', 'shown\n');
    expect((await agent.differences('/')).map(({ path }) => path)).toEqual(['/b2']);
  });
});

test.each([{ pin: true }, { freeze: true }])(
  'with %j, a link stays hidden after the host drops it',
  async (options) => {
    const { host, fs } = await opened({ ...options, policy: BY_GLOB }, 'echo DUMMY > .env; ln .env copy.txt');
    await host('rm .env copy.txt');
    expect(await failure(fs.readFile('/copy.txt'))).toBe('EACCES');
  },
);

test('links that the host makes and removes meanwhile count at once', async () => {
  const { project, fs } = await opened({ policy: BY_GLOB });
  const at = (name: string) => join(project.dir, name);
  for (const path of ['/a', '/b2']) await fs.readFile(path);
  linkSync(at('.env'), at('late'));
  linkSync(at('a'), at('d/.env'));
  expect([await failure(fs.readFile('/late')), await failure(fs.readFile('/a'))]).toEqual(['EACCES', 'EACCES']);
  rmSync(at('.env'));
  expect(await failure(fs.readFile('/late'))).toBe('OK');
});

test('a directory that the host moves to a hidden place counts once the search has expired', async () => {
  const { project, fs } = await opened({ policy: BY_PREFIX }, "mkdir $'d\\xff' d; ln a d/$'odd\\xff'");
  await sleep(50);
  await fs.readFile('/a');
  mkdirSync(join(project.dir, 'keys'));
  renameSync(join(project.dir, 'd'), join(project.dir, 'keys/d'));
  await expect.poll(() => failure(fs.readFile('/a')), { timeout: 20_000, interval: 500 }).toBe('EACCES');
});

test('an empty file stays readable, and a link to a file that needs approval asks', async () => {
  const onApproval = vi.fn(async () => true);
  const policy = { rules: [...BY_GLOB.rules, { glob: 'b', ops: [], ask: ['read'] }] };
  const { fs } = await opened({ policy, onApproval }, 'touch .env; ln .env empty; ln b b2');
  expect([await fs.readFile('/empty', 'utf8'), await fs.readFile('/b2', 'utf8')]).toEqual(['', 'b\n']);
  expect(onApproval).toHaveBeenCalledOnce();
});

test('one search serves all the files of a package store, and nothing else starts one', async () => {
  const setup = 'mkdir modules ../store; for i in $(seq 50); do echo $i > ../store/$i; done; ln ../store/* modules';
  const listings = vi.spyOn(Project.prototype, 'listKinds');
  onTestFinished(() => listings.mockRestore());
  const searches = () => listings.mock.calls.filter(([path]) => path === '/').length;
  for (const policy of [undefined, { rules: [{ glob: 'b', ops: ['read'] }] }])
    await (await opened({ policy }, setup)).fs.readFile('/modules/1');
  const { fs } = await opened({ policy: BY_GLOB }, setup);
  await fs.readFile('/a');
  expect(searches()).toBe(0);
  await sleep(50);
  for (let i = 1; i <= 50; i++) await fs.readFile(`/modules/${i}`);
  expect(searches()).toBe(1);
});

test('a command on a mount is refused too, and the log names the hidden file', async () => {
  const { project, workspace } = await opened({ policy: BY_GLOB });
  const mount = await workspace.mount(undefined, { agent: 'tester' });
  const script = `cd ${mount.directory}; for try in 'cat copy.txt' 'mv copy.txt x' 'ln copy.txt x' 'chmod 600 copy.txt' 'mv d e'
    do timeout 10 $try 2>&1 | grep -c 'Permission denied'; done; timeout 10 cat b2`;
  expect(await succeeds(project.sh(script).finally(() => mount.unmount()))).toBe('1\n1\n1\n1\n1\nb\n');
  expect(await succeeds(project.sluice(['log', '../w.db', '--json']))).toContain('read is not granted on /.env');
});
