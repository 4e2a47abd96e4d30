import { closeSync, openSync } from 'node:fs';
import { constants } from 'node:os';
import { errorCode } from '../../base/errors.js';
import { libcFunction } from './libc.js';
import { processStat } from './proc-stat.js';

const tcsetpgrp = libcFunction('int tcsetpgrp(int fd, int group)');
const signal = libcFunction('intptr_t signal(int number, intptr_t handler)');
const SIG_IGN = 1;

/**
 * Takes the terminal back from a process group that ended while it held it. A shell in a PID namespace always does:
 * the group it should return the terminal to has no number in there.
 */
export function reclaimTerminal(): void {
  const self = processStat(process.pid);
  if (!self?.hasTerminal || self.foregroundGroup <= 0 || groupExists(self.foregroundGroup)) return;
  const terminal = openSync('/dev/tty', 'r');
  // Unless it ignores SIGTTOU, a background process is stopped for asking.
  const handler = signal(constants.signals.SIGTTOU, SIG_IGN);
  tcsetpgrp(terminal, self.group);
  signal(constants.signals.SIGTTOU, handler);
  closeSync(terminal);
}

function groupExists(group: number): boolean {
  try {
    return process.kill(-group, 0);
  } catch (error) {
    return errorCode(error) !== 'ESRCH';
  }
}
