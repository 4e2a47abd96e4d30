// Finding the host's programs, and asking them brief questions.
import { execFile } from 'node:child_process';
import { accessSync, closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { basename, isAbsolute, join } from 'node:path';

const PROBE_TIMEOUT_MS = 10_000;
const HEAD_BYTES = 4096;

/** Where `name` could be, in order. A relative directory is passed over. */
export function placesOnPath(name: string, searchPath = process.env.PATH ?? ''): string[] {
  return searchPath
    .split(':')
    .filter((directory) => isAbsolute(directory))
    .map((directory) => join(directory, name));
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Runs a program that should end at once. `output` is its complaint if it failed. */
export function probe(
  program: string,
  args: readonly string[],
  place: { cwd: string; env?: NodeJS.ProcessEnv } = { cwd: '/' },
): Promise<{ ok: boolean; output: string }> {
  return new Promise((resolve) => {
    execFile(program, args, { ...place, timeout: PROBE_TIMEOUT_MS }, (error, stdout, stderr) =>
      resolve({ ok: !error, output: (error ? stderr || error.message : stdout).trim() }),
    );
  });
}

/** What a script's first line names: `/usr/bin/env node` gives both. */
export function interpretersOf(program: string): string[] {
  const [interpreter, ...words] = /^#!(.*)/.exec(headOf(program))?.[1]?.trim().split(/\s+/) ?? [];
  if (!interpreter) return [];
  const named = basename(interpreter) === 'env' ? words.find((word) => !/^-|=/.test(word)) : undefined;
  return named ? [interpreter, named] : [interpreter];
}

/** Empty for a program that may be run but not read. */
export function headOf(file: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(file, 'r');
    const head = Buffer.alloc(HEAD_BYTES);
    return head.toString('utf8', 0, readSync(fd, head));
  } catch {
    return '';
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
