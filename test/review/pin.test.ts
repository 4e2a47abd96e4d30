import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { AGENT_COMMITS, FSCK, PERSON_COMMITS, repository, START } from '../support/repository.js';

const VIEW = `git log --format=%s; git symbolic-ref HEAD; git status --porcelain; git stash list
  find . -name .git -prune -o -printf '%y %m %p %l\\n' | sort; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum`;
const DIRTY = `mkdir -p d/e empty; echo x > d/e/x; printf '#!/bin/sh\\n' > run; chmod +x run; ln -s a link; echo gone > gone
  echo $'odd' > $'odd\\xff\\n'; git add .; git commit -qm More
  echo staged >> b; git add b; echo unstaged >> b; rm gone; mkdir new; echo untracked > new/file`;

test.each([
  ['an ordinary index', START],
  [
    'an index of version 4 with SHA-256',
    `${START.replace('-qb', '--object-format=sha256 -qb')}; git update-index --index-version 4`,
  ],
  ['a split index', `${START}; git config core.splitIndex true; git update-index --split-index`],
])('with %s, a run sees nothing of what the person commits, stashes, deletes or checks out', async (_, start) => {
  const { host, during } = await repository(DIRTY, start);
  const before = await host(VIEW);
  const moves = `git stash -qu; ${PERSON_COMMITS}; git checkout -qb other; git rm -qr d link run; echo d > d; echo late > late
    git add .; git commit -qm Other; echo rewritten > b; git gc -q`;
  expect((await during('', moves, VIEW)).agent).toBe(before);
});

test("pinning writes nothing to the project, and stores no file that git has unchanged, even if its stat isn't", async () => {
  const { project, host, agent } = await repository(
    'head -c 5000000 /dev/urandom > big; git add .; git commit -qm Big; touch big',
  );
  const stats = 'find . -printf "%p %T@ %C@\\n" | sort';
  const before = await host(stats);
  await agent('true');
  expect(await host(stats)).toBe(before);
  expect(statSync(`${project.home}/workspaces/w.db`).size).toBeLessThan(2_000_000);
});

test('ignored files follow the host, also new ones', async () => {
  const { during } = await repository('echo "node_modules/\n*.log" > .gitignore; echo 1 > old.log');
  const { agent } = await during(
    'cat old.log; ls',
    'echo 2 > old.log; mkdir node_modules; echo 3 > node_modules/x; echo 4 > seen',
    'cat old.log node_modules/x; ls',
  );
  expect(agent).toBe('1\na\nb\nold.log\n2\n3\na\nb\nnode_modules\nold.log\n');
});

test("a file comes back through the person's filters, and one that git was told to overlook as it was", async () => {
  const { host, during } = await repository(
    `git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
    printf 'secret filter=rot\\n*.txt text eol=crlf\\n' > .gitattributes; echo plain > secret; printf 'x\\r\\n' > dos.txt; echo y > unix.txt
    echo default > local; git add . 2> /dev/null; git commit -qm Filters; git update-index --assume-unchanged local; echo mine > local`,
  );
  const files = 'secret dos.txt unix.txt local';
  const before = await host(`cat ${files}`);
  expect((await during('', `for f in ${files}; do echo changed > $f; done`, `cat ${files}`)).agent).toBe(before);
});

test('a file that is open keeps its contents when the person rewrites it in place', async () => {
  const { during } = await repository('seq 100000 > long; git add .; git commit -qm Long');
  const { agent } = await during('exec 3< long', 'seq 7 200000 > long', 'cksum <&3; seq 100000 | cksum');
  expect(new Set(agent.trim().split('\n')).size).toBe(1);
});

test('a pinned file that can no longer be had is an error that names it, and an update mends that', async () => {
  const { project, host, agent } = await repository('truncate -s 70M huge');
  expect((await project.run('w', 'test -s huge')).stderr).toMatch(/Too large to pin.*\/huge/);
  await host(
    'echo new > huge; git checkout -q --orphan other; echo new > b; git commit -qam New; git branch -qD main; git reflog expire --expire=now --all; git gc -q --prune=now',
  );
  for (const file of ['huge', 'b']) {
    const { status, stderr } = await project.run('w', `cat ${file}`);
    expect([status, stderr]).toEqual([
      1,
      expect.stringContaining(`/${file} has changed in the project since it was pinned`),
    ]);
  }
  await host('sluice update w');
  expect(await agent('cat huge b')).toBe('new\nnew\n');
});

test('a submodule and a nested repository are pinned too', async () => {
  const { host, during } = await repository(
    'git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm Lib; git clone -q ../library nested',
  );
  const view = `for d in lib nested; do (cd $d; ${VIEW}); done`;
  const before = await host(view);
  expect((await during('', `for d in lib nested; do (cd $d; ${PERSON_COMMITS}); done`, view)).agent).toBe(before);
});

