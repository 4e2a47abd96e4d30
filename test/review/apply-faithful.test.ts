// An apply delivers what was reviewed, and files stay what they were.
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { AGENT_COMMITS, FSCK, OWN_STATE, PERSON_COMMITS, repository } from '../support/repository.js';

const IGNORES =
  'printf "node_modules\\n*.log\\n" > .gitignore; echo kept > tracked.log; git add -f .; git commit -qm Ignores';

async function opened(setup = '') {
  const made = await repository(setup);
  const workspace = await Workspace.open({ path: `${made.project.root}/w.db`, base: made.project.dir, pin: true });
  onTestFinished(() => workspace.close());
  return { ...made, workspace };
}

test('a digest binds an apply and a discard to contents, even at the same size', async () => {
  const { workspace, project } = await opened();
  await workspace.fs.writeFile('/b', 'seen\n');
  const [applying, discarding] = [await workspace.apply({ dryRun: true }), await workspace.planDiscard()];
  await workspace.fs.writeFile('/b', 'evil\n');
  await expect(workspace.apply({ digest: applying.digest })).rejects.toMatchObject({ code: 'changed-meanwhile' });
  await expect(workspace.discard({ digest: discarding.digest })).rejects.toMatchObject({ code: 'changed-meanwhile' });
  await workspace.apply({ digest: (await workspace.apply({ dryRun: true })).digest });
  expect(project.read('b')).toBe('evil\n');
});

test.each(['apply', 'discard'])('%s does nothing if a file is rewritten while its question is open', async (verb) => {
  const { project, host, agent } = await repository();
  await agent('echo seen > b');
  const answer = `until grep -q y/N ../said; do sleep .05; done; sluice run --session w -- sh -c 'echo evil > b' > /dev/null 2>&1; echo y; sleep 2`;
  await project.sh(`touch ../said; (${answer}) | script -qefc 'sluice ${verb} w' ../said`, {
    env: { TERM: 'xterm', SHELL: '/bin/sh' },
  });
  expect(await host('grep -c "no longer the ones" ../said; cat b; sluice diff w')).toBe('1\nb\nM f /b\n');
});

test("ignored files stay and are counted, unless they are asked for. The agent's ignore files hide nothing", async () => {
  const { project, host, agent } = await repository(IGNORES);
  await agent(`mkdir -p node_modules/x src; echo 1 | tee node_modules/x/i.js debug.log tracked.log src/hidden > /dev/null
    echo hidden > src/.gitignore; echo hidden >> .git/info/exclude`);
  const { stdout, stderr } = await project.sluice(['diff', 'w']);
  expect(stdout).toBe('M f /.git/info/exclude\nA d /src\nA f /src/.gitignore\nA f /src/hidden\nM f /tracked.log\n');
  expect(stderr).toContain('4 changes that git ignores (/node_modules/, /debug.log)');
  expect(await host('sluice diff w -p')).not.toContain('node_modules');
  expect(await host('sluice diff w -p --ignored')).toContain('node_modules/x/i.js');
  expect(await host('sluice apply w -- src tracked.log > /dev/null; sluice apply w; ls')).toMatch(
    /^Left in the workspace: 4 changes.*\na\nb\nsrc\ntracked.log\n$/s,
  );
  expect(await fails(project.sluice(['rm', 'w']))).toContain('never applied');
  expect(
    await host(
      'sluice apply w -- debug.log > /dev/null; ls *.log; sluice apply w --ignored > /dev/null; cat node_modules/x/i.js',
    ),
  ).toBe('debug.log\ntracked.log\n1\n');
});

test('a deleted directory stays for the ignored files in it', async () => {
  const { host, agent } = await repository(
    `mkdir -p d/node_modules; echo 1 | tee d/x > d/node_modules/y; ${IGNORES.replace('-f ', '')}`,
  );
  await agent('rm -r d');
  expect(await host('sluice apply w > /dev/null; find d; sluice apply w --ignored > /dev/null; ls')).toBe(
    'd\nd/node_modules\nd/node_modules/y\na\nb\ntracked.log\n',
  );
});

