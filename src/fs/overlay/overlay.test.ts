import { execFileSync } from 'node:child_process';
import * as host from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { collect, temporaryDirectory } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';
import { checkFile } from '../../workspace/fsck/file.js';

const path = fc
  .array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 3 })
  .map((parts) => `/${parts.join('/')}`);
const text = fc.constantFrom('', 'one\n', 'one\ntwo\nthree', 'nul\0byte', 'long line\n'.repeat(7000));
const operation = fc.oneof(
  fc.tuple(fc.constantFrom('writeFile', 'appendFile'), path, text),
  fc.tuple(fc.constantFrom('mkdir', 'rmdir', 'unlink', 'removeTree', 'readdir', 'readFile', 'readlink'), path),
  fc.tuple(fc.constantFrom('rename', 'rename', 'link'), path, path),
  fc.tuple(fc.constant('truncate'), path, fc.constantFrom(0, 2, 66_000)),
  fc.tuple(fc.constant('chmod'), path, fc.constantFrom(0o700, 0o755)),
  fc.tuple(fc.constant('symlink'), path, fc.constantFrom('a', 'b/c', 'missing')),
  fc.tuple(fc.constant('reopen')),
);

function makeProject(root) {
  for (const directory of ['a/a', 'a/b', 'c']) host.mkdirSync(join(root, directory), { recursive: true });
  for (const file of ['a/a/a', 'a/a/b', 'a/c', 'b', 'c/a'])
    host.writeFileSync(join(root, file), `${file}\nof the project\n`);
  host.symlinkSync('a', join(root, 'c/b'));
}

/** The same call on a real directory, or on a workspace. */
async function perform(fs, root, [name, first, second]) {
  const target = root + first;
  try {
    // A workspace makes missing parents; a real directory doesn't.
    if (name.endsWith('File') && name !== 'readFile') {
      const isLink = await fs.lstat(target).then(
        (stats) => stats.isSymbolicLink(),
        () => false,
      );
      await fs.stat(isLink ? target : join(target, '..'));
    }
    if (name === 'removeTree') return await fs.lstat(target).then(() => fs.rm(target, { recursive: true }));
    if (name === 'symlink') return await fs.symlink(second, target);
    const result = await fs[name](target, name === 'rename' || name === 'link' ? root + second : second);
    return name === 'readdir' ? result.sort() : result?.toString('latin1');
  } catch (error) {
    if (!error.code) throw error;
    return error.code;
  }
}

async function manifest(fs, root, asGitSeesIt = false, directory = '') {
  const lines = [];
  for (const name of (await fs.readdir(`${root}${directory}/`)).sort()) {
    const inside = `${directory}/${name}`;
    const stats = await fs.lstat(root + inside);
    const mode = (stats.mode & (asGitSeesIt ? 0o100 : 0o7777)).toString(8);
    if (stats.isSymbolicLink()) lines.push(`${inside} -> ${await fs.readlink(root + inside)}`);
    else if (stats.isFile()) lines.push(`${inside} ${mode} ${await fs.readFile(root + inside, 'latin1')}`);
    else lines.push(...(asGitSeesIt ? [] : [`${inside}/ ${mode}`]), ...(await manifest(fs, root, asGitSeesIt, inside)));
  }
  return lines;
}

