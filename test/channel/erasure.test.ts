import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Workspace } from '../../src/index.js';
import { policyWithoutWidening } from '../../src/run/settings/widening.js';
import { SqliteFile } from '../../src/storage/sqlite/file.js';
import { openJob } from '../support/channel.js';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';
import { SECRET, secretBytes, tracesIn } from '../support/traces.js';

async function channel(options = {}) {
  const directory = temporaryDirectory();
  const path = join(directory, 'job.db');
  const job = await Workspace.open({ path, channel: true, ...options });
  onTestFinished(() => job.close());
  await job.fs.writeFile('/output/result', 'done');
  return { job, path, directory };
}

test('an ended task leaves no byte in the file or its log, of files, snapshots, keys or tool calls', async () => {
  const { job, path, directory } = await channel({ scope: 'task' });
  const other = await Workspace.open({ path });
  onTestFinished(() => other.close());
  await job.fs.writeFile('/input/large', secretBytes(300_000));
  await job.fs.writeFile('/input/replaced', SECRET);
  await job.fs.writeFile('/input/deleted', secretBytes(300_000));
  await job.snapshot('mine');
  await job.fs.writeFile('/input/replaced', 'other');
  await job.fs.unlink('/input/deleted');
  await job.kv.set('note', SECRET);
  await job.tools.record('read', 1, 2, { text: SECRET }, SECRET);
  await job.tools.record('edit', 1, 2, {}, undefined, SECRET);
  expect(tracesIn(directory)).not.toEqual([]);

  expect((await job.extract(temporaryDirectory())).taskEnded).toBe(true);
  expect(tracesIn(directory)).toEqual([]);
  expect(await other.tools.getByName('edit')).toMatchObject([{ status: 'error' }]);
  expect(await other.verifyLog()).toMatchObject({ ok: true });
});

test.each([1, 17])("a session's scratch/ is erased, and the %i MiB that stay are whole", async (mib) => {
  const { job, directory } = await channel();
  const kept = Buffer.alloc(mib * 2 ** 20, 'kept');
  await job.fs.writeFile('/scratch/small', SECRET);
  await job.fs.writeFile('/artifacts/kept', kept);
  await job.fs.writeFile('/scratch/large', secretBytes(5_000_000));
  await job.extract(temporaryDirectory());
  expect(tracesIn(directory)).toEqual([]);
  expect((await job.fs.readFile('/artifacts/kept')).equals(kept)).toBe(true);
});

test('an erasure that fails is reported, and finished later', async () => {
  const { job, directory } = await channel({ scope: 'task' });
  await job.fs.writeFile('/input/data', secretBytes(100_000));
  const erase = vi.spyOn(SqliteFile.prototype, 'erase').mockRejectedValueOnce(new Error('The disk failed.'));
  onTestFinished(() => erase.mockRestore());
  await expect(job.extract(temporaryDirectory())).rejects.toThrow('not erased yet');
  expect(tracesIn(directory)).not.toEqual([]);
  await job.extract(temporaryDirectory());
  expect(tracesIn(directory)).toEqual([]);
});

test('past its deadline, which the same policy does not put off, gc removes a workspace with its output', async () => {
  const project = makeProject();
  vi.setSystemTime(Date.now() - 7_200_000);
  onTestFinished(() => void vi.useRealTimers());
  const policy = { deadline: '1h' };
  const first = await openJob(project, { channel: true, policy });
  await first.fs.writeFile('/output/result', 'never extracted');
  const { deadline } = await first.status();
  await first.close();
  vi.useRealTimers();

  const again = await openJob(project, { policy, ttl: '1h' });
  expect(await again.status()).toMatchObject({ deadline, expired: true });
  await expect(again.agent('agent').fs.readdir('/input')).rejects.toThrow('deadline');
  await again.close();
  expect(await succeeds(project.sluice(['gc']))).toContain('Removed job, which is past its deadline');
  expect(existsSync(join(project.dir, '.agentfs', 'job.db'))).toBe(false);
});

test("a deadline in a project's settings needs trust", () => {
  const policy = { rules: [], quotas: [] };
  expect(policyWithoutWidening({ ...policy, deadlineMs: 1 }, undefined)).toEqual({ kept: policy, widens: true });
});
