// The host's side of an extract. Names, modes and link targets come from an agent or a server, and none is trusted.

import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  createReadStream,
  lstatSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { decodeName, encodeName, longerThan, PATH_MAX } from '../base/names.js';
import { ancestorsOf, canonicalPath, parentPath, pathParts } from '../base/paths.js';
import { isDirectory, isFile, isSymlink, typeOf } from '../fs/mode.js';
import { CHANNEL } from '../fs/policy/policy.js';
import { hostKey, mayBeWithin } from '../platform/files.js';
import { hostPath } from '../platform/host-path.js';
import { IS_MAC, refuseOnWindows } from '../platform/platform.js';
import { nodeHashing } from '../workspace/hashing/node.js';
import { flushToDisk, writeNewFile } from '../workspace/host-files.js';
import type { Channel, Extracted, OutputEntry } from './channel.js';
import { Deliveries } from './deliveries.js';
import { RUN_UNDER_WAY } from './unfinished.js';

/** Each entry costs an lstat for every directory above it. */
const MAX_LEVELS = 256;
/** What a draft's name can add to a path. */
const DRAFT_BYTES = 24;

export const NOT_OURS = 'the destination has a file of that name that no extract put there, or that was changed since';
export const LEADS_OUT = 'it is a link that leads out of output/';

/** An extracted file is never setuid or writable by all, and its owner can always read it. */
const hostMode = (entry: OutputEntry): number => (entry.mode & 0o775) | (isDirectory(entry) ? 0o700 : 0o400);

/** If every link's target has `..` only at its start, no chain of links can climb out of `output/`. */
export function staysInside(path: string, target: string): boolean {
  const parts = pathParts(target).filter((part) => part !== '.');
  const climbs = parts.filter((part) => part === '..').length;
  return !target.startsWith('/') && !parts.slice(climbs).includes('..') && climbs <= pathParts(path).length - 2;
}

/** Escaped bytes could spell a name a second way, which no check on the text would know. */
const isInOutput = (path: string): boolean =>
  path.startsWith(`${CHANNEL.output}/`) &&
  path === canonicalPath(path) &&
  !path.includes('\0') &&
  decodeName(encodeName(path)) === path;

/** Writes what is below `output/` into a host directory, and nowhere else. Each file appears whole or not at all. */
export class Destination {
  readonly deliveries: Deliveries;
  private readonly directory: string;
  /** Only these directories get their modes from the workspace. */
  private readonly made = new Set<string>();
  /** The first spelling of each path so far, on a disk that may ignore case and Unicode form. */
  private readonly spellings = IS_MAC ? new Map<string, string>() : undefined;

  constructor(
    directory: string,
    private readonly channel: Pick<Channel, 'name' | 'privatePaths'>,
    private readonly overwrite: boolean,
  ) {
    refuseOnWindows('Extracting into a directory');
    mkdirSync(directory, { recursive: true });
    this.directory = realpathSync(directory);
    this.deliveries = new Deliveries(this.directory, channel.name);
  }

  private hostPathOf(path: string): string {
    return this.directory + path.slice(CHANNEL.output.length);
  }

