import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const POEM = 'one\ntwo\nthree\nfour\nfive\nsix\nseven\n';

test('when both edit the same lines, the conflict is named and nothing is written', async () => {
  const project = makeProject({ a: POEM, b: 'b\n' });
  await succeeds(project.run('w', 'sed -i s/two/agent/ a; touch new'));
  await succeeds(project.sh('sed -i s/two/person/ a; echo person >> b'));
  const before = await succeeds(project.sh('ls -A; cat *'));
  const refusal = await fails(project.sluice(['apply', 'w']));
  expect(refusal).toMatch(/^sluice: a changed here and in the project.*Nothing was applied/);
  expect(await succeeds(project.sh('ls -A; cat *'))).toBe(before);

  const [cure] = refusal.match(/sluice discard .*/);
  await succeeds(project.sh(`${cure}; sluice apply w; test -e new; grep person a`));
});

test('edits to different lines of one file are both kept', async () => {
  const project = makeProject({ a: POEM, b: 'b\n' });
  await succeeds(project.run('w', 'sed -i s/two/agent/ a'));
  await succeeds(project.sh('sed -i s/six/person/ a; echo person >> b'));
  expect(await succeeds(project.sluice(['apply', 'w']))).toContain('Merged your edits in /a');
  expect(project.read('a')).toBe(POEM.replace('two', 'agent').replace('six', 'person'));
  expect(project.read('b')).toBe('b\nperson\n');
  expect(await succeeds(project.sluice(['diff', 'w']))).toBe('No changes\n');
});

test('a binary file is applied, and no summary hides 5,000 deletions', async () => {
  const project = makeProject({ 'a.bin': Buffer.from([0, 1, 255]) });
  await succeeds(project.sh('mkdir data; cd data; seq 5000 | xargs touch'));
  const run = await project.run('w', String.raw`printf '\0\376' >> a.bin; touch added{1..20}; rm data/*`);
  expect(run.stderr).toContain('5000 deleted');
  expect(run.stderr).toContain('D f /data/1\n');
  expect(run.stderr.split('\n').length).toBeLessThan(24);
  expect((await succeeds(project.sluice(['diff']))).match(/^D f /gm)).toHaveLength(5000);
  expect(await succeeds(project.sluice(['apply']))).toContain('5000 deleted');
  expect([...readFileSync(join(project.dir, 'a.bin'))]).toEqual([0, 1, 255, 0, 254]);
  expect(readdirSync(join(project.dir, 'data'))).toEqual([]);
});

test('a file that the host keeps rewriting is copied whole or not at all', async () => {
  const size = 20_000_000;
  const project = makeProject({ big: Buffer.alloc(size, 'a') });
  const rewriting = project.sh(`exec perl -e 'for ($n = 0; ! -e "../stop"; $n++) {
    open my $f, "+<", "big" or die; syswrite $f, chr(97 + $n % 26) x ${size}; select undef, undef, undef, 0.02 }'`);
  const append = await project.run('w', 'printf ! >> big');
  project.write('../stop', '');
  await succeeds(rewriting);

  const seen = await succeeds(project.run('w', 'tr -s a-z < big; echo; wc -c < big'));
  expect(seen).toMatch(append.status === 0 ? /^[a-z]!\n20000001\n$/ : /^[a-z]\n20000000\n$/);
});

test("a live run sees the host's edits and new files", async () => {
  const project = makeProject({ a: 'before\n' });
  const script = 'cat a; test ! -e fresh; ls; echo waiting; read _; cat a; sleep 1; cat fresh; ls';
  const run = project.start(['run', 'bash', '-ec', script]);
  await run.printed('waiting');
  project.write('a', 'edited\n');
  project.write('fresh', 'new file\n');
  run.child.stdin.end('\n');
  expect(await succeeds(run.finished)).toBe('before\na\nwaiting\nedited\nnew file\na\nfresh\n');
});

test('while a run is live, another process reads a file, sets a key and shows the diff', async () => {
  const project = makeProject();
  const run = project.start(['run', '--session', 'w', 'sh', '-c', 'echo live > a; sync a; echo waiting; cat']);
  await run.printed('waiting');
  project.write(
    '../visitor.mjs',
    `import { Workspace } from '${new URL('../../dist/sdk/node/workspace.js', import.meta.url)}';
    const workspace = await Workspace.open({ path: process.env.SLUICE_HOME + '/workspaces/w.db' });
    await workspace.kv.set('seen', await workspace.fs.readFile('/a', 'utf8'));
    process.stdout.write(await workspace.kv.get('seen'));
    await workspace.close();`,
  );
  expect(await succeeds(project.sh('node ../visitor.mjs; sluice diff w'))).toBe('live\nA f /a\n');
  run.child.stdin.end();
  await succeeds(run.finished);
});

