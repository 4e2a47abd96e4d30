// Linux's own NFS client, in a guest that boots once.
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { mountCommand, startGuest } from '../../scripts/linux-guest.js';
import { freePort } from '../../scripts/minio.js';
import { serveNfs } from '../../src/mount/nfs/serve.js';
import { mountCommand as backendMount, unmountCommand } from '../../src/platform/nfs-client.js';
import { LocalWorkspace } from '../../src/workspace/local.js';
import { loggedEvents, serveInProcess } from '../support/nfs-server.js';
import { makeProject, type Project } from '../support/sluice.js';
import { temporaryDirectory } from '../support/temporary.js';

const MIB = 2 ** 20;
const LARGE = createHash('shake128', { outputLength: 9 * MIB })
  .update('large')
  .digest();
const EVERY_OP = ['read', 'write', 'create', 'delete', 'list'];
const RULES = [
  { prefix: '/workspace', ops: EVERY_OP },
  { prefix: '/workspace/docs', ops: ['read', 'list'] },
  { glob: '**/.env', ops: [] },
];
const GIT = 'git -c user.name=Test -c user.email=test@example.com -c maintenance.auto=false';
const digest = (kind, bytes) => createHash(kind).update(bytes).digest('hex');

const cleanUps = [];
let project: Project;
let server: Awaited<ReturnType<typeof serveInProcess>>;
let guest: Awaited<ReturnType<typeof startGuest>>;

beforeAll(async () => {
  const port = await freePort();
  guest = await startGuest(port, { reconnects: true });
  const files = {
    'repo/a.txt': 'one\n',
    'docs/guide.md': 'guide\n',
    '.env': 'SECRET=1\n',
    'deep/er/kept.txt': 'kept\n',
  };
  project = makeProject({ ...files, 'large.bin': LARGE }, (cleanUp) => cleanUps.push(cleanUp));
  await project.sh('cd repo; git init -q --template=; git add .; git commit -qm first');
  const policy = join(project.root, 'policy.json');
  writeFileSync(policy, JSON.stringify({ rules: RULES, quotas: [{ prefix: '/workspace/small', bytes: '1MiB' }] }));
  await project.sluice(['init', 'w', '--base', '.', '--policy', policy]);
  server = await serveInProcess(project, 'w', port);
  await guest.run(mountCommand(port, '/mnt'));
});

afterAll(async () => {
  await guest?.stop();
  for (const cleanUp of cleanUps) await cleanUp();
});

const stored = async (path) => (await project.sluice(['fs', 'w', 'cat', path])).stdoutBytes;

test('git commits, packs and finds nothing wrong, and the project stays as it was', async () => {
  const printed = await guest.run(`cd /mnt/repo; git config --global safe.directory '*'
    echo two >> a.txt; mkdir sub; echo new > sub/b.txt; ln -s a.txt link
    git add .; ${GIT} commit -qm second; git pack-refs --all
    git fsck --strict; git status --short; git log --format=%s; git show HEAD:a.txt`);
  expect(printed).toBe('second\nfirst\none\ntwo');
  expect(project.read('repo/a.txt')).toBe('one\n');
  expect((await project.sluice(['diff', 'w'])).stdout).toContain('A f /repo/sub/b.txt');
});

test('a user who is not root writes a file that it created read-only, and is kept out of the files of others', async () => {
  const printed = await guest.run(`mkdir -p /etc; echo 'u:x:1000:1000::/tmp:/bin/sh' > /etc/passwd
    cd /mnt; mkdir -m 1777 shared; echo private > shared/theirs; chmod 600 shared/theirs
    su u -c 'cd /mnt/shared; umask 222; echo object > mine; cat mine; stat -c "%a %u" mine
      cat theirs || echo unread; rm -f theirs || echo kept' 2> /dev/null`);
  expect(printed).toBe('object\n444 1000\nunread\nkept');
});

test('a large file keeps its hash both ways, and its write is logged', async () => {
  const printed = await guest.run('cd /mnt; cp large.bin copy.bin; md5sum < large.bin');
  expect(printed).toBe(`${digest('md5', LARGE)}  -`);
  expect(digest('sha256', await stored('/copy.bin'))).toBe(digest('sha256', LARGE));
  // The client writes back when it likes, so there may be earlier events.
  const writes = () => loggedEvents(project, 'w', '--path', '/copy.bin', '--op', 'write');
  await expect.poll(async () => (await writes()).at(-1)?.size, { timeout: 30_000 }).toBe(LARGE.length);
});

