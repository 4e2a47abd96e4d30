import { existsSync } from 'node:fs';
import { errorMessage, SluiceError } from '../base/errors.js';
import { checkFuse, WITHOUT_FUSE } from '../mount/fuse/fusermount.js';
import { hasLandlockScopes } from '../platform/linux/landlock.js';
import { sysctl } from '../platform/linux/proc-stat.js';
import { IS_LINUX, IS_MAC } from '../platform/platform.js';
import { probe } from '../platform/programs.js';
import { connectSqlite } from '../storage/sqlite/library.js';
import { ENV, findBubblewrap, isSetuid, probeSandbox } from './sandbox/bubblewrap/bubblewrap.js';
import { hasPerl, PERL } from './sandbox/bubblewrap/launcher.js';
import type { Finding } from './sandbox/finding.js';

const WITHOUT_SANDBOX = 'Review, apply, the log, mounts and the file calls of the SDK need no sandbox.';

const passed = (name: string, detail: string): Finding => ({ name, ok: true, detail, cures: [] });
const failed = (name: string, detail: string, ...cures: string[]): Finding => ({ name, ok: false, detail, cures });
const install = (name: string): string => `Install it: sudo apt install ${name} (or dnf, pacman or zypper)`;
const dropSetuid = (bwrap: string): string => `Versions after 0.11.1 must not be setuid: sudo chmod u-s ${bwrap}`;

/** Tries each thing that `sluice run` needs from the machine. */
export async function diagnose(): Promise<Finding[]> {
  if (IS_MAC) return (await import('./sandbox/seatbelt/seatbelt.js')).diagnoseSeatbelt();
  if (!IS_LINUX) {
    const cure = 'On Windows, use WSL 2 for those. The SDK, MCP and the gateway work without.';
    return [failed('system', 'Runs and mounts need Linux or macOS.', cure)];
  }
  const fuse = tried('FUSE', '/dev/fuse can be used', checkFuse);
  const sqlite = tried('SQLite', `it is built for Node ${process.version}`, () =>
    connectSqlite(':memory:', {}).close(),
  );
  return [fuse, await fusermount(), ...(await diagnoseSandbox()), sqlite];
}

/** Why the sandbox did not start. */
export async function explainFailedStart(): Promise<SluiceError> {
  if (IS_MAC) return (await import('./sandbox/seatbelt/seatbelt.js')).seatbeltFailure();
  const fault = (await diagnoseSandbox()).find(({ ok }) => !ok);
  const outcome = 'The sandbox could not start, so the command was not run';
  if (fault) return new SluiceError('no-sandbox', `${outcome}: ${fault.detail}`, ...fault.cures, WITHOUT_SANDBOX);
  return new SluiceError(
    'no-sandbox',
    `${outcome}. An empty sandbox does start here; bubblewrap gave its reason on standard error.`,
    'Check that the current directory still exists in the workspace, and that each allowed path can be reached.',
  );
}

async function diagnoseSandbox(): Promise<Finding[]> {
  const bwrap = findBubblewrap();
  if (bwrap === undefined) {
    return [
      failed('bubblewrap', 'bubblewrap (bwrap) is not on the PATH.', install('bubblewrap')),
      failed('user namespaces', 'They cannot be tried without bubblewrap.', install('bubblewrap')),
    ];
  }
  return Promise.all([bubblewrap(bwrap), namespaces(bwrap), perl()]);
}

const perl = (): Finding =>
  hasPerl() ? passed('Perl', PERL) : failed('Perl', `${PERL}, which starts the command, is missing.`, install('perl'));

function tried(name: string, detail: string, check: () => unknown): Finding {
  try {
    check();
    return passed(name, detail);
  } catch (error) {
    return failed(name, errorMessage(error), ...(error instanceof SluiceError ? error.cures : []));
  }
}

async function fusermount(): Promise<Finding> {
  const { ok, output } = await probe('fusermount3', ['--version']);
  return ok
    ? passed('fusermount3', output)
    : failed('fusermount3', 'fusermount3 cannot be run.', install('fuse3'), WITHOUT_FUSE);
}

async function bubblewrap(bwrap: string): Promise<Finding> {
  const name = 'bubblewrap';
  const [help, version, env] = await Promise.all([
    probe(bwrap, ['--help']),
    probe(bwrap, ['--version']),
    probe(ENV, ['--default-signal=INT', 'true']),
  ]);
  // One that refuses to be setuid still tells its version.
  const refusal = [version, help].find(({ ok }) => !ok);
  if (refusal) {
    const cure = isSetuid(bwrap) ? dropSetuid(bwrap) : install(name);
    return failed(name, `${bwrap} cannot be run (${refusal.output}).`, cure);
  }
  if (!help.output.includes('--perms')) {
    return failed(name, `${version.output} is too old.`, 'Install bubblewrap 0.5 or later.');
  }
  if (!env.ok) {
    const detail = `On a terminal, bubblewrap is started through ${ENV} --default-signal, which this env lacks.`;
    return failed(name, detail, 'Install GNU coreutils 8.31 or later.');
  }
  return passed(name, version.output);
}

async function namespaces(bwrap: string): Promise<Finding> {
  const name = 'user namespaces';
  const { ok, output } = await probeSandbox(bwrap);
  if (ok) return passed(name, `a sandbox starts, ${abstractSockets()}`);
  const refused = (why: string, ...cures: string[]): Finding => failed(name, `${why} (${output}).`, ...cures);
  if (isSetuid(bwrap) && output.includes('setuid use')) return refused('they cannot be tried', dropSetuid(bwrap));
  const off = ['user', 'mnt', 'pid', 'ipc'].filter((kind) => sysctl(`user/max_${kind}_namespaces`) === '0');
  if (off.length > 0) {
    const settings = off.map((kind) => `user.max_${kind}_namespaces=15000`).join(' ');
    return refused(`${off.join(' and ')} namespaces are turned off`, `Turn them on: sudo sysctl ${settings}`);
  }
  if (sysctl('kernel/unprivileged_userns_clone') === '0') {
    return refused('user namespaces are for root only', 'Allow them: sudo sysctl kernel.unprivileged_userns_clone=1');
  }
  if (existsSync('/.dockerenv') || existsSync('/run/.containerenv') || process.env.KUBERNETES_SERVICE_HOST) {
    return refused(
      'this container forbids user namespaces or mounts',
      'Start it with: --device /dev/fuse --cap-add SYS_ADMIN --security-opt seccomp=unconfined ' +
        '--security-opt apparmor=unconfined --security-opt systempaths=unconfined',
    );
  }
  if (sysctl('kernel/apparmor_restrict_unprivileged_userns') === '1') {
    const profile = `abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }`;
    return refused(
      'AppArmor restricts user namespaces',
      `Allow them to bubblewrap: echo '${profile}' | sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor`,
      'Or to every program: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0',
    );
  }
  return refused(
    'bubblewrap cannot set up its user namespaces',
    'Check that user.max_user_namespaces is not used up, and that no chroot or seccomp filter forbids them.',
  );
}

function abstractSockets(): string {
  if (hasLandlockScopes()) return 'and abstract sockets are blocked';
  return 'but without Landlock of Linux 6.12 --net host leaves abstract sockets open';
}
