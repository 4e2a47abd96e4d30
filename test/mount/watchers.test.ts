import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { asOrdinaryUser } from '../support/namespaces.js';
import { START } from '../support/repository.js';
import { makeProject, type Project } from '../support/sluice.js';

/** Prints inotify's events on the paths that it is given, with what a written file then holds, until its input ends. */
const WATCH = `
import ctypes, os, select, struct, sys, time
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
KINDS = {2: 'modify', 4: 'attrib', 8: 'close', 0x100: 'create', 0x200: 'delete', 0x400: 'gone'}
paths = {libc.inotify_add_watch(fd, path.encode(), sum(KINDS)): path for path in sys.argv[1:]}
time.sleep(.3)
print('watching', flush=True)
while fd in select.select([fd, 0], [], [])[0]:
    data = os.read(fd, 65536)
    while data:
        wd, mask, _, size = struct.unpack('iIII', data[:16])
        path = os.path.normpath(os.path.join(paths[wd], data[16:16 + size].rstrip(b'\\0').decode()))
        data = data[16 + size:]
        for kind in [kind for bit, kind in KINDS.items() if mask & bit]:
            text = open(path).read().strip() if kind == 'close' and os.path.isfile(path) else ''
            print(kind, path, text, flush=True)
`;

async function watching(project: Project, flags: string[], paths: string, before = ':') {
  const script = `${before}; exec python3 -c "$0" ${paths}`;
  const run = project.start(['run', '--session', 's', ...flags, '--', 'sh', '-ec', script, WATCH]);
  for (const output of [run.child.stdout, run.child.stderr]) output.setMaxListeners(0);
  await run.printed('watching');
  return {
    hears: (...events: string[]) => Promise.all(events.map((event) => run.printed(event))),
    async end(): Promise<string> {
      run.child.stdin.end();
      return succeeds(run.finished);
    },
  };
}

const host = (project: Project, script: string) => succeeds(project.sh(script));

describe('a watcher in a run', { timeout: 60_000 }, () => {
  test("hears of the person's edits under --follow, which leave the diff and the log alone", async () => {
    const project = makeProject({ 'src/edited': 'old', 'src/gone': '', 'src/old/file': '', saved: 'old', tool: '' });
    const watcher = await watching(project, ['--follow'], '. src saved');
    await host(project, 'echo new > src/edited; rm -r src/gone src/old; echo made > src/made; mkdir src/new');
    await watcher.hears('modify src/edited', 'close src/edited new', 'delete src/gone', 'delete src/old');
    await watcher.hears('create src/made', 'close src/made made', 'create src/new');
    await host(project, 'sed -i s/old/new/ saved; chmod +x tool; ln -s tool link');
    await watcher.hears('gone saved', 'close saved new', 'attrib tool', 'attrib link');
    await watcher.end();
    expect(await host(project, 'sluice diff s; cat src/edited saved')).toMatch(/^(No changes.*\n)?new\nnew$/);
    const log = JSON.parse(await host(project, 'sluice log s --json | jq -s flatten'));
    const others = log.filter(({ op }) => op !== 'open' && op !== 'snapshot').map(({ op }) => op);
    expect(others.filter((op) => op !== 'init')).toEqual(['run', 'exit']);
  });

  test('hears of an update, and of nothing while the workspace is pinned', async () => {
    const project = makeProject({ 'src/page': 'old', 'src/same': '' });
    await host(project, START);
    const watcher = await watching(project, [], '. src');
    await host(project, 'echo brief > brief; echo new > src/page; sleep .5; rm brief b; sluice update s');
    await watcher.hears('close src/page new', 'delete b');
    expect(await watcher.end()).not.toMatch(/brief|same| a /);
  });

  test('hears of an undo, and can use a directory that comes back', async () => {
    const project = makeProject({ edited: 'old', 'gone/file': '', same: '' });
    const watcher = await watching(project, [], '.', 'echo new > edited; rm -r gone; mkdir made; echo x > made/x');
    await host(project, 'sluice undo s');
    await watcher.hears('close edited old', 'create gone', 'delete made');
    expect(await host(project, 'sluice exec s sh -ec "touch gone/more; mkdir made; ls gone"')).toBe('file\nmore\n');
    expect(await watcher.end()).not.toContain('same');
  });

  test('never hears the name of a file that the rules hide', async () => {
    const project = makeProject({ 'old.key': '', 'gone.key': '' });
    const policy = { rules: [{ glob: '*.key', ops: [] }] };
    await host(project, `echo '${JSON.stringify(policy)}' > ../policy.json`);
    const watcher = await watching(project, ['--follow', '--policy', '../policy.json'], '.');
    await host(project, 'echo x > old.key; rm gone.key; echo x > new.key; echo x > last');
    await watcher.hears('close last x');
    expect(await watcher.end()).not.toContain('key');
    expect(await host(project, 'sluice log s --denied')).not.toContain('key');
  });

  test("leaves the host's files alone when a link takes a directory's place", async () => {
    const project = makeProject();
    await host(project, 'mkdir d ../outside; for n in $(seq 200); do echo x > d/$n; echo kept > ../outside/$n; done');
    const swap = `ls d > /dev/null; (until [ -e go ]; do sleep .01; done; mv d e; ln -s ${project.root}/outside d) & :`;
    const watcher = await watching(project, ['--follow'], '. d', swap);
    await host(project, 'for n in $(seq 200); do echo y > d/$n; done; touch go; sleep 1; touch last');
    await watcher.hears('create last');
    await watcher.end();
    expect(await host(project, 'cat ../outside/* | uniq -c | xargs')).toBe('200 kept\n');
  });
});

