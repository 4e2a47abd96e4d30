import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;

test("a run at rest fills the kernel's cache, and leaves nothing in the log", { timeout: 90_000 }, async () => {
  const directories = Array.from({ length: 20 }, (_, i) => `src/d${i}`);
  const project = makeProject({
    ...Object.fromEntries(directories.map((directory) => [`${directory}/file`, ''])),
    'private/key': '',
    'policy.json': '{"extends": "defaults", "rules": [{"prefix": "/workspace/private", "ops": ["write"]}]}',
  });
  const script = 'echo ready; while read path; do test -e $path/file && echo "found $path."; done';
  const run = project.start(['run', '--session', 's', '--policy', 'policy.json', '--', 'sh', '-c', script]);
  await run.printed('ready');
  // While the server is stopped, only the kernel can answer. A failed try fills the cache, so each has a new name.
  let isFound = false;
  for (const directory of directories) {
    await sleep(1500);
    run.child.kill('SIGSTOP');
    run.child.stdin.write(`${directory}\n`);
    const found = run.printed(`found ${directory}.`);
    isFound = await Promise.race([found.then(() => true), sleep(1000, false)]);
    run.child.kill('SIGCONT');
    await found;
    if (isFound) break;
  }
  run.child.stdin.end();
  await succeeds(run.finished);
  expect([isFound, await succeeds(project.sluice(['log', 's', '--denied', '--json']))]).toEqual([true, '']);
});

test.each(['SIGTERM', 'SIGKILL'])('%s during a copy-up leaves a sound workspace without the change', async (signal) => {
  const project = makeProject();
  await succeeds(project.sh('head -c 600M /dev/zero | tr "\\0" a > large; sleep .4'));
  const file = join(project.dir, '../w.db');
  const run = project.start(['run', '--session', file, '--', 'chmod', '700', 'large']);
  await vi.waitFor(() => expect(statSync(`${file}-wal`).size).toBeGreaterThan(10 * MIB), {
    timeout: 30_000,
    interval: 5,
  });
  run.child.kill(signal);
  await run.finished;
  expect(await succeeds(project.sh(`sluice diff ${file}; sluice fsck ${file} >&2`))).toBe('No changes\n');
  await succeeds(project.sh(`sluice run --session ${file} -- sh -c 'test $(stat -c %s large) = ${600 * MIB}'`));
  expect(statSync(file).size).toBeLessThan(500 * MIB);
});

test('the log has the hash of a file of any size, however it was written', async () => {
  const project = makeProject();
  const cases = [
    [100, 1],
    [65_536, 4096],
    [65_537, 65_536],
    [200_000, 200_000],
    [9 * MIB, 10_000],
    [10 * MIB, MIB],
  ];
  const script = cases.map(
    ([size, piece]) => `head -c ${size} /dev/urandom | dd of=f${size} bs=${piece} iflag=fullblock status=none`,
  );
  const sums = await succeeds(
    project.sluice(['run', '--session', 's', 'sh', '-c', `${script.join(';')}; sha256sum f*`]),
  );
  const events = (await succeeds(project.sluice(['log', 's', '--json'])))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const logged = events.filter(({ op }) => op === 'write').map(({ sha256, path }) => `${sha256}  ${path.slice(1)}`);
  expect(logged.sort()).toEqual(sums.trim().split('\n').sort());
});
