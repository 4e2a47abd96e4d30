import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import type { MountOptions } from '../../../mount/options.js';
import { ENTER_AND_RUN } from '../../../platform/shell.js';
import { findWorkspace, markUsed } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { printFailure } from '../../terminal/failure.js';
import { notice } from '../../terminal/output.js';

export function exec(
  reference: string,
  words: string[],
  options: Pick<MountOptions, 'agent' | 'backend'>,
): Promise<number> {
  const entry = findWorkspace(reference);
  return withWorkspace(entry, async (workspace) => {
    markUsed(entry.path);
    const { joinRun } = await import('../../../mount/sharing.js');
    const mount =
      joinRun(workspace, options) ??
      (await workspace.mount(undefined, {
        agent: options.agent,
        backend: options.backend,
        kind: 'exec',
        onFault: printFailure,
        onNotice: (text) => notice(text),
      }));
    try {
      return await runIn(mount.directory, words);
    } finally {
      await mount.unmount();
    }
  });
}

async function runIn(directory: string, words: string[]): Promise<number> {
  const child = spawn('/bin/sh', ['-c', ENTER_AND_RUN, 'sluice', directory, ...words], { stdio: 'inherit' });
  // The handlers stay after the command has ended, so that a late signal can't cut the last commit short.
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  // A terminal sends these to the command itself.
  for (const signal of ['SIGINT', 'SIGQUIT'] as const) process.on(signal, () => isatty(0) || child.kill(signal));
  const [status, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  return status ?? 128 + constants.signals[signal];
}
