// A seeded sample of `npm run torture`.
import { beforeEach, expect, test, vi } from 'vitest';
import { buildFailingDisk, COMPANY, faults, kills, repeated, SCENARIOS } from '../../torture/trials.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

beforeEach(() => void vi.stubEnv('SLUICE_HOME', temporaryDirectory()));

test.each(Object.keys(SCENARIOS))('a kill -9 leaves all that was acknowledged, and a clean fsck: %s', async (name) => {
  expect(await collect(kills(name, 1, 1))).toEqual([undefined]);
});

test.each(['a full disk', 'a dead disk'])('on %s an apply says truly what became of the project', async (kind) => {
  const library = buildFailingDisk(temporaryDirectory());
  // Its first calls are those on the project.
  expect(await collect(faults('apply', kind, { at: [68, 78, 200] }, 1, library))).toEqual(Array(3).fill(undefined));
});

test.each(Object.keys(COMPANY))('nothing is lost or mixed up: %s', async (name) => {
  expect(await collect(repeated(name, 1, 3))).toEqual([undefined]);
});
