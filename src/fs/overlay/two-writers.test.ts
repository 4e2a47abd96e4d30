import * as host from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';

async function start(files = {}) {
  const home = temporaryDirectory();
  const project = join(home, 'project');
  const person = (path, text) => {
    host.mkdirSync(dirname(join(project, path)), { recursive: true });
    host.writeFileSync(join(project, `${path}.new`), text);
    host.renameSync(join(project, `${path}.new`), join(project, path));
  };
  host.mkdirSync(project);
  for (const [path, text] of Object.entries(files)) person(path, text);
  const workspace = await Workspace.open({ path: join(home, 'w.db'), base: project });
  onTestFinished(() => workspace.close());
  const read = (path) => host.readFileSync(join(project, path), 'utf8');
  return { workspace, fs: workspace.fs, person, read, project };
}

const replace = (fs, path) => fs.writeFile('/temporary', 'agent\n').then(() => fs.rename('/temporary', path));

test.each([
  ['renames over it', (fs) => replace(fs, '/n'), true],
  ['deletes and rewrites it', (fs) => fs.unlink('/n').then(() => fs.writeFile('/n', 'again\n')), true],
  ['deletes it', (fs) => fs.unlink('/n'), false],
  ['moves it', (fs) => fs.rename('/n', '/m'), false],
])("when both add a name and the agent then %s, the person's file survives", async (_, act, conflicts) => {
  const { workspace, fs, person, read } = await start();
  await fs.writeFile('/n', 'first\n');
  person('n', 'person\n');
  await act(fs);
  expect(await workspace.apply().catch((error) => error.code)).toEqual(conflicts ? 'conflict' : expect.any(Object));
  expect(read('n')).toBe('person\n');
  if (!conflicts) expect(await fs.readFile('/n', 'utf8')).toBe('person\n');
});

test('what the person adds to a directory that the agent has removed and made anew is kept', async () => {
  const { workspace, fs, person, project } = await start({ 'out/old': 'old' });
  await fs.rm('/out', { recursive: true });
  person('out/mine', 'person');
  await fs.mkdir('/out');
  expect(await fs.readdir('/out')).toEqual([]);
  await workspace.apply();
  expect([host.readdirSync(join(project, 'out')), await fs.readdir('/out')]).toEqual([['mine'], ['mine']]);
});

test.each([
  ['overwrites', (fs) => fs.writeFile('/a', 'agent\n')],
  ['renames over', (fs) => replace(fs, '/a')],
  ['deletes', (fs) => fs.unlink('/a')],
])('an agent that %s a file which changed since it read it meets a conflict', async (_, act) => {
  const { workspace, fs, person, read } = await start({ a: 'one\n' });
  await fs.readFile('/a');
  person('a', 'person\n');
  await act(fs);
  await expect(workspace.apply()).rejects.toMatchObject({ code: 'conflict' });
  expect(read('a')).toBe('person\n');

  await workspace.discard();
  await fs.readFile('/a');
  await act(fs);
  expect((await workspace.apply()).applied).toHaveLength(1);
});

test("a database is not replaced beside the person's journal", async () => {
  const { workspace, fs, person } = await start({ 'app.db': 'old' });
  await fs.writeFile('/app.db', 'new');
  person('app.db-wal', 'frames');
  await expect(workspace.apply()).rejects.toThrow('app.db-wal');
});

test('an apply that is stopped takes back what it wrote', async () => {
  const { workspace, fs, project } = await start({ kept: '' });
  for (const name of 'abcdef') await fs.writeFile(name, name);
  const stop = new AbortController();
  const onProgress = () => host.existsSync(join(project, 'b')) && stop.abort();
  await expect(workspace.apply({ signal: stop.signal, onProgress })).rejects.toMatchObject({ code: 'interrupted' });
  expect([host.readdirSync(project), (await workspace.changes()).length]).toEqual([['kept'], 6]);
});

test('a sparse terabyte is applied as a sparse file', async () => {
  const { workspace, fs, project } = await start();
  await fs.writeFile('/huge', 'head');
  await fs.truncate('/huge', 2 ** 40);
  await fs.appendFile('/huge', 'tail');
  await workspace.apply();
  const { size, blocks } = host.statSync(join(project, 'huge'));
  expect([size, blocks < 10_000]).toEqual([2 ** 40 + 4, true]);
});
