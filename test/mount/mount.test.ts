import { execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

async function mounted(files = {}) {
  const home = temporaryDirectory();
  const project = join(home, 'project');
  mkdirSync(project);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);
  const workspace = await Workspace.open({ path: join(home, 'w.db'), base: project });
  onTestFinished(() => workspace.close());
  const mount = await workspace.mount(undefined, { agent: 'tester' });
  const sh = async (script) =>
    (await promisify(execFile)('bash', ['--norc', '-ec', `cd "$0"; ${script}`, mount.directory], { timeout: 60_000 }))
      .stdout;
  return { project, workspace, mount, sh };
}

test('a shared mapping reaches the workspace, and a copied program runs', async () => {
  const { workspace, sh } = await mounted({ data: 'aaaa' });
  await sh(`python3 -c "
import mmap
with open('data', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m: m[1:3] = b'bb'; m.flush()"`);
  expect(await workspace.fs.readFile('/data', 'utf8')).toBe('abba');
  expect(await sh('cp /bin/echo . && ./echo ran')).toBe('ran\n');
});

test('a reader and a mapping follow a new file that is open only for writing', async () => {
  const { sh } = await mounted();
  const output = await sh(`python3 -c "
import mmap, os
writer = os.open('log', os.O_WRONLY | os.O_CREAT)
os.write(writer, b'aaaa')
reader = os.open('log', os.O_RDONLY)
mapped = mmap.mmap(reader, 4, prot=mmap.PROT_READ)
print(os.pread(reader, 9, 0), mapped[:])
os.pwrite(writer, b'bb', 1)
os.write(writer, b'c')
print(mapped[:], os.pread(reader, 9, 0), os.fstat(reader).st_size)"`);
  expect(output).toBe("b'aaaa' b'aaaa'\nb'abba' b'abbac' 5\n");
});

test('direct I/O works, and so do the calls for which the kernel has a fall-back', async () => {
  const { sh } = await mounted();
  const output = await sh(`seq 500000 > plain; dd if=plain of=direct bs=4M oflag=direct status=none
    dd if=direct bs=4M iflag=direct status=none | cmp - plain
    python3 -c "
import os, tempfile
source, copy = os.open('plain', os.O_RDONLY), os.open('copy', os.O_WRONLY | os.O_CREAT)
print(os.copy_file_range(source, copy, 4, 0, 0), os.lseek(copy, 0, os.SEEK_DATA), os.lseek(copy, 0, os.SEEK_HOLE))
tempfile.TemporaryFile(dir='.').write(b'text')"
    stat -c %w copy; ls`);
  expect(output).toBe('4 0 4\n-\ncopy\ndirect\nplain\n');
});

test('a time out of range becomes the nearest that a Date can hold', async () => {
  const { workspace, sh } = await mounted();
  await sh('touch -d @9223372036854775807 late');
  expect(new Date((await workspace.fs.stat('/late')).mtime * 1000).getUTCFullYear()).toBe(275_760);
});

test('a mount whose connection is aborted keeps its writes, and is cleared away', async () => {
  const { workspace, sh } = await mounted();
  const directory = temporaryDirectory();
  const mount = await workspace.mount(directory);
  await sh(`cd ${directory}; echo kept > file
    if [ $UID = 0 ]; then umount -f ${directory} || true; else echo 1 > /sys/fs/fuse/connections/$(stat -c %Ld .)/abort; fi`);
  await mount.closed;
  expect([await sh(`ls ${directory}`), await workspace.fs.readFile('/file', 'utf8')]).toEqual(['', 'kept\n']);
});

test("the program that serves a channel's mount can start a child that writes to a file it opened there", async () => {
  const workspace = await Workspace.open({ path: join(temporaryDirectory(), 'w.db'), channel: true });
  onTestFinished(() => workspace.close());
  const { directory } = await workspace.mount();
  // If the spawn deadlocks, no timer of this process fires and no signal ends it.
  const watchdog = spawn('sh', ['-c', 'timeout 60 cat || umount -f "$0"', directory]);
  const log = await open(join(directory, 'output/log'), 'w');
  await once(spawn('echo', ['started'], { stdio: ['ignore', log.fd, 'ignore'] }), 'exit');
  await log.close();
  watchdog.stdin.end();
  expect(await workspace.fs.readFile('/output/log', 'utf8')).toBe('started\n');
});

