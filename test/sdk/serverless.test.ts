import { connect as connectOld } from '@tursodatabase/serverless';
import { AgentFS as TheirAgentFS } from 'agentfs-sdk';
import { createServerlessAdapter as theirAdapter } from 'agentfs-sdk/serverless';
import { connect as connectNew } from 'turso-serverless-1';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { AgentFS, Workspace } from '../../src/index.js';
import { createServerlessAdapter } from '../../src/sdk/serverless/index.js';
import { startHranaServer, TOKEN } from '../support/hrana-server.js';
import { bundleWorker, startWorker } from '../support/workerd.js';

const pattern = (size, text = 'abcdefghijk') => Buffer.alloc(size, text);
const isCommit = (body) => /[";]COMMIT"/.test(JSON.stringify(body));

async function verdictOn({ path, database }) {
  const workspace = await Workspace.open({ path });
  const { ok } = await workspace.verifyLog();
  await workspace.close();
  return [database.pragma('integrity_check', { simple: true }), ok];
}

describe.each([
  ['1.4', connectNew, { open: 14, firstWrite: 13, stat: 1, read: 2, overwrite: 2, set: 3 }],
  ['0.2', connectOld, { open: 19, firstWrite: 15, stat: 2, read: 3, overwrite: 3, set: 4 }],
])("with Turso's client %s", (_release, connect, roundTrips) => {
  async function open({ url }, authToken = TOKEN) {
    const agent = await AgentFS.openWith(createServerlessAdapter(connect({ url, authToken })));
    onTestFinished(() => agent.close());
    return agent;
  }

  test('files, keys and tool calls reach the database whole', async () => {
    const server = await startHranaServer();
    const { fs, kv, tools } = await open(server);
    const odd = "it's ? \0 \u{1F600}";
    await fs.writeFile("/a/é'?.txt", 'text');
    await fs.writeFile('/big', pattern(9e6));
    await fs.symlink("/a/é'?.txt", '/link');
    await kv.set(odd, odd);
    await kv.set('', 0);
    await tools.success(await tools.start('t', { odd }), 1);
    await expect(fs.writeFile('/\udce9', '')).rejects.toMatchObject({ code: 'EINVAL' });
    const other = await open(server);
    expect(await other.fs.readFile('/link', 'utf8')).toBe('text');
    expect((await other.fs.readFile('/big')).equals(pattern(9e6))).toBe(true);
    expect(await other.kv.list()).toEqual([
      { key: '', value: 0 },
      { key: odd, value: odd },
    ]);
    expect(await other.tools.get(1)).toMatchObject({ parameters: { odd }, status: 'success' });
    expect(await verdictOn(server)).toEqual(['ok', true]);
  });

  test('a call takes few round trips, and leaves no stream open', async () => {
    const server = await startHranaServer();
    await (await open(server)).fs.writeFile('/a/b/f', 'first');
    const count = async (work) => {
      const before = server.requests;
      await work();
      return server.requests - before;
    };
    let agent: AgentFS;
    const opening = await count(async () => {
      agent = await open(server);
    });
    const firstWrite = await count(() => agent.fs.writeFile('/a/b/f', pattern(100_000)));
    expect({
      open: opening,
      firstWrite,
      stat: await count(() => agent.fs.stat('/a/b/f')),
      read: await count(() => agent.fs.readFile('/a/b/f')),
      overwrite: await count(() => agent.fs.writeFile('/a/b/f', pattern(200_000))),
      set: await count(() => agent.kv.set('k', 1)),
    }).toEqual(roundTrips);
    await vi.waitFor(() => expect(server.streams.size).toBe(0), 10_000);
  });

  test('a call on hundreds of files or chunks takes few round trips too', async () => {
    const server = await startHranaServer();
    await (await open(server)).transaction(async ({ fs }) => {
      for (let i = 0; i < 300; i++) await fs.writeFile(`/dir/f${i}`, pattern(i % 2 ? 10 : 20_000));
      await fs.writeFile('/large', pattern(1e6));
    });
    const calls = {
      readdirPlus: async (fs) => expect(await fs.readdirPlus('/dir')).toHaveLength(300),
      pwrite: async (fs) => (await fs.open('/large')).pwrite(5, pattern(900_000, 'x')),
      copyFile: (fs) => fs.copyFile('/large', '/copy'),
      rm: (fs) => fs.rm('/dir', { recursive: true }),
    };
    const counts = {};
    for (const [name, call] of Object.entries(calls)) {
      const { fs } = await open(server);
      const before = server.requests;
      await call(fs);
      counts[name] = server.requests - before;
    }
    expect(Object.entries(counts).filter(([, count]) => count > 25)).toEqual([]);
    const { fs } = await open(server);
    const written = pattern(1e6).fill('x', 5, 900_005);
    expect([await fs.readdir('/'), (await fs.readFile('/copy')).equals(written)]).toEqual([['copy', 'large'], true]);
    expect(await fs.statfs()).toEqual({ inodes: 3, bytesUsed: 2e6 });
  });

  test('clients that share a database lose no update', async () => {
    const server = await startHranaServer();
    const clients = await Promise.all([open(server), open(server), open(server)]);
    const work = (agent, name) =>
      agent.transaction(async ({ fs, kv }) => {
        await kv.set('count', ((await kv.get('count')) ?? 0) + 1);
        await fs.writeFile(`/dir/${name}`, name);
      });
    const names = Array.from({ length: 18 }, (_, i) => `f${i}`);
    await Promise.all(names.map((name, i) => work(clients[i % 3], name)));
    for (const { fs, kv } of clients) {
      expect(await kv.get('count')).toBe(18);
      expect(await Promise.all(names.map((name) => fs.readFile(`/dir/${name}`, 'utf8')))).toEqual(names);
    }
    expect(await verdictOn(server)).toEqual(['ok', true]);
  });

  test("a client that opens leaves another's half-written stream alone, unless it is a day old", async () => {
    const server = await startHranaServer();
    const { fs } = await open(server);
    async function* interrupted(laterMs) {
      yield pattern(4.5e6);
      const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + laterMs);
      await open(server).finally(() => clock.mockRestore());
      yield 'end';
    }
    await fs.writeFile('/f', interrupted(0));
    await expect(fs.writeFile('/f', interrupted(25 * 3600_000))).rejects.toMatchObject({ code: 'ESTALE' });
    expect((await fs.readFile('/f')).equals(Buffer.concat([pattern(4.5e6), Buffer.from('end')]))).toBe(true);
  });

  test.each(['before', 'after', 'expire', 'end'])(
    'whichever request meets the fault "%s", a call says truly whether it took effect',
    async (fault) => {
      const server = await startHranaServer();
      const [agent, witness] = [await open(server), await open(server)];
      const write = (n) =>
        agent.transaction(async ({ fs, kv }) => {
          await kv.set('n', n);
          await kv.list();
          await fs.writeFile('/f', pattern(20_000, `${n},`));
        });
      await write(0);
      const outcomes = new Set();
      for (let nth = 1, stored = 0, wasMet = true; wasMet; nth++) {
        const at = server.requests + nth;
        server.fault = (body) => (server.requests === at && body.requests?.[0].type !== 'close' ? fault : undefined);
        const outcome = await write(nth).then(
          () => 'ok',
          (error) => error.code,
        );
        wasMet = server.requests >= at;
        server.fault = () => undefined;
        outcomes.add(outcome);
        if (outcome === 'ok') stored = nth;
        for (const { fs, kv } of [agent, witness])
          expect([await kv.get('n'), (await fs.readFile('/f')).equals(pattern(20_000, `${stored},`))]).toEqual([
            stored,
            true,
          ]);
      }
      expect([...outcomes].sort()).toEqual(['connection-lost', 'ok']);
      expect(await verdictOn(server)).toEqual(['ok', true]);
    },
  );

  test('a commit that gets no answer is looked up, and is called unknown while the database stays away', async () => {
    const server = await startHranaServer();
    const { fs } = await open(server);
    server.fault = (body) => (isCommit(body) ? 'after' : undefined);
    await fs.appendFile('/f', 'a');
    server.fault = (body) => {
      if (!isCommit(body)) return undefined;
      server.fault = () => 'before';
      return 'after';
    };
    await expect(fs.appendFile('/f', 'b')).rejects.toMatchObject({ code: 'outcome-unknown' });
    await expect(fs.stat('/f')).rejects.toMatchObject({ code: 'connection-lost' });
    server.fault = () => undefined;
    expect(await fs.readFile('/f', 'utf8')).toBe('ab');
  });

  test('a wrong token and a full database are named, and change nothing', async () => {
    const server = await startHranaServer();
    const refusal = await open(server, 'wrong-token').catch((error) => error);
    expect(refusal).toMatchObject({ code: 'unauthorized', message: expect.not.stringContaining('wrong-token') });
    expect(server.database.prepare('SELECT * FROM sqlite_master').all()).toEqual([]);
    server.maxPages = 200;
    const { fs } = await open(server);
    await fs.writeFile('/f', 'old');
    await expect(fs.writeFile('/f', pattern(1e6))).rejects.toMatchObject({ code: 'ENOSPC' });
    expect(await fs.readFile('/f', 'utf8')).toBe('old');
  });

  test("the program's own statements work, and are no part of a transaction", async () => {
    const agent = await open(await startHranaServer());
    const database = agent.getDatabase();
    await database.exec('CREATE TABLE mine (id INTEGER PRIMARY KEY, text)');
    expect(await database.prepare('INSERT INTO mine (text) VALUES (?)').run('a')).toEqual({
      changes: 1,
      lastInsertRowid: 1,
    });
    expect(await database.prepare('SELECT * FROM mine WHERE text = :text').get({ text: 'a' })).toEqual({
      id: 1,
      text: 'a',
    });
    await agent.transaction(async ({ kv }) => {
      await kv.set('k', 1);
      await kv.list();
      expect(await database.prepare('SELECT key FROM kv_store').all()).toEqual([]);
    });
    await agent.fs.writeFile('/old', '');
    await database.prepare('UPDATE fs_dentry SET name = ?').run('new');
    expect([await agent.fs.exists('/old'), await agent.fs.exists('/new')]).toEqual([false, true]);
  });

  test('a database that AgentFS filled opens whole', async () => {
    const server = await startHranaServer();
    const theirs = await TheirAgentFS.openWith(theirAdapter(connectNew({ url: server.url, authToken: TOKEN })));
    await theirs.fs.writeFile('/a/f', pattern(10_000));
    await theirs.kv.set('k', [1]);
    await theirs.close();
    const { fs, kv } = await open(server);
    expect([(await fs.readFile('/a/f')).equals(pattern(10_000)), await kv.get('k')]).toEqual([true, [1]]);
  });
});

test('anything but a connection is refused', () => {
  expect(() => createServerlessAdapter('libsql://db')).toThrow('connect() of @tursodatabase/serverless');
});

test.each([[['workerd', 'worker', 'browser']], [['edge-light', 'browser']]])(
  'an edge function that is bundled for %j runs with no native module',
  async (conditions) => {
    const server = await startHranaServer();
    const worker = startWorker(await bundleWorker('serverless-worker.ts', conditions), {
      bindings: { url: server.url, authToken: TOKEN },
    });
    onTestFinished(() => worker.dispose());
    const visit = async (body) => (await worker.dispatchFetch('http://localhost/', { method: 'POST', body })).text();
    expect([await visit('a'), await visit('b')]).toEqual(['a', 'ab']);
  },
);
