import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { condaProgram, installFromConda } from './conda.js';

const MINIO = condaProgram('minio');
const START_WITHIN_MS = 60_000;

export const installMinio = () => installFromConda('minio', 'minio-server');

export async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** A real server on loopback with one empty bucket. `env` has the variables that lead to it. */
export async function startMinio(parent = tmpdir()) {
  if (!existsSync(MINIO)) throw new Error('MinIO is not installed. "npm test" installs it.');
  const directory = mkdtempSync(join(parent, 'sluice-minio-'));
  mkdirSync(join(directory, 'data/sluice'), { recursive: true });
  const address = `127.0.0.1:${await freePort()}`;
  const env = {
    AWS_ENDPOINT_URL: `http://${address}`,
    AWS_ACCESS_KEY_ID: 'sluice',
    AWS_SECRET_ACCESS_KEY: randomBytes(16).toString('hex'),
  };
  const server = spawn(MINIO, ['server', 'data', '--address', address, '--quiet'], {
    cwd: directory,
    stdio: ['ignore', 'ignore', 'pipe'],
    env: {
      PATH: process.env.PATH,
      HOME: directory,
      MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
    },
  });
  let log = '';
  server.stderr.on('data', (piece) => {
    log = (log + piece).slice(-4000);
  });
  async function stop() {
    if (server.kill('SIGKILL')) await once(server, 'exit');
    rmSync(directory, { recursive: true, force: true });
  }
  const isReady = () =>
    fetch(`${env.AWS_ENDPOINT_URL}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    );
  for (const until = Date.now() + START_WITHIN_MS; !(await isReady()); await sleep(50)) {
    if (server.exitCode === null && Date.now() < until) continue;
    await stop();
    throw new Error(`MinIO did not start:\n${log}`);
  }
  return { bucket: 's3://sluice', env, stop };
}
