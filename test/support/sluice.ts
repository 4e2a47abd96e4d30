import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

/** The built command; `npm run build` makes it. */
export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const TIMEOUT_MS = 60_000;
const GRACE_MS = 5_000;

export interface Options {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  input?: string | Uint8Array;
  timeout?: number;
}

export interface Result {
  /** Null when a signal ended it. */
  status: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
}

export interface Running {
  child: ChildProcessWithoutNullStreams;
  /** Rejects if the timeout had to end the process. */
  finished: Promise<Result>;
  /** Resolves once standard output or error holds `text`; rejects if the process ends first. */
  printed(text: string): Promise<void>;
}

export interface Project {
  /** The temporary directory that holds all of the others. */
  root: string;
  /** The project, and where commands start. */
  dir: string;
  /** `$SLUICE_HOME`. */
  home: string;
  env: NodeJS.ProcessEnv;
  /** Runs `sluice ARGS` to its end. */
  sluice(args: string[], options?: Options): Promise<Result>;
  /** Starts `sluice ARGS` with its standard input left open, unless `input` is given. */
  start(args: string[], options?: Options): Running;
  /** Runs a bash script inside `sluice run --session SESSION`. */
  run(session: string, script: string, options?: Options): Promise<Result>;
  /** Runs a bash script on the host, where `sluice` is the built command. */
  sh(script: string, options?: Options): Promise<Result>;
  write(path: string, content: string | Uint8Array): void;
  read(path: string): string;
}

/**
 * A project holding `files`, with a `$SLUICE_HOME` and `$HOME` of its own, all removed when the test ends.
 * Concurrent tests pass their context's `onTestFinished`.
 */
export function makeProject(files: Record<string, string | Uint8Array> = {}, afterTest = onTestFinished): Project {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-test-')));
  const [dir, home, user, bin, temporary] = ['project', 'state', 'user', 'bin', 'tmp'].map((name) => {
    mkdirSync(join(root, name), { mode: name === 'state' ? 0o700 : 0o755 });
    return join(root, name);
  }) as [string, string, string, string, string];
  writeFileSync(join(bin, 'sluice'), `#!/bin/sh\nexec '${process.execPath}' '${MAIN}' "$@"\n`, { mode: 0o755 });

  const env: NodeJS.ProcessEnv = {
    PATH: `${bin}:${process.env.PATH}`,
    HOME: user,
    SLUICE_HOME: home,
    TMPDIR: temporary,
    LC_ALL: 'C.UTF-8',
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_AUTHOR_NAME: 'Test',
    GIT_AUTHOR_EMAIL: 'test@example.com',
    GIT_AUTHOR_DATE: '2024-05-06T07:08:09Z',
    GIT_COMMITTER_NAME: 'Test',
    GIT_COMMITTER_EMAIL: 'test@example.com',
    GIT_COMMITTER_DATE: '2024-05-06T07:08:09Z',
  };
  const started: Running[] = [];
  const launch = (command: string[], options: Options = {}): Running => {
    const running = startProcess(command, { cwd: dir, ...options, env: { ...env, ...options.env } });
    started.push(running);
    return running;
  };
  const project: Project = {
    root,
    dir,
    home,
    env,
    start: (args, options) => launch([process.execPath, MAIN, ...args], options),
    sluice: (args, options) => project.start(args, { input: '', ...options }).finished,
    run: (session, script, options) =>
      project.sluice(['run', '--session', session, '--', 'bash', '-ec', script], options),
    sh: (script, options) => launch(['bash', '-ec', script], { input: '', ...options }).finished,
    write(path, content) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      writeFileSync(join(dir, path), content);
    },
    read: (path) => readFileSync(join(dir, path), 'utf8'),
  };
  for (const [path, content] of Object.entries(files)) project.write(path, content);

  afterTest(async () => {
    await Promise.all(started.map(stop));
    for (const mount of mountsUnder(root).reverse()) await finish(['fusermount3', '-uz', mount]);
    await finish(['sh', '-c', 'chmod -R u+rwx "$0"; rm -rf --one-file-system "$0"', root]);
  });
  return project;
}

/** The mount points at or below `directory`, in the order they were mounted. */
export function mountsUnder(directory: string): string[] {
  const unescapeOctal = (text: string) =>
    text.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)));
  return readFileSync('/proc/self/mountinfo', 'utf8')
    .split('\n')
    .map((line) => unescapeOctal(line.split(' ')[4] ?? ''))
    .filter((mount) => mount === directory || mount.startsWith(`${directory}/`));
}

function finish(command: string[]): Promise<Result> {
  return startProcess(command, { input: '' }).finished;
}

async function stop({ child, finished }: Running): Promise<void> {
  child.kill('SIGTERM');
  const timer = setTimeout(() => abandon(child), GRACE_MS);
  await finished.catch(() => {});
  clearTimeout(timer);
}

// A grandchild may keep the pipes open, and 'close' waits for them.
function abandon(child: ChildProcessWithoutNullStreams): void {
  child.kill('SIGKILL');
  child.stdout.destroy();
  child.stderr.destroy();
}

function startProcess([program, ...args]: string[], { cwd, env, input, timeout = TIMEOUT_MS }: Options): Running {
  const child = spawn(program as string, args, { cwd, env });
  const out: Buffer[] = [];
  const err: Buffer[] = [];
  const text = (pieces: Buffer[]) => Buffer.concat(pieces).toString();
  child.stdout.on('data', (piece: Buffer) => out.push(piece));
  child.stderr.on('data', (piece: Buffer) => err.push(piece));
  // A command is free to end without reading its input.
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  const finished = new Promise<Result>((resolve, reject) => {
    const timer = setTimeout(() => {
      abandon(child);
      reject(new Error(`${program} ${args.join(' ')} did not end in ${timeout} ms:\n${text(err)}`));
    }, timeout);
    child.on('error', (error) => {
      clearTimeout(timer);
      reject(error);
    });
    child.on('close', (status, signal) => {
      clearTimeout(timer);
      resolve({ status, signal, stdout: text(out), stderr: text(err), stdoutBytes: Buffer.concat(out) });
    });
  });
  const printed = (wanted: string) =>
    new Promise<void>((resolve, reject) => {
      const look = () => (text(out).includes(wanted) || text(err).includes(wanted)) && resolve();
      child.stdout.on('data', look);
      child.stderr.on('data', look);
      look();
      finished.then(() => reject(new Error(`ended without printing "${wanted}":\n${text(err)}`)), reject);
    });
  return { child, finished, printed };
}
