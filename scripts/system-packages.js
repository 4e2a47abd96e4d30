import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fail, say, succeeds } from './commands.js';

/**
 * Programs that npm can't supply, by what they are needed for. `name` is the package that holds `program`;
 * where a distribution calls it something else, add that under its package manager's name.
 */
const PACKAGES = {
  run: [
    { program: 'bwrap', name: 'bubblewrap' },
    { program: 'fusermount3', name: 'fuse3' },
    { program: 'perl', name: 'perl' },
    // These two build the SQLite module where no prebuilt one fits.
    { program: 'make', name: 'make' },
    { program: 'python3', name: 'python3', pacman: 'python' },
  ],
  test: [
    { program: 'chromium', name: 'chromium' },
    { program: 'firefox-esr', name: 'firefox-esr' },
    { program: 'curl', name: 'curl' },
    { program: 'jq', name: 'jq' },
    { program: 'getfattr', name: 'attr' },
    { program: 'setfacl', name: 'acl' },
    { program: 'chattr', name: 'e2fsprogs' },
    { program: 'git', name: 'git' },
    { program: 'nfs-ls', name: 'libnfs-utils', pacman: 'libnfs' },
    { program: 'qemu-system-x86_64', name: 'qemu-system-x86' },
    { program: 'initdb', name: 'postgresql', dnf: 'postgresql-server' },
    { program: 'pgbouncer', name: 'pgbouncer' },
    { program: 'sqlite3', name: 'sqlite3', dnf: 'sqlite', pacman: 'sqlite' },
    { program: 'tmux', name: 'tmux' },
    { program: 'socat', name: 'socat' },
    { program: 'openssl', name: 'openssl' },
    { program: 'javac', name: 'default-jdk-headless', dnf: 'java-latest-openjdk-devel', pacman: 'jdk-openjdk' },
    { program: 'ip', name: 'iproute2', dnf: 'iproute' },
    { program: 'ssh', name: 'openssh-client', dnf: 'openssh-clients', pacman: 'openssh' },
  ],
  bench: [
    { program: 'curl', name: 'curl' },
    { program: 'ip', name: 'iproute2', dnf: 'iproute' },
    { program: 'fuse-overlayfs', name: 'fuse-overlayfs' },
    { program: 'qemu-system-x86_64', name: 'qemu-system-x86' },
    { program: 'git', name: 'git' },
    { program: 'nfs-ls', name: 'libnfs-utils', pacman: 'libnfs' },
    { program: 'initdb', name: 'postgresql', dnf: 'postgresql-server' },
  ],
};

const POSTGRES = '/usr/lib/postgresql';

const MANAGERS = {
  'apt-get': {
    refresh: ['apt-get', 'update'],
    install: ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', 'install', '-y', '--no-install-recommends'],
  },
  dnf: { install: ['dnf', 'install', '-y'] },
  pacman: { install: ['pacman', '-S', '--needed', '--noconfirm'] },
};

/** Debian keeps PostgreSQL's programs off the PATH, in a directory for each version. */
export function postgresProgram(program) {
  const versions = existsSync(POSTGRES) ? readdirSync(POSTGRES).sort((a, b) => b - a) : [];
  return versions.map((version) => join(POSTGRES, version, 'bin', program)).find(existsSync) ?? program;
}

function onPath(program) {
  return (
    postgresProgram(program) !== program ||
    // Debian puts PgBouncer where only root's PATH looks.
    [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'].some((directory) =>
      existsSync(join(directory, program)),
    )
  );
}

export function installSystemPackages(purposes) {
  const missing = purposes.flatMap((purpose) => PACKAGES[purpose]).filter(({ program }) => !onPath(program));
  if (missing.length === 0) return;

  const manager = Object.keys(MANAGERS).find(onPath);
  const names = missing.map((entry) => entry[manager] ?? entry.name);
  const cure = `Install them yourself, then try again: ${names.join(' ')}`;
  if (!manager) fail(`Programs are missing, and none of ${Object.keys(MANAGERS).join(', ')} is here.`, cure);
  const asRoot = process.getuid() === 0 ? [] : ['sudo'];
  if (!asRoot.every(onPath)) fail('Programs are missing, and without sudo only root can install them.', cure);

  const { refresh, install } = MANAGERS[manager];
  say(`Installing ${names.join(', ')} with ${[...asRoot, manager].join(' ')}`);
  // One unreachable source fails the refresh, though the others may hold all that is needed.
  if (refresh) succeeds([...asRoot, ...refresh]);
  if (!succeeds([...asRoot, ...install, ...names])) fail(`${manager} could not install the missing programs.`, cure);
}
