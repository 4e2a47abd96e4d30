import { copyFileSync, existsSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '@tursodatabase/sync';
import { AgentFS } from 'agentfs-sdk';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { Sync } from '../../src/workspace/sync/sync.js';
import { fails, succeeds } from '../support/expectations.js';
import { connectNfs } from '../support/nfs-client.js';
import { makeProject } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';
import { cloneOf, initFrom, noise, refusal, startRemote, withWorkspaces } from '../support/turso.js';

const EVENTS = 'SELECT seq, op, path, hash FROM sluice_audit';

const readAsAgent = (clone) => clone.use((workspace) => workspace.agent('reader').fs.readFile('/shared'));

async function twoClones() {
  const remote = await startRemote();
  const a = await cloneOf(remote);
  await a.put('/shared', 'shared');
  await a.push();
  return { remote, a, b: await cloneOf(remote) };
}

/** AgentFS's SDK on a replica of its own. */
async function asAgentFS(remote, work) {
  const database = await connect({ path: join(temporaryDirectory(), 'agent.db'), url: remote.url });
  const later =
    (sql, method) =>
    async (...values) =>
      (await database.prepare(sql))[method](...values);
  const prepare = (sql) => ({ run: later(sql, 'run'), get: later(sql, 'get'), all: later(sql, 'all') });
  try {
    await work(await AgentFS.openWith({ exec: (sql) => database.exec(sql), prepare }), () => database.push());
  } finally {
    await database.close();
  }
}

test('a workspace pushed from one directory is pulled whole into another', async () => {
  const remote = await startRemote();
  const policy = JSON.stringify({
    rules: [{ prefix: '/workspace', ops: ['read', 'write', 'create', 'delete', 'list'] }],
    quotas: [{ prefix: '/workspace', bytes: 90_000_000 }],
  });
  const a = await initFrom(remote, ['--policy', 'policy.json'], { 'policy.json': policy });
  await a.put('/big', noise(2.5 * 2 ** 20));
  await succeeds(
    a.sh(String.raw`sluice exec ws bash -ec 'mkdir -m 750 d; echo old > d/f; chmod 604 d/f; ln d/f hard; ln -s $(printf "to\377") link
      echo odd > $(printf "caf\351"); echo even > $(printf "caf\350"); : > empty; truncate -s 9M holes; setfattr -n user.k -v v d/f'`),
  );
  await a.use((workspace) => workspace.snapshot('first'));
  await succeeds(
    a.sh(
      String.raw`sluice exec ws bash -ec 'echo new > d/f; touch -d @1000000000.123456789 d/f; rm $(printf "caf\350")'`,
    ),
  );
  await a.use(async ({ kv, tools }) => {
    await kv.set('key', { nested: ['é', '\0'] });
    await tools.record('search', 1, 2, { q: 'x' }, 'found');
  });
  expect(await succeeds(a.sync('push'))).toMatch(/^Pushed \d+ rows/);

  const b = await initFrom(remote);
  for (const table of [
    'fs_inode',
    'fs_data',
    'kv_store',
    'tool_calls',
    'sluice_snapshot',
    'sluice_usage',
    'sluice_audit',
  ]) {
    const query = `SELECT ${table === 'fs_data' ? 'ino, chunk_index, length(data)' : '*'} FROM ${table} ORDER BY 1, 2`;
    expect((await a.rows(query)).length, table).toBeGreaterThan(0);
    expect(await b.rows(query), table).toEqual(await a.rows(query));
  }
  const look = `sluice exec ws bash -ec 'find . -printf "%p %y %m %n %s %T@ %l\\n" | sort; sha256sum big holes caf*; getfattr -d hard'`;
  const [here, there] = [await a.sh(look), await b.sh(look)];
  expect(here.stdout).toContain('./hard f 604 2 4 1000000000.1234567890');
  expect(await b.use((workspace) => workspace.status())).toMatchObject({ quotas: [{ bytes: 90_000_000 }] });
  expect(there.stdoutBytes.toString('latin1')).toBe(here.stdoutBytes.toString('latin1'));
  expect(await b.problems()).toEqual([]);
  await b.use((workspace) => workspace.restore('first'));
  expect(await Promise.all(['/hard', '/caf\udce8', '/caf\udce9'].map((path) => b.get(path)))).toEqual([
    'old\n',
    'even\n',
    'odd\n',
  ]);

  await b.push();
  await a.pull();
  expect(await a.get('/hard')).toBe('old\n');
});

test('a push sends only what changed, deletions included', async () => {
  const { remote, a, b } = await twoClones();
  await a.use(async ({ fs }) => {
    for (let i = 0; i < 60; i++) await fs.writeFile(`/many/${i}`, noise(8192, i));
  });
  await a.push();
  await b.pull();
  await a.use(async ({ fs }) => {
    await fs.writeFile('/many/7', 'changed');
    await fs.unlink('/many/8');
  });
  expect(await a.syncing((sync) => sync.stats())).toMatchObject({
    remote: remote.url,
    hasUnpushedChanges: true,
  });
  remote.sentBytes = 0;
  await a.push();
  expect(remote.sentBytes).toBeLessThan(40_000);
  expect(JSON.parse(await succeeds(a.sync('stats', '--json')))).toMatchObject({
    hasUnpushedChanges: false,
    unpushedEvents: 0,
    sentBytes: remote.sentBytes,
  });
  expect(await a.syncing((sync) => sync.push())).toMatchObject({ standing: 'level', rows: 0 });
  expect(await b.sync('push')).toMatchObject({
    stdout: 'Nothing to push\n',
    stderr: expect.stringContaining('sluice sync ws pull'),
  });
  await succeeds(b.sync('checkpoint'));
  await b.pull();
  expect(await b.get('/many/7')).toBe('changed');
  expect(await b.use(({ fs }) => fs.readdir('/many'))).toHaveLength(59);
});

test('two diverged copies are refused, and the fork that is offered loses nothing', async () => {
  const { remote, a, b } = await twoClones();
  await a.put('/of-a', 'a');
  await b.put('/of-b', 'b');
  await a.push();
  const [before, eventsOfB] = [await remote.sql('SELECT * FROM fs_dentry'), await b.rows(EVENTS)];
  const said = await fails(b.sync('push'));
  expect(await fails(b.sync('pull'))).toBe(said);
  expect(await remote.sql('SELECT * FROM fs_dentry')).toEqual(before);
  expect(await b.names()).toEqual(['of-b', 'shared']);

  await succeeds(b.sh(/sluice sync .*/.exec(said)[0]));
  expect([await b.names(), await b.get('/of-a')]).toEqual([['of-a', 'shared'], 'a']);
  expect([await b.names('ws-mine'), await b.get('/of-b', 'ws-mine')]).toEqual([['of-b', 'shared'], 'b']);
  expect((await b.rows(EVENTS, 'ws-mine')).slice(0, eventsOfB.length)).toEqual(eventsOfB);
  expect(JSON.stringify(await b.rows(EVENTS))).not.toContain('/of-b');
  expect([await b.problems(), await b.problems('ws-mine')]).toEqual([[], []]);

  expect(await refusal(b.withLocal((local) => Sync.open(local, undefined, {}), 'ws-mine'))).toContain('has no remote');
  const other = await startRemote();
  await succeeds(b.sluice(['sync', 'ws-mine', 'push', '--remote', other.url]));
  expect(await (await cloneOf(other)).get('/of-b')).toBe('b');
  await b.put('/later', 'b');
  await b.push();
  await a.pull();
  expect(await a.names()).toEqual(['later', 'of-a', 'shared']);
});

test('an NFS handle of a file that went to the fork does not come to name a pulled one', async () => {
  const { a, b } = await twoClones();
  const overNfs = (work) =>
    b.use(async (workspace) => {
      const server = await workspace.serveNfs();
      return work(await connectNfs(server.port)).finally(() => server.close());
    });
  const { handle, attr } = await overNfs(async (nfs) => nfs.create(await nfs.mount(), 'of-b'));
  await a.put('/of-a', 'a');
  await a.push();
  await b.syncing((sync) => sync.pull({ fork: async () => {} }));
  expect(await b.rows("SELECT ino FROM fs_dentry WHERE name = 'of-a'")).toEqual([[attr.ino]]);
  await expect(overNfs((nfs) => nfs.write(handle, 'b'))).rejects.toThrow('ESTALE');
});

test('reading is no conflict, and its events reach both sides in one chain', async () => {
  const { a, b } = await twoClones();
  await readAsAgent(b);
  await a.put('/one', '1');
  await a.push();
  await b.pull();
  await b.push();
  await a.put('/two', '2');
  const counts = [
    (await a.rows(EVENTS)).length,
    (await b.rows("SELECT 1 FROM sluice_audit WHERE agent = 'reader'")).length,
  ];
  await a.push();
  await b.pull();
  expect(counts[1]).toBeGreaterThan(0);
  expect(await a.rows(EVENTS)).toHaveLength(counts[0] + counts[1]);
  expect(await b.rows(EVENTS)).toEqual(await a.rows(EVENTS));
  expect(await b.problems()).toEqual([]);
});

test('a log that retention has shortened still verifies on both sides', async () => {
  const { a, b } = await twoClones();
  await readAsAgent(b);
  await (await Workspace.open({ path: a.path, policy: { retention: '1ms' } })).close();
  await a.put('/one', '');
  await a.use((workspace) => workspace.compact());
  await a.push();
  expect((await a.rows('SELECT min(seq) FROM sluice_audit')).flat()[0]).toBeGreaterThan(2);
  expect((await b.sync('pull')).stderr).toMatch(/^sluice: The policy of ws has changed.*\n$/);
  expect(await b.rows("SELECT 1 FROM sluice_audit WHERE agent = 'reader'")).not.toEqual([]);
  await b.push();
  await a.pull();
  expect([await a.problems(), await b.problems()]).toEqual([[], []]);
  expect(await b.rows(EVENTS)).toEqual(await a.rows(EVENTS));
});

test('AgentFS reads the remote, and what it writes there counts as a change', async () => {
  const { remote, a, b } = await twoClones();
  await a.use((workspace) => workspace.snapshot('old'));
  await a.push();
  await a.pull();
  await asAgentFS(remote, async ({ fs }, push) => {
    expect(await fs.readFile('/shared', 'utf8')).toBe('shared');
    await fs.writeFile('/theirs', 'theirs');
    await push();
  });
  await b.put('/of-b', 'b');
  expect(await b.syncing((sync) => sync.push())).toMatchObject({ standing: 'diverged' });
  await a.pull();
  expect(await a.get('/theirs')).toBe('theirs');
  await expect(a.use((workspace) => workspace.restore('old'))).rejects.toThrow("can't be used");
  expect(await a.rows("SELECT detail FROM sluice_audit WHERE op = 'pull'")).toEqual([
    [expect.stringContaining(remote.url)],
  ]);

  await remote.sql("INSERT INTO kv_store (key, value) VALUES ('by', '\"hand\"')");
  await a.pull();
  expect(await a.use(({ kv }) => kv.get('by'))).toBe('hand');
});

test('a remote that AgentFS made is pulled, and pushed to', async () => {
  const remote = await startRemote();
  const content = noise(20_000).toString('hex');
  await asAgentFS(remote, async ({ fs }, push) => {
    await fs.writeFile('/theirs', content);
    await fs.writeFile('/empty', '');
    await fs.writeFile('/removed/file', '');
    await fs.rm('/removed', { recursive: true });
    await push();
  });
  const a = await cloneOf(remote);
  expect(await a.get('/theirs')).toBe(content);
  await a.put('/ours', content);
  await a.push();
  await asAgentFS(remote, async ({ fs }) => expect(await fs.readFile('/ours', 'utf8')).toBe(content));
});

test('a view of a project takes its directory from the user, never from the remote', async () => {
  const remote = await startRemote();
  const files = { kept: 'kept\n', edited: 'old\n', gone: 'gone\n' };
  const a = await initFrom(remote, ['--base', '.'], files);
  await a.put('/edited', 'new\n');
  await a.use(({ fs }) => fs.unlink('/gone'));
  await a.push();
  const bare = makeProject();
  expect(await fails(bare.sluice(['init', 'ws', '--sync-remote-url', remote.url]))).toContain('--base DIR');
  expect(existsSync(join(bare.dir, '.agentfs'))).toBe(false);

  const b = await initFrom(remote, ['--base', '.'], files);
  await remote.sql(`UPDATE fs_overlay_config SET value = '${bare.dir}'`);
  await remote.sql(`INSERT INTO sluice_meta VALUES ('direct-run', '{"directory":"${bare.dir}"}')`);
  await remote.sql("INSERT INTO kv_store (key, value) VALUES ('k', '1')");
  expect(await succeeds(b.sync('pull'))).toContain('Pulled 1 row');
  await b.use((workspace) => workspace.apply());
  expect([b.read('edited'), existsSync(join(b.dir, 'gone')), a.read('edited')]).toEqual(['new\n', false, 'old\n']);
  expect(readdirSync(bare.dir)).toEqual([]);
});

test('a frozen project travels with its workspace', async () => {
  const remote = await startRemote();
  const a = await initFrom(remote, ['--base', '.', '--freeze'], { 'src/file': 'frozen' });
  await a.push();
  expect(await (await initFrom(remote, ['--base', '.'])).get('/src/file')).toBe('frozen');
});

test('a copy of the file has no remote until it is given one, and rm removes the private replica', async () => {
  const { remote, a } = await twoClones();
  const copy = withWorkspaces(makeProject());
  mkdirSync(join(copy.dir, '.agentfs'));
  copyFileSync(a.path, copy.path);
  expect(await refusal(copy.pull())).toContain('forked, copied or moved');
  await a.put('/later', 'later');
  await a.push();
  await succeeds(copy.sync('pull', '--remote', remote.url));
  expect(await copy.get('/later')).toBe('later');

  expect(statSync(`${a.path}-sync`).mode & 0o777).toBe(0o700);
  await succeeds(a.sluice(['rm', 'ws', '--force']));
  expect(readdirSync(join(a.dir, '.agentfs'))).toEqual([]);
});

test('a mounted workspace can be pushed but not pulled, and one that is merely open sees a pull', async () => {
  const { a, b } = await twoClones();
  const holdsDeleted = 'exec 3> mnt/deleted; rm mnt/deleted';
  await succeeds(a.sh(`mkdir mnt; sluice mount ws mnt; ${holdsDeleted}; echo live > mnt/live; sluice sync ws push`));
  expect(await fails(a.sync('pull'))).toContain('in use');
  await succeeds(a.sh('sluice unmount mnt'));
  await b.use(async ({ fs }) => {
    expect(await fs.readdir('/')).toEqual(['shared']);
    await succeeds(b.sync('pull'));
    await fs.writeFile('/next', 'next');
    expect(await fs.readFile('/live', 'utf8')).toBe('live\n');
  });
  expect((await b.problems()).map(({ what }) => what)).toEqual(['was deleted, but is still stored']);
});
