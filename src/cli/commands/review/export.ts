import { SluiceError } from '../../../base/errors.js';
import { withAnyWorkspace } from '../../open.js';
import type { TokenOptions } from '../../remote.js';
import { interruption } from '../../signals.js';
import { printableName } from '../../terminal/escape.js';
import { notice, outputFailure, print } from '../../terminal/output.js';
import { count, sizeOf } from '../../terminal/words.js';

const SKIPPED_NAMED = 10;

export function exportWorkspace(
  reference: string,
  destination: string,
  options: TokenOptions & { at?: string; partial?: boolean },
): Promise<void> {
  const { at, partial } = options;
  const isPiped = destination === '-';
  if (destination === '') throw new SluiceError('usage', 'The destination is empty.', 'Name a new directory or tar.');
  if (isPiped && process.stdout.isTTY)
    throw new SluiceError('usage', "A tar can't be written to a terminal.", 'Pipe it on, or name a file: out.tar');
  return withAnyWorkspace(reference, options, async (workspace, entry) => {
    // An interrupted export must remove its temporary file before the process ends. A pipe has no such file.
    const signal = isPiped ? undefined : interruption({ mustFinish: true });
    const how = [isPiped ? process.stdout : destination, { at, partial, signal }] as const;
    const exporting =
      'url' in workspace
        ? (await import('../../../sdk/node/export-remote.js')).exportRemote(workspace, ...how)
        : workspace.export(...how);
    const { files, bytes, skipped, damaged } = await exporting.catch((error) => {
      if (signal?.aborted) throw new SluiceError('interrupted', 'Interrupted. Nothing was exported.');
      throw outputFailure(error);
    });
    if (skipped.length > 0)
      notice(`Left out ${count(skipped.length, 'special file')}`, skipped.slice(0, SKIPPED_NAMED).map(printableName));
    if (damaged.length > 0) {
      const names = damaged.slice(0, SKIPPED_NAMED).map(printableName);
      notice(`Left out ${count(damaged.length, 'damaged file')}`, [
        ...names,
        'To take them as they are, add --partial',
      ]);
    }
    if (!isPiped) await print(`Exported ${count(files, 'file')} (${sizeOf(bytes)}) from ${entry.id} to ${destination}`);
  });
}
