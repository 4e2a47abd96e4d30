// The host and the world outside are two network namespaces of the test's own, with a stand-in at every address.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { condaProgram } from '../../scripts/conda.js';
import { postgresProgram } from '../../scripts/system-packages.js';
import { AS_NOBODY, inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

const WORLD = `
  PATH=$PATH:/usr/sbin:/sbin; export REQUESTS=/tmp/job/requests CURL_CA_BUNDLE=/tmp/cert.pem NODE_EXTRA_CA_CERTS=/tmp/cert.pem
  mount -t tmpfs run /run; ip netns add outside
  outside() { ip netns exec outside "$@"; }
  ip link add near type veth peer name far netns outside
  ip address add 11.0.0.1/24 dev near; ip link set near up; ip link set lo up; ip route add default via 11.0.0.2
  ip link add idle type bridge; ip address add 172.17.0.1/16 dev idle
  for address in 11.0.0.2/24 11.0.0.3 10.9.0.2 169.254.169.254; do outside ip address add $address dev far; done
  outside ip link set far up; outside ip link set lo up
  echo 'nameserver 11.0.0.2' > /tmp/resolv.conf; mount --bind /tmp/resolv.conf /etc/resolv.conf
  names=$(printf 'DNS:%s,' site.test hidden.test api.anthropic.com api.openai.com generativelanguage.googleapis.com)
  openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext "subjectAltName=\${names}IP:11.0.0.2" \\
    -keyout /tmp/key.pem -out /tmp/cert.pem 2> /dev/null
  read -r < <(outside node /tmp/sluice/test/support/outside.js outside)
  read -r < <(node /tmp/sluice/test/support/outside.js host)
  unset SCRIPT
  run() { sluice run --session s "$@"; }`;

async function inWorld(script, { files = {}, env = {} } = {}) {
  const project = makeProject(files);
  // The servers end with the PID namespace.
  const flags = '--mount --net --pid --fork --kill-child --mount-proc';
  const { stdout, stderr } = await inNamespaces(project, flags, `${WORLD}\n${script}`, env);
  const requests = join(project.root, 'requests');
  const log = (await project.sluice(['log', 's', '--json', '--op', 'connect'])).stdout.match(/.+/g) ?? [];
  return {
    project,
    stdout,
    stderr,
    requests: existsSync(requests) ? readFileSync(requests, 'utf8').match(/.+/g) : [],
    connections: log.map((line) => JSON.parse(line)).map(({ host, port, outcome }) => `${host}:${port} ${outcome}`),
  };
}

/** Prints who answered each URL, through the proxy and then around it. */
const TRY = `for url in "$@"; do for way in '' '*'; do curl -fs -m 10 --noproxy "$way" $url || echo closed; done; done | xargs`;
const files = { 'try.sh': TRY };
const twice = (items) => items.flatMap((item) => [item, item]);

describe('the default network', { timeout: 90_000 }, () => {
  const OPEN = ['http://site.test', 'https://site.test', 'http://11.0.0.3:8080', 'http://10.9.0.2'];
  const CLOSED = ['http://11.0.0.1:8080', 'http://172.17.0.1', 'http://169.254.169.254', 'http://inward.test'];
  const JOB = `sh try.sh ${CLOSED.join(' ')}; sluice run --session s -- sh try.sh ${[...OPEN, ...CLOSED].join(' ')}`;

  test.each([
    ['root', JOB],
    ['an ordinary user', `${AS_NOBODY.prepare}\n${AS_NOBODY.exec}`],
  ])("of %s reaches outside hosts but not the host's own or link-local addresses, and logs each", async (_, script) => {
    const { stdout, stderr, connections } = await inWorld(script, { files, env: { JOB } });
    const [outside, inside] = [
      twice(['host', 'host', 'outside', 'host']),
      twice([...OPEN.map(() => 'outside'), ...CLOSED.map(() => 'closed')]),
    ];
    expect(stdout, stderr).toBe(`${outside.join(' ')}\n${inside.join(' ')}\n`);
    expect(connections).toEqual(
      twice([
        ...['site.test:80', 'site.test:443', '11.0.0.3:8080', '10.9.0.2:80'].map((host) => `${host} ok`),
        ...['11.0.0.1:8080', '172.17.0.1:80', '169.254.169.254:80', 'inward.test:80'].map((host) => `${host} denied`),
      ]),
    );
  });

  test("reaches the host's loopback by none of its names", async () => {
    const urls = ['localhost', '127.0.0.1', '127.0.0.2', '0.0.0.0', '[::ffff:127.0.0.1]', '2130706433'].map(
      (host) => `http://${host}:8080`,
    );
    const { stdout, stderr, requests } = await inWorld(`run -- sh try.sh ${urls.join(' ')}`, { files });
    expect([stdout, requests], stderr).toEqual([`${twice(urls.map(() => 'closed')).join(' ')}\n`, []]);
  });

  test("carries git over SSH, Java and Node's fetch, which know of no proxy", async () => {
    const java = `class Get { public static void main(String[] a) throws Exception {
      new java.net.URL("http://site.test:8080/").openStream().transferTo(System.out); } }`;
    const script = `
      # sshd needs /var/empty, and the checkout may be in /var.
      mkdir /tmp/var; mount --rbind /var /tmp/var; mount -t tmpfs var /var; mkdir /var/empty
      for each in $(ls /tmp/var); do [ $each = empty ] || [ ! -d /tmp/var/$each ] || mount -m --rbind /tmp/var/$each /var/$each; done
      mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519
      printf 'root:x:0:0::/:/bin/sh\\nsshd:x:9:9::/:\\nnobody:x:9:9::/:\\n' > /tmp/passwd; mount --bind /tmp/passwd /etc/passwd
      outside ${condaProgram('sshd')} -f /dev/null -h ~/.ssh/id_ed25519 -p 2222 -o StrictModes=no -o AuthorizedKeysFile=$HOME/.ssh/id_ed25519.pub
      echo "[site.test]:2222 $(cat ~/.ssh/id_ed25519.pub)" > ~/.ssh/known_hosts
      git init -q /tmp/remote; git -C /tmp/remote commit -q --allow-empty -m 'over ssh'
      run --read ~/.ssh/id_ed25519 -- sh -ec 'git clone -q ssh://site.test:2222/tmp/remote copy; git -C copy log --format=%s
        java Get.java; node -e "fetch(\\"https://site.test\\").then((answer) => answer.text()).then(console.log)
          dns.resolveTxt(\\"site.test\\", (_, text) => console.error(text))"'`;
    const { stdout, stderr, connections } = await inWorld(script, { files: { 'Get.java': java } });
    expect(stdout, stderr).toBe('over ssh\noutside\noutside\n\n');
    expect(stderr).toContain("[ [ 'text' ] ]");
    expect(connections).toEqual(['site.test:2222 ok', 'site.test:8080 ok', 'site.test:443 ok']);
  });

  test('lets a command reach its own server by every name for it', async () => {
    const job = `read -r < <(python3 -um http.server 8000 2> /dev/null); python3 -c 'import socket as s; s.socket().bind((s.gethostname(), 0))'
      for host in localhost 0.0.0.0 $(hostname) 127.0.0.2; do curl -fs http://$host:8000/page; done`;
    const script =
      'echo "11.0.0.1 $(hostname)" > /tmp/hosts; mount --bind /tmp/hosts /etc/hosts; run -- bash -e job.sh';
    const { stdout, stderr } = await inWorld(script, { files: { 'job.sh': job, page: 'own\n' } });
    expect(stdout, stderr).toBe('own\n'.repeat(4));
  });

  test('names UDP as the cause when a command that sent some fails', async () => {
    const { stderr } = await inWorld(`run -- bash -c 'echo > /dev/udp/11.0.0.2/123; false' || true`);
    expect(stderr).toMatch(/sent UDP.*--net host/);
  });

  test('lets two runs serve the same port, and shows each where it is published', async () => {
    const serve = `require('http').createServer((_, answer) => answer.end(process.argv[2] + '\\n'))
      .listen(3000, process.argv[3], () => console.log('ready'))`;
    const script = `
      read -r < <(sluice run --publish 3000 -- node serve.js first 0.0.0.0)
      read -r < <(sluice run --publish 3001:3000 --net none -- node serve.js second ::1)
      curl -s localhost:3000 localhost:3001; curl -s 11.0.0.1:3000 || echo closed
      sluice run --publish 3000 -- echo ran || echo $?`;
    const { stdout, stderr } = await inWorld(script, { files: { 'serve.js': serve } });
    expect(stdout, stderr).toBe('first\nsecond\nclosed\n125\n');
    expect(stderr).toContain('Port 3000 of the host is in use');
  });
});

describe('--allow-host', { timeout: 90_000 }, () => {
  test('alone shuts out all other hosts, whose names are not even looked up, and is remembered', async () => {
    const script = `run --allow-host site.test:80 -- true
      run -- sh try.sh http://site.test http://site.test:8080 http://other.test http://leak.test http://10.9.0.2`;
    const { stdout, stderr, requests } = await inWorld(script, { files });
    expect(stdout, stderr).toBe(`outside outside${' closed'.repeat(8)}\n`);
    expect(requests).toEqual(twice(['outside site.test/']));
  });

  test("with --net proxy opens the host's addresses that it names, beside outside hosts and the command's own servers", async () => {
    const hosts = ['localhost:8080', '11.0.0.1:8080', '169.254.169.254'];
    const own = `node -e 'http.createServer((_, answer) => answer.end("own\\n")).listen(3000, () => console.log())'`;
    const urls = [...hosts, 'site.test', 'localhost:3000', 'localhost:80', '11.0.0.1:80'].map(
      (host) => `http://${host}`,
    );
    const script = `run --net proxy --allow-host ${hosts.join(' --allow-host ')} -- bash job.sh`;
    const { stdout, stderr } = await inWorld(script, {
      files: { ...files, 'job.sh': `read -r < <(${own}); sh try.sh ${urls.join(' ')}` },
    });
    expect(stdout, stderr).toBe(
      `${twice(['host', 'host', 'outside', 'outside', 'own', 'closed', 'closed']).join(' ')}\n`,
    );
  });

  test("lets psql reach the host's database, with its port or without", async () => {
    const script = `
      as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups env -C /tmp "$@" > /dev/null; }
      as_nobody ${postgresProgram('initdb')} --no-sync -A trust -U test /tmp/database
      as_nobody ${postgresProgram('pg_ctl')} -D /tmp/database -o '-k /tmp' -l /tmp/database/log start
      ask() { sluice run "$@" -- psql -h localhost -U test postgres -Atc 'select 42' || echo closed; }
      ask; ask --allow-host localhost:5432; ask --allow-host localhost`;
    const { stdout, stderr } = await inWorld(script);
    expect(stdout, stderr).toBe('closed\n42\n42\n');
  });
});

describe("the person's own proxy", { timeout: 90_000 }, () => {
  test('carries all but what NO_PROXY names, with a password that stays outside', async () => {
    const script = `export http_proxy=http://me:secret@11.0.0.2:3128 https_proxy=me:secret@11.0.0.2:3128 NO_PROXY=.site.test,site.test,10.0.0.0/8
      run -- sh -c 'sh try.sh https://hidden.test http://site.test http://10.9.0.2 http://169.254.169.254; curl -s hidden.test; env | grep -c secret'`;
    const { stdout, stderr, requests } = await inWorld(`${script} || true`, { files });
    expect(stdout, stderr).toBe(`${twice(['outside', 'outside', 'outside', 'closed']).join(' ')}\nproxied\n0\n`);
    const password = `Basic ${btoa('me:secret')}`;
    expect(requests.filter((line) => line.startsWith('proxy'))).toEqual([
      ...twice([`proxy hidden.test:443 ${password}`]),
      `proxy http://hidden.test/ ${password}`,
    ]);
  });

  test('may speak SOCKS', async () => {
    const { stdout, stderr, requests } = await inWorld(
      'ALL_PROXY=socks5h://11.0.0.2 run -- sh try.sh https://hidden.test',
      { files },
    );
    expect(stdout, stderr).toBe('outside outside\n');
    expect(requests.filter((line) => line.startsWith('socks'))).toEqual(twice(['socks hidden.test']));
  });
});

describe("a model's key", { timeout: 90_000 }, () => {
  const env = { ANTHROPIC_API_KEY: 'real-anthropic', OPENAI_API_KEY: 'real-openai', GEMINI_API_KEY: 'real-google' };

  test('is added on the way to its provider, and to no one else', async () => {
    const job = `
      curl -s -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/messages
      curl -s -H "Authorization: Bearer $OPENAI_API_KEY" $OPENAI_BASE_URL/responses
      curl -s "$GOOGLE_GEMINI_BASE_URL/v1beta/models?key=$GEMINI_API_KEY"
      curl -s -H "x-api-key: $ANTHROPIC_API_KEY" $OPENAI_BASE_URL/crossed
      curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -H 'Host: site.test' --path-as-is $ANTHROPIC_BASE_URL//site.test/
      curl -s -H "x-api-key: $ANTHROPIC_API_KEY" https://site.test/direct
      curl -s --path-as-is $OPENAI_BASE_URL/../above
      cat /proc/*/environ 2> /dev/null | grep -ac real-`;
    const { stdout, stderr, requests, connections } = await inWorld('run -- sh job.sh || true', {
      files: { 'job.sh': job },
      env,
    });
    expect(stdout, stderr).toBe(`${'outside\n'.repeat(6)}sluice: This is not under a model's base URL.\n0\n`);
    expect(requests.map((line) => line.replace(/sk-ant-sluice-\w+/, 'STAND-IN'))).toEqual([
      'outside api.anthropic.com/v1/messages real-anthropic',
      'outside api.openai.com/v1/responses Bearer real-openai',
      'outside generativelanguage.googleapis.com/v1beta/models real-google',
      'outside api.openai.com/v1/crossed STAND-IN',
      'outside api.anthropic.com//site.test/ real-anthropic',
      'outside site.test/direct STAND-IN',
    ]);
    expect(connections).toContain('api.anthropic.com:443 ok');
  });

  test.each([[''], ['--net host']])('goes to a local base URL, whose answer streams (%s)', async (flags) => {
    const job = `ask() { curl -sN -m 10 -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/$1; }
      ask stream | { read -r first; echo $first; ask go-on > /dev/null; cat; }; env | grep -c real-`;
    const script = `ANTHROPIC_BASE_URL=http://localhost:8080/local run ${flags} -- sh job.sh || true`;
    const { stdout, stderr, requests } = await inWorld(script, { files: { 'job.sh': job }, env });
    expect(stdout, stderr).toBe('first\nsecond\n0\n');
    expect(requests[0]).toBe('host localhost:8080/local/stream real-anthropic');
  });

  test('goes where --env or an older variable says', async () => {
    const job =
      'for url in $OPENAI_BASE_URL $ANTHROPIC_BASE_URL; do curl -s -H "x-api-key: $OPENAI_API_KEY $ANTHROPIC_API_KEY" $url/a; done';
    const script =
      'OPENAI_API_BASE=http://site.test/v1 run --env ANTHROPIC_BASE_URL=http://localhost:8080 -- sh job.sh';
    const { requests } = await inWorld(script, { files: { 'job.sh': job }, env });
    expect(requests).toEqual([
      expect.stringMatching(/^outside site.test\/v1\/a real-openai sk-ant-sluice/),
      expect.stringMatching(/^host localhost:8080\/a sk-sluice-\w+ real-anthropic/),
    ]);
  });

  test("is taken out of an agent's settings, whose base URL is honoured", async () => {
    const script = `mkdir ~/.claude ~/.codex
      echo '{"env": {"ANTHROPIC_BASE_URL": "http://localhost:8080", "ANTHROPIC_AUTH_TOKEN": "real-settings"}}' > ~/.claude/settings.json
      printf '[model_providers.mine]\\nbase_url = "https://site.test/v1"\\nenv_key = "MINE"\\n' > ~/.codex/config.toml
      run --agent claude -- sh -ec 'set -- $(jq -r ".env[]" ~/.claude/settings.json); curl -s -H "x-api-key: $2" $1/a; ! grep -r real- ~'
      MINE=real-mine run --agent codex -- sh -ec 'curl -s -H "x-api-key: $MINE" $(grep -o "http[^\\"]*" ~/.codex/config.toml)/b; ! env | grep real-'`;
    const { stdout, stderr, requests } = await inWorld(script);
    expect(stdout, stderr).toBe('host\noutside\n');
    expect(requests).toEqual(['host localhost:8080/a real-settings', 'outside site.test/v1/b real-mine']);
  });
});
