import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bash, scratchDirectory } from '../../../test/support/differences.js';
import { EMPTY_WORKSPACE_BYTES } from '../../../test/support/sizes.js';
import { SluiceError } from '../../base/errors.js';
import { Workspace } from '../../index.js';
import { Planner } from './plan.js';
import { ApplyRecord } from './record.js';
import { ProjectWriter } from './writer.js';

async function overProject(setup: string) {
  const base = scratchDirectory();
  const host = (script: string) => bash(base, script).toString();
  host(setup);
  const path = join(base, '../w.db');
  const workspace = await Workspace.open({ path, base });
  onTestFinished(() => workspace.close());
  return { workspace, host, path };
}

async function inConflict(setup = ':') {
  const made = await overProject(`echo start > b; ${setup}`);
  await made.workspace.fs.writeFile('/b', 'agent\n');
  made.host('echo person > b');
  return made;
}

test('pruning spares the undo of an apply that settled conflicts, which can still be deleted by its id', async () => {
  const { workspace, host } = await inConflict();
  await workspace.apply({ conflicts: 'theirs' });
  expect(await workspace.deleteSnapshots('automatic', { dryRun: true })).toEqual([]);
  await workspace.deleteSnapshots('automatic');
  await workspace.compact();
  await workspace.undoApply();
  expect(host('cat b')).toBe('person\n');
  await workspace.apply({ conflicts: 'ours' });
  await workspace.deleteSnapshots((await workspace.snapshots()).map(({ id }) => id));
  await expect(workspace.undoApply()).rejects.toMatchObject({ code: 'nothing-to-undo' });
});

test('pruning returns the space of what an ordinary apply deleted', async () => {
  const { workspace, path } = await overProject('head -c 4000000 /dev/urandom > big');
  await workspace.fs.unlink('/big');
  await workspace.apply();
  await workspace.deleteSnapshots('automatic');
  await workspace.compact();
  expect(statSync(path).size).toBeLessThan(EMPTY_WORKSPACE_BYTES + 50_000);
});

test('conflicts are not settled by an apply that is too large to undo, and the cure works', async () => {
  const { workspace, host } = await inConflict('truncate -s 300M big');
  await workspace.fs.unlink('/big');
  for (const dryRun of [true, false])
    await expect(workspace.apply({ conflicts: 'theirs', dryRun })).rejects.toThrow('Nothing was applied');
  expect(host('ls; cat b')).toBe('b\nbig\nperson\n');
  await workspace.apply({ paths: ['/big'] });
  expect(await workspace.apply({ conflicts: 'theirs' })).toMatchObject({ canUndo: true, settled: [{ path: '/b' }] });
});

test('conflicts are not settled if the workspace has no room for the losing side', async () => {
  const { workspace, host } = await inConflict();
  const save = vi.spyOn(ApplyRecord.prototype, 'save').mockRejectedValue(new SluiceError('ENOSPC', 'Full.'));
  onTestFinished(() => save.mockRestore());
  await expect(workspace.apply({ conflicts: 'theirs' })).rejects.toThrow('Nothing was applied');
  expect(host('cat b')).toBe('person\n');
  expect(await workspace.changes()).toMatchObject([{ path: '/b' }]);
});

test("git's lock files are dropped, and other files of such a name arrive", async () => {
  const { workspace, host } = await overProject(
    'git init -qb main; git init -q --bare b; git commit -qm a --allow-empty',
  );
  for (const path of ['/.git/index.lock', '/.git/refs/heads/main.lock', '/b/config.lock', '/yarn.lock'])
    await workspace.fs.writeFile(path, 'x');
  expect(await workspace.apply()).toMatchObject({ applied: [{ path: '/yarn.lock' }], diverged: [] });
  expect(host('git commit -qm b --allow-empty; find . -name "*.lock"')).toBe('./yarn.lock\n');
  expect(await workspace.changes()).toEqual([]);
});

test('an apply that another overtook takes no delivered file for deleted, and leaves that one undoable', async () => {
  const { workspace, host, path } = await overProject('echo start > b');
  const other = await Workspace.open({ path });
  onTestFinished(() => other.close());
  for (const name of ['/b', '/new']) await workspace.fs.writeFile(name, 'agent\n');
  // As a plan sees the project once the other apply has taken its steps.
  host('echo agent | tee b > new');
  const { write } = ProjectWriter.prototype;
  const overtaken = vi.spyOn(ProjectWriter.prototype, 'write').mockImplementationOnce(async function (...args) {
    await other.fs.writeFile('/late', 'agent\n');
    await other.apply();
    return write.apply(this, args);
  });
  onTestFinished(() => overtaken.mockRestore());
  await workspace.apply();
  expect(await workspace.changes()).toEqual([]);
  expect(host('ls')).toBe('b\nlate\nnew\n');
  await workspace.undoApply();
  expect(host('ls')).toBe('b\nnew\n');
});

test('a plan that fails while another apply moves the files is made again', async () => {
  const { workspace, host, path } = await overProject('echo start > b');
  const other = await Workspace.open({ path });
  onTestFinished(() => other.close());
  await workspace.fs.writeFile('/b', 'agent\n');
  const planning = vi.spyOn(Planner.prototype, 'make').mockImplementationOnce(async () => {
    await other.apply();
    throw Object.assign(new Error('listxattr failed'), { code: 'ENOENT' });
  });
  onTestFinished(() => planning.mockRestore());
  expect(await workspace.apply()).toMatchObject({ applied: [] });
  expect(host('cat b')).toBe('agent\n');
});
