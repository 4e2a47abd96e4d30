import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../test/support/temporary.js';
import { ApplyLock } from './apply-lock.js';
import { CONSISTENT } from './core.js';
import { leaseForDirectRun } from './direct-record.js';
import { LocalWorkspace } from './local.js';

const RECORD = { directory: '/nowhere', workspace: '/nowhere.db', claimedAt: 0 };
const direct = (workspace) => leaseForDirectRun(workspace, RECORD, () => false);

async function twice() {
  const path = join(temporaryDirectory(), 'w.db');
  return [await LocalWorkspace.open({ path }), await LocalWorkspace.open({ path })];
}

test.each(['serve', 'task'])('a %s lease is shared, and keeps a direct run out until it ends', async (kind) => {
  const [one, other] = await twice();
  const lease = await one.lease(kind);
  await other.withLease(async () => {});
  await expect(direct(other)).rejects.toMatchObject({ code: 'workspace-in-use' });
  await lease.release();
  await one.commit();
  await direct(other);
  await expect(one.lease(kind)).rejects.toMatchObject({ code: 'workspace-in-use' });
  await Promise.all([one.close(), other.close()]);
});

test('a lease ends when its holder closes the workspace', async () => {
  const [one, other] = await twice();
  const isInUse = () => other.read(() => other.store.leases.isInUse());
  await one.lease('serve');
  expect(await isInUse()).toBe(true);
  await one.close();
  expect(await isInUse()).toBe(false);
  await other.close();
});

test('a precondition is checked in the transaction that depends on it', async () => {
  const workspace = await LocalWorkspace.open({ path: ':memory:' });
  let hasRun = false;
  const [, restore] = await Promise.allSettled([
    direct(workspace),
    workspace.write(async () => {
      hasRun = true;
    }, CONSISTENT),
  ]);
  expect([restore.reason?.code, hasRun]).toEqual(['workspace-in-use', false]);
  await workspace.close();
});

test("only one of those who find a dead apply's lock without a holder takes it over", () => {
  const directory = join(temporaryDirectory(), 'staging');
  mkdirSync(directory);
  const taken = [new ApplyLock(directory), new ApplyLock(directory)].map((lock) => lock.takeOver(undefined));
  expect([taken, readdirSync(directory)]).toEqual([[true, false], ['holder']]);
});
