import { access, constants, stat } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { isWithin } from '../vfs/paths.js';
import type { RunSpec } from './spec.js';

/** What to tell a person whose run ended with status 126 or 127, unless the command did run and chose that status. */
export async function explainMissingCommand(spec: RunSpec, view: string): Promise<string | undefined> {
  const [program = ''] = spec.command;
  const searchPath = program.includes('/') ? [''] : (spec.env?.PATH ?? process.env.PATH ?? '').split(':');
  let exists = false;
  for (const directory of searchPath) {
    const path = resolve(spec.cwd, directory, program);
    const seen = isWithin(path, spec.project) ? join(view, relative(spec.project, path)) : path;
    const found = await stat(seen).catch(() => undefined);
    exists ||= found !== undefined;
    if (found?.isFile() && (await isExecutable(seen))) return undefined;
  }
  const name = JSON.stringify(program);
  if (exists) return `${name} is not executable. Give it the permission with chmod +x, or name its interpreter.`;
  return program.includes(' ')
    ? `Command not found: ${name}. To run a line of shell: sluice run -- sh -c '...'`
    : `Command not found: ${name}. Check its spelling and your PATH.`;
}

const isExecutable = (path: string): Promise<boolean> =>
  access(path, constants.X_OK).then(
    () => true,
    () => false,
  );