test('what the rules and quotas refuse fails in the guest, and is logged', async () => {
  const printed = await guest.run(`cd /mnt; ls -a | grep env || true; cat docs/guide.md
    for attempt in 'cat .env' 'echo x > docs/guide.md' 'echo x | dd of=docs/guide.md conv=notrunc,fsync' \\
      'touch docs/new' 'rm -f docs/guide.md' \\
      'mkdir small; dd if=/dev/zero of=small/f bs=1M count=2 conv=fsync'; do
      sh -c "$attempt" 2>&1 | grep -o -m1 'Permission denied\\|quota exceeded'
    done`);
  expect(printed.split('\n')).toEqual(['guide', ...Array(5).fill('Permission denied'), 'quota exceeded']);
  // A change commits the refusals before it.
  expect(await guest.run('cd /mnt; echo x >> docs/guide.md || true; cat docs/guide.md; rm -r small')).toBe('guide');
  const refused = (await loggedEvents(project, 'w')).filter(({ outcome }) => outcome !== 'ok');
  expect(refused.map(({ op, path }) => `${op} ${path}`)).toEqual(
    expect.arrayContaining(['lookup /.env', 'create /docs/new', 'delete /docs/guide.md', 'write /small/f']),
  );
  expect(refused.filter(({ op, path }) => `${op} ${path}` === 'open /docs/guide.md').length).toBeGreaterThanOrEqual(3);
});

test('a long listing has every name once, even while its entries are removed', async () => {
  for (let i = 0; i < 250; i++) project.write(`many/${String(i).padStart(200, '0')}`, '');
  const printed = await guest.run(`cd /mnt; ls many | sort -u | wc -l; rm -r many; ls | grep -c many || true`);
  expect(printed).toBe('250\n0');
});

test('open files and acknowledged changes outlive a server that is killed', async () => {
  await guest.run(`cd /mnt; mkfifo /tmp/go /tmp/ready
    ( exec 3< deep/er/kept.txt 4> draft; echo before >&4; mv draft final; mkdir made
      echo > /tmp/ready; read _ < /tmp/go
      cat <&3; echo after >&4; exec 4>&-; echo > /tmp/ready ) > /tmp/out 2>&1 &
    read _ < /tmp/ready`);
  await server.stop('SIGKILL');
  await server.start();
  const printed = await guest.run(`echo > /tmp/go; read _ < /tmp/ready; cat /tmp/out
    echo 3 > /proc/sys/vm/drop_caches; cd /mnt; ls -d made; cat final; cd repo; git fsck --strict`);
  expect(printed).toBe('kept\nmade\nbefore\nafter');
  expect(String(await stored('/final'))).toBe('before\nafter\n');
});

// The very options of `--backend nfs`; only the server's address differs. It comes last, since it takes over the port.
test('Linux mounts a private export, needs no second MNT, and unmounts with or without the server', async () => {
  const { port } = server;
  await guest.run('umount /mnt');
  await server.stop();
  const local = await LocalWorkspace.open({ path: join(temporaryDirectory(), 'w.db') });
  let isOpen = true;
  const own = await serveNfs(local, { port, exportPath: '/sluice-1', isMountable: () => isOpen });
  onTestFinished(() => own.close().finally(() => local.close()));
  const mount = backendMount(port, '/sluice-1', '/mnt').join(' ').replaceAll('127.0.0.1', '10.0.2.100');
  const listed = "grep ' /mnt ' /proc/mounts || echo unmounted";

  expect(await guest.run(`${mount}; ${listed}`)).toMatch(
    /^10\.0\.2\.100:\/sluice-1 \/mnt nfs rw,nosuid,nodev,.*acregmax=1,.*soft,.*local_lock=all/,
  );
  isOpen = false;
  const work = 'git init -q --template= /mnt/repo; echo text > /mnt/repo/a; git -C /mnt/repo add a';
  const ended = await guest.run(`${work}; ${unmountCommand('/mnt').join(' ')}; ${listed}; ${mount} 2>&1 || true`);
  expect(ended).toMatch(/^unmounted\n.*Permission denied/);

  isOpen = true;
  expect(await guest.run(`${mount}; git -C /mnt/repo cat-file -p :a`)).toBe('text');
  await own.close();
  expect(await guest.run(`${unmountCommand('/mnt', true).join(' ')}; ${listed}`)).toBe('unmounted');
});
