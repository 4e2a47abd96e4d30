// The system's programs are stand-ins that record their arguments. The NFS server behind them is the real one.
import { describe, expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { onPlatform } from '../support/platforms.js';
import { makeProject } from '../support/sluice.js';

const [PROJECT, HOME] = ['/tmp/job/project', '/tmp/job/user'];
const IN_RUNTIME = /^\/tmp\/sluice-501\/\d+-0-\w+\/mnt$/;
const WRITES = 'echo made > /tmp/made; nfs-cp /tmp/made "$EXPORT/made$QUERY" > /dev/null';
const AS_ANOTHER = { WHILE_MOUNTING: 'nfs-ls "$EXPORT$QUERY&uid=502" >&2 && echo in || echo out' };
const SERVER = `coproc node -e 'const s = http.createServer((_, r) => r.end("served")).listen(0, "127.0.0.1",
    () => console.log(String(s.address().port)))'
  trap "kill $!" EXIT; read -r port <&"$COPROC"`;
const outbound = (verdict, port) => `(${verdict} network-outbound (remote tcp "localhost:${port}"))`;
const waitUntil = (condition) => `for i in $(seq 300); do ${condition} && break; sleep 0.1; done; ${condition}`;

function mac({ onTestFinished }, files = {}) {
  const machine = onPlatform('darwin', files, onTestFinished);
  return { ...machine, sh: (script, env = {}) => machine.sh(script, { WITH_KOFFI: '1', ...env }) };
}

/** What the last profile says of paths, by Seatbelt's rule that the last match wins. */
function profileOf({ argumentsOf }) {
  const words = argumentsOf('sandbox-exec');
  const text = words[1];
  const defined = words.slice(2, words.indexOf('--')).map((word) => /^-D(\w+)=(.*)$/s.exec(word).slice(1));
  const parameters = Object.fromEntries(defined);
  const rules = [...text.matchAll(/^\((allow|deny) ([^(]+) \((subpath|literal) \(param "(\w+)"\)\)\)$/gm)];
  const verdict = (operation, path) =>
    rules.findLast(([, , operations, kind, name]) => {
      const area = parameters[name];
      const isBelow = kind === 'subpath' && (area === '/' || path.startsWith(`${area}/`));
      return operations.split(' ').includes(operation) && (path === area || isBelow);
    })?.[1];
  const access = (path) =>
    (verdict('file-read*', path) === 'allow' ? 'r' : '-') + (verdict('file-write*', path) === 'allow' ? 'w' : '-');
  return { text, verdict, access, network: text.split('\n').filter((line) => /\(remote (ip|tcp)/.test(line)) };
}

describe.concurrent('mounts', () => {
  test('init -c and exec mount a private export, run there and unmount', async (context) => {
    const { sh, recorded, argumentsOf } = mac(context);
    await succeeds(sh("sluice init notes -c 'true'", { WHILE_MOUNTING: WRITES }));
    const where = await succeeds(sh('sluice exec notes pwd', { WHILE_MOUNTING: 'nfs-cat "$EXPORT/made$QUERY"' }));
    const [flag, options, source, directory] = argumentsOf('mount_nfs');
    expect([flag, options.replace(/port=\d+/g, 'port=P'), `${directory}\n`]).toEqual([
      '-o',
      'vers=3,proto=tcp,port=P,mountport=P,actimeo=1,nosuid,nodev,locallocks,noquota,nonegnamecache,intr,nobrowse,retrycnt=0',
      where,
    ]);
    expect(source).toMatch(/^127\.0\.0\.1:\/sluice-[\da-f]{32}$/);
    expect(directory).toMatch(IN_RUNTIME);
    expect([recorded('client'), recorded('table'), recorded('touched')]).toEqual(['made\n', '', '']);
    expect(recorded('umount')).not.toContain('-f');
  });

  test('mount is listed, keeps other users out, refuses to go while in use, and ends with unmount', async (context) => {
    const { sh, recorded } = mac(context);
    const script = `sluice init notes >&2; mkdir 'on (it'; sluice mount notes 'on (it'; sluice mount --json
      touch $STAND_INS/busy; sluice unmount 'on (it' || echo kept; rm $STAND_INS/busy
      sluice unmount 'on (it'; sluice ps --json`;
    const [listed, after] = (await succeeds(sh(script, AS_ANOTHER))).split('kept\n').map((text) => JSON.parse(text));
    expect([listed, after]).toMatchObject([[{ id: 'notes', mountpoint: `${PROJECT}/on (it` }], []]);
    expect([recorded('table'), recorded('client')]).toEqual(['', 'out\n']);
  });

  test('once it is mounted, the export that the mount table shows lets nobody else in', async (context) => {
    const { sh, recorded } = mac(context);
    const again = 'nfs-ls "$(cat $STAND_INS/urls)" >&2 || echo refused';
    expect(await succeeds(sh(`sluice init notes -c '${again}'`))).toMatch(/\nrefused\n$/);
    expect(recorded('urls')).toMatch(/^nfs:/);
  });

  test('another user is let in with --allow-other', async (context) => {
    const { sh, recorded } = mac(context);
    await succeeds(
      sh('sluice init notes; mkdir a; sluice mount -a --allow-other notes a; sluice unmount a', AS_ANOTHER),
    );
    expect(recorded('client')).toBe('in\n');
  });

  test('a killed server’s mount is forced off at once, or else by prune', async (context) => {
    const { sh, recorded } = mac(context);
    const script = `sluice init notes >&2; mkdir a b
      crash() { sluice mount notes $1; kill -9 $(sluice mount --json | grep -oP '"pid": ?\\K\\d+'); }
      crash a; ${waitUntil('[ ! -s $STAND_INS/table ]')}
      touch $STAND_INS/stuck; crash b; ${waitUntil('grep -q /b $STAND_INS/umount')}; rm $STAND_INS/stuck
      sluice prune mounts; ls /tmp/sluice-501`;
    expect(await succeeds(sh(script))).toBe(`Cleared ${PROJECT}/b, whose server had died\n`);
    expect(recorded('umount')).toBe(`-f ${PROJECT}/a\n-f ${PROJECT}/b\n-f ${PROJECT}/b\n`);
    expect(recorded('table')).toBe('');
  });

  test('a mount that fails says why, and runs nothing', async (context) => {
    const { sh } = mac(context);
    const script = 'sluice init notes >&2; sluice exec notes echo ran || echo $?; ls /tmp/sluice-501';
    const { stdout, stderr } = await sh(script, { MOUNT_FAILS: 'mount_nfs: Operation not permitted' });
    expect(stdout).toBe('125\n');
    expect(stderr).toContain('could not be mounted over NFS: mount_nfs: Operation not permitted');
    expect(await fails(sh('sluice exec notes --backend fuse true'), 125)).toContain('needs Linux');
  });
});

describe.concurrent('--backend nfs on Linux', () => {
  const asRoot = ({ onTestFinished }, script, env = {}) => {
    const project = makeProject({}, onTestFinished);
    const job = `export STAND_INS=/tmp; sluice init notes >&2; ${script}`;
    return inNamespaces(project, '--user --map-root-user --mount', job, env);
  };

  test('root mounts with the options that need no portmapper or lock daemon', async (context) => {
    const script = `PATH=/tmp/sluice/test/support/stand-ins:$PATH sluice exec notes --backend nfs true
      sluice fs notes cat /made; tr '\\0' ' ' < /tmp/mount_nfs`;
    expect(await succeeds(asRoot(context, script, { WHILE_MOUNTING: WRITES }))).toMatch(
      /^made\n-t nfs -o vers=3,proto=tcp,port=(\d+),mountport=\1,.*,mountproto=tcp,addr=127.0.0.1,nolock,.* 127.0.0.1:\/sluice-/,
    );
  });

  test('without the right to mount, the error names the cure and nothing is left', async (context) => {
    const script = `sluice mount notes /tmp/job/user --backend nfs || echo $?
      unshare --user --map-user=501 sluice init other --backend nfs -c true > /dev/null || echo $?; ls /tmp/sluice-0`;
    const { stdout, stderr } = await asRoot(context, script);
    expect(stdout).toBe('1\n125\n');
    expect(stderr).toMatch(/could not be mounted over NFS: .+\n.*kernel's NFS client.*needs root/s);
  });
});

describe.concurrent('run', () => {
  test('the command starts in the mount, whose changes reach the project only by apply', async (context) => {
    const { sh, argumentsOf, recorded } = mac(context, { readme: 'old\n' });
    const script = `sluice run --session w --env A=b -- sh -c 'echo $PWD $WORKSPACE_ROOT $A $SLUICE_SESSION; exit 3' ||
      echo $?; ls; sluice diff w; sluice apply w --yes >&2; cat made`;
    const said = await succeeds(sh(script, { WHILE_MOUNTING: `nfs-cat "$EXPORT/readme$QUERY"; ${WRITES}` }));
    const directory = argumentsOf('mount_nfs')[3];
    expect(said).toBe(`${directory} ${directory} b w\n3\nreadme\nA f /made\nmade\n`);
    expect([recorded('client'), recorded('table'), recorded('touched')]).toEqual(['old\n', '', '']);
  });

  test('the profile hides the project, credentials and workspaces, whatever is allowed around them', async (context) => {
    const machine = mac(context);
    const hostile = '/tmp/a") (allow default) ("\\\n=b';
    const script = `mkdir -p ~/.ssh ~/.aws ~/Library/Keychains /tmp/job/shown "$HOSTILE"; touch ~/.ssh/known_hosts
      sluice run --net host --read /tmp/job/shown --allow /tmp/job --allow ~/.ssh/known_hosts --allow "$HOSTILE" -- true`;
    await succeeds(machine.sh(script, { HOSTILE: hostile }));
    const { text, access, verdict, network } = profileOf(machine);
    const [, options, , directory] = machine.argumentsOf('mount_nfs');
    const expected = {
      [`${directory}/file`]: 'rw',
      [directory.replace(/mnt$/, 'info.json')]: '--',
      [`${PROJECT}/file`]: '--',
      '/tmp/job/state/workspaces/w.db': '--',
      [`${HOME}/.ssh/id`]: '--',
      [`${HOME}/.ssh/known_hosts`]: 'rw',
      [`${HOME}/.aws/credentials`]: '--',
      [`${HOME}/Library/Keychains/login.keychain-db`]: '--',
      [`${HOME}/other`]: 'rw',
      [hostile]: 'rw',
      '/private/tmp/other': '--',
      '/usr/local/bin/tool': 'r-',
      '/tmp/job/shown/file': 'r-',
    };
    expect(Object.fromEntries(Object.keys(expected).map((path) => [path, access(path)]))).toEqual(expected);
    expect([HOME, `${HOME}/Library`].map((path) => verdict('file-write-unlink', path))).toEqual(['deny', 'deny']);
    expect(text).toMatch(/^\(version 1\)\n\(deny default\)\n/);
    expect(text).not.toMatch(/allow default|\/tmp\/job/);
    expect(text.split('(').length).toBe(text.split(')').length);
    expect(network.at(-1)).toBe(`(deny network-outbound (remote ip "localhost:${/port=(\d+)/.exec(options)[1]}"))`);
  });

  test('by default the command reads the system, its tools and a private home, and nothing else', async (context) => {
    const machine = mac(context);
    const script = `mkdir -p ~/.nvm ~/Documents ~/notes ~/Library/Caches/pip; echo tool > ~/.nvm/nvm.sh; echo note > ~/notes/a
      printf 'fund=false\\n_authToken=dummy\\n' > ~/.npmrc
      GITHUB_TOKEN=dummy sluice run --read ~/notes -- sh -ec 'echo $HOME; readlink ~/Library/Caches/pip
        cat ~/.nvm/nvm.sh ~/notes/a ~/.npmrc; echo $GITHUB_TOKEN; ls ~'`;
    const [home, cache, ...rest] = (await succeeds(machine.sh(script))).split('\n');
    expect(rest.filter(Boolean)).toEqual(['tool', 'note', 'fund=false', 'Library', 'go', 'notes']);
    const layer = machine.argumentsOf('mount_nfs')[3];
    expect(cache).toBe(`${layer}/Library/Caches/pip`);
    const { access, verdict } = profileOf(machine);
    const expected = {
      [`${home}/file`]: 'rw',
      [`${home}.links`]: '--',
      '/tmp/job/state/workspaces/other.db': '--',
      [cache]: 'rw',
      [`${layer}/Documents`]: '--',
      [`${HOME}/Library/Caches/pip`]: 'r-',
      [`${HOME}/.nvm/nvm.sh`]: 'r-',
      [`${HOME}/notes/a`]: 'r-',
      [`${HOME}/.npmrc`]: '--',
      [`${HOME}/Documents`]: '--',
      '/Volumes/Backup': '--',
      '/usr/lib/dyld': 'r-',
    };
    expect(Object.fromEntries(Object.keys(expected).map((path) => [path, access(path)]))).toEqual(expected);
    expect(verdict('file-write-unlink', home)).toBe('deny');
  });

  test('the home lasts, its links follow what is shared, and none is set through a link', async (context) => {
    const { sh } = mac(context);
    const script = `run() { sluice run --session w -- sh -ec "$1"; }; mkdir /tmp/elsewhere
      run 'echo kept > ~/file; mkdir ~/.nvm; echo own > ~/.nvm/a; ln -s /tmp/elsewhere ~/.cargo'
      mkdir -p ~/.nvm ~/.cargo/bin; run 'cat ~/file ~/.nvm.own-*/a; readlink ~/.nvm ~/.cargo/bin'
      rmdir ~/.nvm; run 'mkdir ~/.nvm'; ls -A /tmp/elsewhere`;
    expect(await succeeds(sh(script))).toBe(`kept\nown\n${HOME}/.nvm\n${HOME}/.cargo/bin\n`);
  });

  test('variables that move a tool’s directory lead somewhere writable', async (context) => {
    const machine = mac(context);
    const script = `mkdir -p /tmp/cargo/bin /tmp/pip; touch /tmp/cargo/credentials.toml
      CARGO_HOME=/tmp/cargo PIP_CACHE_DIR=/tmp/pip XDG_CACHE_HOME=~/cache \\
        sluice run -- sh -c 'echo $CARGO_HOME $PIP_CACHE_DIR $XDG_CACHE_HOME; ls $CARGO_HOME'`;
    const [moved, inCargo] = (await succeeds(machine.sh(script))).trim().split(/\n(.*)/s);
    const paths = [...moved.split(' '), '/tmp/cargo/credentials.toml', '/tmp/cargo/bin'];
    expect([paths.map(profileOf(machine).access), inCargo]).toEqual([['rw', 'rw', 'rw', '--', 'r-'], 'bin']);
  });

  test('a run that joins leaves the first one’s caches in place', async (context) => {
    const machine = mac(context);
    const script = `mkdir -p ~/.npm/_cacache
      sluice run --session w -- sh -c 'readlink ~/.npm/_cacache; touch /tmp/ready; until [ -e /tmp/done ]; do sleep 0.1; done' &
      trap 'touch /tmp/done; wait' EXIT; ${waitUntil('[ -e /tmp/ready ]')}
      sluice run --session w -- sh -c 'readlink ~/.npm/_cacache'`;
    const [first, second] = (await succeeds(machine.sh(script))).split('\n');
    expect([second, profileOf(machine).access(first)]).toEqual([first, 'rw']);
  });

  test('by default loopback is open for the command’s servers, but not where the host listens', async (context) => {
    const machine = mac(context);
    const script = `${SERVER}; echo $port; sluice run -- sh -c 'echo $http_proxy'`;
    const [port, proxy] = (await succeeds(machine.sh(script))).split('\n');
    const { network } = profileOf(machine);
    const nfs = /port=(\d+)/.exec(machine.argumentsOf('mount_nfs')[1])[1];
    expect(network[0]).toBe(outbound('allow', '*'));
    expect(network.slice(1).sort()).toEqual([outbound('deny', port), outbound('deny', nfs)].sort());
    expect(proxy).toMatch(/^http:\/\/127.0.0.1:\d+$/);
  });

  test('if the host’s servers can’t be listed, only Sluice’s ports are open', async (context) => {
    const machine = mac(context);
    const { stderr } = await machine.sh('sluice run -- true', { NETSTAT_IS_SILENT: '1' });
    expect(stderr).toContain("did not list the host's servers");
    expect(profileOf(machine).network).toEqual(Array(2).fill(expect.stringMatching(/^\(allow .*:\d+"/)));
  });

  test('git’s ssh and Java are led to the proxy and the private home', async (context) => {
    const { sh } = mac(context);
    // ssh refuses a user who is not in /etc/passwd.
    const INNER = `echo "$HOME $JAVA_TOOL_OPTIONS"; eval "unshare -r $GIT_SSH_COMMAND -F none -G host" > $TMPDIR/ssh
      tunnel() { $(sed -n "s/^proxycommand //; T; s/%h %p/127.0.0.1 $1/p" $TMPDIR/ssh); }
      printf 'GET / HTTP/1.0\\r\\n\\r\\n' | tunnel $0 | tail -n 1; echo; tunnel 1 2>&1 < /dev/null; grep userknown $TMPDIR/ssh`;
    const script = `${SERVER}; sluice run --allow-host 127.0.0.1:$port -- sh -c "$INNER" $port`;
    expect(await succeeds(sh(script, { INNER }))).toMatch(
      /^(\S+) -Duser.home=\1 .*-Dhttps.proxyPort=\d+ .*\nserved\n.*Refused port 1 .*userknownhostsfile \1\/.ssh\/known_hosts\n$/s,
    );
  });

  test('a channel reads the system and its workspace alone, with no network or inherited variables', async (context) => {
    const machine = mac(context, { data: 'in\n' });
    const script = `SECRET=1 sluice run --input data --output out -- sh -c 'echo $WORKSPACE_ROOT $SECRET' /workspace/input
      cat out/made`;
    const copies = 'nfs-cat "$EXPORT/input/data$QUERY" > /tmp/made; nfs-cp /tmp/made "$EXPORT/output/made$QUERY"';
    const { stdout, stderr } = await machine.sh(script, { WHILE_MOUNTING: copies });
    const directory = machine.argumentsOf('mount_nfs')[3];
    expect(stdout, stderr).toBe(`${directory}\nin\n`);
    expect(stderr).toContain('not at /workspace but at $WORKSPACE_ROOT');
    const { access, network } = profileOf(machine);
    const paths = [directory, '/usr/lib/dyld', `${PROJECT}/data`, HOME, '/opt/homebrew/var/postgres'];
    expect([paths.map(access), network]).toEqual([['rw', 'r-', '--', '--', '--'], []]);
  });

  test('with --allow-host, only Sluice’s ports and the named one are open', async (context) => {
    const machine = mac(context);
    const script = `${SERVER}; echo $port
      sluice run --allow-host 127.0.0.1:$port -- sh -c "echo \\$http_proxy; curl -s http://127.0.0.1:$port; echo
        curl -s -o /dev/null -w '%{http_code}' http://localhost:1 --noproxy ''"`;
    const [port, proxy, ...replies] = (await succeeds(machine.sh(script))).split('\n');
    expect(replies).toEqual(['served', '403']);
    const broker = expect.stringMatching(/^\(allow .*:\d+"/);
    expect(profileOf(machine).network).toEqual([
      outbound('allow', new URL(proxy).port),
      broker,
      outbound('allow', port),
    ]);
  });

  test('statuses, timeouts and signals are as on Linux, and nothing outlives the run', async (context) => {
    const { sh } = mac(context);
    const gone = (file) => waitUntil(`! ps -o state= -p $(cat ${file}) | grep -qv Z`);
    const script = `run() { sluice run --no-default-allows --session w "$@" || echo $?; }
      run -- no-such-command; run --timeout 100ms -- sleep 60; SANDBOX_FAILS=refused run --reset -- echo ran
      run --reset -- sh -c 'sleep 60 & echo $! > /tmp/left'; ${gone('/tmp/left')}
      for signal in TERM KILL; do
        sluice run --no-default-allows --session w -- sh -c "trap 'exit 7' TERM; sleep 60 & echo \\$! > /tmp/$signal; wait" &
        ${waitUntil('[ -s /tmp/$signal ]')}; kill -$signal $!; wait $! || echo $?; ${gone('/tmp/$signal')}
      done`;
    expect(await succeeds(sh(script))).toBe('127\n124\n125\n7\n137\n');
  });

  test('on a terminal the command stays in the foreground, and Ctrl-C reaches it and not the server', async (context) => {
    const { sh, recorded } = mac(context);
    const job = `trap 'echo caught; exit 5' INT; read -r line; echo read $line; sleep 60 & touch /tmp/ready; wait`;
    const script = `{ echo typed; ${waitUntil('[ -e /tmp/ready ]')}; printf '\\003'; } |
      SHELL=/bin/sh script -qec 'exec sluice run -- sh -c "$INNER"' /dev/null || echo status $?`;
    expect(await succeeds(sh(script, { INNER: job }))).toMatch(/read typed\r\n.*caught\r\n.*status 5\n$/s);
    expect([recorded('table'), recorded('touched')]).toEqual(['', '']);
  });

  test('a second run joins the first one’s mount', async (context) => {
    const { sh, recorded } = mac(context);
    const script = `sluice run --session w -- sh -c 'pwd; cd ${PROJECT}; sluice run --no-default-allows --session w pwd'`;
    const [first, second] = (await succeeds(sh(script))).split('\n');
    expect([second, recorded('urls').split('\n').length]).toEqual([first, 2]);
  });

  test.for(['--mode direct', '--memory 1GiB', '--cpus 1', '--pids 9'])('%s is refused', async (flag, context) => {
    const { sh, recorded } = mac(context);
    expect(await fails(sh(`sluice run ${flag} -- true`), 125)).toContain(flag.split(' ')[0]);
    expect(recorded('mount_nfs') + recorded('sandbox-exec') + recorded('touched')).toBe('');
  });

  test('doctor judges a path by the system of macOS', async (context) => {
    const { stdout } = await mac(context).sh('sluice doctor /Library/Developer /opt/other');
    expect(stdout).toMatch(/Developer.*it is part of the system.*other.*it is not part of the system/s);
  });

  test('doctor tries the profile', async (context) => {
    const { sh } = mac(context);
    expect(await succeeds(sh('sluice doctor'))).toMatch(/^ok +NFS.*\nok +Seatbelt/);
    const { status, stdout } = await sh('sluice doctor', { SANDBOX_FAILS: 'sandbox_apply: not permitted' });
    expect([status, stdout]).toEqual([1, expect.stringContaining('Seatbelt: sandbox_apply: not permitted')]);
  });
});
