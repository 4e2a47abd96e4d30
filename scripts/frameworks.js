// The agent frameworks are large, so they live in a package of their own that only the tests install.
import { cpSync, existsSync, rmSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { installedTool, ROOT, succeeds } from './commands.js';
import { matchesLockfile, npm } from './setup.js';

const EXAMPLES = 'examples/frameworks';
const MODULES = join(ROOT, EXAMPLES, 'node_modules');

export function installFrameworks() {
  // npm writes this file last, so an interrupted install lacks it.
  if (existsSync(join(MODULES, '.package-lock.json')) && matchesLockfile(EXAMPLES)) return;
  const options = [`--prefix=${join(ROOT, EXAMPLES)}`, '--ignore-scripts', '--include=optional', '--loglevel=error'];
  npm('Installing the agent frameworks for their examples', 'ci', ...options);
}

/** Gives the examples the latest build. It is a copy, since through a link the adapters would find no frameworks. */
export function installBuild() {
  const installed = join(MODULES, 'sluicefs');
  rmSync(installed, { recursive: true, force: true });
  for (const entry of ['package.json', 'dist']) cpSync(join(ROOT, entry), join(installed, entry), { recursive: true });
  symlinkSync(relative(installed, join(ROOT, 'node_modules')), join(installed, 'node_modules'));
}

/** Checks the adapters against the frameworks' types, and the examples against the adapters' published ones. */
export function checkFrameworkTypes() {
  installBuild();
  // With two copies of zod in view, the compiler can't name its types in declarations.
  const options = ['--noEmit', '--declaration', 'false'];
  const results = ['src/integrations/frameworks', EXAMPLES].map((project) =>
    succeeds([installedTool('tsc'), '--project', project, ...options]),
  );
  return results.every(Boolean);
}
