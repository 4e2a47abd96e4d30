import { expect, test } from 'vitest';
import { fails } from '../support/expectations.js';
import { AGENT_COMMITS, PERSON_COMMITS, repository } from '../support/repository.js';

test.each([[[]], [['--follow']]])('a save from memory after an apply never undoes a later edit (%j)', async (flags) => {
  const { project, during } = await repository();
  const meanwhile = `sluice apply w; sed -i s/^19$/person/ a; ${flags.length ? '' : 'sluice update w'}`;
  await during('sed -i s/^2$/agent/ a; cat a > /tmp/a', meanwhile, 'sed s/^5$/more/ /tmp/a > a', flags);
  expect(await fails(project.sh('sluice apply w'))).toContain('after it was last read here');
});

test('a save from memory after an apply is an ordinary edit if nobody else wrote', async () => {
  const { host, during } = await repository();
  await during('sed -i s/^2$/agent/ a; cat a > /tmp/a', 'sluice apply w', 'sed s/^5$/more/ /tmp/a > a');
  expect(await host("sluice apply w > /dev/null; grep '[a-z]' a")).toBe('agent\nmore\n');
});

test.each([
  ['no longer tracks', 'git rm -q --cached b; git commit -qm Untrack'],
  ['is told not to look at', 'echo two > b; git commit -qam Two; git update-index --assume-unchanged b'],
])("a merge in the workspace doesn't cost the person's edit to a file that git %s", async (_, hide) => {
  const { project, host, agent } = await repository();
  await agent(AGENT_COMMITS);
  await host(`${hide}; echo precious >> b; sluice update w`);
  await agent('git merge -q --no-edit sluice/project');
  await project.sh('sluice apply w');
  expect(await host('tail -1 b')).toBe('precious\n');
});

test.each(['', '--branch fix', '--branch fix -- a'])(
  'a file that only a commit holds needs trust too (%s)',
  async (flags) => {
    const { project, agent } = await repository();
    await agent("echo 'echo hi' > .envrc; echo more >> a; git add .; git commit -qm Add; rm .envrc");
    expect(await fails(project.sh(`sluice apply w ${flags}`))).toMatch(/\.envrc needs --trust .*in a commit/);
  },
);

test("the person's chmod follows a rename through an update", async () => {
  const { host, agent } = await repository();
  await agent('mv a moved');
  await host('chmod 600 a');
  await agent('true');
  expect(await host('sluice apply w > /dev/null; stat -c %a moved')).toBe('600\n');
});

test.each([
  ['a copy', 'cp -p s t', 'sluice apply w'],
  ['a move whose source is gone', 'mv s t', 'rm s; sluice apply w'],
  ['a move whose source was written anew', 'mv s t; echo public > s', 'sluice apply w -- s; sluice apply w'],
  ['a move and an edit that the overlay missed', 'cp -p s t; rm s; echo more >> t', 'sluice apply w'],
])("an ACL's mask never becomes the group's rights: %s", async (_, script, apply) => {
  const { host, agent } = await repository('echo s > s; chmod 600 s; setfacl -m u:nobody:rw s');
  await agent(script);
  await host(apply);
  expect(await host('getfacl -c t')).toContain('group::---');
});

test("an ACL's mask doesn't become the group's rights in a copy in another directory", async () => {
  const { host, agent } = await repository('mkdir d; echo s > d/s; chmod 600 d/s; setfacl -m u:nobody:rw d/s');
  await agent('cp -p d/s t');
  expect(await host('sluice apply w > /dev/null; getfacl -c t')).toContain('group::---');
});

test("the agent's own chmod for the group stands", async () => {
  const { host, agent } = await repository();
  await agent('echo new > new; chmod 640 new');
  expect(await host('sluice apply w > /dev/null; stat -c %a new')).toBe('640\n');
});

test('a private file stays private after the person has removed it from under the pin', async () => {
  const { host, agent } = await repository('chmod 600 a');
  await agent('true');
  await host('git checkout -qb other; git rm -q a; git commit -qm Remove');
  await agent('mv a moved');
  expect(await host('sluice apply w > /dev/null; stat -c %a moved')).toBe('600\n');
});

test("an edit to a file that git put back from an old index doesn't undo the person's commit", async () => {
  const { project, host } = await repository();
  const agent = (script: string) => host(`sluice run --session w --follow -- sh -ec '${script}'`);
  await agent('echo more >> b; git commit -qam Agent');
  await host(PERSON_COMMITS);
  await agent('git checkout -- .; sed -i s/^2$/agent/ a');
  expect(await fails(project.sh('sluice apply w'))).toContain('would undo');
});

