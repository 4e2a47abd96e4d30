import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { listLive } from '../../src/mount/registry.js';
import { makeProject } from '../support/sluice.js';

/** An interactive bash on a real terminal, in a new project. */
async function openTerminal(files = {}) {
  const project = makeProject(files);
  const tmux = (...args) =>
    execFileSync('tmux', ['-S', join(project.root, 'tmux'), '-f', '/dev/null', ...args], {
      cwd: project.dir,
      env: { ...project.env, SHELL: '/bin/sh' },
      encoding: 'utf8',
    });
  tmux('new-session', '-d', '-x', '200', '-y', '100', 'PS1="outside> " bash --norc');
  onTestFinished(() => void tmux('kill-server'));
  const screen = () => tmux('capture-pane', '-p').trimEnd();
  const terminal = {
    project,
    tmux,
    screen,
    press: (key) => tmux('send-keys', key),
    type: (line) => tmux('send-keys', '-l', `${line}\n`),
    shows: (pattern) => expect.poll(screen, { timeout: 30_000 }).toMatch(pattern),
  };
  await terminal.shows(/outside>$/);
  return terminal;
}

const REPORTER = `
for (const name of ['SIGINT', 'SIGTERM', 'SIGCONT']) process.on(name, () => console.log('got', name));
process.stdout.on('resize', () => console.log('columns', process.stdout.columns));
process.stdin.on('data', () => process.exit(4));
require('fs').writeFileSync('written', 'x');
console.log('ready');`;

test('when its terminal is closed, a run keeps its work and ends by itself', async () => {
  const project = makeProject();
  const script = `import os, pty
pid, terminal = pty.fork()
if pid == 0: os.execlp('sluice', 'sluice', 'run', '--', 'sh', '-c', 'echo work > f; echo up; sleep 60')
while b'up' not in os.read(terminal, 99): pass
os.close(terminal)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`;
  const { stdout } = await project.sh('python3 -c "$SCRIPT"; sluice diff', { env: { SCRIPT: script } });
  expect(stdout).toBe('129\nA f /f\n');
});

describe('on a terminal', { timeout: 60_000 }, () => {
  test('Ctrl-C, kill, a resize, Ctrl-Z and fg each reach the command once', async () => {
    const terminal = await openTerminal({ 'reporter.cjs': REPORTER });
    terminal.type(`sluice run --session s -- ${process.execPath} reporter.cjs`);
    await terminal.shows('ready');
    terminal.press('C-c');
    await terminal.shows('got SIGINT');
    process.kill(listLive().find(({ workspace }) => workspace.startsWith(terminal.project.root)).pid, 'SIGTERM');
    await terminal.shows('got SIGTERM');
    terminal.tmux('resize-window', '-x', '150');
    await terminal.shows('columns 150');
    terminal.press('C-z');
    await terminal.shows(/Stopped.*\noutside>$/);
    // The stopped server has committed, and holds no lock.
    expect((await terminal.project.sluice(['diff', 's'])).stdout).toBe('A f /written\n');
    terminal.type('fg; echo "status $?"');
    await terminal.shows('got SIGCONT');
    terminal.type('end');
    await terminal.shows('status 4');
    expect(terminal.screen().match(/got \w+/g)).toEqual(['got SIGINT', 'got SIGTERM', 'got SIGCONT']);
  });

  test.each(['bash --norc -i', 'sh -i'])(
    '%s controls jobs, gives its status and hands back the terminal',
    async (shell) => {
      // Unlike an interactive shell, a script doesn't take the terminal back by itself.
      const script = `PS1='inside> ' sluice run -- ${shell}; echo "status $?"; read line; echo "read $line"`;
      const terminal = await openTerminal({ script });
      terminal.type('sh script');
      await terminal.shows(/inside>$/);
      terminal.type(`sh -c 'echo "job" "started"; exec sleep 600'`);
      await terminal.shows('job started');
      terminal.press('C-z');
      await terminal.shows(/Stopped.*\ninside>$/);
      terminal.type('kill -9 %1; fg; exit 7');
      await terminal.shows('status 7');
      terminal.type('again');
      await terminal.shows('read again');
    },
  );

  test('the command cannot type into it, or open a debugger in the programs around it', async () => {
    const script = `my $key = ' ';
      ioctl(STDIN, $_, $key) or print "ioctl: $!\\n" for 0x5412, 0x541c;
      kill('USR1', 0) or print "kill: $!\\n";`;
    const terminal = await openTerminal({ script });
    terminal.type('sluice run -- perl script; echo "status $?"');
    await terminal.shows(/status \d/);
    expect(terminal.screen().match(/\w+: Operation not permitted/g)).toHaveLength(3);
  });
});
