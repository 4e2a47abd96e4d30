import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';

export const CPU_PERIOD_US = 100_000;
const REMOVAL_TIMEOUT_MS = 2000;
/** The command lives one level below its limits, where a cgroup namespace of its own can't reach them. */
const LEAF = 'command';

export type Controller = 'memory' | 'cpu' | 'pids';

/** Bytes, microseconds in each `CPU_PERIOD_US`, or tasks. */
export interface Setting {
  controller: Controller;
  value: number;
}

interface Cgroup {
  version: 1 | 2;
  directory: string;
}

/** This process's group in the hierarchy that holds `controller`, if that is mounted. */
export function ownCgroup(controller: Controller): Cgroup | undefined {
  const memberships = lines('/proc/self/cgroup').map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const legacy = memberships.find(([, controllers]) => controllers?.split(',').includes(controller));
  const path = (legacy ?? memberships.find(([, controllers]) => controllers === ''))?.[2];
  if (path === undefined) return undefined;
  for (const line of lines('/proc/self/mountinfo').reverse()) {
    const fields = line.split(' ');
    const [, , , root = '', mountpoint = ''] = fields;
    const [type, , options = ''] = fields.slice(fields.indexOf('-') + 1);
    const holds = legacy ? type === 'cgroup' && options.split(',').includes(controller) : type === 'cgroup2';
    if (holds && isWithin(path, root)) {
      return { version: legacy ? 1 : 2, directory: join(mountpoint, relative(root, path)) };
    }
  }
  return undefined;
}

/** Whether a group made inside this one gets the controller. In version 2 that is rare for one that holds processes. */
export function handsDown({ version, directory }: Cgroup, controller: Controller): boolean {
  return version === 1 || lines(join(directory, 'cgroup.subtree_control')).join(' ').split(' ').includes(controller);
}

/** Makes the group if need be, and limits it. Returns the file in which a process writes its pid to join. */
export function limitCgroup({ version, directory }: Cgroup, { controller, value }: Setting): string {
  // The flag keeps a missing control file from being created as a plain one.
  const set = (file: string, text: string | number): void =>
    writeFileSync(join(directory, file), `${text}`, { flag: 'r+' });
  const has = (file: string): boolean => existsSync(join(directory, file));
  mkdirSync(directory, { recursive: true });
  if (controller === 'pids') set('pids.max', value);
  else if (controller === 'cpu' && version === 2) set('cpu.max', `${value} ${CPU_PERIOD_US}`);
  else if (controller === 'cpu') {
    set('cpu.cfs_period_us', CPU_PERIOD_US);
    set('cpu.cfs_quota_us', value);
  } else if (version === 2) {
    set('memory.max', value);
    if (has('memory.swap.max')) set('memory.swap.max', 0);
  } else {
    set('memory.use_hierarchy', 1);
    set('memory.limit_in_bytes', value);
    if (has('memory.memsw.limit_in_bytes')) set('memory.memsw.limit_in_bytes', value);
    else set('memory.swappiness', 0);
  }
  mkdirSync(join(directory, LEAF), { recursive: true });
  return join(directory, LEAF, 'cgroup.procs');
}

/** Whether the kernel killed a process for memory, or refused one for `pids`. Which file tells depends on its version. */
export function wasEnforced(directory: string, controller: 'memory' | 'pids'): boolean {
  const files = controller === 'memory' ? ['memory.events', 'memory.oom_control'] : ['pids.events'];
  const counter = controller === 'memory' ? /^oom_kill [1-9]/ : /^max [1-9]/;
  return files
    .flatMap((file) => [...lines(join(directory, file)), ...lines(join(directory, LEAF, file))])
    .some((line) => counter.test(line));
}

/** Removes a group and those in it. False if it is still there, as when a process in it has not ended. */
export async function removeCgroup(directory: string): Promise<boolean> {
  const deadline = Date.now() + REMOVAL_TIMEOUT_MS;
  for (;;) {
    try {
      removeTree(directory);
      return true;
    } catch (error) {
      if (errorCode(error) !== 'EBUSY' || Date.now() > deadline) return !existsSync(directory);
      await sleep(10);
    }
  }
}

function removeTree(directory: string): void {
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    if (entry.isDirectory()) removeTree(join(directory, entry.name));
  }
  rmdirSync(directory);
}

/** None if the file is missing. */
export function lines(file: string): string[] {
  try {
    return readFileSync(file, 'utf8').split('\n').filter(Boolean);
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  }
}