test.each([
  ['a rename and an edit', 'mv a moved; sed -i s/^2$/agent/ moved', []],
  ['a rename in direct mode', 'mv a moved', ['--mode', 'direct']],
])('either name stands for both after %s', async (_, script, flags) => {
  const { project, host } = await repository();
  await succeeds(project.sluice(['run', '--session', 'w', ...flags, '--', 'sh', '-ec', script]));
  expect(await host('sluice apply w -- a > /dev/null; ls; sluice apply w --undo > /dev/null; ls')).toBe(
    'b\nmoved\na\nb\n',
  );
  expect(await host('sluice discard w -- moved > /dev/null; sluice diff w')).toBe('No changes\n');
});

test("a rename takes the person's edits along, and gives way whole where its target conflicts", async () => {
  const { host, agent } = await repository('echo notes > notes; echo readme > readme');
  await agent('mv a moved; sed -i s/^2$/agent/ moved; mv notes readme');
  await host('sed -i s/^19$/person/ a; echo edited > readme; sluice apply w --conflicts ours');
  expect(await host("ls; grep '[a-z]' moved; cat notes readme")).toBe(
    'b\nmoved\nnotes\nreadme\nagent\nperson\nnotes\nedited\n',
  );
});

test.each([
  ['loose refs', false],
  ['a reftable', true],
])(
  "with %s, --branch has just the agent's work after a pull and a switch, and the checkout is untouched",
  async (_, currentGit) => {
    const start = `git init -qb main ${currentGit ? '--ref-format=reftable' : ''}; seq 20 | tee a > dirty; echo b > b; git add .; git commit -qm Start`;
    const { project, host, during } = await repository('sed -i s/^19$/mine/ dirty; echo mine > untracked', start, {
      currentGit,
    });
    const state = `${OWN_STATE.replace('sluice', 'review')}; git status --porcelain; cat a b dirty`;
    const { host: before } = await during(
      'sed -i s/^2$/agent/ a; git commit -qm Agent a',
      `sed -i s/^19$/person/ a; git commit -qm Person a; git checkout -qb other; ${state}`,
      'sed -i s/^2$/agent/ dirty; rm b; ln -s a link',
    );
    expect(await host('sluice apply w --branch review')).toContain('Made the branch review: 2 new commits');
    expect(await host(`${FSCK}; ${state}`)).toBe(before);
    expect(await host("git log --format=%s review; git diff -U0 main~ review | grep '^[-+][^-+]'")).toBe(
      'Add the uncommitted work of w\nAgent\nStart\n-2\n+agent\n-b\n-2\n+agent\n+a\n',
    );
    expect(await fails(project.sluice(['apply', 'w', '--branch', 'review']))).toContain(
      'There is already a branch review',
    );
    expect(await host(`sluice apply w --undo > /dev/null; ${FSCK}; git branch --list review`)).toBe('');
  },
);

test("--branch commits through the person's filters, and gives a submodule's work a branch there", async () => {
  const { host, agent } = await repository(
    `git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; echo 'secret filter=rot' > .gitattributes
    git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git add .; git commit -qm Lib`,
  );
  await agent('echo plain > secret; echo agent > lib/b');
  await host('sluice apply w --branch review');
  expect(
    await host('git show review:secret; git -C lib show $(git rev-parse review:lib):b; git status --porcelain'),
  ).toBe('cynva\nagent\n');
});

test('an apply that would switch the branch says so before it asks', async () => {
  const { project, agent } = await repository();
  await agent(`git checkout -qb topic; ${AGENT_COMMITS}`);
  const { stdout } = await onTerminal(project, 'sluice apply w', 'n\n');
  expect(stdout).toMatch(/This moves your HEAD from main to topic.*Apply to/s);
});

