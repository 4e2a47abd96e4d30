import type { Handle, Vfs } from '../vfs.js';

/** A Vfs for an agent that is shut out or paused: it can close its files, and every other call fails with `refusal`. */
export function refusing(inner: Vfs, refusal: () => Error): Vfs {
  const release = (handle: Handle): Promise<void> => inner.release(handle);
  return new Proxy(inner, {
    get: (_vfs, method) => (method === 'release' ? release : () => Promise.reject(refusal())),
  });
}
