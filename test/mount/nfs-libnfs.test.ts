// libnfs, a client in user space: its own programs, and its library from Python.
import { createHash } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loggedEvents, serveInProcess } from '../support/nfs-server.js';
import { makeProject } from '../support/sluice.js';

const SUPPORT = new URL('../support', import.meta.url).pathname;
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

async function served(files, rules = []) {
  const project = makeProject(files);
  const policy = join(project.root, 'policy.json');
  writeFileSync(policy, JSON.stringify({ rules }));
  await project.sluice(['init', 'w', '--base', '.', '--policy', policy]);
  const server = await serveInProcess(project, 'w');
  const url = (path) => `'nfs://127.0.0.1/${path}?version=3&nfsport=${server.port}&mountport=${server.port}'`;
  const python = (program) =>
    project.sh('python3 -B -', {
      cwd: project.root,
      env: { PYTHONPATH: SUPPORT },
      input: `import os, time, libnfs\nnfs = libnfs.Client(${server.port})\n${program}`,
    });
  return { project, server, url, python };
}

test("libnfs's programs list, read and copy a large file, and are refused a denied path", async () => {
  const files = { 'src/a.txt': 'hello\n', 'src/.env': 'SECRET=1\n' };
  const { project, server, url } = await served(files, [{ glob: '**/.env', ops: [] }]);
  const large = createHash('shake128', { outputLength: 12 * 2 ** 20 + 17 }).digest();
  writeFileSync(join(project.root, 'large'), large);
  const { stdout, stderr } = await project.sh(`nfs-cp ../large ${url('src/large')} > /dev/null
    nfs-cat ${url('src/large')} | sha256sum; nfs-cat ${url('src/a.txt')}
    nfs-ls ${url('src')} | awk '{ print $NF }' | sort; ! nfs-cat ${url('src/.env')}`);
  expect(stdout).toBe(`${sha256(large)}  -\nhello\na.txt\nlarge\n`);
  expect(stderr).toContain('NFS3ERR_ACCES');
  await server.stop();
  const writes = await loggedEvents(project, 'w', '--op', 'write');
  expect(writes).toMatchObject([{ path: '/src/large', size: large.length, sha256: sha256(large) }]);
  expect(await loggedEvents(project, 'w', '--denied')).toMatchObject([{ op: 'lookup', path: '/src/.env' }]);
});

test('a commit stored as git stores it, with the server killed halfway, passes fsck when it is read back', async () => {
  const { project, server, python } = await served({ 'deep/er/kept.txt': 'kept' });
  await project.sh(`git init -q --template= ../made; cd ../made; seq 1000 > a; mkdir d; seq 9 > d/b
    git add .; git commit -qm first`);
  const copying = python(`
kept, log = nfs.open("/deep/er/kept.txt"), nfs.create("/log")
nfs.write(log, b"before ")
nfs.call("fsync", log)
for directory, _, names in os.walk("made"):
    nfs.call("mkdir", "/" + directory)
    for name in names:
        path, draft = f"/{directory}/{name}", f"/{directory}/tmp_{name}"
        nfs.put(draft, open(path[1:], "rb").read(), os.stat(path[1:]).st_mode & 0o777)
        if "objects" in path:
            nfs.call("link", draft, path)
            nfs.call("unlink", draft)
        else:
            nfs.call("rename", draft, path)
    if names and "objects" in directory and not os.path.exists("halfway"):
        open("halfway", "w").close()
        while not os.path.exists("restarted"):
            time.sleep(0.05)
nfs.write(log, b"after")
nfs.call("close", log)

def fetch(path, into):
    os.mkdir(into)
    for name, is_directory in nfs.list(path).items():
        if is_directory:
            fetch(f"{path}/{name}", f"{into}/{name}")
        else:
            with open(f"{into}/{name}", "wb") as file:
                file.write(nfs.get(f"{path}/{name}"))
fetch("/made", "fetched")
print(b"".join(nfs.pieces(kept)).decode(), nfs.get("/log").decode())`);
  await expect.poll(() => existsSync(join(project.root, 'halfway')), { timeout: 50_000 }).toBe(true);
  await server.stop('SIGKILL');
  await server.start();
  writeFileSync(join(project.root, 'restarted'), '');
  expect(await copying).toMatchObject({ stdout: 'kept before after\n', stderr: '' });
  const checked = await project.sh('cd ../fetched; git fsck --strict; git status --short; git log --format=%s');
  expect(checked).toMatchObject({ status: 0, stdout: 'first\n', stderr: '' });
});

test('the command refuses an open address, a bad client and a port in use, and ends cleanly on a signal', async () => {
  const { project, server } = await served({});
  const attempts = [
    ['--bind', '0.0.0.0'],
    ['--allow-client', '10.0.0.0/33'],
    ['--port', String(server.port)],
  ];
  expect(await Promise.all(attempts.map((flags) => project.sluice(['nfs', 'w', ...flags])))).toMatchObject([
    { status: 2, stderr: expect.stringContaining('--allow-client') },
    { status: 2, stderr: expect.stringContaining('neither an IP address nor a range') },
    { status: 1, stderr: expect.stringContaining('is in use') },
  ]);
  expect(await server.stop()).toMatchObject({ status: 0, stdout: `nfs://127.0.0.1:${server.port}/\n` });
});