test("the project's commits come in at a run's start, so the agent's commit builds on them", async () => {
  const { project, host, agent } = await repository();
  await agent('sed -i s/^2$/agent/ a; git add a');
  await host(`${PERSON_COMMITS}; echo dropped > notes`);
  const { stdout, stderr } = await project.run('w', 'cat notes; git commit -qm Agent');
  expect([stdout, stderr.split('\n')[0]]).toEqual([
    'dropped\n',
    'sluice: Updated w from the project: 1 commit, 2 changed files; merged in /a',
  ]);
  await host('sluice apply w');
  expect(await host(`${FSCK}; git status --porcelain; git log --format=%s; git show HEAD:a | grep '[a-z]'`)).toBe(
    '?? notes\nAgent\nPerson\nStart\nagent\nperson\n',
  );
});

test('a run says why nothing came in: another branch, a conflict, or commits of its own', async () => {
  const { project, host, agent } = await repository();
  const said = async () => (await project.run('w', 'git log -1 --format=%s | grep -v Person')).stderr.split('\n')[0];
  await agent('sed -i s/^19$/agent/ a');
  await host(`git checkout -qb other; ${PERSON_COMMITS}`);
  expect(await said()).toContain('w was not updated: the project is now on other.');
  await host('git checkout -q main; git merge -q other');
  expect(await said()).toContain('w was not updated: both sides changed /a.');
  await agent('git commit -qam Agent');
  expect(await said()).toContain('git merge --autostash sluice/project');
});

test("a workspace that has merged the project's ref is applied as a fast-forward, with its own resolution", async () => {
  const { host, agent } = await repository();
  await agent('sed -i s/^19$/agent/ a; git commit -qam Agent; git gc -q --prune=now');
  await host(`echo new > c; git add c; ${PERSON_COMMITS}; sluice update w`);
  await agent('git merge sluice/project > /dev/null || true; (seq 18; echo both; echo 20) > a; git commit -qam Merge');
  await host('sluice apply w');
  const state = `${FSCK}; git status --porcelain; git for-each-ref --format='%(refname) %(subject)'; grep '[a-z]' a; cat c`;
  expect(await host(state)).toBe('refs/heads/main Merge\nboth\nnew\n');
});

test('an update settles conflicts on request, and can be undone', async () => {
  const { project, host, agent } = await repository();
  await agent('sed -i s/^19$/agent/ a');
  await host(PERSON_COMMITS);
  expect(await fails(project.sluice(['update', 'w']))).toContain(
    'a changed here and in the project (line 19). Nothing was updated.',
  );
  const show = "sluice fs w cat /a | grep '[a-z]'";
  expect(await host(`sluice update w --conflicts markers > /dev/null; ${show}`)).toBe(
    '<<<<<<< project\nperson\nagent\n>>>>>>> workspace\n',
  );
  expect(
    await host(
      `sluice undo w > /dev/null; ${show}; sluice fs w cat /.git/refs/heads/main | git log --stdin -1 --format=%s`,
    ),
  ).toBe('agent\nStart\n');
  expect(await host(`sluice update w --conflicts ours > /dev/null; ${show}; sluice diff w`)).toBe(
    'person\nNo changes\n',
  );
});

test('an update reaches a live run, follows a rename, and brings a deleted directory back for a new file', async () => {
  const { during } = await repository('mkdir d; echo x > d/x; git add .; git commit -qm D');
  const { agent } = await during(
    'mv a moved; rm -r d; cat b',
    `echo y > d/y; echo person > b; git add .; ${PERSON_COMMITS}; sluice update w`,
    "cat b; ls d; grep '[a-z]' moved; git log -1 --format=%s; git status --porcelain",
  );
  expect(agent).toBe('b\nperson\ny\nperson\nPerson\n D a\n D d/x\n?? moved\n');
});

test.each([
  ['that it had changed', 'sed -i s/^2$/agent/ a;'],
  ['that it had only read', ''],
])("an agent that saves its old text over an update's merge, in a file %s, makes a conflict", async (_, edit) => {
  const { project, during } = await repository();
  await during(`${edit} text=$(cat a)`, `${PERSON_COMMITS}; sluice update w`, 'echo "$text more" > a');
  expect(await fails(project.sluice(['apply', 'w']))).toContain('after it was last read here');
});

test('--follow shows the live project, also in a workspace that was pinned, and so does direct mode', async () => {
  const { project, host, agent, during } = await repository();
  await agent('echo agent > c');
  expect((await during('cat b', 'echo person > b', 'cat b c', ['--follow'])).agent).toBe('b\nperson\nagent\n');
  await succeeds(project.run('x', AGENT_COMMITS));
  await host('git commit -qam Person');
  expect(await fails(project.sluice(['run', '--session', 'x', '--mode', 'direct', '--', 'true']), 125)).toContain(
    'x is pinned to an earlier state',
  );
});

