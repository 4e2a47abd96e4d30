import { remedy, SluiceError } from '../../base/errors.js';
import type { Access, Caller, Handle, Ino, Vfs } from '../vfs.js';

const HARMLESS: ReadonlySet<unknown> = new Set<keyof Vfs>([
  'lookup',
  'getattr',
  'readdir',
  'readlink',
  'paths',
  'read',
  'release',
  'getxattr',
  'listxattr',
  'statfs',
]);

export const directRunBusy = (id: string): SluiceError =>
  new SluiceError(
    'workspace-in-use',
    `A direct run has ${id} to itself until its changes are imported.`,
    'Let it end first. If it has ended, opening the workspace again imports them.',
    remedy('See what is live', 'list-live'),
  );

/** The files during a direct run: they can be read, but its import would overwrite any change. */
export function duringDirectRun(inner: Vfs, id: string): Vfs {
  const refuse = (): Promise<never> => Promise.reject(directRunBusy(id));
  const open = (caller: Caller, ino: Ino, access: Access): Promise<Handle> =>
    access.write || access.truncate ? refuse() : inner.open(caller, ino, access);
  return new Proxy(inner, {
    get(vfs, method) {
      const member: unknown = Reflect.get(vfs, method);
      if (typeof member !== 'function') return member;
      return HARMLESS.has(method) ? member.bind(vfs) : method === 'open' ? open : refuse;
    },
  });
}
