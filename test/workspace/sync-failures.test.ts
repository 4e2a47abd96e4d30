import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';
import { cloneOf, namesOn, noise, pushedOnce, refusal, withWorkspaces } from '../support/turso.js';

/** More than one batch. */
const LARGE = noise(2 ** 20 + 2 ** 17).toString('hex');

const tablesOn = (remote) =>
  Promise.all(
    ['fs_inode', 'fs_dentry', 'fs_data', 'sluice_audit', 'sluice_meta', 'sluice_push'].map((table) =>
      remote.sql(`SELECT * FROM ${table}`),
    ),
  );
/** Fails the request with this number, and tells whether there was one. */
function failRequest(remote, number, how) {
  let seen = 0;
  remote.intercept = () => (seen++ === number ? how : undefined);
  return () => seen > number;
}

test.each(['before', 'after'])(
  'a push that loses its connection %s the server acts on any request is all or nothing',
  async (how) => {
    const { remote, a } = await pushedOnce();
    await a.put('/large', LARGE);
    await a.pull();
    const before = await tablesOn(remote);
    let number = 0;
    for (let hasCommitted = false; !hasCommitted; number++) {
      const hasFailed = failRequest(remote, number, how);
      const pushing = a.push();
      await pushing.catch(() => {});
      if (!hasFailed()) await pushing;
      else expect(await refusal(pushing)).toMatch(/The connection to .* failed.*\n {2}Both sides are whole/);
      hasCommitted = (await namesOn(remote)).includes('large');
      if (!hasCommitted) expect(await tablesOn(remote)).toEqual(before);
    }
    expect(number).toBeGreaterThan(5);
    remote.intercept = undefined;
    await a.push();
    expect(await (await cloneOf(remote)).get('/large')).toBe(LARGE);
    expect(await remote.sql('SELECT * FROM sluice_stage')).toEqual([]);
  },
);

test('a push whose answer was lost is no conflict, though both sides have moved on since', async () => {
  const { remote, a } = await pushedOnce();
  const pushUnanswered = async (path) => {
    await a.put(path, path);
    remote.intercept = ({ isCommit }) => isCommit && 'after';
    await refusal(a.push());
    remote.intercept = undefined;
  };
  await pushUnanswered('/one');
  await pushUnanswered('/two');
  const b = await cloneOf(remote);
  await b.put('/three', '3');
  await b.push();
  await a.pull();
  expect(await a.names()).toEqual(['one', 'shared', 'three', 'two']);
  expect(await a.rows('SELECT * FROM sluice_audit')).toEqual(await b.rows('SELECT * FROM sluice_audit'));
});

test('a pull or an init that is cut off changes nothing, and works the next time', async () => {
  const { remote, a } = await pushedOnce();
  const b = await cloneOf(remote);
  await a.put('/large', LARGE);
  await a.push();
  const fresh = makeProject();
  for (const number of [0, 1]) {
    failRequest(remote, number, 'midway');
    expect(await refusal(b.pull())).toContain('The connection to');
    expect(await b.names()).toEqual(['shared']);
  }
  const killed = b.start(['sync', 'ws', 'pull']);
  remote.intercept = ({ body }) => !body.includes('SELECT') && killed.child.kill('SIGKILL') && 'before';
  expect((await killed.finished).signal).toBe('SIGKILL');
  failRequest(remote, 3, 'midway');
  expect(await fails(fresh.sluice(['init', 'ws', '--sync-remote-url', remote.url]))).toContain('The connection to');
  remote.intercept = undefined;
  await b.pull();
  expect(await b.get('/large')).toBe(LARGE);
  await succeeds(fresh.sluice(['init', 'ws', '--sync-remote-url', remote.url]));
  expect(await withWorkspaces(fresh).get('/shared')).toBe('shared');
});

test('a second sync is refused while one runs, and kill -9 in its commit leaves nothing in the way', async () => {
  const { remote, a } = await pushedOnce();
  await a.put('/large', LARGE);
  const first = a.start(['sync', 'ws', 'push']);
  let second = '';
  remote.intercept = async ({ isCommit }) => {
    if (!isCommit) return undefined;
    second = await refusal(a.pull());
    first.child.kill('SIGKILL');
    return 'before';
  };
  expect((await first.finished).signal).toBe('SIGKILL');
  expect(second).toContain('Another sync of ws is under way');
  expect(await namesOn(remote)).toEqual(['shared']);
  remote.intercept = undefined;
  await a.push();
  expect(await (await cloneOf(remote)).get('/large')).toBe(LARGE);
});

