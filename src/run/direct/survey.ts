import { type BigIntStats, lstatSync, readdirSync } from 'node:fs';
import { decodeName } from '../../base/names.js';
import { childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, typeOf } from '../../fs/mode.js';
import { toAttr } from '../../fs/overlay/project.js';
import { CHANNEL } from '../../fs/policy/policy.js';
import type { Attr, Name } from '../../fs/vfs.js';
import { readXattrs } from '../../platform/linux/file-calls.js';
import { isOpaque, isWhiteout } from './overlay-format.js';
import { type RunDirectory, stampOf, type Written } from './run-directory.js';
import { READ_ONLY_AREAS } from './write-out.js';

const LAYOUT: readonly string[] = Object.values(CHANNEL);

/** An entry of the run's tree. */
export interface Found {
  readonly path: string;
  readonly attr: Attr;
  /** Of a small file without xattrs, once it has been read ahead. */
  readonly contents?: Buffer | undefined;
}

export interface Removal {
  readonly path: string;
  /** If given, the directory itself stays, with only these names in it. */
  readonly except?: ReadonlySet<Name>;
}

/** What a command did to the run's tree. It reads no contents and follows no link. */
export class Survey {
  readonly removals: Removal[] = [];
  /** Parents first, with the directories that only hold a change. */
  readonly changed: Found[] = [];
  /** The further names of files that have several. */
  readonly links: { readonly path: string; readonly firstName: string }[] = [];
  /** What lies beside a channel's own directories, or in the place of one. */
  readonly strays: string[] = [];
  private readonly shared = new Map<bigint, { unchanged?: string; changed: Found[] }>();
  private readonly writtenIn = new Map<string, string[]>();

  constructor(
    private readonly directory: RunDirectory,
    private readonly written: ReadonlyMap<string, Written>,
    private readonly isChannel: boolean,
  ) {
    for (const path of written.keys()) {
      const siblings = this.writtenIn.get(parentPath(path)) ?? [];
      if (path !== '/') siblings.push(path);
      this.writtenIn.set(parentPath(path), siblings);
    }
    this.visit('/', false);
    for (const { unchanged, changed } of this.shared.values()) {
      const first = unchanged === undefined ? changed.shift() : undefined;
      if (first) this.changed.push(first);
      for (const { path } of changed) this.links.push({ path, firstName: unchanged ?? (first as Found).path });
    }
  }

  /** Returns whether anything changed at or below the path. */
  private visit(path: string, isInOpaque: boolean): boolean {
    const stat = lstatSync(this.directory.locate(path), { bigint: true });
    if (this.isChannel && path !== '/' && parentPath(path) === '/') {
      if (READ_ONLY_AREAS.some((area) => area === path)) return false;
      if (!LAYOUT.includes(path) || !stat.isDirectory()) {
        if (!this.isUnchanged(path, stat)) this.strays.push(path);
        return false;
      }
    }
    const isUnchanged = this.isUnchanged(path, stat);
    if (isUnchanged && !stat.isDirectory()) {
      if (stat.nlink > 1n && !isWhiteout(stat)) this.namesOf(stat).unchanged = path;
      return false;
    }
    if (isWhiteout(stat)) {
      this.removals.push({ path });
      return true;
    }
    const mode = this.directory.unlock(path, stat);
    const found = { path, attr: toAttr(0, { mode, size: Number(stat.size), stamp: '', raw: stat }) };
    const [oldType] = this.written.get(path) ?? [];
    const canBeUpdated = oldType === typeOf(found.attr) && (isFile(found.attr) || isDirectory(found.attr));
    if (oldType !== undefined && !canBeUpdated) this.removals.push({ path });
    if (!stat.isDirectory()) {
      (stat.nlink > 1n ? this.namesOf(stat).changed : this.changed).push(found);
      return true;
    }
    this.changed.push(found);
    if (this.visitChildren(path, isInOpaque) || !isUnchanged) return true;
    this.changed.pop();
    return false;
  }

  private visitChildren(path: string, isInOpaque: boolean): boolean {
    const place = this.directory.locate(path);
    const names = new Set(readdirSync(place, 'buffer').map(decodeName));
    const hidesProject = isInOpaque || (!this.isChannel && isOpaque(readXattrs(place, () => true)));
    if (hidesProject) this.removals.push({ path, except: names });
    const present = new Set([...names].map((name) => childPath(path, name)));
    const isFixed = this.isChannel && path === '/';
    const gone = isFixed ? [] : (this.writtenIn.get(path) ?? []).filter((child) => !present.has(child));
    for (const child of gone) this.removals.push({ path: child });
    let hasChanges = gone.length > 0;
    for (const child of present) hasChanges = this.visit(child, hidesProject) || hasChanges;
    return hasChanges;
  }

  private isUnchanged(path: string, stat: BigIntStats): boolean {
    return this.written.get(path)?.[1] === stampOf(stat);
  }

  private namesOf({ ino }: BigIntStats): { unchanged?: string; changed: Found[] } {
    const names = this.shared.get(ino) ?? { changed: [] };
    this.shared.set(ino, names);
    return names;
  }
}
