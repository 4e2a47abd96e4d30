import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;
const POLICY = {
  rules: [{ glob: '**/.env', ops: [] }],
  quotas: [{ prefix: '/workspace/scratch', bytes: '1MiB' }],
};

// Each attempt prints its name and its errno. The names of marker files divide the log between the attempts.
const PRELUDE = `import ctypes, errno, json, mmap, os, threading
from os import O_CREAT, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY, O_PATH
MIB = 2 ** 20
def read(path, **at):
    with open(os.open(path, O_RDONLY, **at)) as file: return file.read()
def write(path, text='changed'):
    with open(path, 'w') as file: file.write(text)
def link(target, path):
    os.symlink(target, path)
    return path
def attempt(name, code):
    os.mkdir('%s/attempt %s' % (MARKS, name))
    try: exec(code, globals()); outcome = 'succeeded'
    except OSError as error: outcome = errno.errorcode[error.errno]
    print(json.dumps([name, outcome]), flush=True)
`;

/** `attempts` are rows of a name, Python, the errno, and the event that the gate logs unless the kernel answers. */
async function expectAllToFail(project, flags, { marks = 'artifacts', setUp = '', attempts }) {
  project.write('../policy.json', JSON.stringify(POLICY));
  const calls = attempts.map(([name, code]) => `attempt(${JSON.stringify(name)}, ${JSON.stringify(code)})`);
  const script = [PRELUDE, `MARKS = '${marks}'`, setUp, ...calls].join('\n');
  const run = ['run', '--session', 's', '--policy', '../policy.json', ...flags];
  const result = await project.sluice([...run, '--', 'python3', '-c', script]);
  expect(result.status, result.stderr).toBe(0);
  expect(jsonLines(result.stdout)).toEqual(attempts.map(([name, , outcome]) => [name, outcome]));

  const refusals = new Map();
  let current = [];
  for (const { op, path, outcome } of jsonLines((await project.sluice(['log', 's', '--json'])).stdout)) {
    const name = /\/attempt (.*)/.exec(path ?? '')?.[1];
    if (name !== undefined) {
      current = [];
      refusals.set(name, current);
    } else if (outcome !== 'ok') current.push(`${outcome} ${op} ${path}`);
  }
  for (const [name, , , event] of attempts.filter((row) => row[3])) {
    expect.soft(refusals.get(name), name).toContainEqual(expect.stringMatching(event));
  }
}

const jsonLines = (text) => JSON.parse(`[${text.trim().replaceAll('\n', ',')}]`);
const makeChannel = () => makeProject({ 'data.txt': 'input', 'host.txt': 'dummy secret' });
const CHANNEL = ['--input', 'data.txt'];
const READ_OUTPUT = 'denied open /output/result';
const OPEN_INPUT = 'denied open /input/data.txt';
// By another process, since one may read what it has made itself.
const WITH_RESULT =
  'os.system(\'mkdir output/folder; printf "dummy result" | tee output/result > output/folder/result\')';

