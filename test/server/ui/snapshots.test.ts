import { expect, test } from 'vitest';
import { succeeds } from '../../support/expectations.js';
import { diff, EVERYTHING, press, sees, visit } from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

test.concurrent('a restore lists what it would change, and warns of a live run and of an apply', async (context) => {
  const project = makeProject({ kept: 'old\n', gone: '' }, context.onTestFinished);
  await project.run('w', 'echo new > kept; rm gone; echo made > made');
  const page = await visit(context, project);
  await press(page, 'Snapshots');
  await page.getByRole('button', { name: 'Take snapshot' }).dblclick();
  await page.getByRole('button', { name: 'Restore snapshot 2' }).waitFor();
  await press(page, 'Restore snapshot 1');
  await sees(page, '3 files would change');
  const dialog = page.getByRole('dialog');
  expect(await dialog.getByRole('listitem').allInnerTexts()).toEqual(['A /gone', 'M /kept', 'D /made']);
  expect(await dialog.locator('.warn').count()).toBe(0);
  expect(JSON.parse(await succeeds(project.sluice(['snapshots', 'w', '--json']))).length).toBe(2);

  await succeeds(project.sluice(['apply', 'w', '--yes', '--', 'made']));
  await sees(page, 'Changes were applied after this snapshot');
  const live = project.start(['run', '--session', 'w', '--', 'cat']);
  await sees(page, 'This workspace is in use');
  live.child.stdin.end();
  await succeeds(live.finished);
  await press(page, 'Restore');
  await sees(page, 'Restored snapshot 1.');
  expect([await diff(project), project.read('made')]).toEqual(['No changes\n', 'made\n']);
});

test.concurrent('Usage has a bar for every quota', async (context) => {
  const quotas = [{ prefix: '/workspace/logs', bytes: 1000, openFiles: 5 }];
  const policy = { rules: [EVERYTHING], quotas, openFiles: 9, toolCallBytes: '1MiB', logEvents: 7000 };
  const project = makeProject({ 'policy.json': JSON.stringify(policy) }, context.onTestFinished);
  const script = 'mkdir logs; exec 3> logs/a 4> logs/b 5< policy.json; echo ready; cat';
  const live = project.start(['run', '--session', 'w', '--policy', 'policy.json', '--', 'sh', '-c', script]);
  await live.printed('ready');
  const page = await visit(context, project);
  await press(page, 'Usage');
  const bars = async () =>
    (await page.locator('.quota').allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());
  await context.expect
    .poll(bars, { timeout: 30_000 })
    .toEqual([
      'Open files 3 of 9',
      'Tool calls 0 B of 1 MiB',
      expect.stringMatching(/^Events in the log \d+ of 7,000/),
      'Size 0 B of 1000 B',
      'Open files 2 of 5',
    ]);
  live.child.stdin.end();
  await succeeds(live.finished);
});
