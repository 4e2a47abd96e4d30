import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MAIN, makeProject } from '../support/sluice.js';

/** A directory that the sandbox can see, which nothing under /tmp is. */
function visibleDirectory() {
  const directory = mkdtempSync('/var/tmp/sluice-test-');
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

describe('the command', { timeout: 60_000 }, () => {
  test('gives its status to the run, and 128 + n when signal n kills it', async () => {
    const project = makeProject();
    expect((await project.run('s', 'exit 1')).status).toBe(1);
    expect((await project.run('s', 'kill -SEGV $$')).status).toBe(139);
  });

  test('is named when it is missing or not executable', async () => {
    const project = makeProject({ script: 'echo no', windows: '#!/bin/sh\r\n' });
    const missing = await project.sluice(['run', '--', 'no-such-program']);
    expect(missing).toMatchObject({ status: 127, stderr: expect.stringMatching(/not found: "no-such-program"/) });
    expect(missing.stderr.match(/no-such-program/g)).toHaveLength(1);
    const plain = await project.sluice(['run', '--', './script']);
    expect(plain).toMatchObject({ status: 126, stderr: expect.stringContaining('chmod +x') });
    const windows = await project.sh('chmod +x windows; sluice run -- ./windows');
    expect(windows).toMatchObject({ status: 127, stderr: expect.stringMatching(/needs "\/bin\/sh\\+r"/) });
  });

  test('is named when its path climbs out of a directory that is not there', async () => {
    const project = makeProject({ 'bin/tool': '#!/bin/sh\nexit 127' });
    const missing = await project.sh('chmod +x bin/tool; sluice run -- absent/../bin/tool');
    expect(missing).toMatchObject({ status: 127, stderr: expect.stringContaining('not found: "absent/../bin/tool"') });
    const found = await project.sh('sluice run -- "bin/../../$(basename "$PWD")/bin/tool"');
    expect(found).toMatchObject({ status: 127, stderr: expect.not.stringContaining('not found') });
  });

  test('may have an equals sign in its name', async () => {
    const project = makeProject({ 'a=b': '#!/bin/sh\necho "ran $1"' });
    expect((await project.sh('chmod +x a=b; sluice run -- ./a=b "x y"')).stdout).toBe('ran x y\n');
  });

  test('has pipes that block and carry every byte', async () => {
    const script = 'head -c 3000000 /dev/urandom > data; sluice run -- cat < data | (sleep 0.5; cmp - data)';
    const project = makeProject();
    expect((await project.sh(`set -o pipefail; ${script}`)).status).toBe(0);
    const { stdout } = await project.run('s', 'grep -h flags /proc/self/fdinfo/[012]');
    const nonBlocking = [...stdout.matchAll(/\d+/g)].map(([flags]) => Number.parseInt(flags, 8) & 0o4000);
    expect(nonBlocking).toEqual([0, 0, 0]);
  });

  test('starts in the project, told of its session, with every variable it was given', async () => {
    const project = makeProject();
    const env = { 'odd.name': '1', PERL5OPT: '-MAbsent', LC_ALL: 'xx_XX.UTF-8' };
    const { stdout, stderr } = await project.sluice(['run', '--session', 'fix', '--', 'env'], { env });
    expect(stderr).not.toMatch(/perl/i);
    expect(stdout.split('\n')).toEqual(
      expect.arrayContaining([
        `PWD=${project.dir}`,
        'SLUICE_SESSION=fix',
        'AGENTFS=1',
        'AGENTFS_SESSION=fix',
        'TMPDIR=/tmp',
        'odd.name=1',
        'PERL5OPT=-MAbsent',
      ]),
    );
  });

  test('takes its background processes with it', async () => {
    const project = makeProject();
    // The run's output stays open for as long as any of them holds it.
    expect(await project.run('s', 'setsid sleep 600 & echo left')).toMatchObject({ status: 0, stdout: 'left\n' });
  });
});

describe('a signal', { timeout: 60_000 }, () => {
  test('sent to sluice alone reaches the command once', async () => {
    const script = `for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => console.log(name));
      process.stdin.on('end', () => process.exit(9)).resume(); console.log('ready')`;
    const project = makeProject();
    const run = project.start(['run', '--', process.execPath, '-e', script]);
    await run.printed('ready');
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      run.child.kill(signal);
      await run.printed(signal);
    }
    run.child.stdin.end();
    expect(await run.finished).toMatchObject({ status: 9, stdout: 'ready\nSIGINT\nSIGTERM\nSIGHUP\n' });
  });

  test("sent to the process group reaches the command's children too, and the work is kept", async () => {
    const project = makeProject();
    const script = 'echo kept > file; sh -c "echo ready; exec sleep 600"; echo survived';
    const child = spawn(process.execPath, [MAIN, 'run', '--session', 's', '--', 'bash', '-c', script], {
      cwd: project.dir,
      env: project.env,
      detached: true,
    });
    onTestFinished(() => void child.kill());
    await once(child.stdout, 'data');
    process.kill(-child.pid, 'SIGINT');
    expect(await once(child, 'exit')).toEqual([130, null]);
    expect((await project.sluice(['diff', 's'])).stdout).toBe('A f /file\n');
  });
});

