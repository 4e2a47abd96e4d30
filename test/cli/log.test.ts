import Database from 'better-sqlite3-multiple-ciphers';
import { expect, test, vi } from 'vitest';
import { eventsOf, jsonLines, openJob } from '../support/channel.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

test('log --follow prints what its filters keep as it happens, until it is interrupted', async () => {
  const project = makeProject();
  const job = await openJob(project);
  const refused = (agent, path) => expect(job.agent(agent).fs.writeFile(path, '')).rejects.toThrow('EACCES');
  await refused('a', '/input/before');
  const follower = project.start([
    'log',
    'job',
    '--follow',
    '--json',
    '--denied',
    '--agent',
    'a',
    '--path',
    '/workspace/input',
  ]);
  await follower.printed('before');
  await refused('b', '/input/other-agent');
  await refused('a', '/.meta/other-place');
  await job.agent('a').fs.readdir('/input');
  await refused('a', '/input/after');
  await follower.printed('after');
  follower.child.kill('SIGINT');
  expect(jsonLines(await succeeds(follower.finished)).map(({ path }) => path)).toEqual([
    '/input/before',
    '/input/after',
  ]);
  expect(await succeeds(project.sluice(['log', 'job', '--since', '2999-01-01']))).toBe('');
  await fails(project.sluice(['log', 'job', '--since', 'lately']), 2);
});

test.each([
  ['a changed event', "UPDATE sluice_audit SET path = '/other' WHERE seq = 2", 'event 2: the event has been altered'],
  ['a removed event', 'DELETE FROM sluice_audit WHERE seq = 3', 'event 3: the event is missing'],
  ['a cut end', 'DELETE FROM sluice_audit WHERE seq > 3', 'event 4: the newest events are missing'],
])('log --verify catches %s', async (_name, tampering, finding) => {
  const project = makeProject();
  const job = await openJob(project, {});
  for (const name of ['/a', '/b', '/c']) await job.fs.writeFile(name, 'x');
  expect(await job.verifyLog()).toMatchObject({ ok: true, events: 6 });
  new Database(job.path).exec(tampering).close();
  expect(await fails(project.sluice(['log', 'job', '--verify']))).toContain(finding);
});

test('gc drops the events that are older than the retention, and the rest still verify', async () => {
  const project = makeProject();
  vi.setSystemTime(Date.now() - 2 * 86_400_000);
  const job = await openJob(project, { policy: { retention: '1d' } });
  await job.fs.writeFile('/old', 'x').finally(() => vi.useRealTimers());
  await job.fs.mkdir('/new');
  expect(await succeeds(project.sluice(['gc']))).toContain('3 old events dropped');
  expect(await eventsOf(job)).toMatchObject([
    { op: 'mkdir', path: '/new' },
    { op: 'prune', events: 3 },
  ]);
  expect(await succeeds(project.sluice(['log', 'job', '--verify']))).toContain('intact: 2 events');
  expect(await job.fs.readFile('/old', 'utf8')).toBe('x');
});

test("no name in a channel's log, diff, approvals or extract carries an escape code", async () => {
  const project = makeProject();
  const rules = [{ prefix: '/workspace/output', ops: ['write', 'create'], ask: ['delete'] }];
  const job = await openJob(project, { channel: true, policy: { rules } });
  const name = 'x\x1b[2J\x9b\r\u202e';
  const { fs } = job.agent(name);
  await fs.writeFile(`/output/${name}`, '');
  await fs.symlink(`/${name}`, `/output/${name}.link`);
  await expect(fs.readFile(`/output/${name}`)).rejects.toThrow('EACCES');
  const deletion = expect(fs.unlink(`/output/${name}`)).rejects.toThrow('EACCES');
  for (const command of ['approvals job', 'extract job out', 'log job', 'diff job']) {
    const shown = await succeeds(onTerminal(project, `NO_COLOR=1 sluice ${command}`));
    expect(shown.replaceAll('\r\n', '\n'), command).toMatch(/^[ -~\n]+$/);
    expect(shown).toContain(String.raw`x\x1b[2J`);
  }
  await job.deny((await job.approvals())[0].id);
  await deletion;
});
