import { expect } from 'vitest';
import type { Project, Result } from './sluice.js';

/** The standard output of a command that must succeed. */
export async function succeeds(running: Promise<Result>): Promise<string> {
  const { status, stdout, stderr } = await running;
  expect(status, stderr).toBe(0);
  return stdout;
}

/** The standard error of a command that must fail with a cause, a cure and no stack trace. */
export async function fails(running: Promise<Result>, expectedStatus = 1): Promise<string> {
  const { status, stderr } = await running;
  expect(status, stderr).toBe(expectedStatus);
  expect(stderr).toMatch(/^sluice: .+\n {2}\S/m);
  expect(stderr).not.toMatch(/^\s+at .+:\d+|SLUICE_DEBUG/m);
  return stderr;
}

/** Runs a shell command on a terminal where `typed` is typed. Both outputs come back as `stdout`. */
export function onTerminal(project: Project, command: string, typed = ''): Promise<Result> {
  const env = { COMMAND: command, TERM: 'xterm', SHELL: '/bin/sh' };
  return project.sh('exec script -qec "$COMMAND" /dev/null', { env, input: typed });
}
