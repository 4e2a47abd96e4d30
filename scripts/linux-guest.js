// A small virtual machine with Linux's own NFS client, for hosts whose kernel has none. It needs no KVM.
import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fail, ROOT, say, succeeds } from './commands.js';

const KERNEL_PACKAGE = 'linux-image-cloud-amd64';
const MODULES = ['virtio_pci', 'virtio_net', 'nfsv3'];
const SERVER = '10.0.2.100';
const DONE = '@@done';

/** Runs each line from the serial port as a script in base64, and then tells its status. */
const INIT = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin HOME=/tmp
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
ip addr add 10.0.2.15/24 dev eth0
ip link set eth0 up
stty raw -echo
echo; echo ${DONE} 0
while read -r line; do
  echo $line | base64 -d > /script
  sh -e /script < /dev/null > /printed 2>&1
  status=$?
  cat /printed; echo; echo ${DONE} $status
done
`;

// Named after what it is made from, so that a change here builds it again.
const PLACE = join(
  ROOT,
  '.cache/guest',
  createHash('sha256')
    .update(INIT + MODULES)
    .digest('hex')
    .slice(0, 12),
);
const [KERNEL, INITRAMFS] = ['vmlinuz', 'initramfs'].map((name) => join(PLACE, name));

const output = (program, args, options) => execFileSync(program, args, { encoding: 'latin1', ...options });

function download(directory) {
  const depends = output('apt-cache', ['depends', KERNEL_PACKAGE]);
  const [, image] = /Depends: (linux-image-\S+)/.exec(depends) ?? [];
  return image && succeeds(['apt-get', 'download', '-qq', image, 'busybox-static'], { cwd: directory });
}

function unpackPackages(directory) {
  const attempt = () => {
    try {
      return download(directory);
    } catch {
      return false;
    }
  };
  // The lists of packages may be missing or old.
  if (!attempt() && !(succeeds(['apt-get', 'update']) && attempt()))
    fail(`The NFS tests need Debian's ${KERNEL_PACKAGE} and busybox-static, and apt-get could not download them.`);
  for (const name of readdirSync(directory)) output('dpkg-deb', ['-x', name, '.'], { cwd: directory });
}

/** Numbers the modules so that each comes after those it needs. */
function copyModules(files, busybox, target) {
  const added = new Set();
  function add(name) {
    const file = files.find((path) => [`${name}.ko`, `${name}.ko.xz`].includes(basename(path)));
    // One that has no file is part of the kernel.
    if (!file || added.has(name)) return;
    const bytes = file.endsWith('.xz')
      ? execFileSync(busybox, ['xzcat', file], { maxBuffer: 2 ** 26 })
      : readFileSync(file);
    for (const needed of /\0depends=([^\0]*)/.exec(bytes.toString('latin1'))?.[1].split(',') ?? []) add(needed);
    writeFileSync(join(target, `${String(added.size).padStart(2, '0')}-${name}.ko`), bytes);
    added.add(name);
  }
  for (const name of MODULES) add(name);
}

/** The guest runs this machine's own git. */
function copyGit(root) {
  const git = '/usr/bin/git';
  for (const file of [git, ...output('ldd', [git]).match(/\/\S+/g)]) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), readFileSync(file), { mode: 0o755 });
  }
}

export function installGuest() {
  if (existsSync(INITRAMFS)) return;
  if (process.arch !== 'x64') fail('The NFS tests boot a guest with the git of this machine, which must be x86-64.');
  say("Building a guest for the NFS tests from Debian's cloud kernel");
  rmSync(dirname(PLACE), { recursive: true, force: true });
  const [packages, root] = [join(PLACE, 'packages'), join(PLACE, 'root')];
  for (const name of ['bin', 'dev', 'proc', 'tmp', 'mnt', 'modules']) mkdirSync(join(root, name), { recursive: true });
  mkdirSync(packages);
  unpackPackages(packages);
  const files = readdirSync(packages, { recursive: true }).map((name) => join(packages, name));
  const busybox = files.find((path) => path.endsWith('/bin/busybox'));
  cpSync(busybox, join(root, 'bin/busybox'));
  copyModules(files, busybox, join(root, 'modules'));
  copyGit(root);
  writeFileSync(join(root, 'init'), INIT, { mode: 0o755 });
  renameSync(
    files.find((path) => path.includes('/boot/vmlinuz-')),
    KERNEL,
  );
  output('sh', ['-c', 'find . | "$0" cpio -o -H newc > ../draft 2> /dev/null', busybox], { cwd: root });
  renameSync(join(PLACE, 'draft'), INITRAMFS);
  for (const directory of [packages, root]) rmSync(directory, { recursive: true });
}

/** The guest's command to mount the port that it was given. */
export const mountCommand = (port, directory, ...more) =>
  `mkdir -p ${directory}; mount -t nfs -o ${['vers=3,tcp', `port=${port}`, `mountport=${port}`, 'nolock', ...more]} ${SERVER}:/ ${directory}`;

/**
 * Boots a guest that can reach this port of 127.0.0.1, and nothing else. QEMU connects to it once, at the start. With
 * `reconnects` it does so for each connection of the guest, through a pipe that can delay a write by 40 ms.
 */
export async function startGuest(port, { reconnects = false } = {}) {
  if (!existsSync(INITRAMFS)) throw new Error('The guest is not built. "npm test" builds it.');
  const target = reconnects ? `cmd:socat - TCP:127.0.0.1:${port},,nodelay` : `tcp:127.0.0.1:${port},,nodelay=on`;
  const options = {
    accel: 'tcg',
    m: '512',
    display: 'none',
    serial: 'stdio',
    kernel: KERNEL,
    initrd: INITRAMFS,
    append: 'console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests',
    netdev: ['user,id=net,restrict=on,ipv6=off', `guestfwd=tcp:${SERVER}:${port}-${target}`].join(','),
    device: 'virtio-net-pci,netdev=net,romfile=',
  };
  const flags = Object.entries(options).flatMap(([name, value]) => [`-${name}`, value]);
  const qemu = spawn('qemu-system-x86_64', ['-nodefaults', '-no-reboot', ...flags]);
  let complaints = '';
  qemu.stderr.on('data', (piece) => {
    complaints = (complaints + piece).slice(-2000);
  });
  await once(qemu, 'spawn');
  const lines = createInterface(qemu.stdout)[Symbol.asyncIterator]();

  async function result() {
    const printed = [];
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (!line.value.startsWith(DONE)) printed.push(line.value);
      else if (line.value === `${DONE} 0`) return printed.join('\n').trim();
      else throw new Error(`The guest's script failed:\n${printed.join('\n')}`);
    }
    throw new Error(`The guest has stopped:\n${printed.join('\n')}\n${complaints}`);
  }

  const booted = result();
  booted.catch(() => {});
  return {
    /** Runs a shell script as root, one at a time, and gives what it printed. Rejects if it fails. */
    async run(script) {
      await booted;
      qemu.stdin.write(`${Buffer.from(script).toString('base64')}\n`);
      return result();
    },
    async stop() {
      if (qemu.kill('SIGKILL')) await once(qemu, 'exit');
    },
  };
}
