import { errorCode } from '../base/errors.js';
import { processScope } from './linux/processes.js';
import { IS_LINUX } from './platform.js';

/** Holders that are processes of this machine. One that can't be checked counts as alive. */
export function localHolders(): { self: string; isAlive(holder: string): boolean } {
  // Elsewhere the pid alone decides. A host's name is no help: a Mac's changes with the network.
  const { boot, namespace } = IS_LINUX ? processScope() : { boot: process.platform, namespace: '' };
  return {
    self: [boot, namespace, process.pid, Math.random().toString(36).slice(2, 10)].join(' '),
    isAlive(holder: string): boolean {
      const [theirBoot, theirNamespace, pid] = holder.split(' ');
      if (theirBoot !== boot) return false;
      try {
        return theirNamespace !== namespace || process.kill(Number(pid), 0);
      } catch (error) {
        return errorCode(error) !== 'ESRCH';
      }
    },
  };
}
