import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fails, succeeds } from './support/expectations.js';
import { makeProject, mountsUnder } from './support/sluice.js';

test('init makes a workspace that exec can use, and replaces one only with --force', async () => {
  const project = makeProject();
  await succeeds(project.sluice(['init', 'notes']));
  expect((await project.sluice(['exec', 'notes', 'sh', '-c', 'echo kept > a; exit 3'])).status).toBe(3);
  expect(await fails(project.sluice(['init', 'notes']))).toContain('--force');
  await fails(project.sluice(['init', 'notes', '--force', '--base', 'nowhere']));
  expect(await succeeds(project.sluice(['exec', 'notes', '--agent', 'reader', '--', 'cat', 'a']))).toBe('kept\n');
  await succeeds(project.sluice(['init', 'notes', '--force']));
  expect(await succeeds(project.sluice(['exec', 'notes', 'ls', '-A']))).toBe('');
  expect(mountsUnder(project.root)).toEqual([]);
});

test('rm needs --force while there are unapplied changes, and leaves no file behind', async () => {
  const project = makeProject();
  await succeeds(project.run('idle', 'true'));
  await succeeds(project.run('work', 'touch new'));
  expect(await succeeds(project.sluice(['ls']))).toMatch(/^ID .*\nwork .*project\nidle .*project\n$/);
  await succeeds(project.sluice(['rm', 'idle']));
  expect(await fails(project.sluice(['rm', 'work']))).toContain('1 added');
  await succeeds(project.sluice(['rm', 'work', '--force']));
  expect(readdirSync(join(project.home, 'workspaces'))).toEqual([]);
});

test('mount returns when the mount is ready, and unmount when the file alone holds everything', async () => {
  const project = makeProject();
  const directory = join(project.dir, 'my mount');
  mkdirSync(directory);
  await succeeds(project.sluice(['init', 'notes']));
  await succeeds(project.sluice(['mount', 'notes', 'my mount']));
  expect(mountsUnder(project.root)).toEqual([directory]);
  expect(await succeeds(project.sluice(['mount']))).toContain(directory);
  expect(await fails(project.sh('cd "my mount"; echo saved > a; sluice unmount "$PWD"'))).toContain('busy');

  await succeeds(project.sh('sluice unmount "my mount"; cp .agentfs/notes.db copy.db'));
  expect(mountsUnder(project.root)).toEqual([]);
  expect(await succeeds(project.sluice(['exec', 'copy.db', 'cat', 'a']))).toBe('saved\n');
  expect(await fails(project.sluice(['unmount', 'my mount']))).toContain('No workspace is mounted');
});

test('a mount in the foreground takes an owner, and unmounts when it is interrupted', async () => {
  const project = makeProject({ a: '', '../mnt/.keep': '' });
  await succeeds(project.sluice(['init', 'view', '--base', '.']));
  const server = project.start(['mount', 'view', '../mnt', '-f', '--uid', '4321', '--gid', '8765']);
  await server.printed('Mounted');
  expect(await succeeds(project.sh('stat -c %u:%g ../mnt/a'))).toBe('4321:8765\n');
  server.child.kill('SIGINT');
  await succeeds(server.finished);
  expect(mountsUnder(project.root)).toEqual([]);
});

test("a background mount that can't start reports the server's own error", async () => {
  const project = makeProject();
  await succeeds(project.sluice(['init', 'notes']));
  expect(await fails(project.sluice(['mount', 'notes', 'missing']))).toContain(join(project.dir, 'missing'));
});

test('every command has an example in its help, and a heading in the manual', async () => {
  const project = makeProject();
  const manual = readFileSync(new URL('../docs/commands.md', import.meta.url), 'utf8');
  const help = await succeeds(project.sluice(['--help']));
  const commands = [...help.matchAll(/^ {2}(?!help )([a-z-]+) {2,}/gm)]
    .map(([, name]) => name)
    .filter((name) => name[0] !== '-');
  expect(commands).toEqual(expect.arrayContaining(['run', 'apply', 'unmount']));
  for (const name of commands) {
    expect(await succeeds(project.sluice([name, '--help']))).toContain(`Example:\n  sluice ${name}`);
    expect(manual).toContain(`\n### ${name}\n`);
  }
});
