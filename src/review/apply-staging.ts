import { execFile } from 'node:child_process';
import { chmodSync, linkSync, lstatSync, symlinkSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Project } from '../overlay/project.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS } from '../vfs/mode.js';
import { parentPath } from '../vfs/paths.js';
import type { Ino } from '../vfs/vfs.js';
import type { Placement, Plan } from './apply-plan.js';
import { DIRECTORY, inheritOwner, newFile, type Step, signatureOf } from './apply-steps.js';
import { readWhole } from './change.js';
import { flushToDisk, writeNewFile } from './host-files.js';

const OWNER_ACCESS = 0o700;

/** Writes every new file into the staging directory, and resolves to the steps that move them into place. */
export async function stage(
  plan: Plan,
  project: Project,
  staging: string,
  onFile: () => Promise<void> | void,
): Promise<Step[]> {
  const puts = await stageFiles(plan.placements, project, staging, onFile);
  const removals = [...plan.removals]
    .reverse()
    .map(
      ([path, { raw, mode, stamp }], i): Step =>
        isDirectory({ mode })
          ? { kind: 'rmdir', path, mode: (mode & PERMISSIONS) | OWNER_ACCESS }
          : { kind: 'remove', path, slot: puts.length + i, expect: signatureOf(raw), stamp },
    );
  const mkdirs = [...plan.directories.keys()].map((path): Step => ({ kind: 'mkdir', path }));
  const changes = [...removals, ...mkdirs, ...puts];

  // A read-only directory is opened for the length of the apply.
  const unlocks: Step[] = [];
  const modes = new Map<string, Step>();
  for (const path of new Set([...changes.map((step) => parentPath(step.path)), ...plan.removals.keys()])) {
    const stat = project.stat(path);
    if (!stat || !isDirectory(stat) || (stat.mode & OWNER_ACCESS) === OWNER_ACCESS) continue;
    const [from, to] = [stat.mode & PERMISSIONS, (stat.mode & PERMISSIONS) | OWNER_ACCESS];
    unlocks.push({ kind: 'chmod', path, expect: DIRECTORY, from, to });
    if (!plan.removals.has(path)) modes.set(path, { kind: 'chmod', path, expect: DIRECTORY, from: to, to: from });
  }
  for (const [path, to] of plan.directories)
    modes.set(path, { kind: 'chmod', path, expect: DIRECTORY, from: OWNER_ACCESS, to });
  for (const [path, { current, mode }] of plan.modes) {
    const from = (current.mode & PERMISSIONS) | (modes.has(path) ? OWNER_ACCESS : 0);
    modes.set(path, { kind: 'chmod', path, expect: signatureOf(current.raw), from, to: mode });
  }
  return [...unlocks, ...changes, ...[...modes.values()].sort((a, b) => b.path.length - a.path.length)];
}

async function stageFiles(
  placements: readonly Placement[],
  project: Project,
  staging: string,
  onFile: () => Promise<void> | void,
): Promise<Step[]> {
  const root = project.stat('/');
  const linked = new Map<Ino, string>();
  const written: string[] = [];
  for (const [slot, placement] of placements.entries()) {
    const { stored, version, replaces } = placement;
    const file = newFile(staging, slot);
    const twin = stored && linked.get(stored.ino);
    if (twin) linkSync(twin, file);
    else await writeNode(file, placement);
    if (!twin && isFile(version)) written.push(file);
    if (stored && stored.nlink > 1) linked.set(stored.ino, file);
    inheritOwner(file, replaces ?? root);
    await onFile();
  }
  flushToDisk(written, staging);
  return placements.map(({ path, version, mode, replaces }, slot) => {
    const file = newFile(staging, slot);
    if (!isSymlink(version)) chmodSync(file, mode);
    const staged = signatureOf(lstatSync(file, { bigint: true }));
    return {
      kind: 'put',
      path,
      slot,
      staged,
      expect: replaces ? signatureOf(replaces.raw) : null,
      stamp: replaces?.stamp,
    };
  });
}

async function writeNode(file: string, { version, replaces, mtimeMs }: Placement): Promise<void> {
  if (isSymlink(version)) return symlinkSync((await readWhole(version)) as Buffer, file);
  if (!isFile(version)) {
    await promisify(execFile)('mkfifo', [file]);
    return;
  }
  // A changed file gets today's time, or a build on the host could take its stale output for current.
  const times = replaces || mtimeMs === undefined ? undefined : { mtime: mtimeMs / 1000, mtimeNsec: 0 };
  await writeNewFile(file, (await version.content()) ?? [], times);
}
