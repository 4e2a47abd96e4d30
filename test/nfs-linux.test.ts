// Linux's own NFS client, in a guest that boots once.
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { mountCommand, startGuest } from '../scripts/linux-guest.js';
import { freePort } from '../scripts/minio.js';
import { loggedEvents, serveInProcess } from './support/nfs-server.js';
import { makeProject, type Project } from './support/sluice.js';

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
    for attempt in 'cat .env' 'echo x >> docs/guide.md' 'touch docs/new' 'rm -f docs/guide.md' \\
      'mkdir small; dd if=/dev/zero of=small/f bs=1M count=2 conv=fsync'; do
      sh -c "$attempt" 2>&1 | grep -o -m1 'Permission denied\\|quota exceeded'
    done`);
  expect(printed.split('\n')).toEqual(['guide', ...Array(4).fill('Permission denied'), 'quota exceeded']);
  // A change commits the refusals before it.
  await guest.run('rm -r /mnt/small');
  const refused = (await loggedEvents(project, 'w')).filter(({ outcome }) => outcome !== 'ok');
  expect(refused.map(({ op, path }) => `${op} ${path}`)).toEqual(
    expect.arrayContaining(['lookup /.env', 'create /docs/new', 'delete /docs/guide.md', 'write /small/f']),
  );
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
