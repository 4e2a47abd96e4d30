import { errorCode } from '../../../base/errors.js';
import type { Gateway } from '../gateway.js';
import { importPrefix } from '../uploads/blob-keys.js';

/** Removes all that a withdrawn tenant has. If it is cut short, the sweep calls it again. */
export async function removeTenant(gateway: Gateway, name: string): Promise<void> {
  const { registry, blobs, observer, stopping } = gateway;
  for (let left = await registry.remaining(name); left.length > 0; left = await registry.remaining(name)) {
    for (const record of left) await gateway.removeWorkspace(record);
    stopping.signal.throwIfAborted();
  }
  for await (const key of blobs.list(importPrefix(name))) {
    await blobs.delete(key).catch((error) => {
      // Such as the marker of a folder, whose name no request could have given either.
      if (errorCode(error) !== 'EINVAL') throw error;
      observer.log.warn({ tenant: name }, 'an import has a name that the gateway cannot delete');
    });
  }
  await registry.tenants.forget(name);
}
