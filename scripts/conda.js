import { spawnSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fail, ROOT, say, succeeds } from './commands.js';

export const condaProgram = (program) => join(ROOT, '.cache', program, 'bin', program);

/** For a program that distributions lack, or have too old. `name` is conda-forge's package, and `more` go beside it. */
export function installFromConda(program, name = program, ...more) {
  if (existsSync(condaProgram(program))) return;
  const otherwise = `Or put the program at ${condaProgram(program)}`;
  if (spawnSync('micromamba', ['--version']).error)
    fail(
      `${program} is needed, which is installed with micromamba, and micromamba is not on the PATH.`,
      'Install micromamba, then try again.',
      otherwise,
    );
  say(`Installing ${name} from conda-forge`);
  const prefix = join(ROOT, '.cache', program);
  rmSync(prefix, { recursive: true, force: true });
  const create = ['micromamba', 'create', '--yes', '--quiet', '--prefix', prefix];
  if (!succeeds([...create, '--override-channels', '--channel', 'conda-forge', name, ...more]))
    fail(`micromamba could not install ${name}.`, 'Its own message is above.', otherwise);
}
