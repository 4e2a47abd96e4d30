import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

// Prints those of its arguments that it can read or connect to. `@name` is an abstract socket and `:1` a local port.
const REACH = `
import socket, sys
for target in sys.argv[1:]:
    try:
        if target[0] == ':': socket.create_connection(('127.0.0.1', int(target[1:])))
        elif target[0] == '@': socket.socket(socket.AF_UNIX).connect('\\0' + target[1:].ljust(107, '\\0'))
        elif target.endswith('.sock'): socket.socket(socket.AF_UNIX).connect(target)
        else: open(target, 'rb').read()
        print(target)
    except OSError: pass`;
const reach = (targets) => ['/usr/bin/python3', '-c', REACH, ...targets];
const lines = (text) => text.match(/.+/g) ?? [];

/** A project whose home is outside /tmp and open to every user, so that only the guard under test can hide it. */
function makeMachine(homeFiles: Record<string, string> = {}) {
  const home = mkdtempSync('/var/tmp/sluice-test-');
  onTestFinished(() => rmSync(home, { recursive: true }));
  chmodSync(home, 0o755);
  const project = makeProject();
  const cwd = join(home, 'work/project');
  mkdirSync(cwd, { recursive: true });
  Object.assign(project.env, { HOME: home, SLUICE_HOME: join(home, 'state') });
  for (const [name, content] of Object.entries(homeFiles)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), content, { mode: 0o755 });
  }
  const sh = (script) => succeeds(project.sh(script, { cwd }));
  const run = (args, env = {}) => succeeds(project.sluice(['run', ...args], { cwd, env }));
  const runChannel = (args, env = {}) => run(['--output', 'out', ...args], env);

  /** What a run reaches of `targets`, all of which can be reached without it. */
  async function reached(options, targets, env = {}) {
    const outside = project.sh('/usr/bin/python3 -c "$REACH" $TARGETS', { env: { REACH, TARGETS: targets.join(' ') } });
    expect(lines(await succeeds(outside))).toEqual(targets);
    return lines(await run([...options, '--', ...reach(targets)], env));
  }
  return { project, home, cwd, sh, run, runChannel, reached };
}

/** Listens until the test ends. Resolves to the address as `reach` takes it. */
async function listen(address) {
  const server = createServer((socket) => socket.destroy());
  onTestFinished(() => void server.close());
  if (address === ':0') {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `:${server.address().port}`;
  }
  const isAbstract = address.startsWith('@');
  if (!isAbstract) mkdirSync(dirname(address), { recursive: true });
  // Node versions differ in whether they pad an abstract name, so it is given at its full length.
  await once(server.listen(isAbstract ? `\0${address.slice(1).padEnd(107, '\0')}` : address), 'listening');
  return address;
}