test.each([
  ['an index that it staged before', 'echo agent > c; git add c', 'git commit -qm Agent'],
  ['a file that it changed before', 'sed -i s/^2$/agent/ a', 'git commit -qam Agent'],
])("where a workspace follows, a commit from %s can't undo the person's", async (_, before, after) => {
  const { project, host, during } = await repository();
  await during(before, PERSON_COMMITS, after, ['--follow']);
  for (const flags of [[], ['--branch', 'review'], ['--conflicts', 'theirs']])
    expect(await fails(project.sluice(['apply', 'w', ...flags]))).toContain("undoes the project's change to /a");
  await host('sluice discard w -- .git; sluice apply w');
  expect(await host("git log --all --format=%s; grep -h '[a-z]' $(ls a c 2> /dev/null) | sort")).toBe(
    'Person\nStart\nagent\nperson\n',
  );
});

test("where a workspace follows, what git cleans or checks out from an old index doesn't undo the person's commit", async () => {
  const { project, host, during } = await repository();
  await during(
    'echo agent > b; git commit -qam Agent',
    `echo new > c; git add c; ${PERSON_COMMITS}`,
    'git checkout -q .; git clean -qf',
    ['--follow'],
  );
  expect(await fails(project.sluice(['apply', 'w']))).toMatch(/a would undo what the project has taken.*c would undo/s);
  expect(await host("sluice apply w --conflicts ours > /dev/null; cat b c; grep '[a-z]' a")).toBe(
    'agent\nnew\nperson\n',
  );
});

test('a worktree that the sandbox hid keeps its registration, its branch and its objects', async () => {
  const { host, agent } = await repository(
    `git worktree add -qb side ../side; git worktree add -q --detach ../loose; (cd ../loose; ${PERSON_COMMITS})`,
  );
  await agent(
    `${AGENT_COMMITS}; git worktree prune; git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now`,
  );
  await host('sluice apply w');
  expect(await host(`${FSCK}; git -C ../loose log -1 --format=%s; git -C ../side log -1 --format=%s`)).toBe(
    'Person\nStart\n',
  );
});

test('commits that build on what the person has pruned are refused, and the repository stays whole', async () => {
  const { project, host, agent } = await repository();
  await agent(AGENT_COMMITS);
  await host('git commit -q --amend -m Rewritten; git reflog expire --expire=now --all; git gc -q --prune=now');
  expect(await fails(project.sluice(['apply', 'w']))).toContain('has pruned since');
  expect(await host(FSCK)).toBe('');
});

test.each(['', '--sparse-index'])('files that a sparse checkout %s leaves out are not deletions', async (flag) => {
  const { host, agent } = await repository('mkdir in out; echo 1 | tee in/x > out/y; git add .; git commit -qm Two');
  await agent(`git sparse-checkout set ${flag} in; echo 2 > in/x; rm b`);
  expect(await host('sluice diff w | grep -v .git')).toBe('D f /b\nM f /in/x\n');
  expect(await host('sluice apply w --branch review > /dev/null; git diff --name-status main review')).toBe(
    'D\tb\nM\tin/x\n',
  );
  expect(
    await host('sluice apply w > /dev/null; git status --porcelain; cat out/y; git config core.sparseCheckout || true'),
  ).toBe(' D b\n M in/x\n1\n');
});

test("empty placeholders in .git block nothing and don't arrive", async () => {
  const { host, agent } = await repository();
  await agent(`${AGENT_COMMITS}; touch .git/objects/info/alternates .git/config.worktree`);
  await host(`${PERSON_COMMITS}; sluice apply w`);
  expect(await host('git log -1 --format=%s sluice/w; find .git -type f -empty')).toBe('Agent\n');
});

test('a reftable repository is updated and applied like any other, after a fetch and after commits on both sides', async () => {
  const start = 'git init -qb main --ref-format=reftable; seq 20 > a; echo b > b; git add .; git commit -qm Start';
  const { host, agent } = await repository('', start, { currentGit: true });
  await agent('git tag v1; echo stashed > b; git stash -q');
  await host('git commit -qm Early --allow-empty');
  await agent(AGENT_COMMITS);
  await host('git update-ref refs/remotes/origin/main HEAD; sluice apply w');
  const refs = `${FSCK}; git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags refs/remotes`;
  expect(await host(`${refs}; git status --porcelain; git show stash:b`)).toBe(
    'main Agent\norigin/main Early\nv1 Start\nstashed\n',
  );
  await agent('git commit -qm Again --allow-empty');
  await host(`${PERSON_COMMITS}; sluice apply w`);
  expect(await host(refs)).toBe('main Person\nsluice/w Again\norigin/main Early\nv1 Start\n');
});

