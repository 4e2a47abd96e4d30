// The real coding agents are large, so they live in a package of their own that only the tests install.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './commands.js';
import { matchesLockfile, npm } from './setup.js';

const AGENTS = 'test/agents';

export function installAgents() {
  // npm writes this file last, so an interrupted install lacks it.
  if (existsSync(join(ROOT, AGENTS, 'node_modules/.package-lock.json')) && matchesLockfile(AGENTS)) return;
  npm('Installing the coding agents', 'ci', `--prefix=${join(ROOT, AGENTS)}`, '--include=optional', '--loglevel=error');
}
