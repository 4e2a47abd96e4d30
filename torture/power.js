// A disk whose power can be cut: ext4 in an image, of which a reboot finds only what had been written to the image.
import { execFileSync } from 'node:child_process';
import { closeSync, fsyncSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';

const EXT4_IOC_SHUTDOWN = 0x8004587d;
const WITHOUT_FLUSHING = 2;
/** Without ext4's kindness to programs that rename a file which they never flushed. */
const MOUNT_OPTIONS = 'loop,noauto_da_alloc,noinit_itable';

const run = (program, ...args) => execFileSync(program, args, { timeout: 60_000, stdio: 'pipe' });
const asRoot = (...command) => (process.getuid() === 0 ? run(...command) : run('sudo', ...command));

export class LoopDisk {
  constructor(directory, mountpoint) {
    this.image = join(directory, 'disk.img');
    this.mountpoint = mountpoint;
    const extras = `lazy_itable_init=1,lazy_journal_init=1,root_owner=${process.getuid()}:${process.getgid()}`;
    asRoot('mkfs.ext4', '-q', '-b', '4096', '-E', extras, this.image, '256M');
    asRoot('mount', '-o', MOUNT_OPTIONS, this.image, mountpoint);
  }

  flush() {
    run('sync', '-f', this.mountpoint);
  }

  /** As another program's fsync does: names and sizes reach the disk, and contents don't. */
  commitJournal() {
    const fd = openSync(join(this.mountpoint, 'bystander'), 'w');
    writeSync(fd, 'x');
    fsyncSync(fd);
    closeSync(fd);
  }

  cutAndBoot() {
    // The filesystem stops first, or the copy would mix several moments.
    const stop = `open(D, '<', shift) && ioctl(D, ${EXT4_IOC_SHUTDOWN}, $how = pack('L', ${WITHOUT_FLUSHING})) or die $!`;
    asRoot('perl', '-e', stop, this.mountpoint);
    // A copy, since a sandbox may keep the old filesystem alive, and `mount` would then give us that one again.
    const [old, copy] = [this.image, `${this.image}+`];
    run('cp', '--sparse=always', old, copy);
    this.unmount();
    rmSync(old);
    this.image = copy;
    asRoot('mount', '-o', MOUNT_OPTIONS, copy, this.mountpoint);
  }

  unmount() {
    asRoot('umount', '--lazy', this.mountpoint);
  }
}
