import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { encodeName } from '../../../base/names.js';
import { pathParts } from '../../../base/paths.js';
import { isDirectory } from '../../../fs/mode.js';
import type { News } from './comparison.js';

const IDLE_MS = 30_000;

// It runs outside the sandbox, in a tree that an agent shapes. So it follows no link, stays on one filesystem, and does
// nothing unless the server that answers knows the password, since the mount may have left its directory.
const PROGRAM = `
const fs = require('node:fs');
const { O_NOFOLLOW, O_WRONLY, O_NONBLOCK, O_CREAT, O_EXCL } = fs.constants;
const O_PATH = 0o10000000;
const [mountpoint, password] = process.argv.slice(1);
const within = (fd, hex) => Buffer.concat([Buffer.from('/proc/self/fd/' + fd + '/'), Buffer.from(hex, 'hex')]);

function act({ kind, isDirectory, way, name }, open) {
  let at = open(mountpoint, O_PATH);
  fs.lstatSync('/proc/self/fd/' + at + '/' + password);
  const { dev } = fs.fstatSync(at);
  const enter = (part, isWanted) => {
    const fd = open(within(at, part), O_PATH | O_NOFOLLOW);
    const stat = fs.fstatSync(fd);
    if (stat.dev !== dev || !isWanted(stat)) throw new Error('moved');
    return fd;
  };
  for (const part of way) at = enter(part, (stat) => stat.isDirectory());
  if (kind === 'list') return fs.readdirSync('/proc/self/fd/' + at);
  const path = within(at, name);
  if (kind === 'removed') return isDirectory ? fs.rmdirSync(path) : fs.unlinkSync(path);
  try {
    if (kind === 'made' && isDirectory) return fs.mkdirSync(path);
    if (kind === 'made') return open(path, O_CREAT | O_EXCL);
    if (kind === 'written')
      return fs.ftruncateSync(open('/proc/self/fd/' + enter(name, (stat) => stat.isFile()), O_WRONLY | O_NONBLOCK));
  } catch {}
  enter(name, () => true);
  fs.lutimesSync(path, 0, 0);
}

require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const opened = [];
  try {
    act(JSON.parse(line), (path, flags) => opened[opened.push(fs.openSync(path, flags)) - 1]);
  } catch {}
  for (const fd of opened) try { fs.closeSync(fd); } catch {}
  fs.writeSync(1, '.');
});
`;

const hex = (name: string): string => Buffer.from(encodeName(name)).toString('hex');

/**
 * Makes the system calls that a piece of news stands for. A thread won't do: if this process were killed while one
 * waited for the mount, that thread would keep /dev/fuse open, and wait for ever.
 */
export class MimeProcess {
  /** Whose requests are only mimed. It stays set for as long as that process can make any. */
  pid: number | undefined;
  private child: ChildProcessByStdio<Writable, Readable, null> | undefined;
  private onDone: (() => void) | undefined;
  private ended: Promise<void> = Promise.resolve();
  private idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly mountpoint: string,
    private readonly password: string,
  ) {}

  /** Resolves when the calls are over, however they went. One at a time. */
  act({ kind, attr, directory, name }: News): Promise<void> {
    return this.give({ kind, isDirectory: isDirectory(attr), way: pathParts(directory).map(hex), name: hex(name) });
  }

  list(directory: string): Promise<void> {
    return this.give({ kind: 'list', way: pathParts(directory).map(hex) });
  }

  private async give(order: object): Promise<void> {
    clearTimeout(this.idle);
    if (!this.child) await this.ended;
    this.child ??= this.start();
    await new Promise<void>((resolve) => {
      this.onDone = resolve;
      this.child?.stdin.write(`${JSON.stringify(order)}\n`);
    });
    this.idle = setTimeout(() => this.stop(), IDLE_MS).unref();
  }

  stop(): void {
    clearTimeout(this.idle);
    this.child?.kill('SIGKILL');
    this.child = undefined;
  }

  private start(): ChildProcessByStdio<Writable, Readable, null> {
    const child = spawn(process.execPath, ['-e', PROGRAM, this.mountpoint, this.password], {
      stdio: ['pipe', 'pipe', 'ignore'],
      cwd: '/',
      env: {},
      detached: true,
    });
    this.pid = child.pid;
    this.ended = new Promise((resolve) => {
      const end = (): void => {
        if (this.child === child) this.child = undefined;
        if (this.pid === child.pid) this.pid = undefined;
        this.onDone?.();
        resolve();
      };
      child.once('exit', end).once('error', end);
    });
    child.stdin.on('error', () => {});
    child.stdout.on('data', () => this.onDone?.());
    for (const handle of [child, child.stdin as Socket, child.stdout as Socket]) handle.unref();
    return child;
  }
}
