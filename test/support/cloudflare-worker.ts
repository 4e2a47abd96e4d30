// Runs in workerd. `/OBJECT/STEP` runs one step in the Durable Object of that name, and answers with its result.
import { DurableObject } from 'cloudflare:workers';
import { AgentFS as TheirAgentFS } from 'agentfs-sdk/cloudflare';
import { AgentFS, Workspace } from 'sluicefs/cloudflare';
import { runTests, testNames } from './portable-runner.js';
import { describeVfs } from './vfs-suite.js';

let suiteStorage: unknown;
describeVfs('a Durable Object', async () => {
  const workspace = await Workspace.open(suiteStorage);
  return { core: workspace.core, close: () => workspace.close() };
});

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code ?? error.message,
  );
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const pattern = (size) => Buffer.alloc(size, 'abcdefghijk');
const rows = (storage, sql) => [...storage.sql.exec(sql).raw()];

async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

const steps = {
  suiteNames: () => testNames(),

  suite({ storage }, name) {
    suiteStorage = storage;
    return runTests([name]);
  },

  call: ({ fs }, [method, ...args]) => fs[method](...args),

  async faces({ storage }) {
    const fs = AgentFS.create(storage);
    const atOnce = [
      fs.getChunkSize(),
      fs.agent('a').fs.getChunkSize(),
      rows(storage, 'SELECT count(*) FROM fs_dentry'),
    ];
    const watching = fs.watch('/')[Symbol.asyncIterator]();
    await AgentFS.create(storage).kv.set('k', { n: 1 });
    await fs.tools.wrap('write', () => fs.writeFile('/a.md', 'one\ntwo'));
    await fs.writeFile('/big', pattern(9e6));
    await fs.copyFile('/big', '/copy');
    const event = (await watching.next()).value.path;
    await watching.return();
    const events = await collect((await Workspace.open(storage)).events());
    return {
      atOnce,
      event,
      key: await fs.kv.get('k'),
      calls: (await fs.tools.getByName('write')).map(({ id, status }) => [id, status]),
      callOfEvent: events.find(({ path }) => path === '/a.md').call,
      isCopyWhole: (await fs.readFile('/copy')).equals(pattern(9e6)),
      globbed: await fs.glob('*.md'),
      grepped: (await fs.grep(/tw./, { glob: '*.md' })).length,
    };
  },

  async rules({ storage }) {
    const policy = {
      rules: [
        { prefix: '/workspace', ops: ['read', 'list', 'create', 'write'], ask: ['delete'] },
        { glob: '*.env', ops: [] },
      ],
      quotas: [{ bytes: '1KiB' }],
    };
    const fs = AgentFS.create(storage, { policy, onApproval: ({ path }) => path.endsWith('/old') });
    const agent = fs.agent('coder').fs;
    for (const path of ['/prod.env', '/old', '/kept']) await fs.writeFile(path, 'x');
    const codes = [
      await codeOf(agent.readFile('/kept')),
      await codeOf(agent.readFile('/prod.env')),
      await codeOf(agent.writeFile('/large', pattern(2000))),
      await codeOf(agent.unlink('/old')),
      await codeOf(agent.unlink('/kept')),
      await codeOf(AgentFS.create(storage).agent('later').fs.readFile('/prod.env')),
    ];
    const workspace = await Workspace.open(storage);
    const refused = (await collect(workspace.events())).filter(({ outcome }) => outcome !== 'ok');
    return { codes, refused: refused.map(({ outcome }) => outcome), log: await workspace.verifyLog() };
  },

  async channel({ storage }) {
    const { fs } = AgentFS.create(storage, { channel: true, ttl: '1h' }).agent('coder');
    return [await codeOf(fs.writeFile('/output/a', 'a')), await codeOf(fs.writeFile('/input/a', 'a'))];
  },

  async snapshots({ storage }) {
    const workspace = await Workspace.open(storage);
    await workspace.fs.writeFile('/f', pattern(50_000));
    await workspace.kv.set('k', 1);
    await workspace.snapshot('before');
    await workspace.fs.writeFile('/f', 'after');
    await workspace.kv.set('k', 2);
    await workspace.restore('before');
    return [(await workspace.fs.readFile('/f')).equals(pattern(50_000)), await workspace.kv.get('k')];
  },

  async adopt({ storage }, droppedColumns) {
    const theirs = TheirAgentFS.create(storage);
    await theirs.writeFile('/docs/é.txt', 'theirs');
    await theirs.writeFile('/big', pattern(100_000));
    await theirs.writeFile('/empty', '');
    await theirs.symlink('/docs/é.txt', '/link');
    for (const column of droppedColumns) storage.sql.exec(`ALTER TABLE fs_inode DROP COLUMN ${column}`);
    storage.sql.exec(`CREATE TABLE kv_store (mine, created_at); INSERT INTO kv_store VALUES ('a', 1);
      CREATE INDEX idx_kv_store_created_at ON kv_store(created_at);
      CREATE TABLE tool_calls (mine); INSERT INTO tool_calls VALUES ('b')`);
    const own = () => [
      rows(storage, "SELECT sql FROM sqlite_master WHERE tbl_name IN ('kv_store', 'tool_calls')"),
      rows(storage, 'SELECT * FROM kv_store, tool_calls'),
    ];
    const before = own();
    const fs = AgentFS.create(storage);
    const found = [
      await fs.readdir('/'),
      await fs.readFile('/link', 'utf8'),
      await fs.readFile('/empty', 'utf8'),
      (await fs.readFile('/big')).equals(pattern(100_000)),
      (await fs.stat('/big')).nlink,
    ];
    await fs.kv.set('k', await fs.tools.start('t'));
    await fs.writeFile('/docs/ours', 'ours');
    await theirs.writeFile('/docs/again', await theirs.readFile('/docs/ours'));
    return { found, before, after: own(), back: await fs.readFile('/docs/again', 'utf8'), key: await fs.kv.get('k') };
  },

  async failure({ storage, fs }, size) {
    storage.sql.exec('CREATE TABLE mine (n)');
    await fs.writeFile('/f', 'old');
    const failing = fs.transaction(async (inner) => {
      await inner.fs.writeFile('/f', pattern(size));
      await inner.kv.set('k', 1);
      await inner.kv.list();
      throw new Error('on purpose');
    });
    const application = async () => {
      for (let n = 0; n < 500; n++) await storage.sql.exec('INSERT INTO mine VALUES (?)', n);
    };
    const [code] = await Promise.all([codeOf(failing), application()]);
    return [code, await fs.readFile('/f', 'utf8'), await fs.kv.list(), rows(storage, 'SELECT count(*) FROM mine')];
  },

  increment: ({ storage }) =>
    AgentFS.create(storage).transaction(async ({ fs, kv }) => {
      const count = ((await kv.get('count')) ?? 0) + 1;
      await sleep(2);
      await kv.set('count', count);
      await fs.appendFile('/log/lines', `${count}\n`);
    }),

  async blocked({ ctx, fs }) {
    const early = fs.writeFile('/early', 'a');
    await ctx.blockConcurrencyWhile(async () => {
      await fs.writeFile('/dir/inside', pattern(5e6));
      await fs.rm('/dir', { recursive: true });
    });
    await early;
    return fs.readdir('/');
  },

  async limits({ storage, fs }) {
    await fs.kv.set('k', 'old');
    const tooBig = await codeOf(fs.kv.set('k', 'x'.repeat(3e6)));
    // workerd lets no program lower its limit, so the error is made here, in workerd's words.
    let room = Infinity;
    const exec = (sql, ...bindings) => {
      if (sql.startsWith('INSERT INTO fs_data') && room-- <= 0)
        throw new Error('database or disk is full: SQLITE_FULL');
      return storage.sql.exec(sql, ...bindings);
    };
    const cramped = AgentFS.create({
      sql: { exec },
      transaction: (work) => storage.transaction(work),
      transactionSync: (work) => storage.transactionSync(work),
    });
    await cramped.writeFile('/f', 'old');
    const full = [];
    for (const [size, statements] of [
      [300_000, 1],
      [6e6, 40],
    ]) {
      room = statements;
      full.push(await codeOf(cramped.writeFile('/f', pattern(size))));
    }
    return [tooBig, await fs.kv.get('k'), full, await cramped.readFile('/f', 'utf8')];
  },

  /** Leaves a stream half written, and a second user of the object that must not clear it away. */
  async beginStream({ storage, fs }) {
    await fs.writeFile('/kept', 'kept');
    await new Promise((halfWay) => {
      void fs.writeFile(
        '/half',
        (async function* () {
          yield pattern(9e6);
          halfWay();
          await new Promise(() => {});
        })(),
      );
    });
    return AgentFS.create(storage).statfs();
  },

  async dieInTransaction({ ctx, fs }) {
    await fs.transaction(async (inner) => {
      await inner.fs.writeFile('/kept', pattern(9e6));
      await sleep(20);
      ctx.abort('on purpose');
    });
  },

  // The value is refused only when a later call writes it out: a list, or a read of what has been read too often.
  async caughtInTransaction({ fs }, [size, reads]) {
    const outcome = fs.transaction(async ({ kv }) => {
      for (let i = 0; i < reads; i++) await kv.set('a', i).then(() => kv.list(''));
      await kv.set('big', 'x'.repeat(size));
      await kv.set('z', 1);
      await codeOf(kv.list(''));
      await kv.set('big', 'small');
    });
    return [await codeOf(outcome), await fs.kv.list('')];
  },

  async badOptions({ storage, fs }) {
    await Workspace.open(storage, { policy: { rules: [{ glob: '.env', ops: [] }] } });
    const codes = [];
    for (const options of [{ polcy: {} }, { key: 'ab' }, { policy: false }, { policy: null }, { policy: [] }])
      codes.push(await codeOf(Workspace.open(storage, options)));
    return [...codes, await codeOf(fs.agent('a').fs.writeFile('/.env', ''))];
  },

  async afterDeleteAll({ storage, fs }) {
    await fs.writeFile('/f', '');
    await storage.deleteAll();
    return [await codeOf(fs.readdir('/')), await AgentFS.create(storage).readdir('/')];
  },

  create: ({ storage }, argument) => void AgentFS.create(argument ?? storage),

  badPolicy: ({ storage }) =>
    AgentFS.create(storage, { policy: { rules: [{ prefix: '/', ops: ['fly'] }] } }).readdir('/'),
};

export class Files extends DurableObject {
  #fs;

  async fetch(request) {
    const { ctx } = this;
    const step = new URL(request.url).pathname.split('/')[2];
    try {
      const { argument } = await request.json();
      if (step !== 'adopt') this.#fs ??= AgentFS.create(ctx.storage);
      return Response.json({ result: await steps[step]({ ctx, storage: ctx.storage, fs: this.#fs }, argument) });
    } catch (error) {
      return Response.json({ error: { code: error.code, message: error.message, cures: error.cures } });
    }
  }
}

export default {
  fetch: (request, { FILES }) =>
    FILES.get(FILES.idFromName(new URL(request.url).pathname.split('/')[1])).fetch(request),
};
