import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasLandlockScopes } from '../../src/platform/linux/landlock.js';
import { MAIN, makeProject } from '../support/sluice.js';

const CONNECT = `import socket, sys
for address in sys.argv[1:]:
    tcp = address.isdigit()
    client = socket.socket(socket.AF_INET if tcp else socket.AF_UNIX)
    print('refused' if client.connect_ex(('127.0.0.1', int(address)) if tcp else address.replace('@', '\\0')) else 'open')`;

async function listen(...address) {
  const server = createServer((_, response) => response.end('answer')).listen(...address);
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return String(server.address().port);
}

function visibleDirectory() {
  const directory = mkdtempSync('/var/tmp/sluice-test-');
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

async function events(project, op) {
  const { stdout } = await project.sluice(['log', 's', '--json', '--op', op]);
  return JSON.parse(`[${stdout.trim().replaceAll('\n', ',')}]`);
}

const python = (project, flags, words, env = {}) =>
  project.sluice(['run', '--session', 's', ...flags, '--', 'python3', '-c', ...words], { env });

describe('the network', { timeout: 60_000 }, () => {
  test.each([
    ['a project', [], 'refused'],
    ['a project with --net host', ['--net', 'host'], 'open'],
    ['a project with --net none', ['--net', 'none'], 'refused'],
    ['a channel', ['--output', 'out'], 'refused'],
    ['a channel with --net host', ['--output', 'out', '--net', 'host'], 'open'],
  ])('of %s', async (_, flags, expected) => {
    const port = await listen(0, '127.0.0.1');
    const { stdout, stderr } = await python(makeProject(), flags, [CONNECT, port]);
    expect(stdout, stderr).toBe(`${expected}\n`);
  });

  test('reaches an allowed host from a channel, and logs the others', async () => {
    const [allowed, other] = [await listen(0, '127.0.0.1'), await listen(0, '127.0.0.1')];
    const script = `import os, urllib.request as web
print(os.getpid(), web.urlopen('http://127.0.0.1:${allowed}').read().decode())
try: web.urlopen('http://127.0.0.1:${other}')
except web.HTTPError as error: print(error.code)`;
    const project = makeProject();
    const { stdout, stderr } = await python(
      project,
      ['--output', 'out', '--allow-host', `127.0.0.1:${allowed}`],
      [script],
    );
    expect(stdout, stderr).toBe('2 answer\n403\n');
    expect(await events(project, 'connect')).toMatchObject([
      { outcome: 'ok', port: Number(allowed) },
      { outcome: 'denied', host: '127.0.0.1', port: +other },
    ]);
  });
});

describe('a project run', { timeout: 60_000 }, () => {
  test("cannot reach the host's agent, Docker, D-Bus or abstract sockets", async () => {
    const directory = visibleDirectory();
    const paths = ['agent', 'docker', 'bus', 'allowed'].map((name) => join(directory, name));
    for (const path of paths) await listen(path);
    const env = {
      SSH_AUTH_SOCK: paths[0],
      DOCKER_HOST: `unix://${paths[1]}`,
      DBUS_SESSION_BUS_ADDRESS: `unix:path=${paths[2]},guid=1`,
      CONTAINER_HOST: `unix://${paths[3]}`,
    };
    // Node 20 pads an abstract name to its full length, and later versions don't.
    const name = basename(directory).padEnd(107, '-');
    await listen(`\0${name}`);
    const project = makeProject({ 'connect.py': CONNECT });
    expect((await project.sh(`python3 connect.py @${name}`)).stdout).toBe('open\n');
    const { stdout } = await python(project, ['--allow', paths[3]], [CONNECT, ...paths, `@${name}`], env);
    expect(stdout).toBe(`refused\nrefused\nrefused\nopen\n${hasLandlockScopes() ? 'refused' : 'open'}\n`);
  });

  test('can use abstract sockets of its own', async () => {
    const script = `import socket
server = socket.socket(socket.AF_UNIX); server.bind(''); server.listen()
print(socket.socket(socket.AF_UNIX).connect_ex(server.getsockname()))`;
    expect((await python(makeProject(), [], [script])).stdout).toBe('0\n');
  });

  test('sees no workspace above its project or beside its own', async () => {
    const project = makeProject();
    const [above, beside] = [visibleDirectory(), visibleDirectory()];
    const cwd = join(above, 'project');
    mkdirSync(cwd);
    const result = await project.sh(
      `(cd ${above}; sluice init other; cd ${beside}; sluice init other; sluice init own --base ${cwd}) > /dev/null
      sluice run --session ${beside}/.agentfs/own.db --read ${above} --read ${beside} -- find ${above} ${beside} -type f`,
      { cwd },
    );
    expect(result, result.stderr).toMatchObject({ status: 0, stdout: '' });
  });

  test('cannot type into a terminal that no session has', async () => {
    const inside = `import fcntl, os, termios
os.setsid(); fcntl.ioctl(0, termios.TIOCSCTTY, 0)
try: fcntl.ioctl(0, termios.TIOCSTI, b'x')
except OSError as error: print(error.strerror)`;
    const outside = `import os, subprocess
subprocess.run(['sluice', 'run', '--', 'python3', 'inside.py'], stdin=os.openpty()[1], start_new_session=True)`;
    const result = await makeProject({ 'inside.py': inside, 'outside.py': outside }).sh('python3 outside.py');
    expect(result.stdout, result.stderr).toBe('Operation not permitted\n');
  });

  test('ends with 124 at its timeout, even if it ignores SIGTERM', async () => {
    const project = makeProject();
    const script = "trap '' TERM; sleep 600";
    const result = await project.sluice(['run', '--session', 's', '--timeout', '500ms', '--', 'sh', '-c', script]);
    expect(result).toMatchObject({ status: 124, stderr: expect.stringContaining('timeout') });
    expect(await events(project, 'timeout')).toMatchObject([{ timeoutMs: 500 }]);
  });

  test('starts in the directory that the SDK names, and refuses bad options', async () => {
    const script = `import { Workspace } from '${join(MAIN, '../../index.js')}';
      const workspace = await Workspace.open({ id: 'w', base: '.' });
      for (const options of [{ cwd: 'src/../src' }, { cwd: '..' }, { cwd: 'absent' }, { cwd: 'src/a' }, { timeoutMs: 0 }, { net: 'some' }])
        await workspace.run(['ls'], options).catch(({ code }) => console.log(code));
      await workspace.close();`;
    const result = await makeProject({ 'src/a': '', 'main.mjs': script }).sh(`${process.execPath} main.mjs`);
    expect(result.stdout, result.stderr).toBe('a\nbad-cwd\nbad-cwd\nbad-cwd\nusage\nusage\n');
  });
});
