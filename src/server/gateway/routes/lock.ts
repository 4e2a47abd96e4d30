import { z } from '@hono/zod-openapi';
import { isoTime } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import { releaseLock, takeLock } from '../../../fs/paths/locks.js';
import { parseDuration } from '../../../workspace/policy/quantities.js';
import { type Api, duration, WORKSPACE } from '../api.js';

const LOCK = `${WORKSPACE}/locks/{path}`;
const MAX_LEASE_MS = 3_600_000;
const headers = ['Idempotency-Key'];

export function addLockRoutes(api: Api): void {
  api.route(
    {
      id: 'lockFile',
      method: 'put',
      path: LOCK,
      summary: 'Take or renew the lock on a file, so that nobody else can change it',
      access: 'agent',
      headers,
      body: z.strictObject({ ttl: duration.default('30s') }),
      answer: z.object({ path: z.string(), agent: z.string().nullable(), expiresAt: z.string() }),
    },
    async (call) => {
      const leaseMs = parseDuration(call.body.ttl, 'ttl');
      if (leaseMs > MAX_LEASE_MS) throw new SluiceError('EINVAL', 'A lock lasts an hour at most.', 'Renew it in time.');
      const place = await call.place(call.params.path);
      const { path, agent, expiresAt } = await call.change(place, 'lock', (ops) =>
        takeLock(place.actor.store, ops, place.path, Date.now() + leaseMs),
      );
      return { path: place.mount + path, agent, expiresAt: isoTime(expiresAt) };
    },
  );

  api.route(
    {
      id: 'unlockFile',
      method: 'delete',
      path: LOCK,
      summary: "Release a lock. The owner can release anybody's",
      access: 'agent',
      headers,
    },
    async (call) => {
      const place = await call.place(call.params.path);
      await call.change(place, 'unlock', (ops) => releaseLock(place.actor.store, ops, place.path));
    },
  );
}
