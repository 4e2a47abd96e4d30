import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const LINES = Array.from({ length: 30 }, (_, i) => `${i + 1}\n`).join('');
const MANIFEST = String.raw`find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs cksum`;

function projectWith(files: Record<string, string>) {
  const project = makeProject(files);
  const host = (script: string) => succeeds(project.sh(script));
  return { project, host, agent: (script: string) => succeeds(project.run('w', script)) };
}

test('conflicts are settled for either side or marked, and other edits are kept from both', async () => {
  const { project, host, agent } = projectWith({ a: LINES, bin: '\0', gone: 'x', 'dir/old': '' });
  await agent('sed -i "s/^2$/early/; s/^15$/agent/" a; printf A >> bin; rm -r gone dir');
  await host('sed -i "s/^15$/person/; s/^29$/late/" a; printf P >> bin; echo y >> gone; touch dir/new');
  const settle = (how: string, paths = '') =>
    host(
      `sluice apply w --conflicts ${how} ${paths} >&2; grep '[a-z=]' a; tail -c1 bin; ls -m . dir; sluice apply w --undo >&2`,
    );
  expect(await settle('ours')).toBe('early\nperson\nlate\nP.:\na, bin, dir, gone\n\ndir:\nnew\n');
  expect(await settle('theirs')).toBe('early\nagent\nlate\nA.:\na, bin, dir\n\ndir:\nnew\n');
  expect(await fails(project.sluice(['apply', 'w', '--conflicts', 'markers']))).toContain('bin changed here');
  expect(await settle('markers', '-- a')).toContain(
    'early\n<<<<<<< project\nperson\n=======\nagent\n>>>>>>> workspace\nlate',
  );
  await fails(project.sluice(['apply', 'w', '--conflicts', 'mine']), 2);
});

test.each(['', '--freeze'])('undo puts the project and the changes back as they were %s', async (freeze) => {
  const { project, host, agent } = projectWith({ a: LINES, tool: '', 'dir/deep/x': 'x', file: 'f', 'tree/y': 'y' });
  await host(`head -c 3000000 /dev/urandom > big; ln -s a link; chmod 500 dir/deep; sluice init w --base . ${freeze}`);
  await agent(`sed -i s/^2$/agent/ a; chmod +x tool; chmod 700 dir/deep; rm -r dir big file tree; ln -sf tool link
    mkdir -p file/in; seq 50000 > file/in/new; ln file/in/new twin; echo now > tree`);
  const state = `(${MANIFEST}) 2>&1 | grep -v agentfs; sluice diff w --json`;
  const before = await host(`sed -i s/^29$/person/ a; ${state}`);
  const applied = await host(`sluice apply w >&2; ${state}`);
  expect(await host('sluice apply w --undo')).toContain('in w again');
  expect(await host(state)).toBe(before);
  expect(await fails(project.sluice(['apply', 'w', '--undo']))).toContain('no apply that can be taken back');
  expect(await host(`sluice apply w >&2; test twin -ef file/in/new; ${state}`)).toBe(applied);
});

test("undo overwrites no newer edit in the project, and keeps the workspace's", async () => {
  const { project, host, agent } = projectWith({ a: 'a\n', b: 'b\n', c: 'c\n' });
  await agent('echo 1 | tee -a a b c; mkdir new; touch new/x');
  await host('sluice apply w; cp a ../a; echo person >> a; touch new/mine');
  await agent('echo 2 >> b; rm c; echo d > d');
  const before = await host(MANIFEST);
  expect(await fails(project.sluice(['apply', 'w', '--undo']))).toContain('/a was changed in the project after');
  expect(await host(MANIFEST)).toBe(before);
  expect(await host('cp ../a a; sluice apply w --undo >&2; cat a b c; ls new')).toBe('a\nb\nc\nmine\n');
  expect(await host('sluice apply w >&2; cat a b d; ls . new')).toBe(
    'a\n1\nb\n1\n2\nd\n.:\na\nb\nd\nnew\n\nnew:\nmine\nx\n',
  );
});

test('an undo that is stopped half way changes nothing, and an apply past the limit says so', async () => {
  const { project, host } = projectWith({ a: 'old', b: 'old' });
  await using workspace = await Workspace.open({ path: `${project.root}/w.db`, base: project.dir });
  for (const path of ['/a', '/b']) await workspace.fs.writeFile(path, 'new');
  await workspace.apply();
  const stop = new AbortController();
  const onProgress = (done: number) => done === 3 && stop.abort();
  await expect(workspace.undoApply({ signal: stop.signal, onProgress })).rejects.toThrow('stopped');
  expect(await host('cat *')).toBe('newnew');
  expect(await workspace.undoApply()).toHaveLength(2);
  expect(await host('cat *; truncate -s 257M huge')).toBe('oldold');

  await workspace.fs.unlink('/huge');
  expect(await host('sluice apply ../w.db')).toContain("can't be undone");
  await expect(workspace.undoApply()).rejects.toThrow('no apply');
});

test('apply -i takes the chosen hunks and files, and the rest stay changes', async () => {
  const { project, host, agent } = projectWith({ a: LINES, 'old/x': 'x\n' });
  await agent('sed -i "s/^2$/first/; s/^15$/second/" a; echo new > b; echo new > c; rm -r old');
  await host('sed -i s/^29$/person/ a');
  await fails(project.sluice(['apply', 'w', '-i'], { input: 'y\n' }));
  const { stderr } = await project.sluice(['apply', 'w', '-i'], { input: 'n\nhelp\ny\nn\ny\ny\n' });
  expect(stderr).toContain('+second');
  expect(await host('grep "[a-z]" a; ls; sluice diff w')).toBe('second\nperson\na\nc\nM f /a\nA f /b\n');
  expect(await host('sluice diff w -p -- a | grep "^[-+][a-z0-9]"')).toBe('-2\n+first\n');
  expect(await host('sluice apply w >&2; grep "[a-z]" a')).toBe('first\nsecond\nperson\n');
});

test("a terminal folds .git and the person's ignored trees, but no deletion", async () => {
  const { project, host } = projectWith({ '.gitignore': 'node_modules\n', 'node_modules/precious': '' });
  await host('git init -q; git add .; git commit -qm Start');
  project.write(
    '../work',
    `touch node_modules/{1..40}; rm node_modules/precious; mkdir secret; touch secret/{1,2}
    echo secret >> .gitignore; git commit -qam Work`,
  );
  const summary = await succeeds(onTerminal(project, 'NO_COLOR=1 sluice run --session w -- bash -ec "$(cat ../work)"'));
  expect(summary).toMatch(/M d \/\.git\/ {2}\d+ changes.*A f \/secret\/2.*41 changes that git ignores/s);
  const lists = [
    await succeeds(onTerminal(project, 'NO_COLOR=1 sluice diff w --ignored')),
    (await onTerminal(project, 'sluice apply w --ignored', 'n\n')).stdout,
  ];
  for (const list of lists) {
    expect(list).toContain('M d /node_modules/  40 changes (40 added)');
    expect(list).toMatch(/M d \/\.git\/ {2}\d+ changes/);
    expect(list).toContain('D f /node_modules/precious');
    expect(list).toContain('A f /secret/2');
  }
  expect(await host('sluice diff w --ignored')).toContain('A f /node_modules/40\n');
  expect(await succeeds(onTerminal(project, 'sluice diff w -- node_modules'))).toContain('A f /node_modules/40');
});
