import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { postgresProgram } from './system-packages.js';

const NOBODY = 65_534;

/** A real server of the caller's own, reached through a socket in its directory. It refuses to run as root. */
export async function startPostgres() {
  const directory = mkdtempSync(join(tmpdir(), 'sluice-test-postgres-'));
  const options = { cwd: directory, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (options.uid) chownSync(directory, NOBODY, NOBODY);
  await promisify(execFile)(
    postgresProgram('initdb'),
    ['-D', 'data', '-U', 'sluice', '--auth=trust', '--no-sync', '--locale=C', '-E', 'UTF8'],
    options,
  );
  let server;

  async function start(flags = []) {
    server = spawn(postgresProgram('postgres'), ['-D', 'data', '-k', directory, '-c', 'listen_addresses=', ...flags], {
      ...options,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    let log = '';
    await new Promise((resolve, reject) => {
      server.stderr.on('data', (piece) => {
        log = (log + piece).slice(-4000);
        if (log.includes('ready to accept connections')) resolve(undefined);
      });
      server.on('exit', () => reject(new Error(`PostgreSQL did not start:\n${log}`)));
    });
  }

  /** As in a crash: it writes nothing more, and recovers at its next start. */
  async function crash() {
    if (server.exitCode === null && server.kill('SIGQUIT')) await once(server, 'exit');
  }

  /** Resolves to a function that fails over to a copy of the server as it is now, which loses all later commits. */
  async function makeStandby() {
    const flags = ['-D', 'standby', '-h', directory, '-U', 'sluice', '--checkpoint=fast', '--no-sync', '--no-manifest'];
    await promisify(execFile)(postgresProgram('pg_basebackup'), flags, options);
    return async () => {
      await crash();
      rmSync(join(directory, 'data'), { recursive: true });
      renameSync(join(directory, 'standby'), join(directory, 'data'));
      await start();
    };
  }

  await start();
  const stop = () => crash().then(() => rmSync(directory, { recursive: true }));
  return { url: `postgres://sluice@/postgres?host=${directory}`, directory, options, start, crash, makeStandby, stop };
}
