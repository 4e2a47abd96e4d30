import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

test('diff lists real changes, counts lines, and prints a patch that git applies', async () => {
  const project = makeProject({ 'src/a': 'one\ntwo\n', gone: 'x\n', same: 'x\n' });
  await succeeds(project.run('w', 'echo three >> src/a; rm gone; echo x > same; ln -s src/a link; mkdir empty'));
  expect(await succeeds(project.sluice(['diff']))).toBe('A d /empty\nD f /gone\nA l /link\nM f /src/a\n');
  expect(await succeeds(project.sluice(['diff', '--stat']))).toMatch(/^\/src\/a +\| \+1 -0$/m);
  expect(JSON.parse(await succeeds(project.sluice(['diff', 'w', '--json', '--', 'src'])))).toMatchObject([
    { path: '/src/a', status: 'modified', type: 'file', size: 14 },
  ]);
  const patch = await project.sluice(['diff', '-p']);
  expect(patch.stderr).toMatch(/Left out.*\/empty/);
  await succeeds(project.sh('git apply', { input: patch.stdoutBytes }));
  expect(project.read('link')).toBe('one\ntwo\nthree\n');
  expect(existsSync(join(project.dir, 'gone'))).toBe(false);
});

test('a path is relative, as diff prints it, or on the host; one that matches nothing stops everything', async () => {
  const project = makeProject({ 'src/kept': '' });
  const cwd = join(project.dir, 'src');
  await succeeds(project.run('w', 'touch src/{a,b,c,d} top'));
  expect(await fails(project.sluice(['apply', '--', 'd', 'typo'], { cwd }))).toContain('typo');
  expect(await fails(project.sluice(['discard', '--', '../..'], { cwd }))).toContain('outside the project');
  await succeeds(project.sluice(['apply', '--', 'a', '/src/b', join(cwd, 'c')], { cwd }));
  await succeeds(project.sluice(['discard', 'w', '--', '../top'], { cwd }));
  expect(await succeeds(project.sluice(['apply', '--dry-run']))).toMatch(/^A f \/src\/d\nWould apply 1 change/);
  expect(await succeeds(project.sh('ls . src'))).toBe('.:\nsrc\n\nsrc:\na\nb\nc\nkept\n');
  await succeeds(project.sluice(['discard']));
  expect(await succeeds(project.sluice(['diff']))).toBe('No changes\n');
});

test('on a terminal, apply, discard and rm do nothing without a yes', async () => {
  const project = makeProject({ a: 'old\n' });
  await succeeds(project.run('w', 'echo new > a'));
  for (const command of ['apply', 'discard', 'rm']) {
    const declined = await onTerminal(project, `sluice ${command} w`, '\n');
    expect(declined).toMatchObject({ status: 1, stdout: expect.stringMatching(/1 modified.*\[y\/N\]/s) });
  }
  expect(project.read('a')).toBe('old\n');
  await succeeds(onTerminal(project, 'sluice apply', 'y\n'));
  expect(project.read('a')).toBe('new\n');
});

test('log tells what happened in order, and filters by path and operation', async () => {
  const project = makeProject({ 'src/a': 'text\n' });
  await succeeds(project.run('w', 'cat src/a > copy; mv copy moved; rm src/a'));
  expect(await succeeds(project.sluice(['log']))).toMatch(
    /open +\/src\/a.*rename +\/copy -> \/moved.*delete +\/src\/a/s,
  );
  const deletion = JSON.parse(await succeeds(project.sluice(['log', '--json', '--path', 'src', '--op', 'delete'])));
  expect(deletion).toMatchObject({ op: 'delete', path: '/src/a', outcome: 'ok', process: 'rm' });
  expect(await succeeds(project.sluice(['log', '--denied']))).toBe('');
});

test('hostile names and contents stay text for a person, and exact in a piped patch', async () => {
  const project = makeProject();
  const run = await project.run('w', String.raw`printf 'title\e]0;owned\a\xff\n' > $'x\e[2J\n\u202e\xe9'`);
  const printed = String.raw`/x\x1b[2J\n\u{202e}\xe9`;
  expect(run.stderr).toContain(printed);
  expect(await succeeds(project.sluice(['diff']))).toBe(`A f ${printed}\n`);
  for (const command of ['log', 'log --json', 'diff --stat', 'diff --json', 'diff -p']) {
    const shown = await succeeds(onTerminal(project, `NO_COLOR=1 sluice ${command}`));
    expect(shown, command).toMatch(/^[ -~\t\r\n]+$/);
  }
  const coloured = await succeeds(onTerminal(project, 'sluice diff -p'));
  expect(coloured).toContain(`\x1b[32m${String.raw`+title\x1b]0;owned\x07\xff`}`);
  const piped = await project.sluice(['diff', '-p']);
  expect(piped.stdoutBytes.toString('latin1')).toContain('+title\x1b]0;owned\x07\xff\n');
  expect(await succeeds(project.sluice(['discard', '--', printed]))).toContain('Discarded 1 change');
});