test('the overlay behaves as a real directory, and both its apply and its patch reproduce that directory', async () => {
  process.umask(0o022);
  const scratch = temporaryDirectory();
  const property = fc.asyncProperty(fc.array(operation, { maxLength: 40, size: 'max' }), async (operations) => {
    const home = host.mkdtempSync(join(scratch, 'run-'));
    const [real, project, patched] = ['real', 'project', 'patched'].map((name) => join(home, name));
    for (const root of [real, project, patched]) makeProject(root);
    // A checkout has no empty directories, and a patch can't remove one.
    host.rmdirSync(join(patched, 'a/b'));
    const untouched = await manifest(host.promises, project);
    const open = () => Workspace.open({ path: join(home, 'w.db'), base: project });
    let workspace = await open();
    try {
      for (const step of operations) {
        if (step[0] === 'reopen') workspace = await workspace.close().then(open);
        else
          expect([step, await perform(workspace.fs, '', step)]).toEqual([
            step,
            await perform(host.promises, real, step),
          ]);
      }
      const expected = await manifest(host.promises, real);
      expect(await manifest(workspace.fs, '')).toEqual(expected);
      expect(await manifest(host.promises, project)).toEqual(untouched);

      if (operations.length % 4 === 0) expect((await checkFile(workspace.path, {})).problems).toEqual([]);

      const input = Buffer.concat(await collect(workspace.patch()));
      execFileSync('git', ['apply', '--allow-empty', '--whitespace=nowarn'], { cwd: patched, input });
      expect(await manifest(host.promises, patched, true)).toEqual(await manifest(host.promises, real, true));

      await workspace.apply();
      expect(await manifest(host.promises, project)).toEqual(expected);
      expect([await workspace.changes(), await manifest(workspace.fs, '')]).toEqual([[], expected]);
    } finally {
      await workspace.close();
    }
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 80) });
}, 600_000);

async function openProject() {
  const home = temporaryDirectory();
  const project = join(home, 'project');
  makeProject(project);
  const open = () => Workspace.open({ path: join(home, 'w.db'), base: project });
  return { home, project, open };
}

test('an inode number survives a restart, a copy-up and a move', async () => {
  const { open } = await openProject();
  const first = await open();
  const { ino } = await first.fs.stat('/a/a/b');
  await first.close();
  const second = await open();
  await second.fs.rename('/a', '/z');
  expect((await second.fs.stat('/z/a/b')).ino).toBe(ino);
  await second.fs.link('/z/a/b', '/kept');
  await second.discard({ paths: ['/a'] });
  expect((await second.fs.stat('/a/a/b')).ino).not.toBe(ino);
  await second.close();
});

test('no link, in the project or in the workspace, leads out of the project', async () => {
  const { home, project, open } = await openProject();
  host.mkdirSync(join(home, 'outside'));
  host.writeFileSync(join(home, 'outside/secret'), 'secret');
  host.symlinkSync('../outside', join(project, 'out'));
  const workspace = await open();
  await expect(workspace.fs.readFile('/out/secret')).rejects.toMatchObject({ code: 'ENOENT' });
  await workspace.fs.unlink('/out');
  await workspace.fs.writeFile('/out/planted', 'x');
  expect(await workspace.fs.readdir('/out')).toEqual(['planted']);
  await expect(workspace.fs.readFile('/out/secret')).rejects.toMatchObject({ code: 'ENOENT' });
  await workspace.apply({ paths: ['/out/planted'] });
  expect([host.readdirSync(join(home, 'outside')), host.readdirSync(join(project, 'out'))]).toEqual([
    ['secret'],
    ['planted'],
  ]);
  await workspace.close();
});

test('a file that was deleted and written anew still merges', async () => {
  const { project, open } = await openProject();
  host.writeFileSync(join(project, 'b'), '1\n2\n3\n4\n5\n');
  const workspace = await open();
  await workspace.fs.rename('/b', '/b~');
  await workspace.fs.writeFile('/b', 'agent\n2\n3\n4\n5\n');
  await workspace.fs.unlink('/b~');
  host.writeFileSync(join(project, 'b'), '1\n2\n3\n4\nperson\n');
  expect((await workspace.apply()).merged).toEqual(['/b']);
  expect(host.readFileSync(join(project, 'b'), 'utf8')).toBe('agent\n2\n3\n4\nperson\n');
  await workspace.close();
});

test('a deleted directory in which the person has since made a file is a conflict', async () => {
  const { project, open } = await openProject();
  const workspace = await open();
  await workspace.fs.rm('/a', { recursive: true });
  host.writeFileSync(join(project, 'a/b/precious'), 'mine');
  await expect(workspace.apply()).rejects.toMatchObject({ conflicts: [{ path: '/a/b' }] });
  expect(host.readdirSync(join(project, 'a'))).toEqual(['a', 'b', 'c']);
  await workspace.close();
});
