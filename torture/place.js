import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { ROOT, SLUICE } from '../scripts/commands.js';
import { LoopDisk } from './power.js';

export const STACK_TRACE = /^\s+at .*:\d+/m;
export const VICTIM = join(ROOT, 'torture/victim.js');
const PATIENCE_MS = 120_000;

/** The directories and processes of one trial. Only `disk` is ever made to fail. */
export class Place {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-torture-')));
  disk = join(this.root, 'disk');
  project = join(this.disk, 'project');
  path = join(this.disk, 'w.db');
  mountpoint = join(this.root, 'mount');
  env = { ...process.env, SLUICE_HOME: join(this.root, 'state'), HOME: join(this.root, 'user') };
  #running = new Set();

  constructor(seed, { losesPower = false } = {}) {
    this.seed = String(seed);
    if (losesPower) {
      mkdirSync(this.disk);
      this.loop = new LoopDisk(this.root, this.disk);
      // A direct run's files are in there.
      this.env.SLUICE_HOME = join(this.disk, 'state');
    }
    for (const directory of [this.project, this.mountpoint, this.env.HOME]) mkdirSync(directory, { recursive: true });
  }

  /** Starts Node. `ended` rejects if it hangs. */
  start(args, { env, cwd = this.project } = {}) {
    const child = spawn(process.execPath, args, {
      cwd,
      env: { ...this.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    const running = { child, lines: [], errors: '', reader: createInterface({ input: child.stdout }) };
    running.reader.on('line', (line) => running.lines.push(line));
    child.stderr.on('data', (piece) => {
      running.errors += piece;
    });
    running.ended = once(child, 'close', { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
      ([status, signal]) => {
        this.#running.delete(child);
        return Object.assign(running, { status, signal });
      },
      () => Promise.reject(new Error(`${args.join(' ')} hangs. ${running.errors}`)),
    );
    running.ended.catch(() => {});
    this.#running.add(child);
    return running;
  }

  /** Resolves to its output, and rejects if it fails. */
  async sluice(...args) {
    const { status, lines, errors } = await this.start([SLUICE, ...args]).ended;
    if (status !== 0) throw new Error(`sluice ${args.join(' ')} failed:\n${lines.join('\n')}\n${errors}`);
    return lines.join('\n');
  }

  async remove() {
    for (const child of this.#running) child.kill('SIGKILL');
    this.loop?.unmount();
    const script = 'fusermount3 -uzq "$0/mount"; chmod -R u+rwx "$0"; rm -rf --one-file-system "$0"';
    await promisify(execFile)('sh', ['-c', script, this.root], { timeout: PATIENCE_MS });
  }
}

/** The highest step that a victim has acknowledged. */
export const acknowledged = ({ lines }) => Number(lines.findLast((line) => /^\d+$/.test(line)) ?? 0);