test('a slow reader gets all of a long output, and one that leaves ends it quietly', async () => {
  const project = makeProject();
  await succeeds(project.run('w', 'seq 200000 > numbers'));
  expect(await succeeds(project.sh('sluice diff -p | (sleep 0.3; tail -n 1)'))).toBe('+200000\n');
  const cut = await project.sh('set -o pipefail; sluice diff -p | head -c 4');
  expect(cut).toMatchObject({ status: 0, stdout: 'diff', stderr: '' });
});

test('a discard shows both halves of a rename, and names what has no other copy, before it asks', async () => {
  const project = makeProject({ 'old/a': 'a\n' });
  await succeeds(project.run('w', 'mv old new; sed -i s/a/edited/ new/a; echo only > c'));
  const declined = await onTerminal(project, 'sluice discard -- new/a c', '\n');
  expect(declined.stdout).toMatch(/R f \/old\/a -> \/new\/a.*Lost for good[^\n]*: \/c\r.*\[y\/N\]/s);
  expect((await project.sluice(['discard', '--', 'old'])).stderr).toBe('');
  expect(await succeeds(project.sluice(['diff']))).toBe('A f /c\n');
});

test('a signal makes apply take its work back, and after a kill nothing removes the workspace', async () => {
  const project = makeProject();
  await succeeds(project.sh('for i in {1000..1799}; do echo old > f$i; done'));
  await succeeds(project.run('w', 'for name in f*; do echo new > $name; done'));
  // Stopping it first keeps the apply from finishing before the signal arrives.
  const strike = (signal) =>
    project.sh(`sluice apply w & line=old
      while [ "$line" = old ] && kill -0 $!; do read line < f1100 || true; done
      kill -STOP $!; kill -${signal} $!; kill -CONT $! || true; wait $!`);
  expect(await fails(strike('TERM'))).toContain('Nothing was applied');
  expect(await succeeds(project.sh('ls -A | wc -l; sort -u f*'))).toBe('800\nold\n');

  await (await Workspace.open({ path: join(project.home, 'workspaces/w.db'), ttl: '1ms' })).close();
  expect((await strike('KILL')).status).toBe(137);
  expect(await fails(project.sluice(['rm', 'w', '--force']))).toContain('sluice apply w --abort');
  expect(await fails(project.sluice(['gc', '--force']))).toContain('Kept w');
  await succeeds(onTerminal(project, 'sluice apply w -- .', 'y\n'));
  expect(await succeeds(project.sh('ls -A | wc -l; sort -u f*'))).toBe('800\nnew\n');
});

test('the cures for an apply that was stopped or killed name the workspace', async () => {
  const project = makeProject();
  await succeeds(project.sh('for i in {1000..1799}; do echo old > f$i; done'));
  await succeeds(project.run('w', 'for name in f*; do echo new > $name; done'));
  const strike = (signal) =>
    project.sh(`sluice apply & line=old
      while [ "$line" = old ] && kill -0 $!; do read line < f1100 || true; done 2>/dev/null
      kill -${signal} $!; wait $!`);
  expect(await fails(strike('TERM'))).toContain('still in the workspace: sluice apply w\n');
  await strike('KILL');
  const cures = 'To finish it, apply again: sluice apply w\n  To undo it, roll it back: sluice apply w --abort\n';
  expect(await fails(project.sluice(['diff']))).toContain(cures);
  expect(await fails(project.run('w', 'true'), 125)).toContain(cures);
  expect(await fails(project.run('other', 'true'), 125)).toContain(cures);
});

test('on a full disk, a killed apply is still rolled back, and the work is still exported', async () => {
  const script = `mkdir /tmp/disk; mount -t tmpfs -o size=40m tmpfs /tmp/disk; cd /tmp/disk; mkdir p; cd p
    export SLUICE_HOME=/tmp/disk/state; for i in $(seq 1000 1799); do echo old > f$i; done
    sluice run --session w -- sh -c 'for name in f*; do echo new > $name; done' 2> /dev/null
    sluice apply w > /dev/null & line=old
    while [ "$line" = old ] && kill -0 $!; do read line < f1100 || true; done 2> /dev/null
    kill -KILL $!; wait $! 2> /dev/null || true
    fill() { cat /dev/zero >> /tmp/disk/fill 2> /dev/null || true; }
    fill; sluice log w > /dev/null; sluice apply w --abort > /dev/null 2>&1 || true; sort -u f*
    # SQLite opens no file without room for the index of its log.
    fill; truncate -s -32K /tmp/disk/fill; sluice export w /tmp/saved > /dev/null 2>&1 || true; sort -u /tmp/saved/f*`;
  expect(await succeeds(inNamespaces(makeProject(), '--mount', script))).toBe('old\nnew\n');
});
