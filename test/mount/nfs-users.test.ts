// Who gets into a server on loopback. Each test has a network of its own, in which every port is free.
import { expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

/** `mnt.py HOST CLAIMED_UID [SOURCE_PORT]` sends one MNT call and prints how it went. */
const CLIENT = `import socket, struct, sys
host, uid, port = sys.argv[1], int(sys.argv[2]), int((sys.argv[3:] or [0])[0])
client = socket.socket(socket.AF_INET6 if ':' in host else socket.AF_INET)
client.settimeout(20)
client.bind(('', port))
call = struct.pack('>16I', 1, 0, 2, 100005, 3, 1, 1, 20, 0, 0, uid, uid, 0, 0, 0, 1) + b'/\\0\\0\\0'
try:
    client.connect((host, 11111))
    client.sendall(struct.pack('>I', 0x80000000 | len(call)) + call)
    reply = client.recv(999)
except ConnectionResetError:
    reply = b''
print({0: 'in', 13: 'refused'}[struct.unpack('>I', reply[28:32])[0]] if reply else 'closed')`;

/** Serves as user 1001, and resolves to the words that `script` printed and to what the server said. */
async function serving(flags: string, script: string, env = '') {
  const project = makeProject({ 'mnt.py': CLIENT });
  const printed = await succeeds(
    inNamespaces(
      project,
      '--mount --net',
      `ip link set lo up; ip addr add 192.0.2.1/32 dev lo
      chmod 755 /tmp/job; chown -R 1001:1001 . "$HOME" "$SLUICE_HOME"
      as() { setpriv --reuid $1 --regid $1 --clear-groups "\${@:2}"; }
      mnt() { as $1 python3 mnt.py "\${@:2}"; }
      as 1001 sluice init w > /dev/null 2>&1
      setpriv --reuid 1001 --regid 1001 --clear-groups env ${env} timeout 50 sluice serve nfs w ${flags} > said 2>&1 &
      trap "kill $!; wait" EXIT
      until grep -qs 'Mount it' said; do kill -0 $!; sleep .05; done
      ${script}`,
    ),
  );
  return { answers: printed.trim().split('\n'), said: project.read('said') };
}

test.each([
  ['', '127.0.0.1'],
  ['', '::ffff:127.0.0.1'],
  ['--bind ::1', '::1'],
  ['--bind ::ffff:127.0.0.1', '127.0.0.1'],
  ['--bind 127.0.0.2 --allow-client 127.0.0.0/8', '127.0.0.2'],
])(
  'on loopback (%s, reached as %s) only the own user and root get in, whatever a client claims',
  async (flags, host) => {
    const { answers, said } = await serving(
      flags,
      `mnt 1001 ${host} 5; mnt 0 ${host} 5; mnt 1002 ${host} 0; mnt 1002 ${host} 1001`,
    );
    expect(answers).toEqual(['in', 'in', 'closed', 'closed']);
    expect(said.match(/User 1002 was turned away/g)).toHaveLength(1);
  },
);

test("a connection like the kernel's carries only the calls of the own user, root and --uid", async () => {
  const { answers } = await serving(
    '--uid 1003',
    'for uid in 0 1001 1003 1002; do mnt 0 127.0.0.1 $uid $((700 + uid % 10)); done',
  );
  expect(answers).toEqual(['in', 'in', 'in', 'refused']);
});

test('a client that has closed its socket is not taken for root', async () => {
  const { said } = await serving(
    '',
    `server=$(pgrep -P $!); kill -STOP $server
    as 1002 python3 -c "import socket; socket.create_connection(('127.0.0.1', 11111)).close()"
    sleep .2; kill -CONT $server; timeout 10 sh -c 'until grep -q "turned away" said; do sleep .05; done'`,
  );
  expect(said).toContain('has no owner on this machine');
});

test('on another address, every user at an allowed client gets in', async () => {
  const { answers } = await serving('--bind 192.0.2.1 --allow-client 192.0.2.1', 'mnt 1002 192.0.2.1 1002');
  expect(answers).toEqual(['in']);
});

test('on a stand-in for macOS, only the claimed user is checked, and the server says so', async () => {
  const { answers, said } = await serving(
    '',
    `mnt 1002 127.0.0.1 1002; mnt 1002 127.0.0.1 1001
    timeout 10 sh -c 'until grep -q "claim to be" said; do sleep .05; done'`,
    'PLATFORM=darwin STAND_INS=$PWD NODE_OPTIONS=--import=/tmp/sluice/test/support/as-platform.js',
  );
  expect(answers).toEqual(['refused', 'in']);
  expect(said).toContain("another user's program can claim to be you");
});
