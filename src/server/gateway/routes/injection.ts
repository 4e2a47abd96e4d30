// What every way of injecting has in common.
import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import { ancestorsOf, isWithin } from '../../../base/paths.js';
import type { Injected } from '../../../channel/inject.js';
import { isSymlink } from '../../../fs/mode.js';
import type { Actor } from '../../../fs/paths/actor.js';
import { CHANNEL } from '../../../fs/policy/policy.js';
import type { Store } from '../../../fs/store/store.js';
import { checkAdmitsAgents } from '../../../workspace/status.js';
import type { Call, Place } from '../call.js';

export const SHA256 = z
  .string()
  .regex(/^[0-9a-fA-F]{64}$/, 'must be 64 hexadecimal digits')
  .toLowerCase();
export const SOURCE = z.string().max(4096);

export async function channelOf(call: Call, path = '/'): Promise<Place> {
  const place = await call.place(path);
  if (place.opened.core.isChannel) return place;
  throw new SluiceError('EINVAL', 'This workspace is not a channel, so it has no input/ or output/.');
}

export async function injectionPlace(call: Call, path: string): Promise<Place> {
  if (call.principal.agent !== null)
    throw new SluiceError('EACCES', "Only the workspace's owner may inject.", "Use the tenant's token.");
  const place = await channelOf(call, path);
  if (place.mount || place.path === CHANNEL.input || !isWithin(place.path, CHANNEL.input))
    throw new SluiceError('EINVAL', 'Files are injected into input/.', 'Give the path from the root: input/NAME');
  const { core, store } = place.opened;
  await checkAdmitsAgents(core);
  await core.read(() => refuseLinks(store, place.path));
  return bypassingGate(place);
}

/** Writes bypass the gate, so that the log has one inject event for a file and no others. Quotas still apply. */
export function bypassingGate(place: Place): Place {
  const { actor, opened } = place;
  const { vfs } = opened.core.gate.backing;
  const transact: Actor['transact'] = (mode, work) => actor.transact(mode, (_gated, caller) => work(vfs, caller));
  return { ...place, actor: { ...actor, transact } };
}

/** A link left in `input/` must not send a file elsewhere. */
async function refuseLinks(store: Store, path: string): Promise<void> {
  for (const each of [...ancestorsOf(path), path]) {
    const attr = await store.entryAt(each);
    if (attr && isSymlink(attr))
      throw new SluiceError('ELOOP', `${each} is a link, and injecting follows none.`, 'Delete it first.');
  }
}

/** Call this in the transaction that made the file: if a link has appeared in the path, the file is rolled back. */
export async function recordInjection({ opened }: Place, { path, size, sha256, source }: Injected): Promise<void> {
  await refuseLinks(opened.store, path);
  await opened.store.audit.append(opened.core.owner, { op: 'inject', path, size, sha256, detail: { source } });
}
