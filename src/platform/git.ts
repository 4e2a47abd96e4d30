// Runs the person's git. No hook and no file monitor is ever started, and nothing is fetched.
import { spawn, spawnSync } from 'node:child_process';
import { buffer } from 'node:stream/consumers';
import { errorCode, SluiceError } from '../base/errors.js';
import { decodeName, encodeName } from '../base/names.js';

const QUIET = ['-c', 'core.hooksPath=/dev/null', '-c', 'core.fsmonitor=false', '-c', 'gc.auto=0'];
/** These choose a repository, as when Sluice is started from a git hook or alias. */
const REPOSITORY_VARIABLES =
  /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|NAMESPACE|PREFIX|REFERENCE_BACKEND)$/;

export interface GitOptions {
  readonly cwd: string;
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly input?: Uint8Array | string | undefined;
}

function environment(own: GitOptions['env']): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !REPOSITORY_VARIABLES.test(name));
  return { ...Object.fromEntries(inherited), GIT_OPTIONAL_LOCKS: '0', GIT_NO_LAZY_FETCH: '1', LC_ALL: 'C', ...own };
}

const bytesOf = (input: GitOptions['input'] = ''): Uint8Array =>
  typeof input === 'string' ? encodeName(input) : input;

/** Resolves to git's standard output. Rejects with the code `git` and git's own complaint. */
export async function git(args: readonly string[], { cwd, env, input }: GitOptions): Promise<Buffer> {
  const child = spawn('git', ['-C', cwd, ...QUIET, ...args], { cwd: '/', env: environment(env) });
  const ended = new Promise<number | null | Error>((resolve) => child.on('error', resolve).on('close', resolve));
  // git stops reading at the first mistake; its status tells of that.
  child.stdin.on('error', () => {}).end(bytesOf(input));
  const [status, output, complaint] = await Promise.all([ended, buffer(child.stdout), buffer(child.stderr)]);
  if (status === 0) return output;
  if (errorCode(status) === 'ENOENT') throw new SluiceError('git', 'git is not installed.', 'Install it.');
  const lines = decodeName(complaint).trim().split('\n');
  const cause = lines.find((line) => line.startsWith('fatal: ')) ?? lines[0];
  throw new SluiceError('git', `git failed: ${cause || status}`, `Check the repository: git status; git fsck`);
}

/** Nothing if git is missing or fails. */
export function tryGit(args: readonly string[], options: GitOptions): Promise<Buffer | undefined> {
  return git(args, options).catch((error) => {
    if (errorCode(error) === 'git') return undefined;
    throw error;
  });
}

/** For callers that can't wait. Says whether git succeeded. `stdout` is a descriptor. */
export function gitSync(args: readonly string[], { cwd, env, input }: GitOptions, stdout?: number): boolean {
  const { status } = spawnSync('git', ['-C', cwd, ...QUIET, ...args], {
    cwd: '/',
    env: environment(env),
    input: bytesOf(input),
    stdio: ['pipe', stdout ?? 'ignore', 'ignore'],
  });
  return status === 0;
}

export const records = (output: Uint8Array, terminator = '\0'): string[] =>
  decodeName(output).split(terminator).slice(0, -1);

export type ObjectFormat = 'sha1' | 'sha256';

export interface WorkTree {
  /** Its top directory. */
  readonly root: string;
  /** From there to the directory that was asked about: `/packages/web`, or empty. */
  readonly prefix: string;
  readonly objectFormat: ObjectFormat;
}

/** The checkout that holds a real directory, if git would work in it. Git refuses another user's, for example. */
export async function findWorkTree(directory: string): Promise<WorkTree | undefined> {
  const asked = ['rev-parse', '--is-inside-work-tree', '--show-object-format', '--show-prefix'];
  const output = await tryGit(asked, { cwd: directory });
  const [, objectFormat, below] = /^true\n(sha1|sha256)\n(.*?)\/?\n$/s.exec(output ? decodeName(output) : '') ?? [];
  if (below === undefined) return undefined;
  const prefix = below && `/${below}`;
  const root = directory.slice(0, directory.length - prefix.length) || '/';
  return directory.endsWith(prefix) ? { root, prefix, objectFormat: objectFormat as ObjectFormat } : undefined;
}
