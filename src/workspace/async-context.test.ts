import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Workspace } from '../sdk/node/workspace.js';
import { MAX_BATCH_MS } from './batch.js';

test("a rejected transaction turns AsyncLocalStorage off once its branches' time is up", async () => {
  await using workspace = await Workspace.open({ path: ':memory:' });
  const disable = vi.spyOn(AsyncLocalStorage.prototype, 'disable');
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  await expect(workspace.transaction(() => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(disable).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(MAX_BATCH_MS);
  expect(disable).toHaveBeenCalledOnce();
});
