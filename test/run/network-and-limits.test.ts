import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

async function hostServer() {
  const paths = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    response.end('hello\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  return { port, host: `127.0.0.1:${port}`, paths };
}

const run = (flags: string[], script: string) => ['run', '--session', 'job', ...flags, '--', 'bash', '-c', script];
const modes = [
  ['a project', []],
  ['a channel', ['--output', 'results']],
];

test.each(modes)('%s reaches an allowed host only, and refusals are logged', async (_, mode) => {
  const [project, allowed, other] = [makeProject(), await hostServer(), await hostServer()];
  const script = `
    curl -sS ${allowed.host}/plain
    curl -sS --proxytunnel ${allowed.host}/tunnel
    curl -sS ${other.host}
    curl -s --proxytunnel ${other.host}; echo $?
    curl -s --noproxy '*' ${allowed.host}/direct; echo $?`;
  const output = await succeeds(project.sluice(run([...mode, '--allow-host', allowed.host], script)));
  expect(output).toMatch(/^hello\nhello\nsluice: Refused .+ not an allowed host.\n(56|7)\nhello\n0\n$/);
  expect([allowed.paths, other.paths]).toEqual([['/plain', '/tunnel', '/direct'], []]);
  const denied = (await succeeds(project.sluice(['log', 'job', '--json', '--denied']))).split('\n');
  expect(denied.filter((line) => line.includes('not an allowed host') && line.includes(other.port))).toHaveLength(2);
});

test("the network and the limits leave the command's input, status and signals alone", async () => {
  const [project, { host }] = [makeProject(), await hostServer()];
  const flags = ['--allow-host', host, '--pids', '50'];
  const ended = await project.sluice(run(flags, 'cat; wait; exit 7'), { input: 'typed' });
  expect(ended).toMatchObject({ status: 7, stdout: 'typed' });
  expect((await project.sluice(['run', ...flags, 'no-such-command'])).status).toBe(127);
  const running = project.start(run(flags, `trap 'curl -sS ${host}; exit 9' INT; echo ready; sleep 60 & wait`));
  await running.printed('ready');
  running.child.kill('SIGINT');
  expect(await running.finished).toMatchObject({ status: 9, stdout: 'ready\nhello\n' });
  project.write('job.sh', `trap '' INT; kill -INT 0; curl -sS ${host}`);
  expect(await succeeds(onTerminal(project, `exec sluice run ${flags.join(' ')} bash job.sh`))).toContain('hello');
});

test.each([
  [['--allow-host', 'https://app.test/x'], 'Name the host alone: app.test'],
  [['--publish', '80:x'], 'it is not a port'],
])('%j is an error: nothing runs, and nothing is remembered', async (flags, cause) => {
  const project = makeProject();
  expect(await project.sluice(run(flags, 'echo ran'))).toMatchObject({
    stdout: '',
    stderr: expect.stringContaining(cause),
  });
  expect(await succeeds(project.sluice(run([], 'echo ran')))).toBe('ran\n');
});

test("a workspace keeps its network and limits until --reset, and the project's file gives the defaults", async () => {
  const [project, { host }] = [makeProject({ 'sluice.json': '{ "net": "host" }' }), await hostServer()];
  const reaches = async (...flags) => (await project.sluice(run(flags, `curl -s ${host}`))).stdout !== '';
  expect(await reaches()).toBe(false);
  await succeeds(project.sluice(['trust']));
  expect([await reaches(), await reaches('--net', 'none', '--timeout', '2s'), await reaches()]).toEqual([
    true,
    false,
    false,
  ]);
  expect((await project.sluice(run([], 'sleep 60'))).status).toBe(124);
  expect(await reaches('--reset')).toBe(true);
});

test.each(modes)('in %s a process is killed at --memory, and the run says so', async (_, mode) => {
  const script = `fill() { perl -e '$x = "a"; $x x= shift' $1; }; fill 1e6 && echo small; fill 3e8`;
  const { status, stdout, stderr } = await makeProject().sluice(run([...mode, '--memory', '64MiB'], script));
  expect({ status, stdout }).toEqual({ status: 137, stdout: 'small\n' });
  expect(stderr).toContain('memory limit of 64 MiB');
});

test.each(modes)("in %s --pids counts the command's own processes", async (_, mode) => {
  const script = `exec perl -e 'for (1..20) { $pid = fork // last; $pid or sleep 60, exit; $n++ } print $n'`;
  const { stdout, stderr } = await makeProject().sluice(run([...mode, '--pids', '5'], script));
  expect(stdout).toBe('4');
  expect(stderr).toContain('refused at the limit of 5');
});

test('a command that has used up its processes can still connect', async () => {
  const [project, { host }] = [makeProject(), await hostServer()];
  const script = `
    use HTTP::Tiny;
    for (1..20) { $pid = fork // last; $pid or sleep 60, exit }
    print HTTP::Tiny->new->get("http://${host}")->{content}`;
  const { stdout, stderr } = await project.sluice(['run', '--allow-host', host, '--pids', '8', 'perl', '-e', script]);
  expect({ stdout, stderr }).toEqual({ stdout: 'hello\n', stderr: expect.stringContaining('limit of 8') });
});

/** Starts a run with half a CPU, and finds the cgroup that limits it. */
async function startHalfCpu(project) {
  const running = project.start(run(['--cpus', '0.5'], 'echo ready; cat'));
  await running.printed('ready');
  const found = await succeeds(project.sh(`find /sys/fs/cgroup -type d -name 'sluice_*_${running.child.pid}_*' || :`));
  return { running, group: found.split('\n')[0] };
}

test('--cpus puts the command in a cgroup with that quota, which ends with the run', async () => {
  const project = makeProject();
  const { running, group } = await startHalfCpu(project);
  const quota = await project.sh(`cd ${group}; cat cpu.cfs_quota_us || cat */cpu.max`);
  expect(quota.stdout).toMatch(/^50000\b/);
  const pids = (await succeeds(project.sh(`cat ${group}/*/cgroup.procs`))).trim().split('\n');
  expect(pids.map((pid) => readFileSync(`/proc/${pid}/comm`, 'utf8')).join('')).toMatch(/bash|cat/);
  running.child.stdin.end();
  await succeeds(running.finished);
  expect(existsSync(group)).toBe(false);
});

test('the next run removes the cgroup of one that was killed', async () => {
  const project = makeProject();
  const { running, group } = await startHalfCpu(project);
  expect(existsSync(group)).toBe(true);
  running.child.kill('SIGKILL');
  await running.finished;
  await succeeds(project.sluice(run(['--pids', '50'], 'true')));
  expect(existsSync(group)).toBe(false);
});

test('a limit that cannot be enforced is an error, and nothing runs', async () => {
  const script = 'mount -t tmpfs -o ro none /sys/fs/cgroup; exec sluice run --memory 1GiB echo ran';
  const userNamespace = process.getuid() === 0 ? '' : '--map-current-user --keep-caps';
  const attempt = makeProject().sh(`unshare ${userNamespace} --mount sh -ec '${script}'`);
  expect(await fails(attempt, 125)).toContain('Cannot enforce --memory on this machine');
  expect((await attempt).stdout).toBe('');
});

test.each([
  ['--memory', '512'],
  ['--cpus', '0.001'],
  ['--pids', '0'],
])('%s %s is refused with its cause', async (...flags) => {
  const { status, stdout, stderr } = await makeProject().sluice(run(flags, 'echo ran'));
  expect([2, 125]).toContain(status);
  expect({ stdout, stderr }).toEqual({ stdout: '', stderr: expect.stringContaining(flags[0]) });
});

test('--timeout ends the command with 124 and keeps what it wrote', async () => {
  const project = makeProject();
  expect((await project.sluice(run(['--timeout', '2s'], 'echo early > kept; sleep 600'))).status).toBe(124);
  expect(await succeeds(project.sluice(['diff', 'job']))).toBe('A f /kept\n');
});
