import { existsSync, type Stats } from 'node:fs';
import { access, constants, open, stat } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { isWithin } from '../../../base/paths.js';
import type { Mount } from '../spec.js';
import type { Stage } from './stage.js';

const FIRST_LINE_BYTES = 256;

/** What to tell a person whose run ended with status 126 or 127, unless the command did run and chose that status. */
export async function explainMissingCommand(
  cwd: string,
  { command, env }: Stage,
  mounts: readonly Mount[],
): Promise<string | undefined> {
  const [program = ''] = command;
  const name = JSON.stringify(program);
  const searchPath = program.includes('/') ? [''] : (env.PATH ?? process.env.PATH ?? '').split(':');
  let exists = false;
  for (const directory of searchPath) {
    if (!(await canClimb(cwd, directory === '' ? program : `${directory}/${program}`, mounts))) continue;
    const seen = onHost(resolve(cwd, directory, program), mounts);
    const found = await statOf(seen);
    exists ||= found !== undefined;
    if (seen === undefined || !found?.isFile() || !(await isExecutable(seen))) continue;
    const interpreter = await interpreterOf(seen).catch(() => undefined);
    if (interpreter === undefined || (await statOf(onHost(resolve(cwd, interpreter), mounts)))) return undefined;
    return `${name} needs ${JSON.stringify(interpreter)}, which is not in the sandbox. Check its first line.`;
  }
  if (exists) return `${name} is not executable. Give it the permission with chmod +x, or name its interpreter.`;
  if (program.includes(' ')) return `Command not found: ${name}. To run a line of shell: sluice run -- sh -c '...'`;
  return `Command not found: ${name}. Check its spelling and your PATH, and that the sandbox shows it.`;
}

/** The kernel follows a `..` only out of a directory that is there, which `resolve` doesn't check. */
async function canClimb(cwd: string, path: string, mounts: readonly Mount[]): Promise<boolean> {
  for (const { index } of path.matchAll(/\/\.\.(?=\/)/g)) {
    const left = resolve(cwd, path.slice(0, index + 1));
    const leadsToMount = mounts.some(({ at }) => isWithin(at, left));
    if (!leadsToMount && !(await statOf(onHost(left, mounts)))?.isDirectory()) return false;
  }
  return true;
}

/** Where this process finds what the sandbox has at `path`. */
function onHost(path: string, mounts: readonly Mount[]): string | undefined {
  const mount = mounts.findLast(({ at }) => isWithin(path, at));
  if (mount?.kind === 'link') return path;
  const changed = mount?.kind === 'overlay' && join(mount.upper, relative(mount.at, path));
  if (changed && existsSync(changed)) return changed;
  return mount && 'source' in mount ? join(mount.source, relative(mount.at, path)) : undefined;
}

const statOf = async (path: string | undefined): Promise<Stats | undefined> =>
  path === undefined ? undefined : stat(path).catch(() => undefined);

async function interpreterOf(script: string): Promise<string | undefined> {
  const file = await open(script, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(FIRST_LINE_BYTES));
    return /^#![ \t]*([^ \t\n]+)/.exec(buffer.toString('utf8', 0, bytesRead))?.[1];
  } finally {
    await file.close();
  }
}

const isExecutable = (path: string): Promise<boolean> =>
  access(path, constants.X_OK).then(
    () => true,
    () => false,
  );
