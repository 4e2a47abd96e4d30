// Without arguments, runs every check. With some, such as a test file, runs only Vitest.
import { installedTool, passAll, succeeds } from './commands.js';
import { compile } from './compile.js';
import { checkFrameworkTypes, installFrameworks } from './frameworks.js';
import { checkPageTypes } from './page.js';
import { PYTHON_CHECKS } from './python.js';
import { setUp } from './setup.js';

const chosen = process.argv.slice(2);
const vitest = (env) => succeeds([installedTool('vitest'), 'run', ...chosen], { env: { ...process.env, ...env } });

const CHECKS = {
  'Types and build': compile,
  'Types of the adapters and their examples': checkFrameworkTypes,
  'Types of the page': checkPageTypes,
  Biome: () => succeeds([installedTool('biome'), 'check', '--error-on-warnings']),
  publint: () => succeeds([installedTool('publint'), '--strict']),
  ...PYTHON_CHECKS,
  Vitest: () => vitest({ BUILT_FOR_TESTS: 'node browser page frameworks' }),
};

setUp('test');
if (chosen.length > 0) process.exit(vitest() ? 0 : 1);
installFrameworks();
passAll(CHECKS);
