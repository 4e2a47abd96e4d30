import { existsSync } from 'node:fs';
import { fail, installedTool, ROOT, say, succeeds } from './commands.js';
import { compile } from './compile.js';

// `npm install -g` of a git URL prepares the package without its development dependencies.
if (!existsSync(installedTool('tsc'))) {
  say('Installing the compiler and the type definitions');
  const here = ['--global=false', '--location=project', `--prefix=${ROOT}`];
  if (!succeeds(['npm', 'install', ...here, '--include=dev', '--no-save', '--ignore-scripts'])) {
    fail('The compiler could not be installed.', "npm's own message is above.");
  }
}
process.exitCode = compile() ? 0 : 1;
