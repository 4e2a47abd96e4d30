import { lstatSync, readlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { ancestorsOf, isWithin, MAX_LINKS_FOLLOWED } from '../../base/paths.js';
import { realPath, realPathOfFuture } from '../../platform/real-path.js';
import type { Reach } from '../sandbox/spec.js';
import { ESSENTIAL, isSystem } from '../sandbox/system.js';
import { pathsOf, XDG_PLACES } from './places.js';

export interface Share {
  /** A real path. */
  readonly at: string;
  /** A command may change a toolchain or a cache, for its own workspace. A `private` directory shows nothing. */
  readonly kind: 'read-only' | 'toolchain' | 'cache' | 'private';
  /** Who needs it. */
  readonly owner: string;
}

/** The parts of the host that a command's tools need, beyond the system. */
export class SharedPaths {
  /** The real path of the person's home directory. */
  readonly home = realPathOfFuture(homedir());
  /** By the path that tools use, where it really is. */
  readonly links = new Map<string, string>();
  /** Directories that tools expect to find, and to write. */
  readonly homes = new Set<string>();
  readonly #shares = new Map<string, Share>();
  /** These hold a bit of everything, so none is shown as a whole. */
  readonly #personal = [homedir(), ...XDG_PLACES.flatMap((place) => pathsOf(place))].map(realPathOfFuture);

  constructor(private readonly reach: Reach) {
    if (this.home !== resolve(homedir())) this.links.set(resolve(homedir()), this.home);
  }

  /** Without those that another shows already. */
  get shares(): Share[] {
    const all = [...this.#shares.values()];
    const isBelow = (share: Share, other: Share): boolean =>
      other !== share && isWithin(share.at, other.at) && (other.kind !== 'private' || share.kind === 'private');
    const isNeedless = (share: Share): boolean =>
      all.some((other) => isBelow(share, other) && (other.kind !== 'read-only' || share.kind === 'read-only'));
    return all.filter((share) => !isNeedless(share));
  }

  /** Shows a path, if it exists and is the tool's alone. Returns where it really is. */
  show(path: string, kind: Share['kind'], owner: string): string | undefined {
    // Nothing of the host's shows in a private directory, so its links don't matter.
    const at = kind === 'private' ? this.inSandbox(path) : realPath(path);
    if (at === undefined || this.isTaken(at) || (kind !== 'private' && this.holdsPersonal(at))) return undefined;
    this.link(path, at);
    const isNeeded = kind === 'private' ? !this.#isSpokenFor(at) : kind === 'cache' || !isSystem(at);
    if (isNeeded && (this.#shares.get(at)?.kind ?? 'private') === 'private') this.#shares.set(at, { at, kind, owner });
    return at;
  }

  /** Also from each path on the way, since a link that shows may lead to one that doesn't. */
  link(path: string, real: string): void {
    let way: string | undefined = this.inSandbox(path);
    for (let links = 0; way !== undefined && way !== real && links < MAX_LINKS_FOLLOWED; links++) {
      this.links.set(way, real);
      way = afterFirstLink(way);
    }
  }

  /** The home directory itself may lie behind a link. */
  inSandbox(path: string): string {
    return isWithin(path, homedir()) ? join(this.home, relative(homedir(), path)) : path;
  }

  isShown(real: string): boolean {
    if (isSystem(real)) return true;
    return [...this.#shares.values()].some(({ at, kind }) => kind !== 'private' && isWithin(real, at));
  }

  /** Whether something else has a say there: the workspace, the person's own flags, or the sandbox. */
  isTaken(real: string): boolean {
    const { root, allowed, readable, hidden } = this.reach;
    const named = readable.filter((path) => !isWithin(this.home, path));
    return [root, ...allowed, ...named, ...hidden, '/proc', '/dev'].some((directory) => isWithin(real, directory));
  }

  holdsPersonal(real: string): boolean {
    return real === '/tmp' || [...this.#personal, this.reach.root].some((path) => isWithin(path, real));
  }

  /** Whether a private directory there would be needless, or would cover what is needed. */
  #isSpokenFor(real: string): boolean {
    return isWithin(real, this.home) || isWithin(this.home, real) || real === '/tmp' || ESSENTIAL.test(real);
  }
}

function afterFirstLink(path: string): string | undefined {
  const link = [path, ...ancestorsOf(path)].findLast((part) =>
    lstatSync(part, { throwIfNoEntry: false })?.isSymbolicLink(),
  );
  return link && resolve(dirname(link), readlinkSync(link), relative(link, path));
}
