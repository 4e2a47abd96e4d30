import { fail, installedTool, say, succeeds } from './commands.js';
import { compile } from './compile.js';
import { checkFrameworkTypes, installFrameworks } from './frameworks.js';
import { checkPageTypes } from './page.js';
import { setUp } from './setup.js';

const CHECKS = {
  'Types and build': compile,
  'Types of the adapters and their examples': checkFrameworkTypes,
  'Types of the page': checkPageTypes,
  Biome: () => succeeds([installedTool('biome'), 'check', '--error-on-warnings']),
  publint: () => succeeds([installedTool('publint'), '--strict']),
  Vitest: () => succeeds([installedTool('vitest'), 'run', ...process.argv.slice(2)]),
};

setUp('test');
installFrameworks();
const failed = [];
for (const [name, passes] of Object.entries(CHECKS)) {
  say(name);
  if (!passes()) failed.push(name);
}
if (failed.length > 0) fail(`These checks failed: ${failed.join(', ')}.`);
say('All checks passed');
