import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

test.each([
  'bogus',
  'run --bogus',
  'run --session a --continue',
  'run --session not.an.id true',
  'diff -p --stat',
  'discard w path-without-dashes',
  'discard w --',
  'mount w',
  'mount w dir --uid me',
  'exec w --',
])('wrong usage exits with 2: %s', async (line) => {
  await fails(makeProject().sluice(line.split(' ')), 2);
});

test('an unknown workspace is named, and is not created', async () => {
  const project = makeProject();
  for (const command of ['diff', 'apply', 'discard', 'log', 'rm']) {
    expect(await fails(project.sluice([command, 'nope']))).toMatch(/nope.*sluice ls/s);
  }
  await fails(project.sluice(['exec', 'nope', 'true']), 125);
  expect(await fails(project.sluice(['run', '--continue']), 125)).toContain('no workspace yet');
  expect(await succeeds(project.sluice(['ls', '--json']))).toBe('[]\n');
});

test('a file that is no workspace is refused and left as it was, even by rm --force', async () => {
  const project = makeProject({ 'notes.txt': 'Not a database.\n'.repeat(100) });
  await succeeds(project.sh(`sqlite3 other.db 'CREATE TABLE mine (x)'`));
  const before = await succeeds(project.sh('sha256sum *'));
  for (const file of ['notes.txt', 'other.db']) {
    expect(await fails(project.sluice(['diff', file]))).toContain(file);
    await fails(project.run(file, 'true'), 125);
    await fails(project.sluice(['rm', file, '--force']));
  }
  await fails(project.sluice(['log', './']));
  expect(await succeeds(project.sh('sha256sum *'))).toBe(before);
});

test('a damaged workspace says so, is still listed, and goes only with --force', async () => {
  const project = makeProject({ a: 'old\n' });
  await succeeds(project.run('w', 'echo new > a'));
  const path = join(project.home, 'workspaces/w.db');
  const damaged = readFileSync(path).fill('garbage', 4096);
  writeFileSync(path, damaged);
  expect(await fails(project.sluice(['apply', 'w']))).toContain('damaged');
  expect(project.read('a')).toBe('old\n');
  expect(await succeeds(project.sluice(['ls']))).toMatch(/^w /m);
  await fails(project.sluice(['rm', 'w']));
  expect(readFileSync(path).equals(damaged)).toBe(true);
  await succeeds(project.sluice(['rm', 'w', '--force']));
});

test('after the project has moved, the error names rebase, which brings the work along', async () => {
  const project = makeProject({ a: 'old\n' });
  await succeeds(project.run('w', 'echo new >> a'));
  const cwd = join(project.root, 'moved');
  renameSync(project.dir, cwd);
  expect(await fails(project.sluice(['apply', 'w'], { cwd }))).toContain('sluice rebase');
  expect(await fails(project.sluice(['diff', 'w'], { cwd }))).toContain('sluice rebase');
  expect(await succeeds(project.sluice(['log', 'w'], { cwd }))).toContain('/a');
  await fails(project.sluice(['rebase', 'w', 'nowhere'], { cwd }));
  await succeeds(project.sluice(['rebase', 'w', '.'], { cwd }));
  await succeeds(project.sluice(['apply'], { cwd }));
  expect(project.read('../moved/a')).toBe('old\nnew\n');
});

test('a command that does not exist is named', async () => {
  const project = makeProject();
  for (const start of [
    ['run', '--session', 'w'],
    ['exec', 'w'],
  ]) {
    const { status, stderr } = await project.sluice([...start, 'no-such-program']);
    expect({ status, stderr }).toEqual({
      status: 127,
      stderr: expect.stringMatching(/no-such-program.*not found|not found.*no-such-program/),
    });
  }
});

/** Runs a script in a mount namespace of its own, where `small` is a disk of 4 MiB. */
function withSmallDisk(project, small, script) {
  const unshare = process.getuid?.() === 0 ? 'unshare --mount' : 'unshare --map-root-user --mount';
  const env = { SCRIPT: `mount -t tmpfs -o size=5m,mode=700 small "$SMALL"; cd "$PWD"; ${script}`, SMALL: small };
  return project.sh(`exec ${unshare} bash -ec "$SCRIPT"`, { env });
}

test("when the workspace's disk fills up, the run says so and earlier work is kept", async () => {
  const project = makeProject();
  const { status, stderr } = await withSmallDisk(
    project,
    project.home,
    `sluice run --session w -- sh -c 'echo precious > early'
    if sluice run --session w -- dd if=/dev/urandom of=huge bs=1M count=16 conv=fsync; then exit 9; fi
    mount -o remount,size=64m "$SMALL"
    sluice apply w -- early`,
  );
  expect(status, stderr).toBe(0);
  expect(stderr).toMatch(/no space|full/i);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(project.read('early')).toBe('precious\n');
});

test("when the project's disk fills up, apply leaves it as it was and can be repeated", async () => {
  const project = makeProject();
  const { status, stdout, stderr } = await withSmallDisk(
    project,
    project.dir,
    `echo old > a; sluice run --session w -- sh -c 'echo new > a; head -c 6M /dev/urandom > huge'
    sluice apply w >&2 || echo "status $?"; ls -A; cat a
    mount -o remount,size=64m "$SMALL"
    sluice apply w >&2; cat a; wc -c < huge`,
  );
  expect(status, stderr).toBe(0);
  expect(stderr).toMatch(/^sluice: .*(no space|full).*\n {2}\S/im);
  expect(stdout).toBe('status 1\na\nold\nnew\n6291456\n');
});
