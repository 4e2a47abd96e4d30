import * as host from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { collect, temporaryDirectory } from '../../../../test/support/temporary.js';
import { Workspace } from '../../../index.js';

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );
const path = fc
  .array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 2 })
  .map((parts) => `/${parts.join('/')}`);
const text = fc.constantFrom('', 'one\n', 'two\n', 'long line\n'.repeat(21_000));
const edit = fc.oneof(
  fc.tuple(fc.constantFrom('writeFile', 'appendFile'), path, text),
  fc.tuple(fc.constantFrom('rename', 'link', 'symlink'), path, path),
  fc.tuple(fc.constant('rm'), path, fc.constant({ recursive: true })),
  fc.tuple(fc.constant('truncate'), path, fc.constantFrom(2, 70_000)),
  fc.tuple(fc.constant('chmod'), path, fc.constant(0o700)),
  fc.tuple(fc.constantFrom('set', 'delete'), fc.constantFrom('k', 'l'), fc.nat(9)),
);
const step = fc.oneof(
  { weight: 6, arbitrary: edit },
  {
    weight: 4,
    arbitrary: fc.tuple(
      fc.constantFrom('snapshot', 'snapshot', 'restore', 'restore', 'prune', 'compare'),
      fc.nat(),
      fc.nat(),
    ),
  },
  fc.tuple(fc.constantFrom('fork', 'forkAt', 'reopen', 'discard'), fc.nat()),
);

/** Everything that can be seen, as plain values: the model is a copy of this for each snapshot. */
async function stateOf({ fs, kv }, directory = '', files = {}) {
  for (const { name, stats } of await fs.readdirPlus(`${directory}/`)) {
    const inside = `${directory}/${name}`;
    const content = stats.isFile()
      ? await fs.readFile(inside, 'latin1')
      : stats.isDirectory()
        ? ''
        : await fs.readlink(inside);
    files[inside] = `${stats.mode} ${content}`;
    if (stats.isDirectory()) await stateOf({ fs, kv }, inside, files);
  }
  return { files, keys: await kv.list() };
}

function makeProject(home) {
  const base = join(home, 'project');
  host.mkdirSync(join(base, 'a'), { recursive: true });
  for (const file of ['a/a', 'a/b', 'b']) host.writeFileSync(join(base, file), `${file}\n`);
  return base;
}

const countOf = async (workspace, query) => (await workspace.sql(`SELECT count(*) FROM ${query}`)).rows[0][0];

test('random edits, snapshots, restores, forks and prunings match a model, and leave nothing behind', async () => {
  const scratch = temporaryDirectory();
  const property = fc.asyncProperty(
    fc.constantFrom('plain', 'overlay', 'frozen'),
    fc.array(step, { maxLength: 40, size: 'max' }),
    async (kind, steps) => {
      const home = host.mkdtempSync(join(scratch, 'run-'));
      const policy = { quotas: [{ prefix: '/workspace', bytes: '1GB' }] };
      let workspace = await Workspace.open({
        path: join(home, 'w.db'),
        base: kind === 'plain' ? undefined : makeProject(home),
        freeze: kind === 'frozen',
        policy,
      });
      const model = new Map();
      const pick = (n) => [...model.keys()][n % model.size];
      const replaceWith = async (next) => {
        await workspace.close();
        workspace = next;
      };
      try {
        for (const [i, [name, a, b]] of steps.entries()) {
          const id = pick(a);
          const before = await stateOf(workspace);
          if (name === 'snapshot') model.set((await workspace.snapshot()).id, before);
          else if (name === 'reopen') await replaceWith(await Workspace.open({ path: workspace.path }));
          else if (name === 'discard') await workspace.discard();
          else if (name === 'fork') await replaceWith(await workspace.fork({ id: `fork${i}` }));
          else if (name === 'set' || name === 'delete') await workspace.kv[name](a, b);
          else if (name in workspace.fs) await codeOf(workspace.fs[name](a, b));
          else if (id === undefined) continue;
          else if (name === 'restore') model.set((await workspace.restore(id)).id, before);
          else if (name === 'prune') model.delete((await workspace.deleteSnapshots([id]))[0].id);
          else if (name === 'forkAt') {
            await replaceWith(await workspace.fork({ id: `fork${i}`, at: id }));
            for (const later of model.keys()) if (later > id) model.delete(later);
          } else {
            const [from, to] = [model.get(id).files, model.get(pick(b)).files];
            const differing = Object.keys({ ...from, ...to }).filter((each) => from[each] !== to[each]);
            expect((await workspace.changes({ from: id, to: pick(b) })).map((change) => change.path).sort()).toEqual(
              differing.sort(),
            );
          }
          if (name === 'restore' || name === 'forkAt') expect(await stateOf(workspace)).toEqual(model.get(id));
          if (['snapshot', 'fork', 'reopen', 'prune'].includes(name)) expect(await stateOf(workspace)).toEqual(before);
        }
        for (const [id, state] of model) expect(await stateOf(await workspace.at(id))).toEqual(state);
        const { usedBytes } = (await workspace.status()).quotas[0];
        const weighed = await workspace.sql(
          'SELECT (SELECT total(size) FROM files) + (SELECT total(length(key || value)) FROM kv_store)',
        );
        expect(usedBytes).toBe(weighed.rows[0][0]);
        await workspace.deleteSnapshots([...model.keys()]);
        const leftovers = [
          'sluice_history',
          'fs_data WHERE ino NOT IN (SELECT ino FROM fs_inode)',
          'fs_inode WHERE ino > 1 AND ino NOT IN (SELECT ino FROM files)',
        ];
        for (const query of leftovers) expect([query, await countOf(workspace, query)]).toEqual([query, 0]);
        expect((await workspace.verifyLog()).ok).toBe(true);
      } finally {
        await workspace.close();
      }
    },
  );
  await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 60) });
}, 600_000);