  /**
   * Resolves to a file's record, to nothing for a directory, or to the reason for skipping the entry. A directory must
   * be written before its contents. A link's content is its target.
   */
  async write(entry: OutputEntry, content: AsyncIterable<Uint8Array>): Promise<Extracted | string | undefined> {
    const { path } = entry;
    if (!isInOutput(path)) return 'it is not a path in output/';
    if (!isFile(entry) && !isDirectory(entry) && !isSymlink(entry)) return 'it is a special file';
    const destination = this.hostPathOf(path);
    if (longerThan(destination, PATH_MAX - DRAFT_BYTES) || pathParts(path).length > MAX_LEVELS)
      return 'it lies too deep';
    if (this.channel.privatePaths.some((secret) => mayBeWithin(destination, secret)))
      return "Sluice's own files are in its place";
    // A link where a directory belongs is never followed.
    for (const above of [...ancestorsOf(path)].reverse().slice(1)) {
      const stats = lstatSync(hostPath(this.hostPathOf(above)), { throwIfNoEntry: false });
      if (!stats?.isDirectory()) return 'its directory could not be made';
    }
    const other = this.collisionOf(path);
    if (other !== undefined) return `the disk may take it for ${other}`;
    const target = hostPath(destination);
    const existing = lstatSync(target, { throwIfNoEntry: false });
    if (existing && existing.isDirectory() !== isDirectory(entry)) return `${destination} is in the way`;
    if (isDirectory(entry)) {
      if (!existing) {
        mkdirSync(target, 0o700);
        this.made.add(path);
      }
      if (this.made.has(path)) chmodSync(target, hostMode(entry));
      return undefined;
    }
    // A copy that may be taken back must not cost a whole one.
    if (existing && entry.provisional && !this.overwrite && !this.deliveries.isProvisional(path)) return RUN_UNDER_WAY;
    const draft = hostPath(`${parentPath(destination)}/.sluice-${randomBytes(6).toString('hex')}.tmp`);
    const hash = nodeHashing.start();
    let size = 0;
    async function* hashed(): AsyncGenerator<Uint8Array> {
      for await (const piece of content) {
        hash.update(piece);
        size += piece.length;
        yield piece;
      }
    }
    try {
      if (isSymlink(entry)) {
        for await (const linkTarget of hashed()) {
          if (!staysInside(path, decodeName(linkTarget))) return LEADS_OUT;
          symlinkSync(Buffer.from(linkTarget), draft);
        }
      } else {
        await writeNewFile(draft, hashed());
        chmodSync(draft, hostMode(entry));
      }
      // Only now, since the copy may have taken long.
      const present = lstatSync(target, { throwIfNoEntry: false, bigint: true });
      const isForeign = present !== undefined && !this.overwrite && !this.deliveries.isOurs(path, present);
      if (isForeign && !(await areSame(draft, target))) return NOT_OURS;
      const left = lstatSync(draft, { bigint: true });
      if (!isForeign) renameSync(draft, target);
      this.deliveries.add(entry, isForeign ? undefined : left);
    } finally {
      rmSync(draft, { force: true });
    }
    return { path, destination, size, sha256: hash.digest('hex') };
  }

  /** Removes a copy that came before its run had ended, unless somebody has changed it. Says whether it did. */
  withdraw(path: string): boolean {
    if (!this.deliveries.isProvisional(path)) return false;
    const target = hostPath(this.hostPathOf(path));
    const present = lstatSync(target, { throwIfNoEntry: false, bigint: true });
    if (!present || !this.deliveries.isOurs(path, present)) return false;
    rmSync(target);
    this.deliveries.add({ path, version: '' }, undefined);
    return true;
  }

  private collisionOf(path: string): string | undefined {
    if (!this.spellings) return undefined;
    for (const part of [...ancestorsOf(path)].reverse().concat(path)) {
      const first = this.spellings.get(hostKey(part)) ?? part;
      if (first !== part) return first;
      this.spellings.set(hostKey(part), part);
    }
    return undefined;
  }

  /** The copies must reach the disk before the workspace may delete the originals. */
  flush(files: readonly Extracted[]): void {
    const destinations = files.map(({ destination }) => destination);
    const paths = [...destinations, ...new Set(destinations.map(parentPath))].map(hostPath).filter((path) => {
      // A consumer may already have taken a file away.
      const stats = lstatSync(path, { throwIfNoEntry: false });
      return stats?.isFile() || stats?.isDirectory();
    });
    flushToDisk(paths, this.directory);
  }
}

async function areSame(draft: string | Buffer, present: string | Buffer): Promise<boolean> {
  const [ours, theirs] = [lstatSync(draft), lstatSync(present)];
  if (ours.size !== theirs.size || typeOf(ours) !== typeOf(theirs)) return false;
  if (ours.isSymbolicLink()) return readlinkSync(draft, 'hex') === readlinkSync(present, 'hex');
  const hashOf = async (path: string | Buffer): Promise<string> => {
    const hash = nodeHashing.start();
    for await (const piece of createReadStream(path)) hash.update(piece);
    return hash.digest('hex');
  };
  return (await hashOf(draft)) === (await hashOf(present).catch(() => undefined));
}
