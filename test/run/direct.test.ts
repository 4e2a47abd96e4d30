import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { asOrdinaryUser, inNamespaces } from '../support/namespaces.js';
import { MAIN, makeProject } from '../support/sluice.js';

const DIRECT = ['run', '--mode', 'direct', '--session', 'w'];
const direct = (project, script, ...options) => project.sluice([...DIRECT, ...options, '--', 'bash', '-ec', script]);
const leftovers = (project) => readdirSync(join(project.home, 'direct'));
const diff = async (project) => succeeded(await project.sluice(['diff', 'w']));
const events = async (project) =>
  succeeded(await project.sluice(['log', 'w', '--json']))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function succeeded({ status, stdout, stderr }) {
  expect(status, stderr).toBe(0);
  return stdout;
}

/** Does `script`, and then waits for a line of input. */
async function startAndWait(project, script, mode = 'direct') {
  const run = project.start(['run', '--mode', mode, '--session', 'w', '--', 'bash', '-ec', `${script}; echo up; read`]);
  await run.printed('up\n');
  const end = () => {
    run.child.stdin.end('\n');
    return run.finished;
  };
  return { ...run, end };
}

const GIT = 'git -c user.name=a -c user.email=a@example.com';
const REPOSITORY = `git init -qb main; git add .; ${GIT} commit -qm first`;

const EVERY_KIND = `
  echo more >> edit.txt; rm gone.txt; rm -r old; rm -r again; mkdir again; echo new > again/new
  rm to-dir; mkdir to-dir; echo in > to-dir/in; rm -r to-file; echo flat > to-file
  mkdir -p made/deep; echo one > made/one; ln made/one made/deep/two; ln -s /etc made/link; mkfifo made/pipe
  echo odd > "$(printf 'made/\\377\\n')"; : > made/empty; seq 700000 > made/large; touch -d @1000000000.123456789 made/large
  truncate -s 40M made/sparse; echo middle | dd of=made/sparse bs=1M seek=20 conv=notrunc status=none
  python3 -c 'import os; os.setxattr("made/one", "user.colour", b"red")'; chmod 751 mode.sh made/deep`;
const LISTING = `
  find . -mindepth 1 \\( -type d -printf '%y %m %p\\n' -o -printf '%y %m %n %s %T@ %p %l\\n' \\) | sort
  find . -type f -print0 | sort -z | xargs -0 cksum
  python3 -c 'import glob, os; print([(p, n, os.getxattr(p, n)) for p in sorted(glob.glob("*/one")) for n in os.listxattr(p)])'`;
const FILES = {
  'edit.txt': 'first\n',
  'gone.txt': 'gone\n',
  'same.txt': 'same\n',
  'mode.sh': 'true\n',
  'old/a/b': 'b\n',
  'again/before': 'before\n',
  'to-dir': 'file\n',
  'to-file/inner': 'inner\n',
};