test('of two racing pushes exactly one wins, and the other changes nothing', async () => {
  const { remote, a } = await pushedOnce();
  const b = await cloneOf(remote);
  await a.put('/of-a', 'a');
  await b.put('/of-b', 'b');
  const waiting = [];
  remote.intercept = ({ isCommit }) =>
    isCommit &&
    new Promise((release) => {
      if (waiting.push(release) === 2) for (const each of waiting) each();
    });
  const results = await Promise.allSettled([a.push(), b.push()]);
  expect(results.flatMap(({ reason }) => reason?.message ?? [])).toEqual([expect.stringContaining('came first')]);
  const [winner, loser] = results[0].status === 'fulfilled' ? [a, b] : [b, a];
  expect(await namesOn(remote)).toEqual(await winner.names());
  expect(await remote.sql('SELECT count(*) FROM sluice_push UNION ALL SELECT count(*) FROM sluice_stage')).toEqual([
    ['2'],
    ['0'],
  ]);
  expect(await loser.syncing((sync) => sync.push())).toMatchObject({ standing: 'diverged' });
});

test('a push is refused if its staged rows are taken, or another program pushes, before it commits', async () => {
  const { remote, a } = await pushedOnce();
  await a.put('/large', LARGE);
  for (const sql of ['DELETE FROM sluice_stage', "INSERT INTO turso_sync_last_change_id VALUES ('other', 0, 1)"]) {
    remote.intercept = async ({ isCommit }) => void (isCommit && (await remote.sql(sql)));
    expect(await refusal(a.push())).toContain('came first');
    expect(await namesOn(remote)).toEqual(['shared']);
  }
});

test('a statement that fails on the server takes the whole push back', async () => {
  const { remote, a } = await pushedOnce();
  await a.put('/more', 'more');
  const before = await tablesOn(remote);
  remote.intercept = (request) => {
    if (request.isCommit) request.body = request.body.toString().replace('INSERT INTO fs_data', 'INSERT INTO no_room');
  };
  expect(await refusal(a.push())).toMatch(/refused: .*no_room/);
  expect(await tablesOn(remote)).toEqual(before);
  remote.intercept = undefined;
  await a.push();
  expect(await namesOn(remote)).toEqual(['more', 'shared']);
});

test('a full disk stops a pull at any stage with the workspace whole', async () => {
  const { remote, a } = await pushedOnce();
  // The sizes of the disk below go with this one.
  const content = noise(3 * 2 ** 19).toString('hex');
  await a.put('/large', content);
  await a.push();
  const b = makeProject();
  const script = `mkdir disk; mount -t tmpfs -o size=20m tmpfs disk; cd disk
    sluice init ws --sync-remote-url ${remote.url}; touch ../ready; until [ -e ../pushed ]; do sleep 0.05; done
    for size in 8 11 14 17 20; do
      mount -o remount,size=$(df --output=used -k . | tail -1 | awk -v s=$size '{ print ($1 > s * 1024 ? $1 : s * 1024) }')k .
      sluice sync ws pull && exit 3
    done
    mount -o remount,size=80m .; sluice fs ws ls / > ../before; sluice sync ws pull; sluice fs ws cat /other > ../other`;
  b.write('script', script);
  const running = b.sh('unshare -rm bash -e script');
  await expect.poll(() => existsSync(join(b.dir, 'ready')), { timeout: 30_000 }).toBe(true);
  await a.put('/other', content + content);
  await a.push();
  b.write('pushed', '');
  const { status, stderr } = await running;
  expect(status, stderr).toBe(0);
  expect(stderr.match(/Free some space|its disk has room/g), stderr).toHaveLength(5);
  expect(b.read('before')).not.toContain('other');
  expect(b.read('other')).toBe(content + content);
});

test('a slow transfer shows its progress on a terminal', async () => {
  const { remote, a } = await pushedOnce();
  await a.put('/more', 'more');
  remote.intercept = () => sleep(120);
  expect(await succeeds(onTerminal(a, 'sluice sync ws push'))).toMatch(/Syncing \d.*\[KPushed/s);
});
