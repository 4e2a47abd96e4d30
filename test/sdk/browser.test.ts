import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'better-sqlite3-multiple-ciphers';
import { build } from 'esbuild';
import { type BrowserContext, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const inCheckout = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const TYPES = { '': 'text/html', '.js': 'text/javascript', '.wasm': 'application/wasm' };
const PAGE = `<input type=file><script type=importmap>{ "imports": { "sluicefs": "/index.js" } }</script>
  <script type=module>
    import * as sluice from 'sluicefs';
    Object.assign(window, { sluice, Workspace: sluice.Workspace });
    window.codeOf = (promise) => promise.then(() => 'ok', (error) => error.code ?? String(error));
  </script>`;

let profile: string;
let context: BrowserContext;
beforeAll(async () => {
  // A private window would keep its files in memory.
  profile = mkdtempSync(join(tmpdir(), 'sluice-test-'));
  context = await chromium.launchPersistentContext(profile, { executablePath: '/usr/bin/chromium' });
});
afterAll(async () => {
  await context?.close();
  rmSync(profile, { recursive: true, force: true });
});

/** An origin of its own, which serves the build and sends no header but the type. A null file is missing. */
async function serve(files: Record<string, string | null> = {}): Promise<string> {
  const server = createServer(({ url }, response) => {
    try {
      const own = { '/': PAGE, ...files }[url];
      const body = own === undefined ? readFileSync(inCheckout(`dist/sdk/browser${url}`)) : own;
      response.writeHead(body === null ? 404 : 200, { 'content-type': TYPES[extname(url)] }).end(body);
    } catch {
      response.writeHead(404).end();
    }
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function visit(origin?: string, place = context): Promise<Page> {
  const page = await place.newPage();
  const faults: string[] = [];
  page.on('pageerror', ({ message }) => faults.push(message));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(origin ?? (await serve()));
  return page;
}

/** As a person would: through a file input. */
async function load(page: Page, file: string | Buffer, id: string): Promise<string> {
  const buffer = typeof file === 'string' ? readFileSync(file) : file;
  await page.setInputFiles('input', { name: 'chosen.db', mimeType: 'application/octet-stream', buffer });
  return page.evaluate(
    (id) => codeOf(Workspace.load(document.querySelector('input').files[0], { id }).then((w) => w.close())),
    id,
  );
}

test("the store's conformance suite passes", async () => {
  const { outputFiles } = await build({
    entryPoints: [inCheckout('test/support/browser-suite.ts')],
    alias: { vitest: inCheckout('test/support/portable-runner.ts') },
    external: ['sluicefs'],
    bundle: true,
    format: 'esm',
    write: false,
  });
  const page = await visit(await serve({ '/suite.js': outputFiles[0].text }));
  const outcomes = await page.evaluate("import('/suite.js').then((suite) => suite.runTests())");
  expect(outcomes.filter(({ error }) => error)).toEqual([]);
  expect(outcomes.length).toBeGreaterThanOrEqual(18);
});

test('files, keys, tool calls, rules, quotas and snapshots work, and are all there after a reload', async () => {
  const page = await visit();
  await page.evaluate(async () => {
    const rules = [
      { prefix: '/workspace', ops: ['read', 'write', 'create', 'list'] },
      { glob: '**/*.pem', ops: [] },
    ];
    const w = await Workspace.open({ id: 'w', policy: { rules, quotas: [{ prefix: '/workspace/q', bytes: '1KiB' }] } });
    await Promise.all(Array.from({ length: 20 }, (_, i) => w.fs.writeFile(`/d/${i}`, `old ${i}`)));
    await w.fs.writeFile('/key.pem', 'secret');
    await w.fs.writeFile('/streamed', new Blob([new Uint8Array(3_000_000).fill(7)]).stream());
    for (const key of ['k', '\ufeffk', 'nul\0k', '']) await w.kv.set(key, key.length);
    await w.tools.success(await w.tools.start('search', { q: 1 }), 'found');
    await w.snapshot('s');
    await w.agent('a').fs.edit('/d/1', 'old', 'new');
  });
  await page.reload();
  const found = await page.evaluate(async () => {
    const w = await Workspace.open({ id: 'w', create: false });
    const { fs } = w.agent('a');
    const refusals = [fs.readFile('/key.pem'), fs.unlink('/d/2'), fs.writeFile('/q/f', 'x'.repeat(2000))];
    return {
      refusals: await Promise.all(refusals.map(codeOf)),
      grep: await fs.grep('new'),
      streamed: (await fs.readFile('/streamed')).filter((byte) => byte === 7).length,
      keys: (await w.kv.list('')).map(({ key }) => key).sort(),
      calls: await w.tools.getByName('search'),
      past: await (await w.at('s')).fs.readFile('/d/1', 'utf8'),
      restored: await w.restore('s').then(() => fs.readFile('/d/1', 'base64')),
      failed: await codeOf(w.transaction(({ fs }) => fs.mkdir('/half').then(() => fs.mkdir('/d')))),
      names: await w.fs.readdir('/'),
      log: (await w.verifyLog()).ok,
      globals: [typeof Buffer, typeof process],
    };
  });
  expect(found).toMatchObject({
    refusals: ['EACCES', 'EACCES', 'EDQUOT'],
    grep: [{ path: '/d/1', line: 1, text: 'new 1' }],
    streamed: 3_000_000,
    keys: ['', 'k', 'nul\0k', '\ufeffk'],
    calls: [{ parameters: { q: 1 }, result: 'found', status: 'success' }],
    past: 'old 1',
    restored: btoa('old 1'),
    failed: 'EEXIST',
    names: ['d', 'key.pem', 'streamed'],
    log: true,
    globals: ['undefined', 'undefined'],
  });
});

test("a channel is laid out, and the page answers an agent's requests and hears of its changes", async () => {
  const page = await visit();
  const found = await page.evaluate(async () => {
    const channel = await Workspace.open({ id: 'channel', channel: true });
    const w = await Workspace.open({
      id: 'w',
      policy: { rules: [{ prefix: '/workspace', ops: ['write', 'create'], ask: ['read'] }] },
      onApproval: ({ path }) => path.endsWith('yes'),
    });
    const { fs } = w.agent('a');
    const heard = w.fs.watch('/', { after: (await w.verifyLog()).events })[Symbol.asyncIterator]();
    for (const path of ['/yes', '/no']) await fs.writeFile(path, 'text');
    return [
      await codeOf(channel.agent('a').fs.writeFile('/input/f', '')),
      await codeOf(channel.agent('a').fs.writeFile('/output/f', '')),
      await codeOf(fs.readFile('/yes')),
      await codeOf(fs.readFile('/no')),
      (await heard.next()).value.path,
    ];
  });
  expect(found).toEqual(['EACCES', 'ok', 'ok', 'EACCES', '/yes']);
});

test('a reload in the middle of a write leaves the last whole version', async () => {
  const page = await visit();
  await page.evaluate(async () => {
    const w = await Workspace.open({ id: 'w' });
    await w.fs.writeFile('/f', new Uint8Array(20 * 2 ** 20).fill(1));
    // It is larger than SQLite's cache, so part of it is in the file already.
    await new Promise((written) =>
      w.transaction(async ({ fs }) => {
        await fs.writeFile('/f', new Uint8Array(40 * 2 ** 20).fill(2));
        await new Promise(written);
      }),
    );
  });
  await page.reload();
  const found = await page.evaluate(async () => {
    const w = await Workspace.open({ id: 'w' });
    const bytes = await w.fs.readFile('/f');
    return [
      bytes.length,
      bytes.every((byte) => byte === 1),
      await codeOf(Workspace.load(await w.toFile(), { id: 'c' })),
    ];
  });
  expect(found).toEqual([20 * 2 ** 20, true, 'ok']);
});

test('a reload in the middle of a load leaves no workspace, and the id can be used again', async () => {
  const worker = readFileSync(inCheckout('dist/sdk/browser/sluice-worker.js'), 'utf8');
  // Reading the file never ends.
  const stall = "Blob.prototype.slice = () => ({ arrayBuffer: () => new Promise(() => fetch('/stalled')) });";
  const files = { '/sluice-worker.js': stall + worker };
  const page = await visit(await serve(files));
  const stalled = page.waitForRequest('**/stalled');
  await page.evaluate(() => {
    Workspace.load(new Blob(['SQLite format 3\0'.padEnd(512)]), { id: 'w' });
  });
  await stalled;
  files['/sluice-worker.js'] = worker;
  await page.reload();
  const found = await page.evaluate(async () => {
    const before = [await Workspace.list(), await codeOf(Workspace.open({ id: 'w', create: false }))];
    const file = await (await Workspace.open({ id: 'source' })).toFile();
    return [...before, await codeOf(Workspace.load(file, { id: 'w' })), await Workspace.list()];
  });
  expect(found).toEqual([[], 'unknown-workspace', 'ok', ['source', 'w']]);
});

test('a second tab can neither open nor delete an open workspace, and gets it once the first has gone', async () => {
  const origin = await serve();
  const [first, second] = [await visit(origin), await visit(origin)];
  await first.evaluate(async () => (await Workspace.open({ id: 'w' })).kv.set('from', 'first'));
  expect(
    await second.evaluate(() =>
      Promise.all([
        Workspace.open({ id: 'w' }).catch(({ name, code, message, cures }) => ({ name, code, message, cures })),
        codeOf(Workspace.delete('w')),
        codeOf(Workspace.open({ id: 'other' }).then((w) => w.close())),
      ]),
    ),
  ).toEqual([
    {
      name: 'SluiceError',
      code: 'EBUSY',
      message: 'w is already open, in this tab or another.',
      cures: ['Close it there first.'],
    },
    'EBUSY',
    'ok',
  ]);
  await first.close();
  const found = await second.evaluate(async () => {
    const w = await Workspace.open({ id: 'w' });
    const before = [await w.kv.get('from'), await Workspace.list()];
    await Promise.all([w.close(), w.close()]);
    await Workspace.delete('w');
    return [...before, await codeOf(w.kv.get('from')), await Workspace.list(), await codeOf(Workspace.delete('w'))];
  });
  expect(found).toEqual(['first', ['other', 'w'], 'closed', ['other'], 'unknown-workspace']);
});

test('a download opens on the command line, and what that makes of it loads again', async () => {
  const [page, project] = [await visit(), makeProject()];
  const downloading = page.waitForEvent('download');
  await page.evaluate(async () => {
    const w = await Workspace.open({ id: 'w' });
    await w.agent('a').fs.writeFile('/note', 'from the browser');
    await w.snapshot('s');
    const file = await w.toFile();
    Object.assign(document.createElement('a'), { href: URL.createObjectURL(file), download: file.name }).click();
  });
  const download = await downloading;
  const file = join(project.dir, download.suggestedFilename());
  await download.saveAs(file);
  expect(await succeeds(project.sluice(['fs', 'w.db', 'cat', '/note']))).toBe('from the browser');
  expect(await succeeds(project.sluice(['log', 'w.db']))).toContain('note');
  await succeeds(project.sluice(['fs', 'w.db', 'write', '/note', 'from the shell']));
  // The header's mark of a write-ahead log.
  expect(readFileSync(file)[18]).toBe(2);

  expect(await load(page, file, 'back')).toBe('ok');
  const found = await page.evaluate(async () => {
    const w = await Workspace.open({ id: 'back' });
    await w.fs.appendFile('/note', '!');
    const texts = [await w.fs.readFile('/note', 'utf8'), await (await w.at('s')).fs.readFile('/note', 'utf8')];
    return [...texts, (await w.verifyLog()).ok];
  });
  expect(found).toEqual(['from the shell!', 'from the browser', true]);
});

test("AgentFS's own file loads", async () => {
  const [page, project] = [await visit(), makeProject()];
  const path = join(project.dir, 'old.db');
  const old = await (await import('agentfs-sdk')).AgentFS.open({ path });
  await old.fs.writeFile('/f', 'x'.repeat(10_000));
  await old.getDatabase().exec('PRAGMA wal_checkpoint(TRUNCATE)');
  await old.close();
  expect(await load(page, path, 'old')).toBe('ok');
  expect(await page.evaluate(async () => (await Workspace.open({ id: 'old' })).fs.readFile('/f', 'utf8'))).toBe(
    'x'.repeat(10_000),
  );
});

test('a file that a browser cannot use, or a bad option, is refused and changes nothing', async () => {
  const [page, project] = [await visit(), makeProject()];
  const scripts = [
    'sluice init plain; sluice fs plain write /f kept; cp .agentfs/plain.db .agentfs/newer.db',
    `sluice init based --base .; sluice init locked --key ${'ab'.repeat(32)}`,
  ];
  await Promise.all(scripts.map((script) => succeeds(project.sh(script))));
  const made = (id: string) => join(project.dir, `.agentfs/${id}.db`);
  new Database(made('other')).exec('CREATE TABLE t (a)').close();
  new Database(made('newer')).exec("UPDATE sluice_meta SET value = '999' WHERE key = 'version'").close();
  const plain = readFileSync(made('plain'));
  expect(await load(page, plain, 'w')).toBe('ok');

  const cases: [string | Buffer, string][] = [
    [made('locked'), 'needs-key'],
    [made('based'), 'has-project'],
    [made('newer'), 'newer-format'],
    [made('other'), 'not-a-workspace'],
    [Buffer.from('some text'), 'not-a-workspace'],
    [Buffer.alloc(0), 'not-a-workspace'],
    [plain.subarray(0, 20_001), 'damaged'],
    [plain.subarray(0, 65_536), 'damaged'],
    [Buffer.from(plain).fill(0x55, 16, 100), 'damaged'],
    [Buffer.from(plain).fill(0x55, plain.length - 16_384), 'damaged'],
  ];
  const codes = await page.evaluate(
    (files) =>
      Promise.all(files.map((file, i) => codeOf(Workspace.load(Uint8Array.fromBase64(file), { id: `new${i}` })))),
    cases.map(([file]) => (typeof file === 'string' ? readFileSync(file) : file).toString('base64')),
  );
  expect(codes).toEqual(cases.map(([, code]) => code));
  expect(await load(page, plain, 'w')).toBe('EEXIST');

  const found = await page.evaluate(async () => {
    const codes = [await codeOf(Workspace.load('a path', { id: 'new' }))];
    for (const options of [
      undefined,
      { id: '../w' },
      { id: 'new', key: 'ab' },
      { id: 'new', create: false },
      { id: 'new', policy: { rules: 1 } },
      { id: 'w', policy: 'policy.json' },
    ])
      codes.push(await codeOf(Workspace.open(options)));
    const { fs } = await Workspace.open({ id: 'w' });
    codes.push(await codeOf((async () => fs.createReadStream('/f'))()));
    return [codes, await Workspace.list(), await fs.readFile('/f', 'utf8')];
  });
  const TYPE = 'ERR_INVALID_ARG_TYPE';
  expect(found).toEqual([
    [TYPE, 'usage', 'usage', TYPE, 'unknown-workspace', 'bad-policy', TYPE, 'ENOTSUP'],
    ['w'],
    'kept',
  ]);
});

test.each(['a normal', 'a private'])(
  'in %s window, full storage gives ENOSPC, keeps all earlier data, and still lets files be saved and deleted',
  async (kind) => {
    const place = kind === 'a normal' ? context : await context.browser().newContext();
    const page = await visit(undefined, place);
    const debug = await place.newCDPSession(page);
    const allow = (quotaSize: number) =>
      debug.send('Storage.overrideQuotaForOrigin', { origin: new URL(page.url()).origin, quotaSize });
    await allow(7 * 2 ** 20);
    const { codes, count } = await page.evaluate(async () => {
      const w = await Workspace.open({ id: 'w' });
      await w.fs.writeFile('/kept', 'kept');
      const codes = [await codeOf(w.fs.writeFile('/kept', new Uint8Array(20 * 2 ** 20)))];
      let count = 0;
      for (const size of [500_000, 70_000, 10_000]) {
        const write = () => codeOf(w.fs.writeFile(`/d/${count}`, new Uint8Array(size).fill(count)));
        while ((await write()) === 'ok') count++;
        codes.push(await write());
      }
      codes.push(await codeOf(Workspace.load(await w.toFile(), { id: 'copy' })));
      return { codes, count };
    });
    expect(codes).toEqual(Array(5).fill('ENOSPC'));
    expect(count).toBeGreaterThan(5);

    // As when the disk has filled up with other things.
    await allow(2 ** 20);
    await page.reload();
    const found = await page.evaluate(async () => {
      window.w = await Workspace.open({ id: 'w' });
      let whole = 0;
      for (const name of await w.fs.readdir('/d')) {
        const bytes = await w.fs.readFile(`/d/${name}`);
        if (bytes.length >= 10_000 && bytes.every((byte) => byte === name % 256)) whole++;
      }
      const before = [whole, await w.fs.readFile('/kept', 'utf8'), (await w.verifyLog()).ok, await Workspace.list()];
      window.saved = await w.toFile();
      await w.fs.rm('/d', { recursive: true });
      await w.fs.writeFile('/again', new Uint8Array(300_000));
      return [...before, await w.fs.readdir('/')];
    });
    expect(found).toEqual([count, 'kept', true, ['w'], ['again', 'kept']]);

    await allow(100 * 2 ** 20);
    const later = await page.evaluate(async () => {
      await w.compact();
      const copy = await Workspace.load(saved, { id: 'copy' });
      return [(await copy.fs.readdir('/d')).length, (await w.toFile()).size < saved.size / 2];
    });
    expect(later).toEqual([count, true]);
  },
);

test.each(['/sluice-worker.js', '/sqlite3.wasm'])('a site that lacks %s gets a clear error', async (file) => {
  const page = await visit(await serve({ [file]: null }));
  expect(await page.evaluate(async () => [await codeOf(Workspace.open({ id: 'w' })), await Workspace.list()])).toEqual([
    'no-worker',
    [],
  ]);
});

test("AgentFS's classes work on a connection that the page made", async () => {
  const page = await visit(
    await serve({
      '/own.js': `import start from '/sqlite3.js';
        const database = new (await start()).oo1.DB();
        const rows = async (sql, bind) => database.exec({ sql, bind, rowMode: 'object', returnValue: 'resultRows' });
        export const connection = {
          exec: rows,
          prepare: (sql) => ({ run: (...bind) => rows(sql, bind), all: (...bind) => rows(sql, bind) }),
          close: async () => database.close(),
        };`,
    }),
  );
  const found = await page.evaluate(`import('/own.js').then(async ({ connection }) => {
    const agent = await sluice.AgentFS.openWith(connection);
    await agent.fs.writeFile('/f', 'text');
    await (await sluice.KvStore.fromDatabase(connection)).set('k', 1);
    await (await sluice.ToolCalls.fromDatabase(connection)).start('t');
    const bytes = await (await sluice.Filesystem.fromDatabase(connection)).readFile('/f');
    return [bytes.toString('hex'), await agent.kv.get('k'), (await agent.tools.getByName('t')).length];
  })`);
  expect(found).toEqual(['74657874', 1, 1]);
});
