import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const COMMAND_TIMEOUT_MS = 600_000;
const MOUNT_TIMEOUT_MS = 30_000;
/** /proc counts CPU time in hundredths of a second. */
const MS_PER_TICK = 10;

/** Runs a command to its end and gives what it printed. Rejects if it fails. */
export async function run([program, ...args], options = {}) {
  const settings = { timeout: COMMAND_TIMEOUT_MS, killSignal: 'SIGKILL', maxBuffer: 2 ** 28, ...options };
  return (await promisify(execFile)(program, args, settings)).stdout;
}

function isMounted(directory) {
  const escaped = directory.replace(/[ \t\n\\]/g, (found) => `\\${found.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return readFileSync('/proc/self/mountinfo', 'utf8').includes(` ${escaped} `);
}

/** Starts a FUSE server that stays in the foreground, and waits for its mount. */
export async function serve([program, ...args], directory, options = {}) {
  // Detached, so that Ctrl-C stops the job and leaves the server to be unmounted in order.
  const server = spawn(program, args, { ...options, detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  let complaints = '';
  server.stderr.on('data', (piece) => {
    complaints += piece;
  });
  await once(server, 'spawn');
  const ended = once(server, 'exit');

  const deadline = Date.now() + MOUNT_TIMEOUT_MS;
  while (!isMounted(directory)) {
    if (server.exitCode !== null || server.signalCode !== null || Date.now() > deadline) {
      server.kill('SIGKILL');
      throw new Error(`${[program, ...args].join(' ')} mounted nothing.\n${complaints}`);
    }
    await sleep(20);
  }

  async function close() {
    const timer = setTimeout(() => server.kill('SIGKILL'), MOUNT_TIMEOUT_MS);
    if (isMounted(directory)) await run(['fusermount3', '-uz', directory]);
    const [status, signal] = await ended;
    clearTimeout(timer);
    if (status !== 0) throw new Error(`The server of ${directory} ended with ${signal ?? status}.\n${complaints}`);
  }
  return { directory, pid: server.pid, close };
}

/** Starts metering a process. The function returned gives its CPU time and peak resident memory since. */
export function meter(pid) {
  const cpuMs = () => {
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 13);
    return (Number(user) + Number(system)) * MS_PER_TICK;
  };
  const RESET_PEAK = '5';
  writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
  const atStart = cpuMs();
  return () => ({
    cpuMs: cpuMs() - atStart,
    peakBytes: 1024 * Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]),
  });
}
