import { execFile, spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { SLUICE } from '../scripts/commands.js';

const COMMAND_TIMEOUT_MS = 600_000;
const MOUNT_TIMEOUT_MS = 30_000;
/** /proc counts CPU time in hundredths of a second. */
const MS_PER_TICK = 10;

const interruption = new AbortController();
export const interrupted = interruption.signal;
export const interrupt = () => interruption.abort();

/** With extra certificates every Node takes twice as long to start, which would flatter each ratio to `node -e 0`. */
const { NODE_EXTRA_CA_CERTS: _, ...inherited } = process.env;
export const ENV = { ...inherited, GIT_CONFIG_GLOBAL: '/dev/null', LC_ALL: 'C' };

export const program = (name) => fileURLToPath(new URL(name, import.meta.url));
export const node = (name, ...args) => [process.execPath, program(name), ...args.map(String)];
export const sluice = (...args) => [process.execPath, SLUICE, ...args];
export const shell = (script) => ['bash', '-eo', 'pipefail', '-c', script];
export const quoted = (...words) => words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');

/** Runs a command to its end and gives what it printed. Rejects if it fails. */
export async function run([file, ...args], { input, ...options } = {}) {
  const limits = { timeout: COMMAND_TIMEOUT_MS, killSignal: 'SIGKILL', maxBuffer: 2 ** 28, signal: interrupted };
  const running = promisify(execFile)(file, args, { ...limits, env: ENV, ...options });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** For cleaning up, which goes on after an interruption. */
const runAnyway = (command) => run(command, { signal: undefined });

// A mount that failed to go away must not be emptied with the rest.
export const removeTree = (path) => runAnyway(['rm', '-rf', '--one-file-system', path]);

/** Gives `{ value, output }`: the milliseconds that `work` took, and what it resolved to. */
export async function timed(work) {
  const start = performance.now();
  const output = await work();
  return { value: performance.now() - start, output };
}

function isMounted(directory) {
  const escaped = directory.replace(/[ \t\n\\]/g, (found) => `\\${found.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return readFileSync('/proc/self/mountinfo', 'utf8').includes(` ${escaped} `);
}

/** Starts a FUSE server that stays in the foreground, and waits for its mount. */
export async function serve([file, ...args], directory, options = {}) {
  const preload = file === process.execPath ? ['--import', new URL('count-requests.js', import.meta.url).href] : [];
  // Detached, so that Ctrl-C stops the job and leaves the server to be unmounted in order.
  const server = spawn(file, [...preload, ...args], {
    env: ENV,
    ...options,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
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
      throw new Error(`${[file, ...args].join(' ')} mounted nothing.\n${complaints}`);
    }
    await sleep(20);
  }

  async function close() {
    const timer = setTimeout(() => server.kill('SIGKILL'), MOUNT_TIMEOUT_MS);
    if (isMounted(directory)) await runAnyway(['fusermount3', '-uz', directory]);
    const [status, signal] = await ended;
    clearTimeout(timer);
    if (status !== 0) throw new Error(`The server of ${directory} ended with ${signal ?? status}.\n${complaints}`);
  }

  const lines = createInterface(server.stdout);
  async function requests() {
    const answers = on(lines, 'line', { signal: AbortSignal.timeout(MOUNT_TIMEOUT_MS) });
    server.kill('SIGUSR2');
    for await (const [line] of answers) if (line.startsWith('requests ')) return Number(line.split(' ')[1]);
  }
  return { directory, pid: server.pid, close, ...(preload.length > 0 && { requests }) };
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
