// The checks of the Python code. `node scripts/python.js` runs only these, on the command as it was last built.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { passAll, ROOT, succeeds } from './commands.js';
import { condaProgram } from './conda.js';

/** It has all that the package and its tests need. */
export const PYTHON = join(condaProgram('pytest'), '../python');
export const PYTHON_PACKAGE = join(ROOT, 'clients/python');

export const PYTHON_CHECKS = {
  ruff: () => succeeds([PYTHON, '-m', 'ruff', 'check']),
  mypy: () => succeeds([PYTHON, '-m', 'mypy'], { cwd: PYTHON_PACKAGE }),
  pytest: () => succeeds([PYTHON, '-m', 'pytest', '--quiet'], { cwd: PYTHON_PACKAGE }),
};

if (process.argv[1] === fileURLToPath(import.meta.url)) passAll(PYTHON_CHECKS);
