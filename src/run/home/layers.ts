import { existsSync, mkdirSync, mkdtempSync, renameSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { atEntry } from '../../platform/beneath.js';
import { mountTable } from '../../platform/mounts.js';
import type { Location } from '../agents/login.js';
import type { Mount } from '../sandbox/spec.js';
import type { Share } from '../sharing/shared-paths.js';
import type { Mounted } from '../target.js';
import type { HomeDirectory } from './directory.js';

export interface LayerOptions {
  readonly home: string;
  readonly scratch: string;
  /** False in direct mode, which is for machines without it. */
  readonly hasFuse: boolean;
  /** Whether the kernel can make overlays whose changes go into this directory. */
  canOverlay(directory: string): Promise<boolean>;
}

/** Lets a command write to the host's caches and toolchains, with its changes in its own home. */
export class Layers {
  readonly #served = new Map<string, { dir: string; mounted: Mounted }>();
  readonly #hostMounts = mountTable();
  #canOverlay: boolean | undefined;

  constructor(
    private readonly directory: HomeDirectory,
    private readonly options: LayerOptions,
  ) {}

  /** `covered` is where the command's own files at that path would be. */
  async mountFor({ at, kind }: Share, covered: Location | undefined): Promise<Mount> {
    const readOnly: Mount = { kind: 'read-only', at, source: at };
    if ([this.options.scratch, this.directory.path].some((own) => isWithin(own, at))) return readOnly;
    this.#canOverlay ??= await this.options.canOverlay(this.directory.path);
    const holdsMount = this.#hostMounts.some(({ dir }) => dir !== at && isWithin(dir, at));
    // The kernel can't copy up what belongs to a user whom the sandbox doesn't have.
    if (this.#canOverlay && !holdsMount && statSync(at).uid === process.geteuid?.()) return this.#overlay(at, covered);
    // Programs start slowly through FUSE, and a toolchain works without being written.
    return kind === 'cache' && this.options.hasFuse ? this.#serve(at) : readOnly;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#served.values()].map(({ mounted }) => mounted.unmount()));
  }

  #overlay(at: string, covered: Location | undefined): Mount {
    const { directory } = this;
    const [kept, work] = [
      directory.placeFor(at, 'upper'),
      join(directory.path, 'work', basename(directory.placeFor(at, ''))),
    ];
    mkdirSync(work, { recursive: true });
    if (!existsSync(kept)) {
      mkdirSync(dirname(kept), { recursive: true });
      if (covered && directory.isFirst) adopt(covered, kept);
      mkdirSync(kept, { recursive: true });
    }
    if (directory.isFirst) return { kind: 'overlay', at, source: at, upper: kept, work };
    // Two overlays can't write to one directory.
    const fresh = (): string => mkdtempSync(join(this.options.scratch, 'layer-'));
    return { kind: 'overlay', at, source: at, between: kept, upper: fresh(), work: fresh() };
  }

  /** One mount serves all the directories that lie in the home directory. */
  async #serve(at: string): Promise<Mount> {
    const { home, scratch } = this.options;
    const root = isWithin(at, home) ? home : at;
    let served = this.#served.get(root);
    if (!served) {
      const [dir, file] = [mkdtempSync(join(scratch, 'layer-')), this.directory.placeFor(root, 'changes.db')];
      mkdirSync(dirname(file), { recursive: true });
      served = { dir, mounted: await (await import('./fuse-layer.js')).mountFuseLayer(root, dir, file) };
      this.#served.set(root, served);
    }
    return { kind: 'writable', at, source: join(served.dir, relative(root, at)) };
  }
}

/** What a command installed there before the host had that directory stays visible. */
function adopt({ root, path }: Location, upper: string): void {
  try {
    atEntry(root, path, false, (entry) => renameSync(`${entry}/`, upper));
  } catch {
    // There is no such directory. With the final slash, a link in its place doesn't count as one.
  }
}
