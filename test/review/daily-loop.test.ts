import { expect, test } from 'vitest';
import { fails } from '../support/expectations.js';
import { AGENT_COMMITS, FSCK, PERSON_COMMITS, repository } from '../support/repository.js';

test.each([[[]], [['--follow']]])('a branch never gets a file that overwrote a commit unseen (%j)', async (flags) => {
  const { project, during } = await repository();
  const meanwhile = `${PERSON_COMMITS}; ${flags.length ? '' : 'sluice update w'}`;
  await during('cat a > /tmp/a', meanwhile, 'sed s/^2$/agent/ /tmp/a > a', flags);
  expect(await fails(project.sh('sluice apply w --branch fix'))).toContain('after it was last read here');
});

test("a branch leaves out the person's uncommitted edit to a file that the agent has committed", async () => {
  const { host, agent } = await repository();
  await agent(AGENT_COMMITS);
  await host('sed -i s/^10$/person/ a');
  expect(await agent('grep -c person a')).toBe('1\n');
  expect(await host('sluice apply w --branch one > /dev/null; git log --format=%s one')).toBe('Agent\nStart\n');
  await agent('sed -i s/^15$/later/ a');
  await host('sluice apply w --branch two');
  expect(await host("git show two:a | grep '[a-z]'")).toBe('agent\nlater\n');
});

test('the cures of a refused apply keep its options', async () => {
  const { project, agent } = await repository();
  await agent("echo 'echo hi' > .envrc");
  expect(await fails(project.sh('sluice apply w --branch fix'))).toContain('sluice apply w --branch fix --trust');
});

test('a file that the agent has added with git arrives, whatever the project ignores', async () => {
  const { host, agent } = await repository("echo '*.log' > .gitignore; git add .; git commit -qm Ignore");
  await agent('echo kept > kept.log; echo left > left.log; git add -f kept.log; git commit -qm Log');
  expect(await host('sluice diff w -- kept.log b')).toContain('kept.log');
  expect(await host('sluice apply w > /dev/null; git status --porcelain; ls *.log')).toBe('kept.log\n');
});

test.each([
  ['nothing more', 'true'],
  ['a commit elsewhere', PERSON_COMMITS],
  ["a commit on the agent's own line", 'sed -i s/^agent$/better/ a; git commit -qam Better'],
])('once its branch is merged, with %s, the workspace moves on and has no changes', async (_, later) => {
  const { host, agent } = await repository();
  await agent(`${AGENT_COMMITS}; echo more >> b`);
  await host(`sluice apply w --branch fix; git merge -q fix; ${later}`);
  const state = 'git rev-parse HEAD; git status --porcelain; cat a b';
  expect(await agent(state)).toBe(await host(state));
  expect(await host('sluice diff w 2>&1')).toContain('No changes');
  await agent('echo next >> a; git commit -qam Next');
  await host('sluice apply w');
  expect(await host(`git log -1 --format=%s; git status --porcelain; ${FSCK}`)).toBe('Next\n');
});

test('an apply after the merge of its branch brings only what is new', async () => {
  const { host, agent } = await repository();
  await agent(AGENT_COMMITS);
  await host('sluice apply w --branch fix');
  await agent('echo more >> b');
  await host('git merge -q fix; sed -i s/^agent$/better/ a; git commit -qam Better; sluice apply w');
  expect(await host(`git status --porcelain; git log -1 --format=%s; ${FSCK}`)).toBe(' M b\nBetter\n');
});

test("a run doesn't advise a move to another branch that the workspace's commits rule out", async () => {
  const { project, host, agent } = await repository();
  await agent(AGENT_COMMITS);
  await host('git checkout -qb other; git commit -q --allow-empty -m Other');
  expect((await project.run('w', 'true')).stderr).toContain('sluice apply w --branch NAME');
});

test('the steps that an apply prints merge its branch, also with an edit on top of a commit', async () => {
  const { host, agent } = await repository();
  await agent(`${AGENT_COMMITS}; sed -i s/^agent$/again/ a`);
  const said = await host(`${PERSON_COMMITS}; sluice apply w`);
  await host(`git add -A; git commit -qm Applied; ${/Then: (.*)/.exec(said)[1]} --no-edit`);
  expect(await host("grep '[a-z]' a; git status --porcelain")).toBe('again\nperson\n');
});

test('a deleted directory stays for the ignored files that the person has put in it', async () => {
  const { host, agent } = await repository(
    "mkdir -p d/e; echo f > d/e/f; echo '*.log' > .gitignore; git add .; git commit -qm More",
  );
  await agent('git rm -rq d; git commit -qm Remove');
  await host('echo x > d/e/x.log; sluice apply w');
  expect(await host('find d -type f; git status --porcelain')).toBe('d/e/x.log\n');
  expect(await host('sluice diff w 2>&1')).toContain('No changes');
});

test('a direct run merges with a commit that the person makes meanwhile', async () => {
  const { host, during } = await repository();
  await during('sed -i s/^2$/agent/ a', 'sed -i s/^19$/person/ a; git commit -qam Person', 'true', [
    '--mode',
    'direct',
  ]);
  expect(await host("sluice apply w > /dev/null; grep '[a-z]' a")).toBe('agent\nperson\n');
});

test("a direct run doesn't bring back a file that the person deletes meanwhile", async () => {
  const { project, during } = await repository();
  await during('sed -i s/^2$/agent/ a', 'git rm -q a; git commit -qm Remove', 'true', ['--mode', 'direct']);
  expect(await fails(project.sh('sluice apply w'))).toContain('deleted in the project');
});

test("an undo doesn't claim to have taken back what was applied", async () => {
  const { host, agent } = await repository();
  await agent('echo one >> a');
  await agent('echo two >> a; echo new > c');
  const said = await host('sluice apply w -- a > /dev/null; sluice undo w 2>&1');
  expect(said).toMatch(/Took back 1 change.*\n {2}A f \/c\n/);
});

test("a direct run works in a checkout that can't be pinned", async () => {
  const { host } = await repository('echo damaged > .git/index');
  await host("sluice run --session w --mode direct -- sh -c 'echo more >> b'; sluice apply w");
  expect(await host('cat b')).toBe('b\nmore\n');
});