test('a lock keeps another process out', async () => {
  const { sh } = await mounted({ lock: '' });
  expect(await sh('flock lock flock -n lock true || echo refused; flock -n lock echo free')).toBe('refused\nfree\n');
});

test('several processes share a SQLite database in WAL mode', async () => {
  const { sh } = await mounted();
  const output = await sh(`sqlite3 d.db 'pragma journal_mode=wal; create table t(n)'
    for n in 1 2 3; do seq 20 | sed 's/.*/insert into t values (&);/' | sqlite3 -cmd '.timeout 30000' d.db & done; wait
    sqlite3 d.db 'select count(*) from t; pragma integrity_check'`);
  expect(output).toBe('wal\n60\nok\n');
});

test('user xattrs work, and a FIFO can be examined after it is unlinked', async () => {
  const { sh } = await mounted({ f: '' });
  expect(await sh('setfattr -n user.k -v v f; getfattr --only-values -n user.k f')).toBe('v');
  expect(await sh('mkfifo p; exec 3<>p; rm p; stat -L -c %h /dev/fd/3')).toBe('0\n');
});

test('the log names the process, and gives the hash of a file however it was written', async () => {
  const { workspace, mount, sh } = await mounted({ old: 'abc' });
  await sh('cat old | tee new; printf X | dd of=old bs=1 seek=1 conv=notrunc status=none; mv new moved; rm moved');
  await mount.unmount();
  const events = await collect(workspace.events());
  const sha256 = (text) => createHash('sha256').update(text).digest('hex');
  const expected = [
    { op: 'open', path: '/old', mode: 'read', process: 'cat', agent: 'tester' },
    { op: 'create', path: '/new', process: 'tee' },
    { op: 'write', path: '/new', process: 'tee', size: 3, sha256: sha256('abc') },
    { op: 'write', path: '/old', process: 'dd', size: 3, sha256: sha256('aXc') },
    { op: 'rename', path: '/new', to: '/moved', process: 'mv' },
    { op: 'delete', path: '/moved', process: 'rm' },
  ];
  expect(events).toEqual(expect.arrayContaining(expected.map((event) => expect.objectContaining(event))));
});

test('the next open sees what the host wrote, in place or by renaming', async () => {
  const { project, sh } = await mounted({ f: 'one' });
  expect(await sh('cat f')).toBe('one');
  writeFileSync(join(project, 'f'), 'two, longer');
  expect(await sh('cat f')).toBe('two, longer');
  writeFileSync(join(project, 'tmp'), 'three');
  renameSync(join(project, 'tmp'), join(project, 'f'));
  expect(await sh('cat f')).toBe('three');
});

test('a mount shows what another connection writes, deletes and discards', async () => {
  const { workspace, sh } = await mounted({ f: 'old', gone: '' });
  const other = await Workspace.open({ path: workspace.path });
  onTestFinished(() => other.close());
  const look = () => sh('ls; cat f');
  expect(await look()).toBe('f\ngone\nold');
  await other.fs.writeFile('/f', 'new');
  await other.fs.writeFile('/added', '');
  await other.fs.unlink('/gone');
  await expect.poll(look, { timeout: 20_000 }).toBe('added\nf\nnew');
  await other.discard();
  await expect.poll(look, { timeout: 20_000 }).toBe('f\ngone\nold');
});

test('what a program writes after an apply, to a file it had open, is not lost', async () => {
  const { workspace, sh } = await mounted();
  const writer = sh('exec 3>log; echo one >&3; until test -e go; do sleep 0.05; done; echo two >&3');
  await expect.poll(() => workspace.fs.readFile('/log', 'utf8').catch(() => ''), { timeout: 20_000 }).toBe('one\n');
  await workspace.apply();
  await workspace.fs.writeFile('/go', '');
  await writer;
  expect(await workspace.changes({ paths: ['/log'] })).toMatchObject([{ status: 'modified', size: 8 }]);
});

test("a large file's hash is right in the log, also when two are written at once", async () => {
  const { workspace, sh } = await mounted();
  const sums = await sh('seq 3000000 > a & seq 2 3000000 > b; wait; sha256sum a b | cut -c1-64');
  const writes = await collect(workspace.events({ op: 'write' }));
  expect(
    writes
      .sort((a, b) => a.path.localeCompare(b.path))
      .map(({ sha256 }) => `${sha256}\n`)
      .join(''),
  ).toBe(sums);
});
