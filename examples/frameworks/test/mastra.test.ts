import { LocalFilesystem, StaleFileError } from '@mastra/core/workspace';
import { sluiceFilesystem } from 'sluicefs/mastra';
import { expect, test, vi } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { work } from '../mastra.js';
import { scriptedModel } from './scripted-model.js';
import { CALLS, expectGatedWork, openProject, openWorkspace } from './support.js';

vi.hoisted(() => vi.stubEnv('MASTRA_TELEMETRY_DISABLED', '1'));

test("a Mastra agent works behind the gate, with Mastra's file tools and with Sluice's", async () => {
  const workspace = await openProject();
  const model = scriptedModel([
    ...CALLS.map(([name, args]) => [`mastra_workspace_${name}`, args]),
    ['mastra_workspace_list_files', { path: '.' }],
    ['diff', {}],
  ]);
  expect(await work(workspace, model, 'Correct the note.')).toBe('Done.');

  const { prompt } = model.doGenerateCalls.at(-1);
  await expectGatedWork(workspace, prompt);
  const results = prompt.filter(({ role }) => role === 'tool').flatMap(({ content }) => content);
  for (const { output } of results.slice(-2))
    expect(output).toMatchObject({ type: 'text', value: expect.stringContaining('notes.txt') });
});

const STEPS = [
  ['writeFile', 'a/b/one.txt', 'one'],
  ['writeFile', 'a/two.md', Buffer.from('two')],
  ['writeFile', 'a/two.md', 'again', { overwrite: false }],
  ['writeFile', 'none/x', 'x', { recursive: false }],
  ['appendFile', 'log/new.txt', 'line'],
  ['readFile', 'a/two.md'],
  ['readFile', 'log/new.txt', { encoding: 'utf8' }],
  ['readFile', 'a'],
  ['readFile', 'absent'],
  ['stat', 'absent'],
  ['exists', 'a/b'],
  ['readdir', 'a'],
  ['readdir', 'a', { recursive: true }],
  ['readdir', 'a', { recursive: true, extension: 'txt' }],
  ['readdir', '.', { recursive: true, maxDepth: 1 }],
  ['readdir', 'a/two.md'],
  ['readdir', 'absent'],
  ['copyFile', 'a/two.md', 'c/copy.md'],
  ['copyFile', 'a/two.md', 'c/copy.md', { overwrite: false }],
  ['copyFile', 'a', 'd'],
  ['copyFile', 'a', 'd', { recursive: true }],
  ['copyFile', 'absent', 'e'],
  ['moveFile', 'c/copy.md', 'f/moved.md'],
  ['moveFile', 'f/moved.md', 'a/two.md', { overwrite: false }],
  ['moveFile', 'absent', 'e'],
  ['mkdir', 'g/h'],
  ['mkdir', 'a/two.md'],
  ['deleteFile', 'a'],
  ['deleteFile', 'absent'],
  ['deleteFile', 'absent', { force: true }],
  ['deleteFile', 'a/two.md'],
  ['rmdir', 'a'],
  ['rmdir', 'f/moved.md', { recursive: true }],
  ['rmdir', 'absent'],
  ['rmdir', 'absent', { force: true }],
  ['rmdir', 'a', { recursive: true }],
  ['readdir', '.', { recursive: true }],
];

test("the filesystem answers as Mastra's LocalFilesystem does", async () => {
  const ours = sluiceFilesystem(await openWorkspace());
  const theirs = new LocalFilesystem({ basePath: temporaryDirectory() });
  const sorted = (value) => (Array.isArray(value) ? value.toSorted((a, b) => a.name.localeCompare(b.name)) : value);
  for (const [call, ...args] of STEPS) {
    const outcome = (fs) => fs[call](...args).then(sorted, (error) => `${error.name}: ${error.message}`);
    expect.soft(await outcome(ours), JSON.stringify([call, ...args])).toEqual(await outcome(theirs));
  }
});

test('a write that expects an older version is refused', async () => {
  const workspace = await openWorkspace();
  const fs = sluiceFilesystem(workspace);
  await fs.writeFile('a', 'first');
  await workspace.fs.utimes('a', 1, 1);
  const expectedMtime = (await fs.stat('a')).modifiedAt;
  await fs.writeFile('a', 'second', { expectedMtime });
  await expect(fs.writeFile('a', 'third', { expectedMtime })).rejects.toBeInstanceOf(StaleFileError);
  expect(await workspace.fs.readFile('a', 'utf8')).toBe('second');
});

test('a recursive listing shows links and does not follow them', async () => {
  const workspace = await openWorkspace();
  await workspace.fs.symlink('.', 'loop');
  await workspace.fs.symlink('absent', 'nowhere');
  expect(await sluiceFilesystem(workspace).readdir('/', { recursive: true })).toEqual([
    { name: 'loop', type: 'directory', isSymlink: true, symlinkTarget: '.' },
    { name: 'nowhere', type: 'file', isSymlink: true, symlinkTarget: 'absent' },
  ]);
});
