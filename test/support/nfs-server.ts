import { freePort } from '../../scripts/minio.js';
import type { Running } from './sluice.js';

/** `sluice serve nfs`, on a port that stays the same when it is killed and started again. */
export async function serveInProcess(project, workspace, port?: number) {
  const chosen = port ?? (await freePort());
  let running: Running;
  async function start() {
    running = project.start(['serve', 'nfs', workspace, '--port', String(chosen)], { timeout: 300_000 });
    await running.printed('Press Ctrl-C');
  }
  function stop(signal = 'SIGTERM') {
    running.child.kill(signal);
    return running.finished;
  }
  await start();
  return { port: chosen, start, stop };
}

export async function loggedEvents(project, workspace, ...filters) {
  const { stdout } = await project.sluice(['log', workspace, '--json', ...filters]);
  return stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