test('from a subfolder the command starts there with the whole checkout, unless that is the home or ignores it', async () => {
  const { project, host } = await repository(
    'mkdir -p web scratch/try; echo 1 > web/x; echo scratch > .gitignore; git add .; git commit -qm Web',
  );
  const cwd = `${project.dir}/web`;
  expect(await succeeds(project.run('w', 'basename $PWD; echo 2 > x; echo 2 > ../b', { cwd }))).toBe('web\n');
  expect(await host('sluice diff')).toBe('M f /b\nM f /web/x\n');
  expect(await host('sluice run --session s --project . -- touch y; sluice diff s', { cwd })).toBe('A f /y\n');
  expect(await host('sluice run --session h -- touch y; sluice diff h', { cwd, env: { HOME: project.dir } })).toBe(
    'A f /y\n',
  );
  expect(await host('sluice run --session i -- touch y; sluice diff i', { cwd: `${project.dir}/scratch/try` })).toBe(
    'A f /y\n',
  );
});

test.each(['sha1', 'sha256'])(
  'git applies a patch in a subfolder and at the top of a %s repository',
  async (format) => {
    const { project, host } = await repository(
      "mkdir web; echo 1 > web/x; printf 'a\\0' > web/binary; git add .; git commit -qm Web",
      START.replace('-qb', `--object-format=${format} -qb`),
    );
    const cwd = `${project.dir}/web`;
    for (const flags of ['--session whole', '--session part --project .']) {
      await host(`sluice run ${flags} -- sh -c 'echo 2 > x; echo more >> binary'; sluice diff -p > ../../patch`, {
        cwd,
      });
      for (const place of ['web', '.'])
        expect(await host(`git -C ${place} apply "$PWD/../patch"; git status --porcelain; git checkout -q .`)).toBe(
          ' M web/binary\n M web/x\n',
        );
    }
  },
);

test('a policy whose paths could start in the subfolder is refused until the project is named', async () => {
  const { project, host } = await repository('mkdir web; echo s > web/secret');
  project.write(
    '../p.json',
    '{"rules": [{"prefix": "/workspace", "ops": ["read", "list"]}, {"prefix": "/workspace/secret", "ops": []}]}',
  );
  const cwd = `${project.dir}/web`;
  expect(
    await fails(project.sluice(['run', '--policy', '../../p.json', '--', 'cat', 'secret'], { cwd }), 125),
  ).toContain('--project .');
  expect(await host('sluice run --policy ../../p.json --project . -- cat secret || echo hidden', { cwd })).toBe(
    'hidden\n',
  );
});

test.each([
  ['a linked worktree', 'git worktree add -qb side ../tree', '../tree', []],
  ['a linked worktree in direct mode', 'git worktree add -qb side ../tree', '../tree', ['--mode', 'direct']],
  [
    'a submodule',
    'git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib',
    'lib',
    [],
  ],
])('in %s the agent commits, and the repository gets it only with the apply', async (_, setup, place, flags) => {
  const { project, host } = await repository(setup);
  const cwd = `${project.dir}/${place}`;
  const listing = 'find .git -type f | sort | xargs cksum';
  const before = await host(listing);
  const script = `${AGENT_COMMITS}; git status --porcelain; ls -A`;
  expect(await succeeds(project.sluice(['run', '--session', 'w', ...flags, '--', 'sh', '-ec', script], { cwd }))).toBe(
    '.git\na\nb\n',
  );
  expect(await host(listing)).toBe(before);
  await host('git commit -qm Elsewhere --allow-empty');
  await host('sluice apply w', { cwd });
  expect(await host(`${FSCK}; git status --porcelain; git log -1 --format=%s; sluice diff w`, { cwd })).toBe(
    'Agent\nNo changes\n',
  );
  expect(await host('sluice apply w --undo > /dev/null; git log -1 --format=%s', { cwd })).toBe('Start\n');
});

test("from a linked worktree, no apply deletes the repository or changes another checkout's HEAD", async () => {
  const { project, host } = await repository('git worktree add -qb side ../tree');
  const cwd = `${project.root}/tree`;
  await succeeds(
    project.run(
      'w',
      'echo "ref: refs/heads/side" > ../project/.git/HEAD; git commit -qm Agent --allow-empty; git update-ref refs/heads/main HEAD',
      { cwd },
    ),
  );
  await host('sluice apply w', { cwd });
  expect(await host('git symbolic-ref HEAD; git log -1 --format=%s')).toBe('refs/heads/main\nStart\n');
  await succeeds(project.run('w', 'rm -rf ../project/.git/*', { cwd }));
  await fails(project.sluice(['apply', 'w'], { cwd }));
  expect(await host(FSCK)).toBe('');
});
