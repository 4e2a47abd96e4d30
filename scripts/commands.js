// The scripts run before any package is installed, so they are plain JavaScript on Node's own modules.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const SLUICE = join(ROOT, 'dist/cli/main.js');

export const installedTool = (name) => join(ROOT, 'node_modules/.bin', name);

export function say(message) {
  console.error(`==> ${message}`);
}

export function fail(cause, ...cures) {
  console.error([`error: ${cause}`, ...cures].join('\n  '));
  process.exit(1);
}

/** Runs a command in the checkout, on this terminal. */
export function succeeds([program, ...args], options = {}) {
  const { status, signal, error } = spawnSync(program, args, { cwd: ROOT, stdio: 'inherit', ...options });
  if (error) console.error(`Could not run ${program}: ${error.message}`);
  if (signal === 'SIGINT') process.exit(130);
  return status === 0;
}

/** Runs every check, even after one has failed. */
export function passAll(checks) {
  const failed = [];
  for (const [name, passes] of Object.entries(checks)) {
    say(name);
    if (!passes()) failed.push(name);
  }
  if (failed.length > 0) fail(`These checks failed: ${failed.join(', ')}.`);
  say('All checks passed');
}
