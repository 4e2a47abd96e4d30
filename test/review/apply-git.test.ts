import { expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { AGENT_COMMITS, FSCK, OWN_STATE, PERSON_COMMITS, repository, START } from '../support/repository.js';

test.each([
  ['version 2', START],
  [
    'version 4 with SHA-256',
    `${START.replace('-qb', '--object-format=sha256 -qb')}; git update-index --index-version 4`,
  ],
])('an index of %s that git status refreshed is no change and no conflict', async (_kind, start) => {
  const { host, agent } = await repository('', start);
  await agent('old=$(cksum < .git/index); touch -d yesterday a; git status; test "$old" != "$(cksum < .git/index)"');
  expect(await host('sluice diff w; echo person > b; git commit -qam Person')).toBe('No changes\n');
  expect(await agent(`git status --porcelain; ${AGENT_COMMITS}`)).toBe('');
  const applied = await host('touch -d yesterday b; git status > /dev/null; sluice apply w');
  expect(applied).not.toContain('sluice/w');
  expect(await host(`${FSCK}; git status --porcelain; git log --format=%s`)).toBe('Agent\nPerson\nStart\n');
});

test('with commits on both sides, fsck is clean and all are reachable, after a second apply too', async () => {
  const { host, agent } = await repository();
  await agent(AGENT_COMMITS);
  const before = await host(`${PERSON_COMMITS}; ${OWN_STATE}`);
  expect(await host('sluice apply w')).toContain('the branch sluice/w');
  expect(await host(OWN_STATE)).toBe(before);
  expect(await host(`${FSCK}; git log --format=%s sluice/w; grep '[a-z]' a; sluice diff w`)).toBe(
    'Agent\nStart\nagent\nperson\nNo changes\n',
  );

  await agent('echo more >> b; git commit -qm Again b');
  await host('git commit -qm Later --allow-empty; sluice apply w');
  const tips = await host(`${FSCK}; git for-each-ref --format='%(refname:short) %(subject)'`);
  expect(tips).toBe('main Later\nsluice/w Again\nsluice/w.1 Agent\n');
});

test("the agent's branches, tags, stashes and worktrees survive, and its gc deletes nothing of the person's", async () => {
  const { host, agent } = await repository('git branch old $(git commit-tree -m Old HEAD^{tree}); git tag v0');
  await agent(`git checkout -qb side/x; git commit -qm Side --allow-empty; git tag -am Tag v1; git checkout -q main
    echo 1 > b; git stash -q; echo 2 > b; git stash -q; ${AGENT_COMMITS}; git worktree add -q tree
    git -C tree commit -qm Tree --allow-empty; git branch -qD old; git gc -q --prune=now`);
  const before = await host(`${PERSON_COMMITS}; ${OWN_STATE}`);
  await host('sluice apply w');
  expect(await host(OWN_STATE)).toBe(before);
  const refs = await host(`${FSCK}; git for-each-ref --format='%(refname)' | grep sluice`);
  expect(refs.trim().split('\n')).toEqual([
    'refs/heads/sluice/w',
    'refs/heads/sluice/w+side/x',
    'refs/heads/sluice/w+tree',
    'refs/sluice/w/stash/0',
    'refs/sluice/w/stash/1',
    'refs/tags/sluice/w/v1',
  ]);
  const checks = 'git show sluice/w/stash/1:b; git log --format=%s old; git -C tree log -1 --format=%s';
  expect(await host(`${checks}; git -C tree status --porcelain`)).toBe('1\nOld\nTree\n');
});

test("after the agent's gc its commits arrive in place, and the person keeps the objects that it pruned", async () => {
  const { host, agent } = await repository('git commit-tree -m Loose HEAD^{tree} > ../loose');
  await agent(`${AGENT_COMMITS}; git gc -q --prune=now`);
  await host('git branch kept $(cat ../loose); sluice apply w');
  expect(await host(`${FSCK}; git status --porcelain; git for-each-ref --format='%(refname:short) %(subject)'`)).toBe(
    'kept Loose\nmain Agent\n',
  );
});

test("a branch named sluice doesn't keep the workspace's commits from arriving", async () => {
  const { host, agent } = await repository('git branch sluice');
  await agent(AGENT_COMMITS);
  expect(await host(`${PERSON_COMMITS}; sluice apply w > /dev/null; git log -1 --format=%s sluice-w`)).toBe('Agent\n');
});

test('a submodule is a repository of its own', async () => {
  const { host, agent } = await repository(
    'git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm Lib',
  );
  await agent(`(cd lib; ${AGENT_COMMITS}); git commit -qam Bump`);
  expect(await host(`(cd lib; ${PERSON_COMMITS}); sluice apply w`)).toContain('Both sides changed /.git/modules/lib');
  const inside = `cd lib; ${FSCK}; git log -1 --format=%s; git log -1 --format=%s sluice/w`;
  expect(await host(`${FSCK}; git log -1 --format=%s; ${inside}`)).toBe('Bump\nPerson\nAgent\n');
});

test('the steps that an apply names merge the commits, in a submodule too', async () => {
  const { host, agent } = await repository(
    'git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm Lib',
  );
  const commits = `echo n > n; git add n; git rm -q b; ${AGENT_COMMITS}`;
  await agent(`${commits}; cd lib; ${commits}`);
  const said = await host(`${PERSON_COMMITS}; (cd lib; ${PERSON_COMMITS}); sluice apply w`);
  const steps = [...said.matchAll(/(?:edits|Then): (git .*)/g)].map(([, step]) => step);
  expect(steps).toHaveLength(4);
  await host(`export GIT_EDITOR='echo Message >'; ${steps.join(' && ')}`);
  const check = "git log --format=%s HEAD..sluice/w; git status --porcelain -- a b n; grep '[a-z]' a";
  expect(await host(`${check}; cd lib; ${check}`)).toBe('agent\nperson\n'.repeat(2));
});

test('a new submodule is not applied without its git directory', async () => {
  const { project, host, agent } = await repository();
  await agent('git clone -q . origin; git -c protocol.file.allow=always submodule -q add ./origin lib');
  expect(await fails(project.sluice(['apply', 'w', '--', 'lib']))).toContain('Apply /.git with it');
  expect(await host('sluice apply w -- lib .git >&2; git -C lib log --format=%s')).toBe('Start\n');
});

test('part of a repository is neither applied nor discarded, and a hook still needs trust', async () => {
  const { project, host, agent } = await repository();
  await agent(
    `${AGENT_COMMITS}; printf '#!/bin/sh\\ntouch ran\\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*`,
  );
  await host(PERSON_COMMITS);
  expect(await fails(project.sluice(['apply', 'w', '--', '.git/refs']))).toContain('Choose all of /.git');
  expect(await fails(project.sluice(['discard', 'w', '--', '.git/objects']))).toContain('Choose all of /.git');
  expect(await fails(project.sluice(['apply', 'w', '--conflicts', 'theirs']))).toContain('needs --trust');
  expect(await host(`sluice apply w --trust >&2; test -x .git/hooks/reference-transaction; ${FSCK}; ls`)).toBe(
    'a\nb\n',
  );
});

test('an apply of commits can be undone after git status, but not once a ref needs them', async () => {
  const { project, host, agent } = await repository();
  await agent(AGENT_COMMITS);
  const listing = 'find . -type f ! -name index | sort | xargs cksum; sluice diff w';
  const before = await host(`${PERSON_COMMITS}; ${listing}`);
  await host('sluice apply w; touch -d yesterday b; git status; sluice apply w --undo');
  expect(await host(listing)).toBe(before);
  await host('sluice apply w; git tag keep sluice/w');
  expect(await fails(project.sluice(['apply', 'w', '--undo']))).toContain('/.git has had its refs or index changed');
  expect(await host(FSCK)).toBe('');
});

test("a frozen workspace has the person's repository after both have committed", async () => {
  const { host, agent } = await repository('sluice init w --base . --freeze');
  await host(PERSON_COMMITS);
  await agent(AGENT_COMMITS);
  await host('sluice apply w');
  expect(await agent(`${FSCK}; git log -1 --format=%s; git log -1 --format=%s sluice/w`)).toBe('Person\nAgent\n');
});

test('in a worktree, a command that is allowed the real git directory commits there', async () => {
  const { project, host } = await repository('git worktree add -q ../tree');
  const allowed = project.sh('sluice run --session w --allow ../project/.git -- git commit -qm Agent --allow-empty', {
    cwd: `${project.root}/tree`,
  });
  await succeeds(allowed);
  expect(await host(`cd ../tree; ${FSCK}; git status --porcelain; git log -1 --format=%s`)).toBe('Agent\n');
});