async function start(options = {}) {
  const home = temporaryDirectory();
  const base = makeProject(home);
  const workspace = await Workspace.open({ path: join(home, 'w.db'), base, ...options });
  onTestFinished(() => workspace.close());
  return { home, base, workspace, fs: workspace.fs };
}

test('undo goes back run by run, can itself be taken back, and never rewinds the log', async () => {
  const { workspace, fs } = await start();
  for (const word of ['one', 'two']) await workspace.run(['sh', '-c', `echo ${word} >> b`]);
  const { redo } = await workspace.undo();
  expect(await fs.readFile('/b', 'utf8')).toBe('b\none\n');
  await workspace.undo();
  expect([await workspace.changes(), await codeOf(workspace.undo())]).toEqual([[], 'nothing-to-undo']);
  await workspace.restore(redo.id);
  expect(await fs.readFile('/b', 'utf8')).toBe('b\none\ntwo\n');
  await workspace.undo();
  expect([await workspace.changes(), (await collect(workspace.events({ op: 'write' }))).length]).toEqual([[], 2]);
});

test('a snapshot can only be read, and an unknown one lists the known', async () => {
  const { workspace } = await start();
  await workspace.snapshot('good');
  const { fs, kv } = await workspace.at('good');
  expect(await Promise.all([fs.writeFile('/b', ''), fs.unlink('/b'), kv.set('k', 1)].map(codeOf))).toEqual(
    Array(3).fill('EROFS'),
  );
  expect(await collect(fs.readStream('/b'))).toEqual([Buffer.from('b\n')]);
  await expect(workspace.restore('bad')).rejects.toMatchObject({ cures: [expect.stringContaining('1 (good)')] });
  expect([await codeOf(workspace.snapshot('good')), await codeOf(workspace.snapshot('12'))]).toEqual([
    'EEXIST',
    'usage',
  ]);
});

test('a stream that is being written outlives a restore', async () => {
  const { workspace, fs } = await start();
  await workspace.snapshot('start');
  async function* pieces() {
    yield Buffer.alloc(2 ** 20, 1);
    await workspace.restore('start');
    yield 'end';
  }
  await fs.writeFile('/new', pieces());
  expect((await fs.readFile('/new')).equals(Buffer.concat([Buffer.alloc(2 ** 20, 1), Buffer.from('end')]))).toBe(true);
});

test('two forks of one project are applied one after the other, and merge', async () => {
  const { workspace, base } = await start({ key: 'ab'.repeat(32) });
  host.writeFileSync(join(base, 'b'), '1\n2\n3\n4\n5\n');
  await using fork = await workspace.fork({ id: 'other' });
  await workspace.fs.edit('/b', '1', 'first');
  await fork.fs.edit('/b', '5', 'second');
  for (const each of [workspace, fork]) await each.apply();
  expect([host.readFileSync(join(base, 'b'), 'utf8'), await codeOf(workspace.fork({ id: 'other' }))]).toEqual([
    'first\n2\n3\n4\nsecond\n',
    'EEXIST',
  ]);
});

test("a frozen project doesn't show the person's edits, merges with them, and works where the project is gone", async () => {
  const home = temporaryDirectory();
  const base = makeProject(home);
  const large = Buffer.alloc(3_000_000, 'x').fill(0, 100_000, 300_000);
  host.writeFileSync(join(base, 'b'), '1\n2\n3\n4\n5\n');
  for (const name of ['large', 'doomed']) host.writeFileSync(join(base, name), large);
  host.symlinkSync('a/a', join(base, 'link'));
  await using workspace = await Workspace.open({ path: join(home, 'w.db'), base, freeze: true });
  host.writeFileSync(join(base, 'b'), '1\n2\n3\n4\nperson\n');
  host.writeFileSync(join(base, 'later'), '');
  await workspace.run(['sh', '-ec', 'test ! -e later; sed -i s/1/agent/ b; rm -r doomed a/b']);
  expect(await workspace.fs.readFile('/b', 'utf8')).toBe('agent\n2\n3\n4\n5\n');
  await workspace.apply();
  expect([host.readFileSync(join(base, 'b'), 'utf8'), await workspace.changes()]).toEqual([
    'agent\n2\n3\n4\nperson\n',
    [],
  ]);

  host.rmSync(base, { recursive: true });
  expect([
    await workspace.fs.readdir('/'),
    await workspace.fs.readFile('/link', 'utf8'),
    (await workspace.fs.readFile('/large')).equals(large),
  ]).toEqual([['a', 'b', 'large', 'link'], 'a/a\n', true]);
  expect([(await workspace.run(['grep', '-q', 'agent', 'b'])).exitCode, await codeOf(workspace.apply())]).toEqual([
    0,
    'missing-base',
  ]);
});