test('a changed, renamed or restored file keeps its owner, group, ACL and xattrs, and a new one gets its directory’s', async () => {
  const { project } = await repository();
  const result = await inNamespaces(
    project,
    '--mount',
    `mknod -m 666 /tmp/fuse c 10 229; mount --bind /tmp/fuse /dev/fuse; chmod 755 /tmp/job
    mkdir shared acl private; for f in changed renamed deleted foreign private/x; do echo 1 > $f; done
    chown -R 1000:1000 . "$HOME" "$SLUICE_HOME"; chgrp 2000 changed renamed deleted shared private; chown 1234:2000 foreign
    chmod 600 changed renamed deleted; chmod 660 foreign; chmod 2775 shared; chmod 700 private
    setfacl -m u:1234:rw changed renamed deleted private; setfattr -n user.note -v kept changed renamed deleted
    setfacl -d -m u:1234:rwx,o::- acl; setfacl -d -m u:4321:rwx .
    user() { setpriv --reuid 1000 --regid 1000 --groups 2000 "$@"; }
    describe() { for f; do stat -c '%u %g %a' $f; getfacl -cn $f; getfattr -d $f | grep user || true; done; }
    make='echo 1 > shared/$0; echo 1 > acl/$0; mkdir shared/$0.d acl/$0.d'
    user sh -c "$make" plain
    before=$(describe changed renamed deleted foreign private)
    user sluice run --session w -- sh -ec "echo 2 >> changed; mv renamed moved; echo 2 >> moved; rm deleted; echo 2 >> foreign; mv private own; $make" new
    user sluice apply w > /dev/null
    diff <(describe {shared,acl}/plain{,.d}) <(describe {shared,acl}/new{,.d})
    after=$(describe changed moved); cat foreign; after+=$(describe foreign own)
    user sluice apply w --undo > /dev/null
    diff <(echo "$before") <(echo "$(describe changed renamed deleted foreign private)")
    diff <(echo "$after") <(echo "$(describe changed renamed)$(describe foreign private)"); cat foreign`,
  );
  expect(result, result.stderr + result.stdout).toMatchObject({ status: 0, stdout: '1\n2\n1\n' });
});

test('what was stale in the workspace is stale after the apply, and a changed source is newer than what the host built', async () => {
  const { host, agent } = await repository('echo built > .gitignore; touch built output source');
  await agent('echo 1 > output; echo 1 > built; sleep .02; echo 1 > source; sleep .02; echo 1 > fresh');
  await host('touch hosts-own; sluice apply w; sluice apply w --ignored');
  expect(await host('ls -tr built output source fresh hosts-own')).toBe('built\nhosts-own\noutput\nsource\nfresh\n');
});

test('project files show their link counts', async () => {
  const { agent } = await repository('ln a twin');
  expect(await agent('stat -c %h a twin b')).toBe('2\n2\n1\n');
});

test('a database that a host program has open is never replaced, nor its journals removed', async () => {
  const { project, host, agent } = await repository();
  const server =
    project.sh(`(echo "pragma journal_mode=wal; create table t(x); insert into t values(1);"; echo .shell touch ../ready
    until [ -e ../go ]; do sleep .05; done; echo "insert into t values(2);") | sqlite3 dev.db`);
  await host('until [ -e ../ready ]; do sleep .05; done');
  await agent('sqlite3 dev.db "insert into t values(3)"; echo agent > b');
  for (const flags of [['--dry-run'], ['--conflicts', 'theirs']])
    expect(await fails(project.sluice(['apply', 'w', ...flags]))).toContain('in use by a program on the host');
  await host('sluice apply w --conflicts ours; touch ../go');
  await succeeds(server);
  expect(await host('cat b; sqlite3 dev.db "select x from t"')).toBe('agent\n1\n2\n');
});

