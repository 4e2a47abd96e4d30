import { spawn } from 'node:child_process';

/**
 * A script that takes a directory and a command. This process may serve that directory, and spawn() waits while the
 * child changes directory. So a shell does that, later.
 */
export const ENTER_AND_RUN = `cd "$1" || exit 125
shift
command -v -- "$1" >/dev/null || [ -e "$1" ] || {
  printf 'sluice: %s: command not found\\n  Check its name, and that it is on your PATH.\\n' "$1" >&2
  exit 127
}
exec "$@"`;

/** Has `command` run if this process dies, however it dies. Returns what calls that off. */
export function whenKilled(command: readonly string[]): () => void {
  const shell = spawn('/bin/sh', ['-c', 'read -r _ || "$@"', 'sluice-guard', ...command], {
    cwd: '/',
    env: { PATH: process.env.PATH },
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  shell.on('error', () => {}).unref();
  shell.stdin.on('error', () => {});
  return () => void shell.stdin.end('\n');
}
