import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const PRELUDE = `
import errno, os
def nameless(directory, flags=0): return os.open(directory, os.O_TMPFILE | os.O_RDWR | flags, 0o640)
def link(fd, path): os.link(f'/proc/self/fd/{fd}', path, src_dir_fd=0, follow_symlinks=True)
def attempt(call):
    try: call(); print('ok')
    except OSError as error: print(errno.errorcode[error.errno])
`;

function inWorkspace(policy?: object) {
  const project = makeProject({ 'dir/taken': 'old', 'closed/file': '' });
  if (policy) project.write('../policy.json', JSON.stringify(policy));
  const flags = policy ? ['--policy', '../policy.json'] : [];
  const sluice = (...args: string[]) => succeeds(project.sluice(args));
  return { sluice, python: (code) => sluice('run', '--session', 's', ...flags, 'python3', '-c', PRELUDE + code) };
}

describe('a file opened with O_TMPFILE', { timeout: 60_000 }, () => {
  test('is read back, has no name until it is linked, and is then logged with its hash', async () => {
    const { sluice, python } = inWorkspace();
    const output = await python(`
os.write(nameless('closed'), b'scratch')
fd = nameless('dir')
os.write(fd, b'text')
print(os.pread(fd, 9, 0), os.fstat(fd).st_nlink, os.listdir('dir'))
attempt(lambda: link(fd, 'dir/taken'))
link(fd, 'dir/new'); link(fd, 'second')
print(os.fstat(fd).st_nlink, oct(os.stat('dir/new').st_mode), open('second').read())
os.unlink('second')
attempt(lambda: link(nameless('.', os.O_EXCL), 'never'))`);
    expect(output).toBe("b'text' 0 ['taken']\nEEXIST\n2 0o100640 text\nENOENT\n");
    expect(await sluice('diff', 's')).toBe('A f /dir/new\n');
    expect(await sluice('log', 's', '--json')).toContain(createHash('sha256').update('text').digest('hex'));
    await sluice('fsck', 's');
  });

  test('can be linked through another descriptor after the first is closed', async () => {
    const output = await inWorkspace().python(`
import time
first = nameless('.')
os.write(first, b'text')
second = os.open(f'/proc/self/fd/{first}', os.O_RDONLY)
os.close(first); time.sleep(.1)
link(second, 'file'); print(open('file').read())`);
    expect(output).toBe('text\n');
  });

  test('obeys the rules where it is made and where it is linked, and counts against quotas while it is open', async () => {
    const { sluice, python } = inWorkspace({
      rules: [
        { prefix: '/workspace/closed', ops: ['read', 'list'] },
        { prefix: '/workspace', ops: ['read', 'write', 'create', 'delete', 'list'] },
      ],
      quotas: [{ prefix: '/workspace/dir', bytes: 1000 }],
    });
    const output = await python(`
import time
attempt(lambda: nameless('closed'))
large = nameless('.'); os.write(large, bytes(2000))
attempt(lambda: link(large, 'closed/new'))
attempt(lambda: link(large, 'dir/new'))
first, second = nameless('dir'), nameless('dir')
os.write(first, bytes(600))
attempt(lambda: os.write(second, bytes(600)))
os.close(first); time.sleep(.1)
attempt(lambda: os.write(second, bytes(600)))
attempt(lambda: link(large, 'fits'))`);
    expect(output).toMatch(/^EACCES\nEACCES\n(EDQUOT|ENOSPC)\n\1\nok\nok\n$/);
    expect(await sluice('log', 's', '--denied')).toContain('/closed/new');
  });
});