describe('a channel run', () => {
  test('has the WORKSPACE_ variables and what --env names, and no process in it has more', async () => {
    const { sh, run } = makeMachine();
    await sh('sluice init job --channel --ttl 1h');
    const options = ['--session', 'job', '--env', 'PASSED', '--env', 'SET=a=b', '--env', 'MALLOC_ARENA_MAX=2', '--'];
    const env = { PASSED: 'on', DUMMY_TOKEN: 'withheld' };
    const variables = lines(await run([...options, '/usr/bin/env'], env)).map((line) => line.split(/=(.*)/, 2));
    expect(Object.fromEntries(variables)).toEqual({
      WORKSPACE_ROOT: '/workspace',
      WORKSPACE_ID: 'job',
      WORKSPACE_QUOTA_BYTES: `${10 * 2 ** 30}`,
      WORKSPACE_EXPIRES_AT: expect.stringMatching(/^\d{10}$/),
      PASSED: 'on',
      SET: 'a=b',
      MALLOC_ARENA_MAX: '2',
      PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
      HOME: '/tmp',
      TMPDIR: '/tmp',
      PWD: '/workspace',
      LANG: 'C.UTF-8',
      SLUICE_SESSION: 'job',
      AGENTFS: '1',
      AGENTFS_SESSION: 'job',
      AGENTFS_SANDBOX: 'linux-namespace',
    });
    const everyProcess = await run([...options, 'sh', '-c', 'cat /proc/[0-9]*/environ; true'], env);
    expect(everyProcess).toContain('PASSED=on');
    expect(everyProcess).not.toContain('withheld');
  });

  test('is not root, inside or on the host, has no capabilities, and owns its directories', async () => {
    const { project, home, cwd } = makeMachine();
    const drop = join(home, 'drop');
    mkdirSync(drop);
    chmodSync(drop, 0o777);
    const script = `id -u; cd /workspace; stat -c %u input output scratch artifacts; id -G
      awk '/^(Cap(Prm|Eff|Amb)|NoNewPrivs)/ { printf "%s ", $2 + 0 }' /proc/self/status
      touch output/a scratch/a artifacts/a '${drop}/made'`;
    const command = ['run', '--output', 'out', '--allow', drop, '--', 'sh', '-ec', script];
    const printed = lines(await succeeds(project.sluice(command, { cwd })));
    const { uid, gid } = statSync(join(drop, 'made'));
    expect([uid, gid]).not.toContain(0);
    expect(printed.slice(0, 5)).toEqual(Array(5).fill(`${uid}`));
    expect(printed[5].split(' ')).not.toContain('0');
    expect(printed[6]).toBe('0 0 0 1 ');
  });

  test('sees neither the current directory nor the home directory, but for what --allow names', async () => {
    const { home, cwd, reached, runChannel } = makeMachine({ notes: '', 'shared/a': '', 'work/project/a': '' });
    const files = [join(home, 'notes'), join(cwd, 'a'), join(home, 'shared/a')];
    expect(await reached(['--output', 'out', '--allow', join(home, 'shared')], files)).toEqual([files[2]]);
    const top = lines(await runChannel(['ls', '-A', '/']));
    expect(top.filter((name) => !/^(usr|etc|s?bin|lib.*)$/.test(name))).toEqual([
      'dev',
      'proc',
      'run',
      'tmp',
      'workspace',
    ]);
  });

  test("runs a venv's Python with its packages, and shows nothing beside them", async () => {
    const { home, sh, runChannel } = makeMachine({ 'tools/notes': '', 'tools/venv/notes': '' });
    await sh(`/usr/bin/python3 -m venv --without-pip ~/tools/venv
      echo 'print("installed")' > "$(echo ~/tools/venv/lib/*/site-packages)/package.py"`);
    const script = `import glob, package, sys; print(sys.prefix, glob.glob('${home}/**/notes', recursive=True))`;
    const env = { PATH: `${home}/tools/venv/bin:${process.env.PATH}` };
    expect(await runChannel(['--', 'python', '-c', script], env)).toBe(`installed\n${home}/tools/venv []\n`);
  });

  test('runs a package that nvm installed, on the interpreter beside it', async () => {
    const version = '.nvm/versions/node/v20.0.0';
    const { home, sh, runChannel } = makeMachine({
      [`${version}/bin/node`]: '#!/bin/sh\necho "$0"; exec /bin/sh "$@"\n',
      [`${version}/lib/node_modules/tool/cli.js`]: '#!/usr/bin/env node\nls -A "$1" "$1/.nvm"\n',
      '.nvm/nvm.sh': '',
      '.npmrc': '',
    });
    await sh(`ln -s ../lib/node_modules/tool/cli.js ~/${version}/bin/tool`);
    const env = { PATH: `${home}/${version}/bin:${process.env.PATH}` };
    expect(lines(await runChannel(['tool', home], env))).toEqual([
      `${home}/${version}/bin/node`,
      `${home}:`,
      '.nvm',
      `${home}/.nvm:`,
      'versions',
    ]);
  });

  test("reaches none of the host's ports or abstract sockets, and with --net host only the ports", async () => {
    const { reached } = makeMachine();
    const targets = [await listen(':0'), await listen(`@sluice-test-${randomUUID()}`)];
    expect(await reached(['--output', 'out'], targets)).toEqual([]);
    expect(await reached(['--output', 'out', '--net', 'host'], targets)).toEqual([targets[0]]);
  });
});

