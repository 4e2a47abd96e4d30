import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { atMost } from '../goals.js';
import { ENV, node, quoted, run, shell, sluice, timed } from '../processes.js';
import { stateIn } from '../targets.js';

/** From a range for documentation. Neither namespace has a route to anything else. */
const [SERVER, CLIENT] = ['203.0.113.1', '203.0.113.2'];

/** Runs a script in a new network namespace, and waits until it prints. The namespace lasts as long as the script. */
async function inNewNetwork(script) {
  const holder = spawn('unshare', ['--net', ...shell(script)], { env: ENV, stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = once(holder, 'exit');
  await Promise.race([once(holder.stdout, 'data'), ended]);
  if (holder.exitCode !== null) throw new Error('A network namespace could not be set up. That takes root, and ip.');
  async function close() {
    holder.kill();
    await ended;
  }
  return { pid: holder.pid, close };
}

/** An inner namespace that stands for the person's machine, joined by veth to an outer one with a web server. */
async function open(_, { sizes }) {
  const inner = await inNewNetwork('ip link set lo up; echo; exec cat');
  const enter = ['nsenter', '--target', `${inner.pid}`, '--net'];
  const outer = await inNewNetwork(`
    ip link add outer type veth peer name inner netns ${inner.pid}
    ip address add ${SERVER}/24 dev outer; ip link set outer up
    ${quoted(...enter, ...shell(`ip address add ${CLIENT}/24 dev inner; ip link set inner up`))}
    exec ${quoted(...node('download-server.js', SERVER, sizes.downloadMegabytes))}`).catch(async (error) => {
    await inner.close();
    throw error;
  });
  return { enter, close: () => Promise.all([outer.close(), inner.close()]) };
}

/** Times the whole of `sluice run`. The bytes are dropped, since storing them would hide what the network costs. */
const download = (...curlFlags) => ({
  targets: ['net-host', 'sluice'],
  rounds: (rounds) => 3 * rounds,
  goal: atMost(1.5, 'net-host'),
  measure({ enter }, _, { name, scratch, fixtures }) {
    const home = join(scratch, 'home');
    mkdirSync(home, { recursive: true });
    // Without the person's proxy, which can't be reached from here, and their settings, which may choose a network.
    const env = { PATH: ENV.PATH, HOME: home, SLUICE_HOME: stateIn(scratch).env.SLUICE_HOME };
    const flags = name === 'net-host' ? ['--net', 'host'] : [];
    const curl = ['curl', '-fsS', ...curlFlags, '-o', '/dev/null', '-w', '%{size_download}', `http://${SERVER}/`];
    return timed(() => run([...enter, ...sluice('run', ...flags, '--', ...curl)], { cwd: fixtures.project, env }));
  },
});

export const network = { open, jobs: { download: download(), 'download-no-proxy': download('--noproxy', '*') } };