describe.concurrent('a direct run in a project', { timeout: 60_000 }, () => {
  test('leaves a workspace that FUSE shows just as the command left it', async ({ onTestFinished }) => {
    const project = makeProject(FILES, onTestFinished);
    const first = await direct(project, `${EVERY_KIND}; ${LISTING}`);
    expect(first.stderr).toMatch(/reads are not audited.*can't be renamed/);
    expect(succeeded(first)).toContain('user.colour');
    expect(succeeded(await project.run('w', LISTING))).toBe(first.stdout);
    expect(project.read('edit.txt')).toBe('first\n');
    expect(leftovers(project)).toEqual([]);
    succeeded(await project.sluice(['apply', 'w', '--yes']));
    expect(project.read('edit.txt')).toBe('first\nmore\n');
    expect(readdirSync(join(project.dir, 'again'))).toEqual(['new']);
    expect(existsSync(join(project.dir, 'old'))).toBe(false);
  });

  test('shows what a FUSE run left, and can change all of it', async ({ onTestFinished }) => {
    const project = makeProject(FILES, onTestFinished);
    const before = succeeded(await project.run('w', `${EVERY_KIND}; ${LISTING}`));
    const logged = (await events(project)).length;
    expect(succeeded(await direct(project, `: <> same.txt; ${LISTING}`))).toBe(before);
    expect((await events(project)).slice(logged).filter(({ path }) => path)).toEqual([]);
    const changes = `echo both >> made/one; cp made/one copy; ln copy also; mv made moved; rm moved/empty edit.txt
      echo back > gone.txt; mkdir old; rm -r to-dir; ln -s moved to-dir; ln -sfn /usr moved/link; ln to-file second`;
    const after = succeeded(await direct(project, `${changes}; ${LISTING}`));
    expect(succeeded(await project.run('w', LISTING))).toBe(after);
    const parted = succeeded(await direct(project, `sed -i s/one/own/ also; ${LISTING}`));
    expect(succeeded(await project.run('w', LISTING))).toBe(parted);
  });

  test('logs its changes under its agent and run, from the SDK too', async ({ onTestFinished }) => {
    const project = makeProject({ 'sub/a': 'a' }, onTestFinished);
    const script = `import { Workspace } from '${join(MAIN, '../../index.js')}';
      const workspace = await Workspace.open({ id: 'w', base: '.' });
      const options = { mode: 'direct', agent: 'builder', cwd: 'sub' };
      const { exitCode, run } = await workspace.run(['sh', '-c', 'echo hi > b; exit 3'], options);
      console.log(exitCode, run, (await workspace.fs.readFile('/sub/b', 'utf8')).trim());
      await workspace.close();`;
    const result = await project.sh('node --input-type=module -e "$SCRIPT"', { env: { SCRIPT: script } });
    const [exitCode, run, text] = succeeded(result).trim().split(' ');
    expect([exitCode, text]).toEqual(['3', 'hi']);
    expect((await events(project)).filter(({ op }) => op === 'write')).toMatchObject([
      { path: '/sub/b', size: 3, agent: 'builder', run, call: expect.any(Number), sha256: expect.any(String) },
    ]);
  });

  test("doesn't show Sluice's own files inside the project", async ({ onTestFinished }) => {
    const project = makeProject({ '.agentfs/other.db': '', 'data/kept': '' }, onTestFinished);
    const result = await project.sh(`export SLUICE_HOME=$PWD/data/state
      sluice run --mode direct --session data/w.db -- sh -ec 'find . | sort; rm -r data; mkdir data; ls -A data'
      sluice diff data/w.db`);
    expect(succeeded(result)).toBe('.\n./data\n./data/kept\nD f /data/kept\n');
  });

  test("never undoes the person's edits during the run", async ({ onTestFinished }) => {
    const project = makeProject({ edited: 'a\n', deleted: 'b\n', opened: 'c\n', 'dir/x': '' }, onTestFinished);
    const run = await startAndWait(project, 'echo agent >> edited; rm deleted dir/x; echo agent > added; : <> opened');
    for (const name of ['edited', 'deleted', 'added']) project.write(name, 'person\n');
    await project.sh('chmod 700 opened dir');
    succeeded(await run.end());
    expect(await diff(project)).toBe('A f /added\nD f /deleted\nD f /dir/x\nM f /edited\n');
    const { status, stderr } = await project.sluice(['apply', 'w', '--yes']);
    expect(status).toBe(1);
    for (const name of ['edited', 'deleted', 'added']) {
      expect(stderr).toContain(name);
      expect(project.read(name)).toBe('person\n');
    }
  });

  test('notices the refs that the person moves during the run, and no earlier ones', async ({ onTestFinished }) => {
    const project = makeProject({ a: 'a\n' }, onTestFinished);
    succeeded(await project.sh(`${REPOSITORY}; git branch old; git branch topic`));
    succeeded(await direct(project, 'git branch -d old; git tag one'));
    const applied = await project.sh('sluice apply w --yes > /dev/null; git branch --format="%(refname:short)"');
    expect(succeeded(applied)).toBe('main\ntopic\n');
    const run = await startAndWait(project, 'git branch -d topic');
    succeeded(await project.sh('git checkout -q topic'));
    succeeded(await run.end());
    succeeded(await project.sluice(['apply', 'w', '--yes']));
    expect(succeeded(await project.sh('git log --format=%s'))).toBe('first\n');
  });

  test('never deletes what the person adds during the run', async ({ onTestFinished }) => {
    const project = makeProject({ 'gone/x': '', 'anew/x': '', loose: 'moved\n' }, onTestFinished);
    const run = await startAndWait(project, 'rm -r gone anew; mkdir anew');
    succeeded(await project.sh('mkdir gone/sub; echo mine | tee gone/mine gone/sub/mine anew/mine; mv loose gone'));
    expect((await run.end()).stderr).toMatch(/no apply deletes it.*gone\/mine/);
    expect(await diff(project)).not.toMatch(/mine|sub|loose/);
    succeeded(await project.sluice(['apply', 'w', '--yes', '--conflicts', 'theirs']));
    expect(succeeded(await project.sh('find . -type f | sort'))).toBe(
      './anew/mine\n./gone/loose\n./gone/mine\n./gone/sub/mine\n',
    );
  });

  test('takes a directory that the person moves in for theirs, and no other', async ({ onTestFinished }) => {
    const files = {
      'src/a': 'a\n',
      'notes/n': 'mine\n',
      'more/n': 'mine\n',
      'lib/a': 'a\n',
      'v2/a': 'mine\n',
      'same/a': 'a\n',
    };
    const project = makeProject(files, onTestFinished);
    const run = await startAndWait(project, 'rm -r src; mkdir docs; echo agent | tee -a docs/n lib/a same/a');
    const moves = 'mv notes src; mv more docs; mv lib old; mv v2 lib; touch src/notes/x docs/x lib/x; rm src/notes/x';
    succeeded(await project.sh(`${moves}; touch same/x; chmod 755 same`));
    succeeded(await run.end());
    succeeded(await project.sluice(['apply', 'w', '--yes', '--conflicts', 'ours']));
    expect(['src/notes/n', 'docs/n', 'lib/a'].map(project.read)).toEqual(['mine\n', 'mine\n', 'mine\n']);
    expect(project.read('same/a')).toBe('a\nagent\n');
  });

  test('imports a git index only if the command staged something', async ({ onTestFinished }) => {
    const project = makeProject({ 'one/a': '', 'two/a': '', 'deep/three/a': '' }, onTestFinished);
    const inEach = (script) => `for d in one two deep/three; do (cd $d; ${script}); done`;
    succeeded(await project.sh(inEach(REPOSITORY)));
    const run = await startAndWait(project, `${inEach('touch -d @1 a; git status -s')}; git -C two rm -q --cached a`);
    succeeded(await project.sh(inEach(`echo mine > mine; git add mine; ${GIT} commit -qm mine`)));
    succeeded(await run.end());
    const listing = 'git -C one ls-files; git -C deep/three ls-files; echo; git -C two ls-files';
    expect(succeeded(await project.run('w', listing))).toBe('a\nmine\na\nmine\n\n');
  });

  test('refuses writes, snapshots and forks until it is imported, but not reads', async ({ onTestFinished }) => {
    const project = makeProject({ a: 'a\n' }, onTestFinished);
    const script = `import { Workspace } from '${join(MAIN, '../../index.js')}';
      const own = await Workspace.open({ id: 'w', base: '.' });
      const other = await Workspace.open({ id: 'w' });
      const early = await other.fs.open('/a');
      const wait = 'echo agent >> a; until test -e ../signals/go; do touch ../signals/up; sleep 0.05; done';
      const run = own.run(['sh', '-c', wait], { mode: 'direct', allow: [process.env.SIGNALS] });
      while (!fs.existsSync('../signals/up')) await new Promise((resolve) => setTimeout(resolve, 20));
      const attempts = (w) => [() => w.fs.writeFile('/a', 'x'), () => w.fs.rename('/a', '/b'), () => w.fs.mkdir('/d'),
        () => w.agent('x').fs.unlink('/a'), () => w.snapshot(), () => w.fork({ id: 'copy' })];
      for (const attempt of [...attempts(own), ...attempts(other), () => early.pwrite(0, Buffer.from('x'))])
        console.log(await attempt().then(() => 'done', (error) => error.message));
      console.log(JSON.stringify(await other.agent('x').fs.readFile('/a', 'utf8')));
      fs.writeFileSync('../signals/go', '');
      await run;
      await other.fs.appendFile('/a', 'later');
      console.log(JSON.stringify(await own.fs.readFile('/a', 'utf8')));
      await other.close(); await own.close();`;
    const env = { SCRIPT: `import fs from 'node:fs'; ${script}`, SIGNALS: join(project.dir, '../signals') };
    const result = await project.sh('mkdir ../signals; node --input-type=module -e "$SCRIPT"', { env });
    const refusals = 'A direct run has w to itself until its changes are imported.\n'.repeat(13);
    expect(succeeded(result)).toBe(`${refusals}"a\\n"\n"a\\nagent\\nlater"\n`);
  });

  test('has the workspace to itself, and is imported by the next command after kill -9', async ({ onTestFinished }) => {
    const project = makeProject({ a: 'a\n' }, onTestFinished);
    project.write('c', 'c\n');
    const run = await startAndWait(project, 'echo work > b; rm a c');
    for (const command of [[...DIRECT, 'true'], 'run --session w true', 'apply w --yes', 'discard w --yes']) {
      const { status, stderr } = await project.sluice(Array.isArray(command) ? command : command.split(' '));
      expect(status).not.toBe(0);
      expect(stderr).toMatch(/direct run has w to itself|in use/);
    }
    run.child.kill('SIGKILL');
    await run.finished;
    succeeded(await project.sh('sed -i s/c/mine/ c'));
    expect(await project.sluice(['diff', 'w'])).toMatchObject({
      stdout: 'D f /a\nA f /b\n',
      stderr: expect.stringContaining('no apply deletes it: /c'),
    });
    expect(leftovers(project)).toEqual([]);
  });

  test("doesn't start beside a FUSE run", async ({ onTestFinished }) => {
    const project = makeProject({}, onTestFinished);
    const run = await startAndWait(project, 'true', 'fuse');
    expect(await direct(project, 'true')).toMatchObject({ status: 125, stderr: expect.stringContaining('to itself') });
    succeeded(await run.end());
    expect(leftovers(project)).toEqual([]);
  });

  test('refuses a policy, given or stored, a key and --freeze', async ({ onTestFinished }) => {
    const project = makeProject({ 'p.json': '{"rules": [{"glob": "**/.env", "ops": []}]}' }, onTestFinished);
    const refused = (why) => ({ status: 125, stdout: '', stderr: expect.stringContaining(why) });
    expect(await direct(project, 'echo ran', '--policy', 'p.json')).toMatchObject(refused("can't enforce"));
    succeeded(await project.sluice(['run', '--session', 'w', '--policy', 'p.json', 'true']));
    expect(await direct(project, 'echo ran')).toMatchObject(refused("can't enforce"));
    const env = { SLUICE_KEY: 'ab'.repeat(32) };
    const another = ['run', '--mode', 'direct', '--session', 'another'];
    expect(await project.sluice([...another, 'echo'], { env })).toMatchObject(refused('no key'));
    expect(await project.sluice([...another, '--freeze', 'echo'])).toMatchObject(refused('frozen'));
    succeeded(await project.sluice([...another, 'true']));
  });

  test('says how to mend a bubblewrap without --overlay', async ({ onTestFinished }) => {
    const project = makeProject({}, onTestFinished);
    const real = succeeded(await project.sh('command -v bwrap')).trim();
    const old = `#!/bin/sh\ncase "$*" in *--overlay*) echo 'Unknown option --overlay-src' >&2; exit 1;; --help) echo --perms; exit;; esac; exec ${real} "$@"`;
    writeFileSync(join(project.root, 'bin/bwrap'), old, { mode: 0o755 });
    expect(await direct(project, 'true')).toMatchObject({ status: 125, stderr: expect.stringContaining('0.11') });
  });

  test('works with no /dev/fuse, as the error and the doctor say', async ({ onTestFinished }) => {
    const script = `mount --bind /dev/null /dev/fuse; mount -o remount,bind,nodev /dev/fuse; mkdir -p ~/.cache
      sluice run -- true 2>&1 | grep -c -e '--mode direct'; sluice doctor | grep -c -e '--mode direct'
      sluice run --mode direct -- sh -ec 'echo hi > made; echo hi > ~/.cache/thrown-away'; sluice diff`;
    const result = await inNamespaces(makeProject({}, onTestFinished), '--user --map-root-user --mount', script);
    expect(succeeded(result)).toBe('1\n1\nA f /made\n');
  });

  test("names a state directory or a mount that the kernel's overlay can't use", async ({ onTestFinished }) => {
    const script = `(cd ..; mkdir lower upper work merged
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr none merged)
      SLUICE_HOME=/tmp/job/merged sluice run --mode direct -- echo ran || echo $?
      mkdir inner; mount -t tmpfs none inner; sluice run --mode direct -- echo ran || echo $?`;
    const result = await inNamespaces(makeProject({}, onTestFinished), '--user --map-root-user --mount', script);
    expect(succeeded(result)).toBe('125\n125\n');
    expect(result.stderr).toMatch(/set SLUICE_HOME.*inner, a mount inside the project/s);
  });

  test("keeps an ordinary user's unreadable files and their modes", async ({ onTestFinished }) => {
    const script = `test "$(id -u)" != 0; run() { sluice run --mode direct --session w -- sh -ec "$1"; }
      run 'rm gone; rm -r dir; mkdir dir shut; echo secret > shut/file; chmod 0 shut/file shut'
      run 'ls -A . dir; stat -c %a shut; chmod 700 shut; stat -c %a shut/file; chmod 400 shut/file; cat shut/file'
      sluice diff w`;
    const result = await asOrdinaryUser(makeProject({ gone: '', 'dir/x': '' }, onTestFinished), script);
    expect(succeeded(result)).toBe(
      '.:\ndir\nshut\n\ndir:\n0\n0\nsecret\nD f /dir/x\nD f /gone\nA d /shut\nA f /shut/file\n',
    );
  });
});

describe.concurrent('a direct run in a channel', { timeout: 60_000 }, () => {
  const JOB = `test "$(id -u)" != 0; cd /workspace; grep -c '"id": "w"' .meta/workspace.json
    for path in input/data input/new .meta/workspace.json beside; do (echo x > $path) 2> /dev/null && exit 9; done
    tr a-z A-Z < input/data > scratch/draft; perl -e 'rename "scratch/draft", "output/old" or die'`;
  const SCRIPT = `sluice run --mode direct --session w --input data -- bash -ec "$(cat job)"
    sluice run --mode direct --session w --output out -- mv /workspace/output/old /workspace/output/result
    ls out; cat out/result`;

  test.for([
    ['whoever runs the tests', (project, script) => project.sh(script)],
    ['an ordinary user', asOrdinaryUser],
  ])('keeps input read-only and delivers output, started by %s', async ([, start], { onTestFinished }) => {
    const result = await start(makeProject({ data: 'hello\n', job: JOB }, onTestFinished), SCRIPT);
    expect(succeeded(result)).toBe('1\nresult\nHELLO\n');
    expect(result.stderr).toContain('output/ is not write-only');
  });

  test('loses nothing past a quota, and finishes importing once there is room', async ({ onTestFinished }) => {
    const project = makeProject({ data: '' }, onTestFinished);
    const script =
      'cd /workspace; echo done > output/result; seq 3000 | (cd artifacts; xargs touch); truncate -s 2G scratch/big';
    const { status, stderr } = await direct(project, script, '--input', 'data');
    const files = join(project.home, 'direct', leftovers(project)[0], 'files');
    expect(status).toBe(125);
    expect(stderr).toMatch(/scratch\/big.*Nothing is lost/s);
    expect(stderr).toContain(files);
    expect((await project.sluice(['extract', 'w', 'out'])).stderr).toContain(files);
    const result = await project.sh(`rm '${files}/scratch/big'; sluice extract w out > /dev/null; cat out/result`);
    expect(succeeded(result)).toBe('done\n');
    const created = (await events(project)).filter(({ op, path }) => op === 'create' && path.startsWith('/artifacts/'));
    expect(created).toHaveLength(3000);
  });
});
