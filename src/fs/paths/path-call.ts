import { FsError } from '../../base/errors.js';
import { pathParts } from '../../base/paths.js';
import type { Actor } from './actor.js';
import { PathOps } from './path-ops.js';

/** One transaction on a path. Its failures name the call and the path. */
export type Step = <T>(mode: 'read' | 'write', work: (ops: PathOps) => Promise<T>) => Promise<T>;

export function stepsFor(actor: Actor, syscall: string, path: string): Step {
  return async (mode, work) => {
    try {
      return await actor.transact(mode, (vfs, caller) => work(new PathOps(vfs, caller)));
    } catch (error) {
      if (!(error instanceof FsError) || error.syscall !== undefined) throw error;
      error.at(syscall, path);
      const near = error.code === 'ENOENT' && /[^\0-\x7f]/.test(path) && (await nearMatch(actor, path));
      if (near) error.message += `. The same letters are stored in another Unicode form: ${near}`;
      throw error;
    }
  };
}

/** An accent can be one character or two. The spelling that exists is given with escapes, since both look alike. */
function nearMatch(actor: Actor, path: string): Promise<string | undefined> {
  const search = async (ops: PathOps): Promise<string | undefined> => {
    let found = '';
    for (const part of pathParts(path)) {
      const spellings = [...new Set([part, part.normalize('NFC'), part.normalize('NFD')])];
      while (spellings[0] && !(await ops.resolve(`${found}/${spellings[0]}`, { follow: false })).attr)
        spellings.shift();
      if (!spellings[0]) return undefined;
      found += `/${spellings[0]}`;
    }
    const escaped = found.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
    return found === `/${pathParts(path).join('/')}` ? undefined : `'${found}' (${escaped})`;
  };
  return actor.transact('read', (vfs, caller) => search(new PathOps(vfs, caller))).catch(() => undefined);
}