describe('the machine', { timeout: 60_000 }, () => {
  test('is read-only, with a private /tmp, no other processes and no capability over the host', async () => {
    const project = makeProject();
    const outside = visibleDirectory();
    writeFileSync(join(outside, 'file'), 'host\n');
    writeFileSync(join(project.root, 'note'), 'host\n');
    const { stdout } = await project.sluice([
      ...['run', '--read', outside, 'bash', '-ec'],
      `cat ${outside}/file
      for path in ${outside}/file ${outside}/new /new; do touch $path 2>&1 | grep -o Read-only; done
      test ! -e ${project.root}/note; echo inside > ${project.root}/note
      echo $$; grep CapEff /proc/self/status; readlink /proc/self/ns/user`,
    ]);
    // Root has CAP_SETFCAP, which counts only in its own user namespace.
    const capabilities = (process.getuid() === 0 ? '80000000' : '').padStart(16, '0');
    expect(stdout).toMatch(new RegExp(`^host\n(Read-only\n){3}2\nCapEff:\t${capabilities}\nuser:`));
    expect(stdout).not.toContain(readlinkSync('/proc/self/ns/user'));
    expect(readFileSync(join(project.root, 'note'), 'utf8')).toBe('host\n');
  });

  test('is really written where --allow says, but not in the project or $SLUICE_HOME below it', async () => {
    const project = makeProject();
    const script = `echo real > ../real; echo held > held; ls -A ${project.home}
      touch ${project.home}/new 2>/dev/null || echo refused; mv ${project.home} ../moved 2>/dev/null || echo refused`;
    const result = await project.sluice(['run', '--allow', project.root, '--', 'sh', '-c', script]);
    expect(result.stdout).toBe('refused\nrefused\n');
    expect(project.read('../real')).toBe('real\n');
    expect(existsSync(join(project.dir, 'held'))).toBe(false);
  });

  test('keeps $SLUICE_HOME in place when a directory far above it is allowed', async () => {
    const project = makeProject();
    const user = project.env.HOME;
    const env = { SLUICE_HOME: join(user, '.local/state/sluice') };
    const script = 'cd; ls -A .local/state/sluice; mv .local moved || echo refused; echo real > .local/state/file';
    const result = await project.sluice(['run', '--allow', user, '--', 'sh', '-c', script], { env });
    expect(result.stdout).toBe('refused\n');
    expect(readFileSync(join(user, '.local/state/file'), 'utf8')).toBe('real\n');
  });

  test("hides the workspace's file wherever it lies", async () => {
    const project = makeProject();
    const outside = visibleDirectory();
    await project.sluice(['init', 'w', '--base', project.dir], { cwd: outside });
    const file = join(outside, 'w.db');
    renameSync(join(outside, '.agentfs/w.db'), file);
    const script = `for file in ${file} ${file}-wal; do cat $file 2>&1 | grep -ao 'Permission denied'; done`;
    const result = await project.sluice(['run', '--session', file, '--allow', outside, '--', 'sh', '-c', script]);
    expect(result.stdout).toBe('Permission denied\n'.repeat(2));
  });

  test('refuses --allow of the project, of $SLUICE_HOME and of a missing path, and runs nothing', async () => {
    const project = makeProject();
    mkdirSync(join(project.dir, 'src'));
    for (const [path, reason] of [
      ['src', 'part of the project'],
      [project.home, "Sluice's own files"],
      [join(project.root, 'absent'), 'does not exist'],
    ]) {
      const result = await project.sluice(['run', '--allow', path, '--', 'echo', 'ran']);
      expect(result).toMatchObject({ status: 125, stdout: '', stderr: expect.stringContaining(reason) });
    }
  });
});
