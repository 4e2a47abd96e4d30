import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { TimeSlices } from './time-slices.js';

test('a tenant gets one slice in a turn, however many of its workspaces are busy', async () => {
  let time = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => time);
  onTestFinished(() => clock.mockRestore());
  const [noisy, quiet] = [new TimeSlices(), new TimeSlices()];
  async function work(): Promise<void> {
    for (let step = 0; step < 10; step++) {
      await noisy.pause();
      time += 5;
    }
  }
  const working = Promise.all(Array.from({ length: 20 }, work));
  await nextTurn();
  for (let turn = 0; turn < 10; turn++) {
    const before = time;
    await nextTurn();
    expect(time - before).toBe(5);
    expect(quiet.pause()).toBeUndefined();
  }
  await working;
});

test('paused requests that are quick share the next slice', async () => {
  let time = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => time);
  onTestFinished(() => clock.mockRestore());
  const slices = new TimeSlices();
  slices.pause();
  time += 5;
  let resumed = 0;
  for (let request = 0; request < 20; request++) slices.pause()?.then(() => resumed++);
  await nextTurn();
  expect(resumed).toBe(20);
});

test("a tenant's transactions wait past its share of the connections, and a failed one makes room", async () => {
  const slices = new TimeSlices(2);
  let [open, most] = [0, 0];
  async function failing(): Promise<void> {
    most = Math.max(most, ++open);
    await nextTurn();
    open--;
    throw new Error('refused');
  }
  await Promise.allSettled(Array.from({ length: 7 }, () => slices.admit(failing)));
  expect([most, open, await slices.admit(async () => 'admitted')]).toEqual([2, 0, 'admitted']);
});