describe('beside a live run', { timeout: 60_000 }, () => {
  const hold = async (project: Project, script: string) => {
    const run = project.start(['run', '--session', 's', '--', 'sh', '-ec', script]);
    await run.printed('ready');
    return run;
  };

  test('exec shares its locks, and is served to its end', async () => {
    const project = makeProject();
    const run = await hold(project, 'exec 9> lock; flock 9; echo ready; cat');
    const exec = project.start(['exec', 's', 'sh', '-c', 'flock -n lock true || echo locked; cat; echo late > file']);
    await exec.printed('locked');
    expect(await host(project, 'sluice exec --agent other s flock -n lock echo apart')).toBe('apart\n');
    run.child.stdin.end();
    await run.printed('Serving it until it ends');
    exec.child.stdin.end();
    await Promise.all([succeeds(exec.finished), succeeds(run.finished)]);
    expect(await host(project, 'sluice fs s cat /file')).toBe('late\n');
  });

  test("root's mount shares its locks, can be unmounted, and outlasts the run", async () => {
    const project = makeProject();
    mkdirSync(join(project.root, 'view'));
    const run = await hold(project, 'exec 9> lock; flock 9; echo agent > file; echo ready; cat');
    const look = 'sluice mount s ../view; timeout 9 flock -n ../view/lock true || timeout 9 cat ../view/file';
    expect(await host(project, `${look}; sluice unmount ../view; ls ../view; ${look}`)).toBe('agent\nagent\n');
    run.child.stdin.end();
    await succeeds(run.finished);
    const after = 'until timeout 9 cat ../view/file; do sleep .1; done; sluice unmount ../view; ls ../view';
    expect(await host(project, after)).toBe('agent\n');
  });

  test("an ordinary user's mount tells its watchers of the agent's writes, and exec shares the locks", async () => {
    const project = makeProject({ 'watch.py': WATCH });
    const script = `mkdir ~/view; mkfifo ~/agent ~/editor
      await() { timeout 20 sh -c 'until grep -qs "$0" "$1"; do sleep .05; done' "$@"; }
      sluice run --session s -- sh -c 'exec 9> lock; flock 9; echo ready; read go; echo hi > file; cat' < ~/agent > ~/said &
      exec 3> ~/agent; await ready ~/said
      sluice exec s flock -n lock true || echo locked
      sluice mount s ~/view 3>&-; trap 'exec 3>&- 4>&-; wait; sluice unmount ~/view' EXIT
      env -C ~/view python3 watch.py . < ~/editor > ~/heard &
      exec 4> ~/editor; await watching ~/heard
      echo >&3; await 'close file hi' ~/heard; echo heard`;
    const result = await asOrdinaryUser(project, script);
    expect(result, result.stderr).toMatchObject({ status: 0, stdout: 'locked\nheard\n' });
  });
});
