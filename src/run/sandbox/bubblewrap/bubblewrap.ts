import { existsSync, mkdirSync, mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { release } from 'node:os';
import { join } from 'node:path';
import { isWithin } from '../../../base/paths.js';
import { mountTable } from '../../../platform/mounts.js';
import { isProgram, placesOnPath, probe } from '../../../platform/programs.js';
import { removeTree, runtimeDirectory } from '../../../platform/runtime-directory.js';
import type { Mount } from '../spec.js';
import { baseSystem } from './layout.js';

const SETUID = 0o4000;

export const ENV = '/usr/bin/env';
export const ISOLATION = ['--unshare-pid', '--unshare-ipc', '--cap-drop', 'ALL', '--die-with-parent'];

export const findBubblewrap = (): string | undefined => placesOnPath('bwrap').find(isProgram);

/** Whether it would run in its setuid mode, which has no overlays, and which versions after 0.11.1 refuse. */
export const isSetuid = (bwrap: string): boolean => process.getuid?.() !== 0 && (statSync(bwrap).mode & SETUID) !== 0;

/**
 * Even `--ro-bind-try` forgives only a source that is missing. One that can't be looked at, such as a dead sshfs or
 * another user's FUSE mount, would stop the sandbox.
 */
export async function withoutDeadMounts(mounts: readonly Mount[]): Promise<Mount[]> {
  const points = new Set(mountTable().map(({ dir }) => dir));
  const checked = mounts.map(async (mount) => {
    if (mount.kind !== 'read-only' || !points.has(mount.source)) return [mount];
    return stat(mount.source).then(
      () => [mount],
      () => [],
    );
  });
  return (await Promise.all(checked)).flat();
}

/** The options that build `mounts`, which come parents first. */
export function mountOptions(mounts: readonly Mount[]): string[] {
  const seals = mounts
    .filter((mount) => mount.kind === 'frame' || (mount.kind === 'own' && mount.isReadOnly))
    .flatMap(({ at }) => ['--remount-ro', at]);
  return [...mounts.flatMap(optionsOf), ...seals];
}

function optionsOf(mount: Mount): string[] {
  const { at } = mount;
  switch (mount.kind) {
    case 'read-only':
      return ['--ro-bind-try', mount.source, at];
    case 'own':
    case 'writable':
    case 'view':
      return [isWithin(at, '/dev') ? '--dev-bind' : '--bind', mount.source, at];
    case 'overlay':
      return [
        ...[mount.source, mount.between ?? []].flat().flatMap((lower) => ['--overlay-src', lower]),
        '--overlay',
        mount.upper,
        mount.work,
        at,
      ];
    case 'link':
      return ['--symlink', mount.target, at];
    case 'frame':
      // The root is an empty tmpfs to begin with.
      return at === '/' ? [] : ['--tmpfs', at];
    case 'private':
      return ['--perms', ['/tmp', '/var/tmp', '/dev/shm'].includes(at) ? '1777' : '0755', '--tmpfs', at];
    case 'directory':
      return ['--perms', '0700', '--dir', at];
    case 'way':
      return ['--perms', '0755', '--dir', at];
    case 'unreadable':
      // A bind allows no devices, so opening this one is refused.
      return ['--ro-bind', '/dev/null', at];
    case 'dev':
    case 'proc':
      return [`--${mount.kind}`, at];
  }
}

/** Starts a sandbox with nothing to do. */
export async function probeSandbox(bwrap: string, extra: readonly Mount[] = []): ReturnType<typeof probe> {
  const mounts = new Map([...baseSystem(), ...extra].map((mount) => [mount.at, mount]));
  return probe(bwrap, [...ISOLATION, ...mountOptions([...mounts.values()]), ENV, 'true']);
}

/**
 * Whether bubblewrap can mount an overlay here: that takes version 0.11, Linux 5.11 and a filesystem at `scratch` that can
 * hold an upper directory. Tried once for each binary, kernel and filesystem.
 */
export async function supportsOverlay(bwrap: string, scratch: string): Promise<boolean> {
  if (isSetuid(bwrap)) return false;
  const { ino, mtimeMs } = statSync(bwrap);
  const verdict = join(runtimeDirectory(), `overlay-${ino}-${mtimeMs}-${release()}-${statSync(scratch).dev}`);
  if (existsSync(`${verdict}.yes`)) return true;
  if (existsSync(`${verdict}.no`)) return false;
  const trial = mkdtempSync(join(scratch, 'trial-'));
  const directories = { source: join(trial, 'lower'), upper: join(trial, 'upper'), work: join(trial, 'work') };
  for (const directory of Object.values(directories)) mkdirSync(directory);
  const { ok, output } = await probeSandbox(bwrap, [{ kind: 'overlay', at: '/tmp/trial', ...directories }]);
  // The kernel leaves a directory of mode 0 in it.
  await removeTree(trial);
  // Any other failure says nothing about overlays, and may be mended.
  if (ok || output.includes('overlay')) writeFileSync(`${verdict}.${ok ? 'yes' : 'no'}`, '');
  return ok;
}
