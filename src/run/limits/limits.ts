import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, rmSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import prettyBytes from 'pretty-bytes';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { processStat } from '../../platform/linux/proc-stat.js';
import { runtimeDirectory } from '../../platform/runtime-directory.js';
import {
  CPU_PERIOD_US,
  handsDown,
  limitCgroup,
  lines,
  ownCgroup,
  removeCgroup,
  type Setting,
  wasEnforced,
} from './cgroup.js';
import { prepareScope, removeSlice } from './cgroup-systemd.js';

const MIN_MEMORY = 4 * 2 ** 20;
const MIN_CPUS = 0.01;
const MAX_CPUS = 8192;
const MAX_PIDS = 4_000_000;
/** Bubblewrap and its init, which are not the command's. */
const SANDBOX_PROCESSES = 2;
const FLAGS = { memory: '--memory', cpu: '--cpus', pids: '--pids' } as const;
/** Names a run's groups, and the file that lists them: PID namespace, pid and start time of the owner. */
const NAME = /^sluice_(\d+)_(\d+)_(\d+)_[\da-f]+$/;
const JOIN = 'while [ "$1" != -- ]; do echo $$ >"$1" || exit 125; shift; done; shift; exec "$@"';

/** Each holds for the command and all that it starts, together. */
export interface LimitOptions {
  /** In bytes, swap included. */
  memory?: number | undefined;
  cpus?: number | undefined;
  /** Processes and threads at once. */
  pids?: number | undefined;
}

export interface Limits {
  /**
   * Goes around bubblewrap's command line on the host, outside any change of user. It enters the limits and then
   * becomes `argv`, with the same pid, descriptors and ignored signals. If it can't enter them, `argv` never runs.
   */
  wrap(argv: readonly string[]): string[];
  /** A sentence for the user if a process was killed for memory or refused for `pids`. Ask before `close`. */
  exceeded(): string | undefined;
  /** Call it once the sandbox has ended. */
  close(): Promise<void>;
}

interface Enforcement {
  prefix: string[];
  directories: string[];
}

/** Rejects if a limit can't be enforced here. Also clears what killed runs left. */
export async function prepareLimits(options: LimitOptions): Promise<Limits> {
  const settings = settingsOf(options);
  await clearAbandoned();
  if (settings.length === 0) return { wrap: (argv) => [...argv], exceeded: () => undefined, close: async () => {} };
  const owner = [pidNamespace(), process.pid, processStat(process.pid)?.startTime];
  const name = ['sluice', ...owner, randomBytes(4).toString('hex')].join('_');
  try {
    const { prefix, directories } = await enforce(name, settings);
    return {
      wrap: (argv) => [...prefix, ...argv],
      exceeded: () => describeExcess(options, directories),
      close: () => clear(name),
    };
  } catch (error) {
    await clear(name);
    throw unenforceable(settings, errorMessage(error));
  }
}

function settingsOf({ memory, cpus, pids }: LimitOptions): Setting[] {
  const demand = (holds: boolean, cause: string, example: string): void => {
    if (!holds) throw new SluiceError('usage', cause, `For example: ${example}`);
  };
  const settings: Setting[] = [];
  if (memory !== undefined) {
    const cause = `A memory limit is a whole number of bytes, at least 4 MiB, and ${memory} is not.`;
    demand(Number.isSafeInteger(memory) && memory >= MIN_MEMORY, cause, '--memory 2GiB');
    settings.push({ controller: 'memory', value: memory });
  }
  if (cpus !== undefined) {
    const cause = `A CPU limit is from ${MIN_CPUS} to ${MAX_CPUS}, and ${cpus} is not.`;
    demand(cpus >= MIN_CPUS && cpus <= MAX_CPUS, cause, '--cpus 1.5');
    settings.push({ controller: 'cpu', value: Math.round(cpus * CPU_PERIOD_US) });
  }
  if (pids !== undefined) {
    const cause = `A process limit is a whole number from 1 to ${MAX_PIDS}, and ${pids} is not.`;
    demand(Number.isInteger(pids) && pids >= 1 && pids <= MAX_PIDS, cause, '--pids 256');
    settings.push({ controller: 'pids', value: pids + SANDBOX_PROCESSES });
  }
  return settings;
}

async function enforce(name: string, settings: readonly Setting[]): Promise<Enforcement> {
  // Noted before it is made, so that no kill comes between the two.
  const note = (group: string): void => appendFileSync(join(runtimeDirectory(), name), `${group}\n`);
  const groups = settings.map((setting) => {
    const own = ownCgroup(setting.controller);
    if (!own) throw new Error(`no cgroup filesystem with the ${setting.controller} controller is mounted`);
    const direct = handsDown(own, setting.controller);
    return { setting, direct, version: own.version, directory: join(own.directory, name) };
  });
  if (!groups.every(({ direct }) => direct)) {
    note(`${name}.slice`);
    const { prefix, directory } = await prepareScope(`${name}.slice`, settings);
    return { prefix, directories: [directory] };
  }
  const entrances = groups.map((group) => {
    note(group.directory);
    return limitCgroup(group, group.setting);
  });
  return {
    prefix: ['/bin/sh', '-c', JOIN, 'sluice', ...new Set(entrances), '--'],
    directories: groups.map(({ directory }) => directory),
  };
}

function unenforceable(settings: readonly Setting[], why: string): SluiceError {
  const flags = settings.map(({ controller }) => FLAGS[controller]).join(' and ');
  const cures = settings.some(({ controller }) => ownCgroup(controller)?.version === 2)
    ? [
        'Use a systemd login session, in which this works: systemd-run --user --scope true',
        'Have root delegate the controllers: systemctl edit user@.service, with Delegate=cpu memory pids',
      ]
    : ['Run Sluice as root with /sys/fs/cgroup writable, or from a cgroup that your user owns.'];
  return new SluiceError(
    'limits',
    `Cannot enforce ${flags} on this machine: ${why.replace(/\.$/, '')}.`,
    ...cures,
    `In a container, limit the container itself and leave out ${flags}.`,
  );
}

function describeExcess({ memory, pids }: LimitOptions, directories: readonly string[]): string | undefined {
  if (memory !== undefined && directories.some((directory) => wasEnforced(directory, 'memory'))) {
    return `A process was killed at the memory limit of ${prettyBytes(memory, { binary: true })}.`;
  }
  if (pids !== undefined && directories.some((directory) => wasEnforced(directory, 'pids'))) {
    return `A new process or thread was refused at the limit of ${pids}.`;
  }
  return undefined;
}

/** Removes the groups that a run noted. If one stays, so does the note, for a later run. */
async function clear(name: string): Promise<void> {
  const file = join(runtimeDirectory(), name);
  let cleared = true;
  for (const group of lines(file).filter((line) => line.includes(name))) {
    if (!isAbsolute(group)) await removeSlice(group);
    else if (!(await removeCgroup(group))) cleared = false;
  }
  if (cleared) rmSync(file, { force: true });
}

async function clearAbandoned(): Promise<void> {
  for (const name of readdirSync(runtimeDirectory())) {
    const [, namespace, pid, startTime] = NAME.exec(name) ?? [];
    if (namespace === undefined || Number(namespace) !== pidNamespace()) continue;
    if (processStat(Number(pid))?.startTime !== startTime) await clear(name);
  }
}

const pidNamespace = (): number => statSync('/proc/self/ns/pid').ino;
