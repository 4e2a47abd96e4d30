import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { HistoryCopy } from '../../../src/server/ui/remote/history-copy.js';
import { succeeds } from '../../support/expectations.js';
import { testGateway } from '../../support/gateway.js';
import { startPostgres } from '../../support/postgres.js';
import { openPage, press, sees, serve, show, tick } from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

const RULE = { prefix: '/workspace/scratch', ops: ['read', 'write', 'create', 'list'], ask: ['delete'] };

test("the page reviews a gateway's workspace on PostgreSQL, and never gets the gateway's token", async (context) => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const gateway = await testGateway({ store: postgres.url });
  const owner = await gateway.workspace('job', { policy: { extends: 'defaults', rules: [RULE] } });
  const [remote, agent] = [connect(owner.url, owner), connect(owner.url, await owner.agent('coder'))];
  const project = makeProject({ token: owner.token });
  await remote.fs.writeFile('/input/brief', 'the brief\n');
  await agent.fs.writeFile('/output/report', 'first draft\n');
  const script = 'cat input/brief; echo second draft > output/report';
  await succeeds(project.sluice(['run', '--session', owner.url, '--token-file', 'token', '--', 'sh', '-c', script]));
  const call = await agent.tools.start('search', { query: 'needle' });

  const { href, origin } = await serve(project, owner.url, '--token-file', 'token');
  const page = await openPage(context, href);
  const seen = [];
  page.on('response', async (response) => seen.push(response.url() + (await response.text().catch(() => ''))));
  await show(page, '/output/report');
  await sees(page, 'second draft');
  await remote.fs.writeFile('/output/report', 'third draft\n');
  await sees(page, 'third draft');

  await press(page, 'Timeline');
  await page.locator('.moment', { hasText: 'needle' }).waitFor();
  await agent.tools.error(call, 'no hay');
  await page.locator('.moment', { hasText: 'no hay' }).waitFor();
  await page.getByLabel('Path', { exact: true }).fill('brief');
  await press(page, 'Reads');
  await page.locator('.moment', { hasText: /brief.*Run / }).waitFor();

  await press(page, 'Prompts');
  await page.locator('.patch-line.minus', { hasText: 'first draft' }).waitFor();
  await press(page, 'Usage');
  await page.locator('.quota', { hasText: 'Events in the log' }).waitFor();

  for (const name of ['a', 'b']) await agent.fs.writeFile(`/scratch/old/${name}`, '');
  const removed = agent.fs.unlink('/scratch/old/a').then(() => agent.fs.unlink('/scratch/old/b'));
  await page.getByLabel('Answer for').selectOption({ label: 'All below /scratch/old' });
  await press(page, 'Approve all');
  await removed;

  await press(page, 'Snapshots');
  await press(page, 'Take snapshot');
  await page.getByRole('button', { name: 'Restore snapshot 2' }).waitFor();
  await press(page, 'Changes');
  await tick(page, '/output');
  await press(page, 'Discard…');
  await sees(page, 'job holds 1 file of output, never extracted.');
  await agent.fs.writeFile('/output/late', 'unseen');
  await press(page, 'Discard');
  await sees(page, 'New or changed since the last list');
  await press(page, 'Discard');
  await sees(page, 'Discarded 3 changes.');
  expect(await remote.fs.readdir('/output')).toEqual([]);

  await press(page, 'Snapshots');
  await press(page, 'Restore snapshot 2');
  await sees(page, '1 file would change');
  await press(page, 'Restore');
  await sees(page, 'Restored snapshot 2.');
  expect(await remote.fs.readFile('/output/report', 'utf8')).toBe('third draft\n');

  await remote.delete({ force: true });
  await sees(page, 'There is no such workspace.');
  expect(seen.length).toBeGreaterThan(20);
  expect(seen.filter((text) => !text.startsWith(origin) || text.includes(owner.token))).toEqual([]);
}, 120_000);

test("the page's copy of the log follows every call's end, an erasure, and a new workspace of the same id", async () => {
  const gateway = await testGateway();
  const owner = await gateway.workspace('job', { scope: 'task' });
  const remote = connect(owner.url, owner);
  const copy = new HistoryCopy(remote.review);
  const rows = async (sql) => (await copy.query(sql, [], true)).rows;
  const record = await gateway.gateway.registry.find('acme', 'job');
  const inside = (work) => gateway.gateway.cache.using(record, ({ workspace }) => workspace.transaction(work));

  await inside(async ({ fs, tools }) => {
    for (let i = 0; i < 1100; i++) await tools.start('slow', 'secret');
    for (let i = 0; i < 2600; i++) await fs.writeFile('/output/odd\udcff', String(i));
  });
  const statuses = 'SELECT status, parameters, count(*) FROM tool_calls GROUP BY 1, 2';
  expect(await rows(statuses)).toEqual([['pending', '"secret"', 1100]]);
  const { events } = await remote.verifyLog();
  expect(events).toBeGreaterThan(5000);
  expect(await rows('SELECT count(*) FROM sluice_audit')).toEqual([[events]]);
  expect(await rows('SELECT hex(substr(CAST(path AS BLOB), -2)) FROM sluice_audit ORDER BY seq DESC LIMIT 1')).toEqual([
    ['64FF'],
  ]);

  await inside(async ({ tools }) => {
    for (const id of [1, 600, 1100]) await tools.success(id, 'done');
  });
  expect(await rows(`SELECT id FROM tool_calls WHERE status = 'success'`)).toEqual([[1], [600], [1100]]);
  await owner.post('/extract', { force: true, earlierFiles: 1 });
  expect(await rows(statuses)).toEqual([
    ['pending', null, 1097],
    ['success', null, 3],
  ]);

  await remote.delete({ force: true });
  await (await gateway.workspace('job')).put('/files/input/new', 'x');
  expect(await rows('SELECT DISTINCT path FROM sluice_audit WHERE path IS NOT NULL')).toEqual([['/input/new']]);
  expect(await rows(statuses)).toEqual([]);
});
