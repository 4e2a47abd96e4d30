import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from '../../scripts/commands.js';
import { condaProgram } from '../../scripts/conda.js';
import { mountCommand, startGuest } from '../../scripts/linux-guest.js';
import { freePort } from '../../scripts/minio.js';
import { atMost, atMostInMean } from '../goals.js';
import { ENV, meter, program, run, sluice, timed } from '../processes.js';
import { stateIn } from '../targets.js';

const START_WITHIN_MS = 30_000;
const IN_GUEST = { create: 'cp -r /tmp/files .', read: 'cat files/*/* | md5sum', remove: 'rm -r files' };
const JOBS = Object.keys(IN_GUEST);

const COMMANDS = {
  async sluice(scratch, port) {
    await run(sluice('init', 'bench'), stateIn(scratch));
    return sluice('serve', 'nfs', 'bench', '--port', String(port));
  },
  async rclone(scratch, port) {
    mkdirSync(join(scratch, 'files'));
    // Without its cache, rclone serves NFS read-only.
    const cache = ['--vfs-cache-mode', 'writes', '--cache-dir', 'cache', '--config', 'rclone.conf'];
    return [condaProgram('rclone'), 'serve', 'nfs', 'files', '--addr', `127.0.0.1:${port}`, ...cache];
  },
};

function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

async function open(name, { scratch }) {
  const port = await freePort();
  const [file, ...args] = await COMMANDS[name](scratch, port);
  const server = spawn(file, args, { ...stateIn(scratch), stdio: 'ignore' });
  await once(server, 'spawn');
  const visit = { port, pid: server.pid, close };
  async function close() {
    await visit.guest?.stop();
    if (server.kill()) await once(server, 'exit');
  }
  for (const deadline = Date.now() + START_WITHIN_MS; !(await isListening(port)); await sleep(20)) {
    if (server.exitCode === null && Date.now() < deadline) continue;
    await close();
    throw new Error(`${[file, ...args].join(' ')} did not start.`);
  }
  return visit;
}

function throughLibnfs(job, { port }, count) {
  const command = ['python3', '-B', program('nfs-files.py'), job, String(port), String(count)];
  return run(command, { env: { ...ENV, PYTHONPATH: join(ROOT, 'test/support') } }).then((printed) => {
    const [value, output] = printed.split(' ');
    return { value: Number(value), output };
  });
}

async function throughLinux(job, visit, count) {
  if (!visit.guest) {
    visit.guest = await startGuest(visit.port);
    await visit.guest.run(`${mountCommand(visit.port, '/mnt')}; mkdir /tmp/files; cd /tmp/files
      for d in $(seq ${Math.ceil(count / 20)}); do mkdir d$d; for f in $(seq 20); do printf %4096s $d.$f > d$d/f$f; done; done`);
  }
  await visit.guest.run('echo 3 > /proc/sys/vm/drop_caches');
  return timed(() => visit.guest.run(`cd /mnt; ${IN_GUEST[job]}`));
}

/** Each job works on the files of the one before. */
function jobsOf(prefix, client) {
  const jobOf = (job) => ({
    targets: ['rclone', 'sluice'],
    goal: atMost(1, 'rclone'),
    async measure(visit, _, { sizes }) {
      if (job !== 'create' && visit.filledBy !== client) await client('create', visit, sizes.calls);
      visit.filledBy = client;
      const usage = meter(visit.pid);
      return { ...(await client(job, visit, sizes.calls)), ...usage() };
    },
  });
  const jobs = Object.fromEntries(JOBS.map((job) => [`${prefix}-${job}`, jobOf(job)]));
  const from = Object.keys(jobs);
  return { ...jobs, [`${prefix}-mean`]: { from, goal: atMostInMean(1, 'rclone', from) } };
}

export const nfs = { open, jobs: { ...jobsOf('nfs', throughLibnfs), ...jobsOf('nfs-linux', throughLinux) } };
