import { dirname } from 'node:path';
import { errorMessage } from '../../base/errors.js';
import { probe } from '../../platform/programs.js';
import { CPU_PERIOD_US, type Setting } from './cgroup.js';

const MANAGER = process.geteuid?.() === 0 ? '--system' : '--user';
const FIRST_VERSION_THAT_EXPANDS = 254;
/** By default systemd stops a whole scope once the kernel has killed one of its processes for memory. */
const OUTLIVE_OOM_KILL = '--property=OOMPolicy=continue';
const CONTROL_FILES = { memory: 'memory.max', cpu: 'cpu.max', pids: 'pids.max' } as const;

/** Prints the scope's directory, and fails unless each file named holds a limit. */
const VERIFY = `cd "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)" || exit
for file; do
  grep -qs '^[0-9]' "$file" || { echo "systemd has not delegated the controller for $file" >&2; exit 1; }
done
pwd`;

/**
 * The words that run a command in a limited systemd scope. Its `slice` outlives it, and so keeps its counters in
 * `directory`. Tried first, since systemd passes over a limit whose controller it lacks.
 */
export async function prepareScope(
  slice: string,
  settings: readonly Setting[],
): Promise<{ prefix: string[]; directory: string }> {
  const version = await probe('systemd-run', ['--version']);
  if (!version.ok) throw new Error('this process has no cgroup to divide, and there is no systemd to ask for one');
  const expands = Number(/\d+/.exec(version.output)?.[0]) >= FIRST_VERSION_THAT_EXPANDS;
  const common = [
    ...[MANAGER, '--scope', '--quiet', '--collect', `--slice=${slice}`],
    ...(expands ? ['--expand-environment=no'] : []),
    ...settings.flatMap(propertiesOf).map((property) => `--property=${property}`),
  ];
  const files = settings.map(({ controller }) => CONTROL_FILES[controller]);
  const attempt = async (...more: string[]): Promise<{ prefix: string[]; directory: string }> => {
    const options = [...common, ...more, '--'];
    const { ok, output } = await probe('systemd-run', [...options, '/bin/sh', '-c', VERIFY, 'sh', ...files]);
    if (!ok) throw new Error(output);
    return { prefix: ['systemd-run', ...options], directory: dirname(output) };
  };
  // Scopes take OOMPolicy from systemd 253 on, and in some updates of 252, so the version doesn't tell.
  return attempt(OUTLIVE_OOM_KILL).catch((error) => {
    if (!errorMessage(error).includes('OOMPolicy')) throw error;
    return attempt();
  });
}

function propertiesOf({ controller, value }: Setting): string[] {
  if (controller === 'memory') return [`MemoryMax=${value}`, 'MemorySwapMax=0'];
  return [controller === 'pids' ? `TasksMax=${value}` : `CPUQuota=${Math.round((100 * value) / CPU_PERIOD_US)}%`];
}

export async function removeSlice(slice: string): Promise<void> {
  await probe('systemctl', [MANAGER, 'stop', slice]);
}
