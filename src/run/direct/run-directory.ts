import { randomBytes } from 'node:crypto';
import {
  appendFileSync,
  type BigIntStats,
  chmodSync,
  closeSync,
  existsSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { errorCode } from '../../base/errors.js';
import { OUTSIDE, OUTSIDE_GIT } from '../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS } from '../../fs/mode.js';
import { hostPath } from '../../platform/host-path.js';
import { type HostPath, mountId } from '../../platform/linux/file-calls.js';
import { tryLock } from '../../platform/linux/flock.js';
import { sluiceHome } from '../../workspace/catalog/home.js';
import { flushToDisk } from '../../workspace/host-files.js';
import type { ProjectScan } from './project-scan.js';
import { removeLater, removeNow } from './trash.js';

const NAME = /^run-[0-9a-f]{16}$/;
/** A character takes up to three bytes, and the kernel takes paths of 4,095. */
const MAX_PATH_CHARACTERS = 1000;

/** How an entry of the tree looked before the command started. */
export type Written = readonly [type: number, stamp: string];

/** All that the import of the run's changes needs to know. It exists from before the command starts until its changes are safe. */
export interface Manifest extends Partial<ProjectScan> {
  readonly agent: string;
  readonly run: string;
  readonly call: number;
  /** Unix milliseconds. What changed in the project after this, the command may never have seen. */
  readonly startedAt: number;
  /** What held the run's unflushed writes, as `cacheId` names it. */
  readonly cache?: string;
  /** Real paths in the project that the command wasn't shown. */
  readonly hidden: readonly string[];
  readonly written: readonly (readonly [path: string, Written])[];
}

/** Differs after any change to an inode: its ctime can't be set back. */
export const stampOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string => `${ino}:${size}:${mtimeNs}:${ctimeNs}`;

/** Where a direct run's files are until they are imported. Whoever has one of these holds its lock. */
export class RunDirectory {
  /** What the command writes: an overlay's upper directory, or the whole of a channel. */
  readonly tree: string;
  readonly work: string;
  readonly outsideGit: { readonly upper: string; readonly work: string };
  private readonly manifestFile: string;
  private readonly modesFile: string;
  private readonly anchors = new Map<string, number>();
  private trueModes: Map<string, number> | undefined;

  private constructor(
    readonly path: string,
    private readonly lock: number,
  ) {
    this.tree = join(path, 'files');
    this.work = join(path, 'work/project');
    this.outsideGit = { upper: path + OUTSIDE_GIT, work: join(path, 'work/outside') };
    this.manifestFile = join(path, 'manifest.json');
    this.modesFile = join(path, 'modes');
  }

  static create(): RunDirectory {
    const path = join(sluiceHome(), 'direct', `run-${randomBytes(8).toString('hex')}`);
    mkdirSync(path, { recursive: true, mode: 0o700 });
    const directory = RunDirectory.claim(realpathSync(path)) as RunDirectory;
    for (const part of [directory.tree, directory.work, directory.outsideGit.work])
      mkdirSync(part, { recursive: true });
    return directory;
  }

  /** The path comes from a workspace's file, which can be crafted, and what is claimed gets deleted. */
  static claim(path: string): RunDirectory | 'live' | 'missing' {
    if (!NAME.test(basename(path))) return 'missing';
    let lock: number;
    try {
      lock = openSync(path, 'r');
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return 'missing';
      throw error;
    }
    if (tryLock(lock, 'exclusive')) return new RunDirectory(path, lock);
    closeSync(lock);
    return 'live';
  }

  /** A workspace's path in the tree. One that is too long for the kernel starts from an open directory on its way. */
  locate(path: string): HostPath {
    return hostPath(this.spell(path));
  }

  /** The same place as `locate` gives, as text. */
  spell(path: string): string {
    let [base, rest] = [this.tree, path];
    while (rest.length > MAX_PATH_CHARACTERS) {
      const cut = rest.lastIndexOf('/', MAX_PATH_CHARACTERS);
      const above = base + rest.slice(0, cut);
      if (!this.anchors.has(above)) this.anchors.set(above, openSync(hostPath(above), 'r'));
      [base, rest] = [`/proc/self/fd/${this.anchors.get(above)}`, rest.slice(cut)];
    }
    return base + rest;
  }

  /** Makes an entry readable, and returns the mode that the command gave it, which is noted first in case of a crash. */
  unlock(path: string, stat: BigIntStats): number {
    this.trueModes ??= this.readModes();
    const mode = Number(stat.mode);
    const trueMode = this.trueModes.get(`${stat.ino}`) ?? mode;
    const needed = isDirectory({ mode }) ? 0o500 : isFile({ mode }) ? 0o400 : 0;
    if ((mode & needed) === needed) return trueMode;
    appendFileSync(this.modesFile, `\n${stat.ino} ${trueMode};`, { flush: true });
    this.trueModes.set(`${stat.ino}`, trueMode);
    chmodSync(this.locate(path), (mode & PERMISSIONS) | needed);
    return trueMode;
  }

  /** Changes at a reboot, and when the disk is mounted anew. Whatever had not been flushed by then may be lost. */
  cacheId(): string {
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()}:${mountId(this.path)}`;
  }

  /** Takes the outside repository's changes out of the tree, where the kernel's overlay would list them. */
  detachOutside(): void {
    renameSync(this.tree + OUTSIDE, this.path + OUTSIDE);
  }

  attachOutside(): void {
    if (!existsSync(this.path + OUTSIDE)) return;
    if (lstatSync(this.tree + OUTSIDE, { throwIfNoEntry: false }))
      renameSync(this.tree + OUTSIDE, `${this.tree}${OUTSIDE}.made`);
    renameSync(this.path + OUTSIDE, this.tree + OUTSIDE);
  }

  saveManifest(manifest: Manifest): void {
    const draft = `${this.manifestFile}.draft`;
    writeFileSync(draft, JSON.stringify(manifest), { flush: true });
    renameSync(draft, this.manifestFile);
    flushToDisk([this.path], this.path);
  }

  /** Nothing if the command never started, or its changes are imported, or the person has taken the files away. */
  readManifest(): Manifest | undefined {
    if (!existsSync(this.manifestFile) || !existsSync(this.tree)) return undefined;
    return JSON.parse(readFileSync(this.manifestFile, 'utf8')) as Manifest;
  }

  /** The manifest goes first, or a half-removed tree would pass for the command's deletions. */
  async remove(when: 'now' | 'later' = 'now'): Promise<void> {
    rmSync(this.manifestFile, { force: true });
    flushToDisk([this.path], this.path);
    await (when === 'now' ? removeNow(this.path) : removeLater(this.path));
  }

  close(): void {
    for (const fd of [...this.anchors.values(), this.lock]) closeSync(fd);
  }

  private readModes(): Map<string, number> {
    const text = existsSync(this.modesFile) ? readFileSync(this.modesFile, 'utf8') : '';
    return new Map([...text.matchAll(/^(\d+) (\d+);/gm)].map(([, ino, mode]) => [ino as string, Number(mode)]));
  }
}
