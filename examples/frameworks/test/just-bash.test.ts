import { execFileSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Bash, InMemoryFs, MountableFs } from 'just-bash';
import { AgentFS } from 'sluicefs';
import { AgentFsWrapper, agentfs } from 'sluicefs/just-bash';
import { describe, expect, test } from 'vitest';
import { collect, temporaryDirectory } from '../../../test/support/temporary.js';
import { runScript } from '../just-bash.js';
import { openProject, openWorkspace } from './support.js';

const SCRIPTS = [
  'echo hi',
  'echo a > f; echo b >> f; cat f; wc -c f; : > f; wc -c < f',
  'echo text > f; ln -s f l; cat l; test -L l && echo link; readlink l; rm l; ls',
  'mkdir d; echo x > d/f; ln -s "$PWD/d" l; cat l/f; readlink l; realpath l/f; cd -P l; pwd',
  'ln -s absent l; test -e l || echo dangling; cat l; ln -s a b; ln -s b a; cat a',
  'echo a > f; ln f g; cat g; rm f; cat g',
  'echo "echo ran" > s.sh; ./s.sh; chmod +x s.sh; ./s.sh',
  'touch f; mkdir d; stat -c %a f d; chmod 600 f; chmod 700 d; stat -c "%a %F" f d',
  'which ls; type cat; command -v grep; /bin/echo hi; ls /bin | grep -c "^sed$"',
  'touch -d 2020-01-02 old; touch new; test new -nt old && echo newer; find . -type f -newer old',
  'mkdir -p a/b/c; mkdir a; mkdir x/y; rmdir a; rmdir a/b/c; find . | sort',
  'mkdir -p a/b; echo 1 > a/b/f; ln -s b a/l; cp -r a z; cp a y; rm a; rm -rf a; find . | sort; cat z/l/f',
  'echo 1 > f; mkdir d; cp f g; mv g d; mv d e; mv absent x; cp f f; ls -R; cat e/g f',
  'touch a.txt b.txt .c.txt d.md; echo *.txt; ls -a; rm *.txt; ls; rm absent; rm -f absent',
  'mkdir -p s/t; echo needle > s/t/f; echo hay > s/g; grep -rn needle .; shopt -s globstar; echo **/f',
  'printf "b\\na\\n" > f; sed -i s/b/c/ f; sort f | tee g; diff f g; awk "{print NR}" g',
  'echo "héllo 🌍" > "ü ñ.txt"; cat ü*; wc -c ü*',
  'echo /wD+gA== | base64 -d > bin; cp bin copy; cat copy >> bin; base64 bin; md5sum bin',
  'mkdir d; echo x > d/f; tar czf a.tgz d; rm -r d; tar xzf a.tgz; cat d/f',
  'echo gone > /dev/null; cat absent 2> /dev/null; echo kept | tee /dev/null; ls',
  'f=$(mktemp); d=$(mktemp -d); stat -c %a $f $d; echo x > $f; cat $f',
  'echo x > f; cp f /tmp; mv f /tmp/g; mkdir /tmp/d; ls /tmp',
  'mkdir d; cat d; echo x > d; cd absent; ls absent',
  'cat > lib.sh <<EOF\ngreet() { echo hi; }\nEOF\nsource lib.sh; greet; diff <(echo a) <(echo b)',
];

describe.each(['/', '/home/user'])('mounted at %s, a script gives what it gives on InMemoryFs', (mountPoint) => {
  test.each(SCRIPTS)('%s', async (script) => {
    const fs = await agentfs((await openWorkspace({ path: ':memory:' })).agent('shell'), mountPoint);
    const outcome = async (fs) => {
      const { stdout, stderr, exitCode } = await new Bash({ fs }).exec(script);
      return { stdout, exitCode, complaints: stderr.split('\n').length };
    };
    expect(await outcome(fs)).toEqual(await outcome(new InMemoryFs()));
  });
});

test('a script works behind the gate, and the fixtures of the shell are not stored', async () => {
  const workspace = await openProject();
  const result = await runScript(workspace, 'cat notes.txt .env; which ls > /dev/null; sed -i s/helo/hello/ notes.txt');
  expect(result).toMatchObject({ stdout: 'helo\n', stderr: expect.stringContaining('.env'), exitCode: 0 });
  expect(await workspace.changes()).toMatchObject([{ path: '/notes.txt' }]);
  const denied = (await collect(workspace.events())).filter(({ outcome }) => outcome === 'denied');
  expect(denied[0]).toMatchObject({ agent: 'shell', path: '/.env' });
});

test('an agent with narrow rules runs commands without a denial', async () => {
  const workspace = await openWorkspace({ channel: true });
  const result = await runScript(workspace, 'echo x | sort > scratch/a 2> /dev/null; cp scratch/a output/a');
  expect(result).toMatchObject({ stderr: '', exitCode: 0 });
  expect((await collect(workspace.events())).filter(({ outcome }) => outcome !== 'ok')).toEqual([]);
  expect((await runScript(workspace, 'cp scratch/a input/a')).exitCode).toBe(1);
  await expect(runScript(workspace, 'echo x > input/a')).rejects.toMatchObject({ code: 'EACCES' });
});

