import { expect, test, vi } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const POLICY = { rules: [{ prefix: '/workspace', ops: ['read', 'write', 'create', 'list'], ask: ['delete'] }] };

test('one answer covers all below a directory, for that run alone', async () => {
  const files = Array.from({ length: 30 }, (_, i) => [`old/d${i % 3}/f${i}`, '']);
  const others = { 'older/a': '', 'older/b': '', 'policy.json': JSON.stringify(POLICY) };
  const project = makeProject({ ...Object.fromEntries(files), ...others });
  const start = (script) =>
    project.start(['run', '--session', 'w', '--policy', 'policy.json', '--', 'sh', '-c', script]);
  const waiting = (path) =>
    vi.waitFor(async () => {
      const [request] = JSON.parse(await succeeds(project.sluice(['approvals', 'w', '--json'])));
      expect(request.path).toMatch(path);
      return request.id;
    }, 30_000);

  const first = start('rm -r old; rm older/a older/b; ls older; test ! -e old');
  const id = await waiting(/^\/old\//);
  expect(await fails(project.sluice(['approve', id, '--below', 'older']), 2)).toContain('is not below "/older"');
  expect(await fails(project.sh(`cd older; sluice approve ${id} --below .`), 2)).toContain('is not below "/older"');
  expect(await fails(project.sh(`cd /; sluice approve ${id} --below .`), 2)).toContain('is not below "."');
  await succeeds(project.sluice(['approve', id, '--below', 'old/']));
  await succeeds(project.sluice(['deny', await waiting('/older/a'), '--below', '/workspace/older']));
  expect(await succeeds(first.finished)).toBe('a\nb\n');
  const events = (await succeeds(project.sluice(['log', 'w', '--json'])))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).op);
  expect(['ask', 'approve', 'deny'].map((op) => events.filter((each) => each === op).length)).toEqual([2, 34, 2]);

  const second = start('rm older/b');
  await succeeds(project.sluice(['approve', await waiting('/older/b')]));
  await succeeds(second.finished);
});