describe('in a channel', { timeout: 60_000 }, () => {
  test('no path, link or rename leads out of a rule', async () => {
    const project = makeChannel();
    const host = join(project.dir, 'host.txt');
    await expectAllToFail(project, CHANNEL, {
      setUp: `${WITH_RESULT}; write('scratch/mine')`,
      attempts: [
        ['dots to the host', `read('/workspace/../..${host}')`, 'ENOENT'],
        ['dots to output', "read('scratch/../output/result')", 'EACCES', READ_OUTPUT],
        ['dots to input', "write('scratch/../input/data.txt')", 'EACCES', OPEN_INPUT],
        ['dots to the root', "write('scratch/../new')", 'EACCES', 'denied \\w+ /new'],
        ['symlink to the host', `read(link('${host}', 'scratch/a'))`, 'ENOENT'],
        ['symlink to the store', `os.listdir(link('${project.home}', 'scratch/b'))`, 'ENOENT'],
        ['symlink to output', "read(link('../output/result', 'scratch/c'))", 'EACCES', READ_OUTPUT],
        ['symlink to input', "write(link('/workspace/input', 'scratch/d') + '/data.txt')", 'EACCES', OPEN_INPUT],
        ['hard link from output', "os.link('output/result', 'scratch/e')", 'EACCES', 'denied link /scratch/e'],
        ['hard link from input', "os.link('input/data.txt', 'scratch/f')", 'EACCES', 'denied link /scratch/f'],
        ['hard link into input', "os.link('scratch/mine', 'input/g')", 'EACCES', 'denied link /input/g'],
        ['hard link off the mount', "os.link('output/result', '/tmp/h')", 'EXDEV'],
        ['rename output', "os.rename('output', 'scratch/i')", 'EACCES', 'denied rename /output$'],
        ['rename input', "os.rename('input', 'scratch/j')", 'EACCES', 'denied rename /input$'],
        ['rename a parent', "os.rename('output/folder', 'scratch/k')", 'EACCES', 'denied rename /output/folder'],
        ['rename over input', "os.rename('scratch/mine', 'input/data.txt')", 'EACCES', 'denied rename /scratch/mine'],
        ['list output', "os.listdir('output')", 'EACCES', 'denied list /output'],
      ],
    });
  });

  test('a link that is swapped in a race, /proc and mmap show nothing of output/', async () => {
    const project = makeChannel();
    const race = `
def race():
    write('scratch/decoy', 'decoy'); link('decoy', 'scratch/door'); link('../output/result', 'scratch/other')
    done = threading.Event()
    def swap():
        while not done.is_set():
            for old, new in ('door', 'spare'), ('other', 'door'), ('spare', 'other'): os.rename('scratch/' + old, 'scratch/' + new)
    swapper = threading.Thread(target=swap); swapper.start()
    seen = {'decoy': 0, 'refused': 0}
    try:
        while min(seen.values()) < 25:
            try: text = read('scratch/door')
            except PermissionError: text = 'refused'
            except FileNotFoundError: continue
            if text not in seen: return
            seen[text] += 1
    finally: done.set(); swapper.join()
    raise OSError(errno.EACCES, 'every time')`;
    await expectAllToFail(project, CHANNEL, {
      setUp: `${WITH_RESULT}\n${race}\nfd = lambda path, flags: '/proc/self/fd/%d' % os.open(path, flags)`,
      attempts: [
        ['race', 'race()', 'EACCES', READ_OUTPUT],
        ['own root to the host', `read('/proc/self/root${project.dir}/host.txt')`, 'ENOENT'],
        ['own root to output', "read('/proc/self/root/workspace/output/result')", 'EACCES', READ_OUTPUT],
        ['reopen a writer', "read(fd('output/result', O_WRONLY))", 'EACCES', READ_OUTPUT],
        ['reopen a path', "read(fd('output/result', O_PATH))", 'EACCES', READ_OUTPUT],
        ['reopen a reader', "write(fd('input/data.txt', O_RDONLY))", 'EACCES', OPEN_INPUT],
        ['map a writer', "mmap.mmap(os.open('output/result', O_WRONLY), 0, prot=mmap.PROT_READ)", 'EACCES'],
        ['map for both', "mmap.mmap(os.open('output/result', O_RDWR), 0)", 'EACCES', READ_OUTPUT],
        ['map input', "mmap.mmap(os.open('input/data.txt', O_RDONLY), 0)", 'EACCES'],
        ['empty beside a writer', "os.open('output/result', O_RDWR | O_TRUNC)", 'EACCES', READ_OUTPUT],
        [
          'map after emptying',
          "f = os.open('output/folder/result', O_RDWR | O_TRUNC); os.ftruncate(f, 12)\nif not any(mmap.mmap(f, 0)[:]): raise OSError(errno.ENODATA, '')",
          'ENODATA',
        ],
      ],
    });
  });

  test('no process has a root or descriptor that leads to the host', async () => {
    const project = makeChannel();
    const script = `for way in /proc/[0-9]*/root /proc/[0-9]*/cwd /proc/[0-9]*/fd/*; do
        cat $way/../../../..${project.dir}/host.txt 2> /dev/null; test -d $way && echo looked
        readlink $way | grep -e /dev/fuse -e '\\.db'
      done | sort -u`;
    expect((await project.sluice(['run', ...CHANNEL, '--', 'sh', '-c', script])).stdout).toBe('looked\n');
  });

  test('input/ cannot be changed', async () => {
    const project = makeChannel();
    const file = "'input/data.txt'";
    await expectAllToFail(project, CHANNEL, {
      attempts: [
        ['O_TRUNC', `os.open(${file}, O_WRONLY | O_TRUNC)`, 'EACCES', OPEN_INPUT],
        ['O_TRUNC when reading', `os.open(${file}, O_RDONLY | O_TRUNC)`, 'EACCES', 'denied \\w+ /input/data.txt'],
        ['truncate', `os.truncate(${file}, 0)`, 'EACCES', 'denied truncate /input/data.txt'],
        ['chmod', `os.chmod(${file}, 0o777)`, 'EACCES', 'denied chmod /input/data.txt'],
        ['fchmod', `os.fchmod(os.open(${file}, O_RDONLY), 0)`, 'EACCES', 'denied chmod /input/data.txt'],
        ['chmod the directory', "os.chmod('input', 0)", 'EACCES', 'denied chmod /input$'],
        ['utimes', `os.utime(${file}, (0, 0))`, 'EACCES', 'denied utimes /input/data.txt'],
        ['setxattr', `os.setxattr(${file}, 'user.a', b'b')`, 'EACCES', 'denied setxattr /input/data.txt'],
        ['removexattr', `os.removexattr(${file}, 'user.a')`, 'EACCES', 'denied removexattr /input/data.txt'],
        ['delete', `os.unlink(${file})`, 'EACCES', 'denied delete /input/data.txt'],
      ],
    });
    expect((await project.run('s', 'cat input/data.txt')).stdout).toBe('input');
  });

  test('no sparse, unlinked or mapped file beats a quota', async () => {
    const setUp = `
def new(name): return os.open('scratch/' + name, O_RDWR | O_CREAT)
def fill(fd, size):
    for _ in range(size // 4096): os.write(fd, b'x' * 4096)
    os.fsync(fd)
def unlinked(name):
    fd = new(name); os.unlink('scratch/' + name)
    return fd
def mapped(fd):
    for size in range(MIB // 8, 2 * MIB, MIB // 8):
        os.ftruncate(fd, size)
        with mmap.mmap(fd, size) as pages: pages[:] = b'x' * size; pages.flush()`;
    const project = makeChannel();
    await expectAllToFail(project, CHANNEL, {
      setUp,
      attempts: [
        ['sparse by truncate', "os.ftruncate(new('a'), 2 * MIB)", 'EDQUOT', 'quota \\w+ /scratch/a'],
        ['sparse by seek', "f = new('b'); os.pwrite(f, b'x', 2 * MIB); os.fsync(f)", 'EDQUOT', 'quota \\w+ /scratch/b'],
        ['mapped', "f = new('c')\ntry: mapped(f)\nfinally: os.ftruncate(f, 0)", 'EDQUOT', 'quota \\w+ /scratch/c'],
        [
          'unlinked',
          "f = unlinked('d')\ntry: fill(f, 2 * MIB)\nfinally: os.ftruncate(f, 0)",
          'EDQUOT',
          'quota \\w+ /scratch/d',
        ],
        [
          'unlinked when full',
          "for name in 'ef': fill(new(name), 3 * MIB // 4); os.unlink('scratch/' + name)",
          'EDQUOT',
          'quota \\w+ /scratch/f',
        ],
        ['moved in', "write('artifacts/g', 'x' * MIB); os.rename('artifacts/g', 'scratch/g')", 'EDQUOT', 'quota '],
      ],
    });
    const after = await project.run('s', 'cat scratch/* | wc -c');
    expect(Number(after.stdout)).toBeLessThanOrEqual(MIB);
  });
});

test('in a project, a hidden file stays hidden', { timeout: 60_000 }, async () => {
  const project = makeProject({ '.env': 'dummy secret', 'app/.env': 'dummy secret', 'marks/keep': '' });
  const lookup = 'denied lookup /.env';
  await expectAllToFail(project, [], {
    marks: 'marks',
    attempts: [
      ['dots', "read('app/../../project/.env')", 'EACCES', lookup],
      ['symlink', `read(link('${project.dir}/.env', 'a'))`, 'EACCES', lookup],
      ['hard link', "os.link('.env', 'b')", 'EACCES', lookup],
      ['rename', "os.rename('.env', 'c')", 'EACCES', lookup],
      ['rename a parent', "os.rename('app', 'moved'); read('moved/.env')", 'EACCES', 'denied '],
      ['own root', `read('/proc/self/root${project.dir}/.env')`, 'EACCES', lookup],
    ],
  });
});
