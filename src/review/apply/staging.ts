import { execFile } from 'node:child_process';
import { accessSync, chmodSync, constants, linkSync, lstatSync, lutimesSync, mkdirSync, symlinkSync } from 'node:fs';
import { promisify } from 'node:util';
import { sleep } from '../../base/clock.js';
import { parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFDIR, typeOf } from '../../fs/mode.js';
import type { Project } from '../../fs/overlay/project.js';
import { hostPath } from '../../platform/host-path.js';
import { flushToDisk, writeNewFile } from '../../workspace/host-files.js';
import { readWhole } from '../diff/change.js';
import {
  canGiveAway,
  giveAttributes,
  type HostAttributes,
  inheritFrom,
  readAttributes,
  withoutGroupRights,
} from './host-attributes.js';
import type { Placement, Plan } from './plan.js';
import { DIRECTORY, newFile, type Step, signatureOf, stagingFor } from './steps.js';
import { timesFor } from './times.js';

const OWNER_ACCESS = 0o700;

type Access = HostAttributes & { readonly mode: number };

/** The owner, attributes and mode that each entry of a plan gets: those of what it continues, or else its directory's. */
class Inheritance {
  private readonly directories = new Map<string, Access>();

  constructor(
    private readonly plan: Plan,
    private readonly project: Project,
  ) {}

  ofDirectory(path: string): Access {
    let access = this.directories.get(path);
    if (!access) {
      const mode = this.plan.directories.get(path);
      access =
        mode === undefined
          ? { ...(readAttributes(this.project, path) as HostAttributes), mode: this.project.stat(path)?.mode ?? 0 }
          : this.of(path, S_IFDIR | mode);
      this.directories.set(path, access);
    }
    return access;
  }

  of(path: string, mode: number, replaces?: { mode: number }): Access {
    const isSameKind = replaces && typeOf(replaces) === typeOf({ mode });
    const kept = this.plan.inherited.get(path) ?? (isSameKind ? readAttributes(this.project, path) : undefined);
    return kept ? { ...kept, mode } : inheritFrom(this.ofDirectory(parentPath(path)), { mode });
  }
}

/** Writes every new file into the staging directory, and resolves to the steps that move them into place. */
export async function stage(plan: Plan, project: Project, onFile: () => Promise<void> | void): Promise<Step[]> {
  const inheritance = new Inheritance(plan, project);
  for (const staging of new Set(
    [...plan.placements.map(({ path }) => path), ...plan.removals.keys()].map((path) => stagingFor(project, path)),
  ))
    mkdirSync(staging, { recursive: true, mode: OWNER_ACCESS });
  const puts = await stageFiles(plan, project, inheritance, onFile);
  const removals = [...plan.removals].reverse().map(
    ([path, { raw, mode, stamp }], i): Step =>
      isDirectory({ mode })
        ? {
            kind: 'rmdir',
            path,
            mode: (mode & PERMISSIONS) | OWNER_ACCESS,
            attributes: readAttributes(project, path),
          }
        : { kind: 'remove', path, slot: puts.length + i, expect: signatureOf(raw), stamp },
  );
  const mkdirs = [...plan.directories.keys()].map(
    (path): Step => ({ kind: 'mkdir', path, attributes: inheritance.ofDirectory(path) }),
  );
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
  for (const path of plan.directories.keys()) {
    const access = inheritance.ofDirectory(path);
    const to = safeMode(access, access.mode & PERMISSIONS);
    modes.set(path, { kind: 'chmod', path, expect: DIRECTORY, from: OWNER_ACCESS, to });
  }
  for (const [path, { current, mode }] of plan.modes) {
    const from = (current.mode & PERMISSIONS) | (modes.has(path) ? OWNER_ACCESS : 0);
    modes.set(path, { kind: 'chmod', path, expect: signatureOf(current.raw), from, to: mode });
  }
  return [...unlocks, ...changes, ...[...modes.values()].sort((a, b) => b.path.length - a.path.length)];
}

async function stageFiles(
  plan: Plan,
  project: Project,
  inheritance: Inheritance,
  onFile: () => Promise<void> | void,
): Promise<Step[]> {
  const { placements } = plan;
  const files = placements.map(({ path }, slot) => newFile(stagingFor(project, path), slot));
  const linked = new Map<string, string>();
  const written = new Map<string, string[]>();
  for (const [slot, placement] of placements.entries()) {
    const { path, stored, version } = placement;
    const [file, staging] = [files[slot] as string, stagingFor(project, path)];
    const twin = stored && linked.get(`${staging}/${stored.ino}`);
    if (twin) linkSync(twin, file);
    else await writeNode(file, placement);
    if (!twin && isFile(version)) written.get(staging)?.push(file) ?? written.set(staging, [file]);
    if (stored && stored.nlink > 1) linked.set(`${staging}/${stored.ino}`, file);
    await onFile();
  }
  for (const [staging, inside] of written) flushToDisk(inside, staging);
  const times = timesFor(plan, Date.now() + 1);
  const isRewritten = placements.map(
    (placement) => !plan.inherited.has(placement.path) && mustRewrite(project, placement),
  );
  for (const [slot, { path, version, mode, replaces }] of placements.entries()) {
    if (isRewritten[slot]) continue;
    const [file, seconds] = [files[slot] as string, (times.get(path) as number) / 1000];
    const access = inheritance.of(path, typeOf(version) | mode, replaces);
    lutimesSync(file, new Date(), seconds < 0 ? new Date(seconds * 1000) : seconds);
    giveAttributes(file, access);
    if (!isSymlink(version)) chmodSync(file, safeMode(access, access.mode & PERMISSIONS));
  }
  // A build that follows at once must not find times from the future.
  const latest = placements.reduce(
    (time, { path }) => (plan.keepsTime.has(path) ? time : Math.max(time, times.get(path) as number)),
    0,
  );
  if (latest > Date.now()) await sleep(latest - Date.now());
  return placements.map(({ path, replaces }, slot): Step => {
    const expect = replaces ? signatureOf(replaces.raw) : null;
    if (isRewritten[slot]) return { kind: 'rewrite', path, slot, expect: expect as string };
    const staged = signatureOf(lstatSync(files[slot] as string, { bigint: true }));
    return { kind: 'put', path, slot, staged, expect, stamp: replaces?.stamp };
  });
}

/** A group that can't be kept gets no more than everybody has. */
function safeMode({ gid }: HostAttributes, mode: number): number {
  return canGiveAway({ uid: process.geteuid?.() ?? 0, gid }) ? mode : withoutGroupRights(mode);
}

/** Somebody else's file keeps its owner only if it is written in place. */
function mustRewrite(project: Project, { path, version, mode, replaces }: Placement): boolean {
  if (!replaces || !isFile(replaces) || !isFile(version) || mode !== (replaces.mode & PERMISSIONS)) return false;
  const { uid, gid, nlink } = replaces.raw;
  if (nlink > 1n || canGiveAway({ uid: Number(uid), gid: Number(gid) })) return false;
  try {
    accessSync(hostPath(project.locate(path)), constants.R_OK | constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

async function writeNode(file: string, { version }: Placement): Promise<void> {
  if (isSymlink(version)) symlinkSync((await readWhole(version)) as Buffer, file);
  else if (isFile(version)) await writeNewFile(file, (await version.content()) ?? []);
  else await promisify(execFile)('mkfifo', [file]);
}