describe('a project run', () => {
  const CREDENTIALS = [
    '.ssh/id_ed25519',
    '.ssh/known_hosts',
    '.aws/credentials',
    '.gnupg/secring.gpg',
    '.netrc',
    '.config/gh/hosts.yml',
    '.cargo/credentials.toml',
    '.local/share/keyrings/login.keyring',
    'clusters/kubeconfig',
  ];
  const ORDINARY = ['notes', '.config/tool/settings', '.claude/.credentials.json'];
  const FILES = Object.fromEntries([...CREDENTIALS, ...ORDINARY].map((name) => [name, 'dummy']));

  test('reads no credentials, wherever they lead, until --allow names them', async () => {
    const { home, sh, reached } = makeMachine({ ...FILES, 'dotfiles/azure/token': 'dummy' });
    await sh('ln -s dotfiles/azure ~/.azure; ln -s ~/.ssh/id_ed25519 ~/work/project/key');
    const inHome = (names) => names.map((name) => join(home, name));
    const targets = inHome([...CREDENTIALS, '.azure/token', 'dotfiles/azure/token', 'work/project/key', ...ORDINARY]);
    const env = { KUBECONFIG: join(home, 'clusters/kubeconfig') };
    const allowing = (...names) => inHome(names).flatMap((path) => ['--allow', path]);
    expect(await reached([], targets, env)).toEqual([]);
    expect(await reached(allowing('.'), targets, env)).toEqual(inHome(ORDINARY));
    expect(await reached(allowing('.ssh/known_hosts', '.aws', '.config/gh'), targets, env)).toEqual(
      inHome(['.ssh/known_hosts', '.aws/credentials', '.config/gh/hosts.yml']),
    );
  });

  test("reads no workspace of another project or another home, and can't reach the tmux that it runs in", async () => {
    const { home, sh, reached } = makeMachine({ 'other/notes': '' });
    await sh(`cd ~/other; SLUICE_HOME= XDG_STATE_HOME=~/xdg sluice run --session a -- true
      export XDG_STATE_HOME=~/xdg SLUICE_HOME=~/second; sluice run --session b -- true; sluice init c`);
    const files = ['other/notes', 'xdg/sluice/workspaces/a.db', 'second/workspaces/b.db', 'other/.agentfs/c.db'];
    const targets = [...files.map((name) => join(home, name)), await listen(join(home, 'tmux.sock'))];
    const env = { XDG_STATE_HOME: join(home, 'xdg'), TMUX: `${home}/tmux.sock,1,0` };
    expect(await reached([], targets, env)).toEqual([]);
    expect(await reached(['--read', join(home, 'other')], targets, env)).toEqual([targets[0]]);
  });

  test('reads no credentials when the project is the home directory', async () => {
    const { project, home } = makeMachine(FILES);
    const command = ['run', '--', ...reach([...CREDENTIALS, ...ORDINARY])];
    const env = { KUBECONFIG: join(home, 'clusters/kubeconfig') };
    expect(lines(await succeeds(project.sluice(command, { cwd: home, env })))).toEqual(ORDINARY);
  });

  test('cannot replace credentials in an allowed home directory, or move them to where they would show', async () => {
    const { home, run } = makeMachine(FILES);
    const script = `cd; for step in 'mv .ssh moved' 'mv .config moved' 'ln .netrc linked' 'cp notes .netrc' \\
      'cp notes .ssh/config' 'cp notes copy'; do $step && echo "$step"; done`;
    expect(await run(['--allow', home, '--', 'sh', '-c', script])).toBe('cp notes copy\n');
    expect(readFileSync(join(home, '.ssh/id_ed25519'), 'utf8')).toBe('dummy');
  });

  test('reads no other workspace in $SLUICE_HOME, in the project or above it', async () => {
    const { home, cwd, sh, reached } = makeMachine();
    const earlier = await sh(`sluice run --session earlier -- true; sluice init here > /dev/null
      cd ..; sluice init above > /dev/null; find ~/state -name earlier.db`);
    const targets = [earlier.trim(), join(cwd, '.agentfs/here.db'), join(home, 'work/.agentfs/above.db')];
    expect(await reached([], targets)).toEqual([]);
    expect(await reached(['--allow', home], targets)).toEqual([]);
  });

  test("connects to no abstract socket, and to an agent's or engine's only once --allow names it", async () => {
    const { project, home, reached } = makeMachine();
    const names = ['agents/ssh.sock', 'agents/engine.sock', 'agents/bus.sock', 'runtime/a.sock', '.docker/run/a.sock'];
    const [ssh, engine, bus, ...others] = await Promise.all(names.map((name) => listen(join(home, name))));
    const inTmp = await listen(join(project.root, 'a.sock'));
    const targets = [ssh, engine, bus, ...others, inTmp, await listen(`@sluice-test-${randomUUID()}`)];
    const env = {
      SSH_AUTH_SOCK: ssh,
      DOCKER_HOST: `unix://${engine}`,
      DBUS_SESSION_BUS_ADDRESS: `unix:path=${bus},guid=0`,
      XDG_RUNTIME_DIR: join(home, 'runtime'),
    };
    expect(await reached([], targets, env)).toEqual([]);
    expect(await reached(['--allow', ssh, '--allow', inTmp], targets, env)).toEqual([ssh, inTmp]);
  });
});
