import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject, mountsUnder } from '../support/sluice.js';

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

test('rm warns that it ends the undo of an apply, and keeps the losing side of a conflict', async () => {
  const project = makeProject({ a: 'old\n' });
  await succeeds(project.sh('sluice run --session plain -- touch new; sluice apply plain'));
  expect((await onTerminal(project, 'sluice rm plain', 'n\n')).stdout).toMatch(
    /can't be taken back.*Nothing was done/s,
  );
  expect(await project.sluice(['rm', 'plain'])).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('taken back'),
  });

  await succeeds(project.run('settled', 'echo theirs > a'));
  await succeeds(project.sh('echo ours > a; sluice apply settled --conflicts theirs'));
  expect(await fails(project.sluice(['rm', 'settled']))).toContain('sluice apply settled --undo');
  await succeeds(project.sluice(['apply', 'settled', '--undo']));
  expect(project.read('a')).toBe('ours\n');
});

test('undo says that the project has applied changes only while it has them', async () => {
  const project = makeProject();
  await succeeds(project.sh('sluice run --session w -- touch a; sluice run --session w -- touch b; sluice apply w'));
  expect((await project.sluice(['undo', 'w'])).stderr).toContain('the project still has them');
  expect(await succeeds(project.sh('sluice apply w --undo; sluice undo w 2>&1'))).toMatch(/Bring it back: .*\n$/);
});

test('work with nothing to count shows its seconds on a terminal, and clears them before it prints', async () => {
  const project = makeProject({ large: Buffer.alloc(2 ** 21) });
  await succeeds(project.sluice(['init', 'w', '--base', '.']));
  // The export can't end until its reader has seen the clock.
  const slowReader = '{ until grep -q "Exporting 1 s" ../screen; do sleep 0.1; done; cat > /dev/null; }';
  const shown = await succeeds(project.sh(`script -qefc 'sluice export w - | ${slowReader}; echo end' ../screen`));
  expect(shown.split('\r\x1b[K').at(-1)).toBe('end\r\n');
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
