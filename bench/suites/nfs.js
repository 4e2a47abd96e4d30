import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from '../../scripts/commands.js';
import { condaProgram } from '../../scripts/conda.js';
import { freePort } from '../../scripts/minio.js';
import { atMost } from '../goals.js';
import { ENV, meter, program, run, sluice } from '../processes.js';
import { stateIn } from '../targets.js';

const START_WITHIN_MS = 30_000;
const JOBS = ['create', 'read', 'remove'];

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
  const close = async () => server.kill() && once(server, 'exit');
  for (const deadline = Date.now() + START_WITHIN_MS; !(await isListening(port)); await sleep(20)) {
    if (server.exitCode === null && Date.now() < deadline) continue;
    await close();
    throw new Error(`${[file, ...args].join(' ')} did not start.`);
  }
  return { port, pid: server.pid, close };
}

/** Each job works on the files of the one before. */
const throughLibnfs = (job) => ({
  targets: ['rclone', 'sluice'],
  goal: atMost(1, 'rclone'),
  async measure(visit, _, { sizes }) {
    const client = (name) =>
      run(['python3', '-B', program('nfs-files.py'), name, String(visit.port), String(sizes.calls)], {
        env: { ...ENV, PYTHONPATH: join(ROOT, 'test/support') },
      });
    if (job !== 'create' && !visit.hasFiles) await client('create');
    visit.hasFiles = true;
    const usage = meter(visit.pid);
    const [value, output] = (await client(job)).split(' ');
    return { value: Number(value), output, ...usage() };
  },
});

export const nfs = { open, jobs: Object.fromEntries(JOBS.map((job) => [`nfs-${job}`, throughLibnfs(job)])) };
