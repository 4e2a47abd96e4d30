import { spawnSync } from 'node:child_process';

export const SECRET = 'DUMMY-PRIVATE';
export const secretBytes = (size: number) => Buffer.alloc(size, `${SECRET}\n`);

/** The files that have the secret. Another process looks, since closing a file here would drop SQLite's locks on it. */
export function tracesIn(directory: string): string[] {
  const { status, stdout, stderr } = spawnSync('grep', ['-rla', SECRET, directory], { encoding: 'utf8' });
  if (status !== 0 && status !== 1) throw new Error(stderr);
  return stdout.match(/.+/g) ?? [];
}
