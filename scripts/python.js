// The checks of the Python code. `node scripts/python.js` runs only these, on the command as it was last built.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { passAll, ROOT, succeeds } from './commands.js';
import { condaProgram } from './conda.js';

/** It has all that the package and its tests need. */
export const PYTHON = join(condaProgram('pytest'), '../python');
const PYTHON_PACKAGE = join(ROOT, 'clients/python');

export const PYTHON_CHECKS = {
  ruff: () => succeeds([PYTHON, '-m', 'ruff', 'check']),
  mypy: () =>
    succeeds([PYTHON, '-m', 'mypy', 'src', join(ROOT, 'examples/gateway'), '--exclude', '/page/'], {
      cwd: PYTHON_PACKAGE,
    }),
  pytest: () => succeeds([PYTHON, '-m', 'pytest', '--quiet'], { cwd: PYTHON_PACKAGE }),
};

/** Builds the wheel, and installs it offline into a new environment in `directory`. Resolves to that one's Python. */
export async function installWheel(directory) {
  const run = (python, ...args) => promisify(execFile)(python, ['-m', ...args]);
  const python = join(directory, 'bin/python');
  // The package's dependencies are those of the tools' environment.
  await run(PYTHON, 'venv', '--system-site-packages', '--without-pip', directory);
  await run(PYTHON, 'build', '--no-isolation', '--outdir', directory, PYTHON_PACKAGE);
  await run(python, 'pip', '--isolated', 'install', '--no-index', '--find-links', directory, 'sluicefs[fsspec]');
  return python;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) passAll(PYTHON_CHECKS);
