// A sample of `npm run torture -- power failover`.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Place } from '../../torture/place.js';
import { cut, failovers } from '../../torture/trials.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

beforeEach(() => void vi.stubEnv('SLUICE_HOME', temporaryDirectory()));

test('a power cut keeps what was flushed, and loses what was not', () => {
  const place = new Place(1, { losesPower: true });
  onTestFinished(() => place.remove());
  const [kept, lost] = [`${place.disk}/kept`, `${place.disk}/lost`];
  writeFileSync(kept, 'bytes', { flush: true });
  writeFileSync(lost, 'bytes');
  place.loop.cutAndBoot();
  expect([kept, lost].map((path) => (existsSync(path) ? readFileSync(path, 'utf8') : ''))).toEqual(['bytes', '']);
});

test.each([
  ["the gateway's answered writes, uploads, new workspaces and revocations", 'gateway', undefined],
  ['an SDK write that is a second old', 'sdk', 0],
  ['what was flushed on a mount', 'mount', 500],
  ['each file of the project, old or new, during an apply', 'apply', 40],
  ['the changes of a direct run that has ended', 'direct', undefined],
])('a power cut leaves %s', async (_what, name, afterMs) => {
  await expect(cut(name, 1, afterMs)).resolves.toBeDefined();
});

test('after a failover that lost commits, no gateway takes one file for another', async () => {
  expect(await collect(failovers(1, 1))).toEqual([undefined]);
});
