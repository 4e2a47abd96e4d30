// Deleting many files can take longer than importing them did, and nobody needs to wait for it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, renameSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sluiceHome } from '../../workspace/catalog/home.js';

/** Unlike Node's own, this rm copes with any depth. The kernel leaves a directory of mode 0 in `work`. */
const REMOVE = 'chmod -R u+rwx "$run/work"; rm -rf "$run" || { chmod -R u+rwx "$run"; rm -rf "$run"; }';

const remover = (script: string, path: string, detached: boolean) =>
  spawn('/bin/sh', ['-c', script, path], { cwd: '/', env: {}, stdio: 'ignore', detached });

/** Resolves once a run's directory is gone from the disk. */
export async function removeNow(path: string): Promise<void> {
  const [status] = await once(remover(`run=$0; ${REMOVE}`, path, false), 'exit');
  if (status !== 0) throw new Error(`${path} could not be removed`);
}

/**
 * Moves a run's directory to the trash, and has a process that may outlive this one empty the trash. That also removes
 * what an earlier such process left, as when its container ended.
 */
export async function removeLater(path: string): Promise<void> {
  const trash = join(sluiceHome(), 'direct-trash');
  try {
    mkdirSync(trash, { recursive: true, mode: 0o700 });
    renameSync(path, join(trash, basename(path)));
  } catch {
    return removeNow(path);
  }
  const child = remover(`for run in "$0"/run-*; do ${REMOVE}; done`, trash, true);
  await once(child, 'spawn');
  child.unref();
}
