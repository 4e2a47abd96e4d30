import { chmodSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { makeProject } from '../support/sluice.js';

const inChannel = (project, words, flags = [], options = {}) =>
  project.sluice(['run', '--session', 'c', '--input', 'data.txt', ...flags, '--', ...words], options);

function install(project, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(project.env.HOME, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: 0o755 });
  }
}

describe('a channel', { timeout: 60_000 }, () => {
  test('is at /workspace, with a clean environment', async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    const flags = ['--env', 'PASSED', '--env', 'LD_LIBRARY_PATH=/workspace/scratch'];
    const { stdout, stderr } = await inChannel(project, ['env'], flags, { env: { PASSED: 'a b', DUMMY: 'secret' } });
    expect(stdout.split('\n'), stderr).toEqual(
      expect.arrayContaining([
        'PWD=/workspace',
        'WORKSPACE_ROOT=/workspace',
        'WORKSPACE_ID=c',
        `WORKSPACE_QUOTA_BYTES=${10 * 2 ** 30}`,
        'WORKSPACE_EXPIRES_AT=0',
        'PASSED=a b',
        'LD_LIBRARY_PATH=/workspace/scratch',
      ]),
    );
    expect(stdout).not.toMatch(/DUMMY|SLUICE_HOME|PERL/);
  });

  test('shows the system and what is allowed, to a user who is not root on the host either', async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    const shared = join(project.root, 'shared');
    mkdirSync(shared);
    chmodSync(shared, 0o777);
    const script = `ls -A ${project.root}; ls -d /home /var /opt /sys 2> /dev/null; touch ${shared}/made /dev/shm/made
      for path in .meta artifacts input output scratch; do test -O $path || echo not mine $path; done
      id -u > ${shared}/uid; grep CapPrm /proc/self/status; tail -n +3 /proc/net/dev | grep -v lo:`;
    const result = await inChannel(project, ['sh', '-c', script], ['--allow', shared]);
    expect(result.stdout, result.stderr).toBe('shared\nCapPrm:\t0000000000000000\n');
    const owner = (await project.sh(`stat -c %u ${shared}/made`)).stdout;
    expect(owner).not.toBe('0\n');
    expect(readFileSync(join(shared, 'uid'), 'utf8')).toBe(owner);
  });

  test("shows a command's installation and interpreter behind a shim, and nothing beside them", async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    const { HOME, PATH } = project.env;
    install(project, {
      '.langenv/shims/lang': '#!/bin/sh\nexit 1',
      '.langenv/bin/langenv': `#!/bin/sh\necho ${HOME}/.langenv/versions/current/bin/$2`,
      '.langenv/versions/1/bin/lang': `#!/bin/sh\ncd ${HOME}; find . -type f | sort`,
      '.langenv/versions/1/lib/library': '',
      '.langenv/versions/2/bin/lang': '',
      '.local/bin/tool': '#!/usr/bin/env lang',
      '.local/share/private': '',
      notes: '',
    });
    symlinkSync('1', join(HOME, '.langenv/versions/current'));
    const env = { PATH: `${HOME}/.local/bin:${HOME}/.langenv/shims:${PATH}` };
    const { stdout, stderr } = await inChannel(project, ['tool'], [], { env });
    expect(stdout, stderr).toBe(
      './.langenv/versions/1/bin/lang\n./.langenv/versions/1/lib/library\n./.local/bin/tool\n',
    );
  });

  test('runs a venv of the current directory without showing that directory', async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    const result = await project.sh(
      `python3 -m venv --without-pip .venv; . .venv/bin/activate
      echo 'import os; print(os.listdir("${project.dir}"))' > "$(echo .venv/lib/*/site-packages)/job.py"
      sluice run --input data.txt -- python -m job`,
    );
    expect(result.stdout, result.stderr).toBe("['.venv']\n");
  });

  test('names a directory that shuts its owner out', async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    expect((await inChannel(project, ['chmod', '500', 'artifacts'])).stderr).not.toContain('has mode');
    expect((await inChannel(project, ['true'])).stderr).toContain('/workspace/artifacts has mode 500');
  });

  test('inherits no descriptor but the standard streams', async () => {
    const script = "sluice run --input data.txt -- bash -c 'cat <&99 || echo closed' 99< data.txt";
    expect((await makeProject({ 'data.txt': 'data\n' }).sh(script)).stdout).toBe('closed\n');
  });

  test('can be joined', async () => {
    const project = makeProject({ 'data.txt': 'data\n' });
    const script = 'exec 9> scratch/lock; flock 9; echo ready; cat; cat scratch/note';
    const first = project.start(['run', '--session', 'c', '--input', 'data.txt', '--', 'sh', '-c', script]);
    await first.printed('ready');
    const second = await project.run('c', 'flock -n scratch/lock true || echo locked; cp input/data.txt scratch/note');
    expect(second.stdout, second.stderr).toBe('locked\n');
    first.child.stdin.end();
    expect((await first.finished).stdout).toBe('ready\ndata\n');
  });
});

test("a program is found through a directory that the channel lacks, with its fonts' settings alone", async () => {
  const project = makeProject({ 'data.txt': '' });
  install(project, {
    'elsewhere/file': '',
    'env/bin/tool': '#!/bin/sh\nls "$(dirname "$0")/../etc"',
    'env/etc/fonts/fonts.conf': '',
    'env/etc/npmrc': 'token',
  });
  const { stdout, stderr } = await inChannel(project, [`${project.env.HOME}/elsewhere/../env/bin/tool`]);
  expect(stdout, stderr).toBe('fonts\n');
});