test('a restore brings back work that was never applied, and only that', async () => {
  const { host, agent } = await repository();
  await agent('sed -i s/^2$/first/ a; echo more >> b');
  await agent('sed -i s/^19$/second/ a; git commit -qam Second');
  const [, redo] = /sluice restore w (\d+)/.exec(await host('sluice undo w 2>&1'));
  await host(`sluice apply w; sluice restore w ${redo}`);
  expect(await agent('git log -1 --format=%s')).toBe('Second\n');
  expect(await host("sluice apply w > /dev/null; grep '[a-z]' a; cat b")).toBe('first\nsecond\nb\nmore\n');
});

test("a branch says which of the person's uncommitted work it holds, and which branches it lacks", async () => {
  const { host, agent } = await repository('echo mine > notes; sed -i s/^3$/person/ a');
  await agent('git checkout -qb side; git commit -q --allow-empty -m Side; git checkout -q main');
  await agent('sed -i s/^2$/agent/ a; echo more >> notes');
  const said = await host('sluice apply w --branch fix --dry-run 2>&1');
  for (const part of ['uncommitted work in /a', 'uncommitted work in /notes', 'its branch side'])
    expect(said).toContain(part);
});

test("a branch's files pass through the attributes of their own directories", async () => {
  const { host, agent } = await repository(
    "mkdir d; echo '*.txt text' > d/.gitattributes; git add .; git commit -qm More",
  );
  await agent(`printf 'x\\r\\n' | tee 'd/"odd.txt' > raw.txt`);
  await host('sluice apply w --branch fix');
  expect(await host(`git cat-file -s 'fix:d/"odd.txt'; git cat-file -s fix:raw.txt`)).toBe('2\n3\n');
});

test('a directory that a nearer ignore file takes back in is reviewed', async () => {
  const { host, agent } = await repository(
    "printf 'build/\\n*.o\\n' > .gitignore; mkdir -p d/build; echo '!build/' > d/.gitignore; git add .; git commit -qm More",
  );
  await agent('echo source > d/build/new.c; echo object > d/build/new.o');
  expect(await host('sluice apply w > /dev/null; ls d/build')).toBe('new.c\n');
});

test("a link anywhere below a tool's directory needs trust, and a null setting is no crash", async () => {
  const { project, agent } = await repository();
  await agent(
    `mkdir -p .claude/skills .vscode; ln -s ../../docs .claude/skills/s; echo '{"[js]":null}' > .vscode/settings.json`,
  );
  expect(await fails(project.sh('sluice apply w'))).toMatch(/^sluice: \.claude\/skills\/s needs --trust/);
});

test('in a large checkout, a file that was made private is not opened to others by a move', async () => {
  const { host, during } = await repository(
    `mkdir many; (cd many; seq 10001 | xargs touch); (umask 077; echo 1 > private; echo 2 > edited); echo 3 > seen; echo 4 > open
    git add .; git -c gc.auto=0 commit -qm Many`,
  );
  const { agent } = await during(
    'test -e seen',
    'rm private seen; echo more | tee -a edited >> open',
    'stat -c %a private edited seen open; mv private moved',
  );
  expect(agent).toBe('600\n600\n644\n644\n');
  expect(await host('sluice apply w --conflicts theirs > /dev/null; stat -c %a moved')).toBe('600\n');
});

test("a file can't be discarded from under a commit that would undo the person's", async () => {
  const { project, host, during } = await repository();
  await during('sed -i s/^2$/agent/ a; echo c > c', PERSON_COMMITS, 'git commit -qam Agent', ['--follow']);
  expect(await fails(project.sh('sluice discard w -- a'))).toMatch(
    /undoes the project's change to \/a.*Discard \/.git/s,
  );
  await host('sluice discard w -- c');
  expect(await fails(project.sluice(['apply', 'w']))).toContain("undoes the project's change to /a");
  expect(await host('sluice discard w -- a .git > /dev/null; sluice apply w > /dev/null; git log --format=%s')).toBe(
    'Person\nStart\n',
  );
});

test("a commit of a file that was only touched is still found to undo the person's after another run", async () => {
  const { project, agent, during } = await repository();
  await during('touch a', PERSON_COMMITS, 'git commit -qam Agent', ['--follow']);
  await agent('true');
  expect(await fails(project.sluice(['apply', 'w']))).toContain("undoes the project's change to /a");
});
