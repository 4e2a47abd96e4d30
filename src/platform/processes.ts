import { spawnSync } from 'node:child_process';
import { processStat, readProcessFile } from './linux/proc-stat.js';
import { IS_LINUX } from './platform.js';

/** With the pid, it names one process for good. Nothing if the process has ended, or the system has no /proc. */
export const startTimeOf = (pid: number): string | undefined => (IS_LINUX ? processStat(pid)?.startTime : undefined);

export const isSuspended = (pid: number): boolean =>
  IS_LINUX ? processStat(pid)?.stopped === true : askPs('-o', 'state=', '-p', `${pid}`).startsWith('T');

/** How a process appears in the process list; empty once it has ended. */
export const titleOf = (pid: number): string =>
  IS_LINUX ? readProcessFile(pid, 'cmdline') : askPs('-o', 'command=', '-p', `${pid}`);

/** A process, then all that descend from it. */
export function familyOf(pid: number): number[] {
  const rows = askPs('-A', '-o', 'pid=', '-o', 'ppid=')
    .split('\n')
    .map((row) => row.trim().split(/\s+/).map(Number) as [number, number]);
  const family = new Set([pid]);
  for (const member of family) for (const [child, parent] of rows) if (parent === member) family.add(child);
  return [...family];
}

function askPs(...args: string[]): string {
  return spawnSync('/bin/ps', args, { cwd: '/', encoding: 'utf8' }).stdout?.trim() ?? '';
}
