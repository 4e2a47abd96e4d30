import { existsSync, readdirSync, readFileSync } from 'node:fs';

interface ProcessStat {
  pid: number;
  name: string;
  stopped: boolean;
  parent: number;
  group: number;
  hasTerminal: boolean;
  /** The foreground process group of its controlling terminal. */
  foregroundGroup: number;
  /** Clock ticks since boot. With the pid, it names one process for good. */
  startTime: string;
}

/** A process as proc_pid_stat(5) describes it, or nothing once it has ended, reaped or not. */
export function processStat(pid: number): ProcessStat | undefined {
  const text = readProcessFile(pid, 'stat');
  const nameEnd = text.lastIndexOf(')');
  const fields = text.slice(nameEnd + 2).split(' ');
  const [state, parent, group, , terminal, foregroundGroup] = fields;
  if (!state || state === 'Z' || state === 'X') return undefined;
  return {
    pid,
    name: text.slice(text.indexOf('(') + 1, nameEnd),
    stopped: state === 'T',
    parent: Number(parent),
    group: Number(group),
    hasTerminal: terminal !== '0',
    foregroundGroup: Number(foregroundGroup),
    startTime: fields[19] ?? '',
  };
}

/** The first process that the init of a PID namespace started: the one that is number 2 inside. */
export function firstChildOfInit(init: number): ProcessStat | undefined {
  for (const name of readdirSync('/proc')) {
    const stat = /^\d+$/.test(name) ? processStat(Number(name)) : undefined;
    if (stat?.parent === init && /^NSpid:.*\t2$/m.test(readProcessFile(stat.pid, 'status'))) return stat;
  }
  return undefined;
}

/** Empty once the process has ended. */
export function readProcessFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

export function sysctl(name: string): string | undefined {
  const file = `/proc/sys/${name}`;
  return existsSync(file) ? readFileSync(file, 'utf8').trim() : undefined;
}