test("an edit that the agent didn't see is a conflict however it saves, and survives an append or a rename", async () => {
  const saves = {
    backup: 'mv backup backup~; echo agent > backup; rm backup~',
    truncate: 'exec 3<> truncate; truncate -s 0 /dev/fd/3; echo agent >&3',
    overwrite: 'echo agent | dd of=overwrite conv=notrunc status=none',
    chmod: 'chmod +x chmod; echo agent > chmod',
  };
  const files = `${Object.keys(saves).join(' ')} append rename`;
  const { project, host, during } = await repository(`seq 7 | tee ${files} > /dev/null`);
  await during(
    `cat ${files} > /dev/null`,
    `sed -i s/1/person/ ${files}`,
    `${Object.values(saves).join('; ')}; echo agent >> append; mv rename moved`,
    ['--follow'],
  );
  for (const name of Object.keys(saves))
    expect(await fails(project.sluice(['apply', 'w', '--', name]))).toContain('after it was last read here');
  expect(await host("sluice apply w -- append moved > /dev/null; grep -h '[a-z]' append moved")).toBe(
    'person\nagent\nperson\n',
  );
});

test.each([[[]], [['--follow']]])(
  'undo never makes applied changes pending again, and keeps those that were not (%j)',
  async (flags) => {
    const { project, host } = await repository();
    const run = (script: string) =>
      succeeds(project.sluice(['run', '--session', 'w', ...flags, '--', 'sh', '-ec', script]));
    await run(`${AGENT_COMMITS}; rm b; echo junk > junk; echo later > later`);
    await run('touch second');
    await host('sluice apply w -- .git a b junk; git reset -q --hard HEAD~; rm junk; sluice undo w');
    expect(await host('sluice diff w; sluice apply w > /dev/null; git log --format=%s; ls')).toBe(
      'A f /later\nStart\na\nb\nlater\n',
    );
  },
);

test("what a direct run leaves after a power cut isn't taken for finished work", async () => {
  const { project } = await repository();
  const result = await inNamespaces(
    project,
    '--mount',
    `truncate -s 100M ../a.img; /sbin/mkfs.ext4 -q ../a.img; mount -o loop ../a.img "$SLUICE_HOME"; mkfifo ../ready
    sluice run --session w --mode direct -- sh -c 'echo agent > b; sync -f .; seq 9999 > a; sync .; echo; exec sleep 60' > ../ready & run=$!
    read < ../ready; cp --sparse=always ../a.img ../b.img; kill $run; wait $run || true
    umount -l "$SLUICE_HOME"; mount -o loop ../b.img "$SLUICE_HOME"
    sluice apply w || echo refused; umount "$SLUICE_HOME"; git status --porcelain`,
  );
  expect(result.stdout, result.stderr).toBe('refused\n');
  expect(result.stderr).toContain('Marked as damaged, since the machine went down');
});

test('a dry run finds what an apply would fail on, and both name the cause and the cure', async () => {
  const { project } = await repository('mkdir mounted locked; touch locked/x');
  const result = await inNamespaces(
    project,
    '--mount',
    `mount -t tmpfs inner mounted; sluice run --session w -- sh -c 'echo 1 > mounted/x; echo 1 > locked/x' 2> /dev/null
    chattr +i locked/x; trap 'chattr -i locked/x' EXIT
    for path in mounted locked; do for flag in --dry-run --yes; do sluice apply w $flag -- $path 2>&1 | sed -n 1,2p; done; done`,
  );
  expect(result.stdout).toMatch(
    /^(.*is on another mount.*\n {2}Apply the other paths.*\n){2}(.*locked\/x is immutable.*\n {2}Lift that.*\n){2}$/,
  );
});

test('a NUL past the first 8,000 bytes makes a file binary nowhere', async () => {
  const { host, agent } = await repository("seq 3000 > late; printf '\\0\\n' >> late");
  await agent('sed -i s/^2$/agent/ late');
  expect(
    await host(
      "sed -i s/^19$/person/ late; sluice diff w --stat | head -1; sluice apply w > /dev/null; grep -a '[a-z]' late",
    ),
  ).toBe('/late | +1 -1\nagent\nperson\n');
});
