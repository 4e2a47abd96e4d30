import { promises as files, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { RunLease } from '../../src/client/run-lease.js';
import { mountVolume } from '../../src/mount/fuse/mount.js';
import { remoteVolume } from '../../src/mount/remote/volume.js';
import { testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;

/** Two mounts of one workspace, `a` and `b`, as on two machines. */
async function setUp({ accessConfig, ...client } = {}) {
  const made = await (await testGateway({ settings: { largeFileBytes: MIB } })).workspace('task', accessConfig);
  const project = makeProject();
  const losses = [];
  for (const name of ['a', 'b']) {
    const { routes } = connect(made.url, { token: (await made.agent(name)).token, ...client });
    const lease = await RunLease.take(routes);
    const volume = remoteVolume(lease, { uid: process.getuid(), gid: process.getgid() }, ({ message }) =>
      losses.push(message),
    );
    mkdirSync(join(project.dir, name));
    const mount = await mountVolume(volume, join(project.dir, name), { agent: name });
    onTestFinished(() => mount.unmount().finally(() => lease.end(0)));
  }
  const sh = async (script) => {
    const { status, stdout, stderr } = await project.sh(script, { timeout: 40_000 });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    return stdout;
  };
  return { owner: connect(made.url, made), sh, losses, at: (path) => join(project.dir, path) };
}

test('a file that is closed on one mount is whole when next opened on another', async () => {
  const { sh, at, owner } = await setUp();
  await sh(`for size in 0 130000 7 5000000 3; do
    test ! -e b/scratch/new$size
    head -c $size /dev/urandom > expected
    cp expected a/scratch/f; cmp expected b/scratch/f
    cp expected a/scratch/new$size; cmp expected b/scratch/new$size
  done
  rm a/scratch/f; echo again > b/scratch/f; test "$(cat a/scratch/f)" = again`);
  const file = await files.open(at('a/scratch/draft'), 'w');
  await file.write('half');
  expect(await files.readdir(at('a/scratch'))).toContain('draft');
  expect(await owner.fs.exists('/scratch/draft')).toBe(false);
  await file.sync();
  expect(await owner.fs.readFile('/scratch/draft', 'utf8')).toBe('half');
  await file.close();
});

test('an open file never mixes two versions', async () => {
  const { at, owner } = await setUp();
  await owner.fs.writeFile('/scratch/f', Buffer.alloc(5 * MIB, 'a'));
  const old = await files.open(at('a/scratch/f'));
  const byteAt = async (offset) => (await old.read(Buffer.alloc(1), 0, 1, offset)).buffer.toString();
  await owner.fs.writeFile('/scratch/f', Buffer.alloc(5 * MIB, 'b'));
  expect((await files.readFile(at('a/scratch/f'))).equals(Buffer.alloc(5 * MIB, 'b'))).toBe(true);
  expect(await byteAt(0)).toBe('a');
  await expect(byteAt(4 * MIB)).rejects.toMatchObject({ errno: -116 });
  await old.close();
});

test('a rule refuses at open, and a quota at the write', async () => {
  const { at, owner, losses, sh } = await setUp({
    accessConfig: { policy: { quotas: [{ prefix: '/workspace/scratch', bytes: 1000 }] } },
  });
  await owner.fs.writeFile('/input/given', 'given');
  await sh('echo one > a/output/log; echo two >> a/output/log; echo three >> b/output/log; echo old > a/scratch/f');
  expect(await owner.fs.readFile('/output/log', 'utf8')).toBe('one\ntwo\nthree\n');
  for (const [path, flags] of [
    ['input/new', 'w'],
    ['input/given', 'w'],
    ['input/given', 'r+'],
    ['output/log', 'r'],
  ])
    await expect(files.open(at(`a/${path}`), flags), path).rejects.toMatchObject({ code: 'EACCES' });
  const [first, second] = [await files.open(at('a/scratch/f'), 'a'), await files.open(at('a/scratch/g'), 'w')];
  await expect(first.write(Buffer.alloc(2000))).rejects.toMatchObject({ errno: -122 });
  await second.write(Buffer.alloc(990));
  await expect(first.write(Buffer.alloc(7))).rejects.toMatchObject({ errno: -122 });
  await expect(files.writeFile(at('b/scratch/h'), 'seven b')).rejects.toMatchObject({ errno: -122 });
  await first.write('fits!\n');
  await Promise.all([first.close(), second.close()]);
  expect(losses).toEqual([]);
  expect(await sh('cat b/scratch/f; wc -c < b/scratch/g')).toBe('old\nfits!\n990\n');
});

test('the limit on open files counts those of every mount', async () => {
  const { at, owner, sh } = await setUp({ accessConfig: { policy: { openFiles: 2 } } });
  await owner.fs.writeFile('/input/f', 'f');
  await sh('for i in $(seq 10); do cat a/input/f; done');
  const open = [await files.open(at('a/input/f')), await files.open(at('a/scratch/g'), 'w')];
  await expect(files.open(at('b/input/f'))).rejects.toMatchObject({ errno: -122 });
  await Promise.all(open.map((file) => file.close()));
});

test('one open is one event, however large the file and however often it is stored', async () => {
  const { owner, sh } = await setUp();
  await owner.fs.writeFile('/input/large', Buffer.alloc(7 * MIB));
  await owner.fs.writeFile('/scratch/log', '');
  await sh('cat a/input/large > /dev/null; exec 3>> a/scratch/log; /bin/echo 1 >&3; /bin/echo 2 >&3');
  const opens = [];
  for await (const { path, mode } of owner.events({ op: 'open', agent: 'a' })) opens.push(`${path} ${mode}`);
  expect(opens).toEqual(['/input/large read', '/scratch/log write']);
});

test('of two mounts that make one file exclusively, the second to close is refused', async () => {
  const { at } = await setUp();
  const [first, second] = [await files.open(at('a/scratch/lock'), 'wx'), await files.open(at('b/scratch/lock'), 'wx')];
  await first.close();
  await expect(second.close()).rejects.toMatchObject({ code: 'EEXIST' });
});

test('files can be renamed, removed and changed in place while they are open', async () => {
  const { sh } = await setUp();
  const shown = await sh(`cd a/scratch; mkdir d
    exec 3> d/f; echo one >&3; mv d e; echo two >&3; exec 3>&-
    printf X | dd of=e/f bs=1 seek=1 conv=notrunc status=none
    echo kept > gone; exec 4< gone; rm gone; cat <&4
    exec 5< e/f; chmod 700 e/f; ln -s e/f link; head -c 1 <&5; echo
    touch -d @1000 old; cp -p old older; truncate -s 2 older; cp -p old oldest
    cd ../../b/scratch; cat link; ls; stat -c '%a %s' e/f older; stat -c %Y oldest`);
  expect(shown).toBe('kept\no\noXe\ntwo\ne\nlink\nold\nolder\noldest\n700 8\n644 2\n1000\n');
});

test('git commits on one mount, and the other finds the repository sound', async () => {
  const { sh } = await setUp();
  const log = await sh(`cd a/artifacts; git init -q --template= .; echo hi > f; git add f; git commit -qm First
    cd ../../b/artifacts; git fsck --strict; git status --short; git log --format=%s`);
  expect(log).toBe('First\n');
});

test('an append whose answer is lost fails with EIO, and is not added again at the next close', async () => {
  let losesAnswers = true;
  const lossy = async (url, init) => {
    const response = await fetch(url, init);
    if (init.method === 'PUT' && losesAnswers) throw new TypeError('fetch failed');
    return response;
  };
  const { at, owner } = await setUp({ fetch: lossy, retries: 1 });
  await owner.fs.writeFile('/scratch/log', 'one ');
  const file = await files.open(at('a/scratch/log'), 'a');
  await file.write('two');
  await expect(file.sync()).rejects.toMatchObject({ code: 'EIO' });
  losesAnswers = false;
  await expect(file.close()).rejects.toMatchObject({ errno: -116 });
  expect(await files.readFile(at('a/scratch/log'), 'utf8')).toBe('one two');
});

test('a close that waits for the gateway holds up no other file', async () => {
  let arrive = () => {};
  let letGo = () => {};
  const [arrived, held] = [new Promise((resolve) => (arrive = resolve)), new Promise((resolve) => (letGo = resolve))];
  const slowly = async (url, init) => {
    if (init.method === 'PUT' && url.includes('/slow')) await Promise.all([arrive(), held]);
    return fetch(url, init);
  };
  const { at, sh } = await setUp({ fetch: slowly });
  const writing = files.writeFile(at('a/scratch/slow'), 'late');
  await arrived;
  expect(await sh('echo quick > a/scratch/other; cat a/scratch/other; ls a/scratch').finally(letGo)).toBe(
    'quick\nother\nslow\n',
  );
  await writing;
});

test('a mount whose lease has lapsed takes another, and stores the file that it had open', async () => {
  const { at, owner } = await setUp();
  const file = await files.open(at('a/scratch/f'), 'w');
  await file.write('before ');
  const { transport } = owner.routes;
  for (const { id } of (await transport.json('GET', '/runs')).runs) await transport.json('POST', `/runs/${id}/end`);
  await file.write('after');
  await file.close();
  expect(await files.readFile(at('b/scratch/f'), 'utf8')).toBe('before after');
});

test.each(['r', 'r+'])(
  "a handle (%s) from a lapsed lease doesn't read what another process adds to output/",
  async (flags) => {
    const { at, owner, sh } = await setUp();
    await files.writeFile(at('a/output/f'), 'mine\n');
    // Started first: this process serves the mount, so it can't answer the flush that a spawn would wait for.
    const appended = sh('until test -e go; do sleep 0.05; done; echo secret >> a/output/f');
    const file = await files.open(at('a/output/f'), flags);
    const { transport } = owner.routes;
    const { id } = (await transport.json('GET', '/runs')).runs.find(({ agent }) => agent === 'a');
    await transport.json('POST', `/runs/${id}/end`);
    await files.writeFile(at('go'), '');
    await appended;
    const read = await file.readFile('utf8').finally(() => file.close());
    expect(read).toBe('mine\n');
    expect(await owner.fs.readFile('/output/f', 'utf8')).toBe('mine\nsecret\n');
  },
);
