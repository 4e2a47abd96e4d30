import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../../../test/support/temporary.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import { Workspace } from '../../sdk/node/workspace.js';
import { batching } from './batching.js';

async function open() {
  const workspace = await Workspace.open({ path: ':memory:', channel: true, policy: { quotas: [{ bytes: 10 }] } });
  onTestFinished(() => workspace.close());
  return { workspace, fs: new Filesystem(batching(workspace.core.actor({ agent: 'coder' }))) };
}

test('writes at the same moment take effect in order, with one commit', async () => {
  const { workspace, fs } = await open();
  const { commits } = workspace.core.store.transactor;
  const before = commits.count;
  await Promise.all([...'abc'].map((letter) => fs.appendFile('/artifacts/f', letter)));
  expect(commits.count - before).toBe(1);
  expect(await fs.readFile('/artifacts/f', 'utf8')).toBe('abc');
});

test('a refusal fails only its own write, doubles no other, and is logged once', async () => {
  const { workspace, fs } = await open();
  const outcomes = await Promise.allSettled([
    fs.appendFile('/artifacts/f', 'a'),
    fs.writeFile('/input/f', 'x'),
    fs.writeFile('/artifacts/big', 'x'.repeat(10)),
    fs.appendFile('/artifacts/f', 'b'),
  ]);
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, 'EACCES', 'EDQUOT', undefined]);
  expect(await fs.readFile('/artifacts/f', 'utf8')).toBe('ab');
  expect((await collect(workspace.events({ denied: true }))).map(({ outcome }) => outcome)).toEqual([
    'denied',
    'quota',
  ]);
  expect(await collect(workspace.events({ op: 'write', path: '/artifacts/f' }))).toHaveLength(2);
  expect((await workspace.verifyLog()).ok).toBe(true);
});