test('a command waits for the owner where the rules say to ask', async () => {
  const rules = [{ prefix: '/workspace', ops: ['read', 'write', 'create', 'list'], ask: ['delete'] }];
  const workspace = await openWorkspace({ policy: { rules } });
  const running = runScript(workspace, 'touch f; rm f; ls');
  await expect.poll(() => workspace.approvals(), { timeout: 60_000 }).toHaveLength(1);
  await workspace.approve((await workspace.approvals())[0].id);
  expect(await running).toMatchObject({ stdout: '', stderr: '', exitCode: 0 });
});

test('a workspace passed whole is entered as an agent, not as its owner', async () => {
  const fs = await agentfs(await openProject());
  await expect(fs.readFile('/.env')).rejects.toMatchObject({ code: 'EACCES' });
});

test("the workspace's own /bin outranks the shell's, and what is written there is kept", async () => {
  const workspace = await openWorkspace();
  const bash = new Bash({ fs: await agentfs(workspace.agent('shell')), cwd: '/' });
  const { stdout } = await bash.exec('ls; echo mine > bin/env; cat bin/env; ls bin; ls');
  expect(stdout).toBe('mine\nenv\nbin\n');
  expect(await workspace.fs.readFile('/bin/env', 'utf8')).toBe('mine\n');
});

test('a write to a command of the shell is refused, not dropped', async () => {
  const result = await runScript(await openWorkspace(), 'touch f; cp f /usr/bin/ls');
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('read-only') });
});

test('a link made under a mount point holds for the SDK too', async () => {
  const workspace = await openWorkspace();
  await runScript(workspace, 'echo x > f; ln -s /workspace/f l');
  expect(await workspace.fs.readFile('/l', 'utf8')).toBe('x\n');
});

test('two workspaces share a shell, and files are copied between them', async () => {
  const [a, b] = [await openWorkspace(), await openWorkspace()];
  const mounts = [
    { mountPoint: '/a', filesystem: await agentfs(a) },
    { mountPoint: '/b', filesystem: await agentfs(b) },
  ];
  await new Bash({ fs: new MountableFs({ mounts }) }).exec('echo 1 > /a/f; echo 2 > /b/f; cp /a/f /b/f');
  expect(await b.fs.readFile('/f', 'utf8')).toBe('1\n');
});

test('it takes all that agentfs-sdk takes', async () => {
  const path = join(temporaryDirectory(), 'agent.db');
  await (await agentfs({ path })).writeFile('/f', 'aGk=', 'base64');
  const agent = await AgentFS.open({ path });
  const wrapper = new AgentFsWrapper({ fs: agent, mountPoint: '/mnt/' });
  expect(wrapper.getMountPoint()).toBe('/mnt');
  expect(await wrapper.readFile('/mnt/f')).toBe('hi');
  expect(await (await agentfs(agent)).readFile('/f', { encoding: 'hex' })).toBe('6869');
  expect(await (await agentfs(agent.fs)).readdir('/')).toEqual(['f']);
  await agent.close();
});

test('bytes come as a plain Uint8Array that holds nothing else', async () => {
  const fs = await agentfs(await openWorkspace());
  for (const size of [0, 3, 100_000]) {
    await fs.writeFile('/f', new Uint8Array(size).fill(7));
    const bytes = await fs.readFileBuffer('/f');
    expect([bytes.constructor, bytes.buffer.byteLength, bytes.join('')]).toEqual([Uint8Array, size, '7'.repeat(size)]);
  }
});

test("a link's missing parents are made", async () => {
  const fs = await agentfs(await openWorkspace());
  await fs.symlink('../f', '/a/b/link');
  expect(await fs.readlink('/a/b/link')).toBe('../f');
});

test('a script runs on the first release of just-bash 2', () => {
  const [installed, directory] = [join(import.meta.dirname, '../node_modules'), temporaryDirectory()];
  for (const entry of ['package.json', 'dist'])
    cpSync(join(installed, 'sluicefs', entry), join(directory, 'node_modules/sluicefs', entry), { recursive: true });
  symlinkSync(join(installed, 'sluicefs/node_modules'), join(directory, 'node_modules/sluicefs/node_modules'));
  symlinkSync(join(installed, 'just-bash-2'), join(directory, 'node_modules/just-bash'));
  const program = `import { Bash } from 'just-bash'; import { agentfs } from 'sluicefs/just-bash';
    const bash = new Bash({ fs: await agentfs({ path: ':memory:' }), cwd: '/' });
    process.stdout.write((await bash.exec('mkdir d; echo hi > d/f; ln -s d l; cat l/f; ls')).stdout);`;
  const printed = execFileSync(process.execPath, ['--input-type=module', '-e', program], { cwd: directory });
  expect(String(printed)).toBe('hi\nd\nl\n');
});

test('bad arguments name their cure', async () => {
  await expect(agentfs(undefined)).rejects.toThrow("requires at least 'id' or 'path'");
  await expect(agentfs({ fs: {} })).rejects.toThrow('workspace.agent(name)');
  await expect(agentfs(await openWorkspace(), 'relative')).rejects.toThrow('absolute path');
});
