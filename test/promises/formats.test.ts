// What a release stored opens, whole, in every later one. samples.js says how the samples were made.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { postgresProgram } from '../../scripts/system-packages.js';
import { FORMAT_VERSION } from '../../src/fs/store/tables.js';
import { Workspace } from '../../src/index.js';
import { checkFile } from '../../src/workspace/fsck/file.js';
import { caller, listen, makeWorkspace, testGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { collect, temporaryDirectory } from '../support/temporary.js';
import { KEY, LARGE, writeProject } from './sample-contents.js';

describe.each(Array.from({ length: FORMAT_VERSION }, (_, i) => i + 1))('of format %i', (version) => {
  function unpack() {
    const directory = temporaryDirectory();
    execFileSync('tar', [
      '--no-same-owner',
      '-xzf',
      join(import.meta.dirname, `../fixtures/format-${version}/samples.tar.gz`),
      '-C',
      directory,
    ]);
    return directory;
  }

  /** It is checked again once the test has changed it. */
  async function open(path, options = {}) {
    const workspace = await Workspace.open({ path, create: false, ...options });
    expect((await checkFile(path, options)).problems).toEqual([]);
    onTestFinished(async () => {
      await workspace.close();
      expect((await checkFile(path, options)).problems).toEqual([]);
    });
    return workspace;
  }

  test.each([
    ['a plain', 'plain.db', {}],
    ['an encrypted', 'encrypted.db', { key: KEY }],
  ])('%s workspace has its files, keys and tool calls, and takes more', async (_, name, options) => {
    const { fs, kv, tools } = await open(join(unpack(), name), options);
    expect((await fs.readFile('/link')).equals(LARGE)).toBe(true);
    expect(await fs.stat('/dir/large')).toMatchObject({ mtime: 1_000_000_000 });
    expect(await fs.stat('/twin')).toMatchObject({ mode: 0o100755, nlink: 2 });
    expect(await fs.readFile('/odd\udcff', 'utf8')).toBe('odd');
    expect(await kv.get('key')).toEqual({ value: 1 });
    expect(await tools.get(1)).toMatchObject({ name: 'search', result: ['found'], duration_ms: 2000 });
    await fs.appendFile('/run.sh', 'second\n');
    expect(await fs.readFile('/twin', 'utf8')).toBe('first\nsecond\n');
  });

  test('a snapshot can be restored', async () => {
    const workspace = await open(join(unpack(), 'plain.db'));
    await workspace.restore('early');
    expect([await workspace.fs.readFile('/gone', 'utf8'), await workspace.fs.readFile('/edited', 'utf8')]).toEqual([
      'gone',
      'before',
    ]);
  });

  test("an overlay is applied, and merges with the person's edit", async () => {
    const directory = unpack();
    const base = writeProject(join(directory, 'project'), 'ONE\ntwo\nthree\nfour\n');
    await Workspace.rebase(join(directory, 'overlay.db'), base);
    const workspace = await open(join(directory, 'overlay.db'));
    expect(await collect(workspace.events({ op: 'rename' }))).toMatchObject([
      { agent: 'coder', path: '/old', to: '/new' },
    ]);
    await workspace.apply();
    expect(readFileSync(join(base, 'edited.txt'), 'utf8')).toBe('ONE\ntwo\nthree\nfour\nfrom the agent\n');
    const present = ['deleted.txt', 'kept.txt', 'old', 'new/moved.txt'].filter((path) => existsSync(join(base, path)));
    expect(present).toEqual(['kept.txt', 'new/moved.txt']);
  });

  test.each(version > 1 ? ['pinned.db'] : [])(
    '%s shows its checkout as it was, knows its rename, and takes an update',
    async (name) => {
      const directory = unpack();
      await Workspace.rebase(join(directory, name), join(directory, 'checkout'));
      const workspace = await open(join(directory, name));
      const read = () => Promise.all(['/notes', '/edited.txt'].map((path) => workspace.fs.readFile(path, 'utf8')));
      expect(await read()).toEqual(['untracked\n', 'one\ntwo\nthree\nfour\n']);
      await workspace.update();
      expect(await read()).toEqual(['later\n', 'later\n']);
      expect(await workspace.changes()).toMatchObject([{ path: '/kept.txt' }, { from: '/kept.txt' }]);
    },
  );

  test('a channel keeps its rules, its quota and its output', async () => {
    const directory = unpack();
    const workspace = await open(join(directory, 'channel.db'));
    const { fs } = workspace.agent('worker');
    await expect(fs.writeFile('/input/task', 'other')).rejects.toMatchObject({ code: 'EACCES' });
    await expect(fs.writeFile('/output/more', Buffer.alloc(1e6))).rejects.toMatchObject({ code: 'EDQUOT' });
    await workspace.extract(join(directory, 'out'));
    expect(readFileSync(join(directory, 'out/result'), 'utf8')).toBe('result');
  });

  test.each(['gateway', 'postgres'])('the %s data has its token, workspace and blob', async (name) => {
    const directory = unpack();
    const postgres = name === 'postgres' ? await startPostgres() : undefined;
    if (postgres) {
      onTestFinished(postgres.stop);
      execFileSync(postgresProgram('psql'), [
        '-qv',
        'ON_ERROR_STOP=1',
        '-f',
        join(directory, 'postgres.sql'),
        postgres.url,
      ]);
    }
    const { url } = await testGateway({ data: join(directory, name), store: postgres?.url });
    const owner = caller(`${url}/v1/workspaces/task`, readFileSync(join(directory, `${name}.token`), 'utf8'));
    expect((await owner.get('/files/input/task')).text).toBe('task');
    const blob = await fetch((await owner.get('/files/input/large')).headers.get('location'));
    expect(Buffer.from(await blob.arrayBuffer()).equals(LARGE)).toBe(true);
    expect((await owner.put('/files/input/more', 'more')).status).toBe(200);

    const tenant = caller(url, owner.token);
    expect((await tenant.get('/v1/usage')).json.storedBytes).toBeGreaterThan(LARGE.length);
    expect((await owner.patch('', { ttl: '1h', labels: { age: 'old' } })).json.labels).toEqual({ age: 'old' });
    const fork = await makeWorkspace(tenant, 'fork', { from: 'task' });
    await owner.put('/files/output/new', 'new');
    expect(await (await listen(tenant, '/v1/events?after=0')).next()).toMatchObject({ data: { path: '/output/new' } });
    await owner.delete('?force');
    expect((await fork.get('/files/input/large?redirect=false')).bytes.equals(LARGE)).toBe(true);
  });
});
