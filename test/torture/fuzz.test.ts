// A seeded sample of `npm run torture -- fuzz`. The outcomes show that the cases get past the first check.
import { beforeEach, expect, test, vi } from 'vitest';
import { fuzz } from '../../torture/fuzz.js';
import { temporaryDirectory } from '../support/temporary.js';

beforeEach(() => void vi.stubEnv('SLUICE_HOME', temporaryDirectory()));

test.each([
  ['any FUSE request gets an answer that the kernel would take', 'fuse', ['WRITE', 'READ', 'RENAME2', 'refused']],
  ['names, paths and URLs mean what they do to Node and the kernel', 'paths', ['found', 'ELOOP', 'url', 'name']],
  ['any policy is clearly refused, or judges any path', 'policies', ['accepted', 'refused', 'matched']],
  ['a damaged index is read as git reads it, or not at all', 'git-index', ['same', 'different', 'no index']],
])('%s', async (_sentence, name, outcomes) => {
  const { failure, seen } = await fuzz(name, 1);
  expect(failure).toBeUndefined();
  expect(Object.keys(seen)).toEqual(expect.arrayContaining(outcomes));
});