test("a workspace's file inside the project is out of the agent's reach", async () => {
  const project = makeProject({ a: 'text\n' });
  await succeeds(project.sluice(['init', 'w', '--base', '.']));
  const script = 'find . -name "w.db*"; cat .agentfs/w.db 2>/dev/null || echo hidden; echo more >> a';
  expect(await succeeds(project.run('w', script))).toBe('hidden\n');
  await succeeds(project.sluice(['apply', 'w']));
  expect(project.read('a')).toBe('text\nmore\n');
});

test('a mount point inside the project does not deadlock', async () => {
  const project = makeProject({ a: 'text\n' });
  mkdirSync(join(project.dir, 'mnt'));
  const script = `sluice init w --base . >&2; sluice mount w mnt
    timeout -s KILL 20 find mnt -type f; timeout -s KILL 20 sluice diff w; sluice unmount mnt`;
  expect(await succeeds(project.sh(script))).toBe('mnt/a\nNo changes\n');
});

test.each([
  ['hook', 'printf "#!/bin/sh\\n" > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit', '.git/hooks/pre-commit'],
  ['setting that runs a program', 'git config core.fsmonitor ./spy', '.git/config'],
])('a git %s needs --trust, which --yes does not give', async (_kind, script, path) => {
  const project = makeProject();
  await succeeds(project.sh('git init -q'));
  await succeeds(project.run('w', `${script}; touch plain`));
  const refusal = await fails(project.sluice(['apply', '--yes']));
  expect(refusal).toContain(path);
  expect(refusal).toContain('sluice apply w --trust');
  expect(existsSync(join(project.dir, 'plain'))).toBe(false);
  const shown = await succeeds(project.sh(refusal.match(/sluice run .*/)[0]));
  await succeeds(project.sluice(['apply', '--trust']));
  expect(project.read(path)).toBe(shown);
});

test('what git init itself writes needs no trust', async () => {
  const project = makeProject({ a: '' });
  await succeeds(project.run('w', 'git init -q; git add a; git commit -qm Start'));
  expect(await succeeds(project.sh('sluice apply >&2; git fsck --strict; git log --format=%s'))).toBe('Start\n');
});

test('an apply killed half way can be undone, or finished by a second one', async () => {
  const project = makeProject();
  await succeeds(project.sh('for i in {1000..1799}; do echo old > f$i; done'));
  await succeeds(project.run('w', 'for name in f*; do echo new > $name; done'));
  const contents = () => succeeds(project.sh('ls -A | wc -l; cat f* | uniq -c | tr -d " "'));
  // The loop uses only the shell's own commands, to strike as soon as one of the files has changed.
  const killedApply = `sluice apply w & line=old
    while [ "$line" = old ] && kill -0 $!; do read line < f1100 || true; done
    kill -9 $!; wait $! || echo $?`;

  expect(await succeeds(project.sh(killedApply))).toBe('137\n');
  expect(await succeeds(project.sluice(['apply', 'w', '--abort']))).toBe('Undid the interrupted apply\n');
  expect(await contents()).toBe('800\n800old\n');

  expect(await succeeds(project.sh(killedApply))).toBe('137\n');
  await succeeds(project.sluice(['apply', 'w']));
  expect(await contents()).toBe('800\n800new\n');
  expect(await succeeds(project.sluice(['diff', 'w']))).toBe('No changes\n');
});

test("the person's edit of a file that an earlier run only touched shows in the next run", async () => {
  const project = makeProject({ a: 'old\n' });
  await succeeds(project.run('w', 'touch a'));
  project.write('a', 'person\n');
  expect(await succeeds(project.run('w', 'cat a'))).toBe('person\n');
});

test("a file that is open for appending outlives the save of the person's editor", async () => {
  const project = makeProject({ a: POEM });
  const run = project.start(['run', '--', 'bash', '-ec', 'exec 3>>a; echo ready; read -r; echo agent >&3']);
  await run.printed('ready');
  await succeeds(project.sh('sed -i s/one/person/ a'));
  run.child.stdin.end('\n');
  await succeeds(run.finished);
  await succeeds(project.sluice(['apply']));
  expect(project.read('a')).toBe(`${POEM.replace('one', 'person')}agent\n`);
});

test("two mounts inside one project don't wait for each other", async () => {
  const project = makeProject({ a: 'a\n' });
  const script = `mkdir m1 m2; for i in 1 2; do sluice init w$i --base . >&2; sluice mount w$i m$i >&2; done
    timeout 20 find m1 m2 -name a > /dev/null & timeout 20 find m2 m1 -name a > /dev/null; wait $!
    ls m2; sluice unmount m1 >&2; sluice unmount m2 >&2`;
  expect(await succeeds(project.sh(script))).toBe('a\n');
});

test('git status in a run trusts the index, and reads no tracked file', async () => {
  const project = makeProject({ tracked: 'text\n' });
  await succeeds(project.sh('touch -d yesterday tracked; git init -q; git add .; git commit -qm first'));
  expect(await succeeds(project.run('w', 'git status --porcelain'))).toBe('');
  expect(await succeeds(project.sluice(['log', 'w', '--json', '--path', '/tracked']))).toBe('');
});
