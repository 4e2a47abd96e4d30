import { errorCode, errorMessage } from '../../../base/errors.js';
import { listLive, sweep } from '../../../mount/registry.js';
import { isServer } from '../../server-title.js';
import { printableName } from '../../terminal/escape.js';
import { canAsk, confirm } from '../../terminal/interaction.js';
import { notice, print } from '../../terminal/output.js';
import { count } from '../../terminal/words.js';
import { unmount } from '../run/unmount.js';

export async function pruneMounts({ force }: { force?: boolean }): Promise<void> {
  const dead = await sweep();
  for (const directory of dead) await print(`Cleared ${directory}, whose server had died`);

  const served: string[] = [];
  for (const { kind, pid, mountpoint } of listLive()) if (kind === 'mount' && isServer(pid)) served.push(mountpoint);
  if (served.length === 0) return dead.length === 0 ? print('Nothing to prune') : undefined;
  if (!force) {
    notice(`${count(served.length, 'mount')} still served:`, served.map(printableName));
    if (!canAsk()) return notice('To unmount those that nothing is using, add --force.');
    if (!(await confirm('Unmount those that nothing is using?'))) return;
  }
  for (const directory of served) {
    try {
      await unmount(directory);
      await print(`Unmounted ${directory}`);
    } catch (error) {
      // The kernel is what knows whether a mount is in use.
      if (errorCode(error) !== 'unmount-failed') throw error;
      notice(`Kept ${directory}. ${errorMessage(error)}`);
    }
  }
}
