import { copyFileSync, lstatSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { mountTable } from '../../platform/mounts.js';
import { realPath } from '../../platform/real-path.js';
import { volatilePart } from '../../platform/runtime-directory.js';
import { rebuilt } from '../sandbox/bubblewrap/layout.js';
import type { Mount, Reach } from '../sandbox/spec.js';
import type { Mounted } from '../target.js';
import { CLAUDE_SETTINGS, KEPT_FILES, LAYERED_DIRECTORIES } from './files.js';
import { mountThrowaway } from './throwaway.js';
import { type KeptFile, prepareWriteBack } from './write-back.js';

/** Each entry costs a mount. In a fuller home directory, only what exists already gets a layer. */
const MAX_REBUILT_ENTRIES = 500;

/** The home directory as a command sees it: read-only, but for throwaway layers over what tools expect to write. */
export class HomeLayer {
  readonly mounts: Mount[] = [];
  readonly #writeBacks: (() => Promise<void>)[] = [];
  readonly #throwaways = new Map<string, { dir: string; mounted: Mounted }>();
  #scratchNames = 0;
  #volatile: string | undefined;

  constructor(
    private readonly reach: Reach,
    private readonly scratch: string,
    private readonly run: { readonly isDirect: boolean; notice(text: string): void },
  ) {}

  /** Where the kernel can't overlay a directory, a throwaway workspace is mounted on it. */
  async build(canOverlay: () => Promise<boolean>): Promise<void> {
    const home = realPath(homedir());
    if (home === undefined || home === '/' || home === '/tmp' || this.#isTaken(home)) return;
    const frame = rebuilt(home);
    const canAdd = frame.length <= MAX_REBUILT_ENTRIES;
    this.mounts.push(...(canAdd ? frame : [{ kind: 'read-only', at: home, source: home } as const]));

    const hostMounts = mountTable();
    let overlays: boolean | undefined;
    for (const name of LAYERED_DIRECTORIES) {
      const { at, exists } = locate(join(home, name));
      if (at === undefined || isWithin(home, at) || this.#isTaken(at)) continue;
      const kept = KEPT_FILES[name] ?? [];
      let layerRoot: string | undefined;
      if (!exists) {
        if (canAdd) layerRoot = this.#addEmpty(at, kept.length > 0);
      } else if (statSync(at).isDirectory() && !isWithin(this.scratch, at)) {
        overlays ??= await canOverlay();
        const holdsMount = hostMounts.some(({ dir }) => dir !== at && isWithin(dir, at));
        if (overlays && !holdsMount) layerRoot = this.#addOverlay(at);
        else if (this.run.isDirect) this.run.notice(`The kernel can't overlay ${at}, so it stays read-only.`);
        else layerRoot = await this.#addThrowaway(at, home);
      }
      if (layerRoot !== undefined) for (const path of kept) this.#keep({ hostRoot: at, layerRoot, path });
    }
    this.#addClaudeSettings(home, canAdd);
  }

  /** Copies out the logins and histories. Only for when the sandbox is gone. */
  async writeBack(): Promise<void> {
    await Promise.all(this.#writeBacks.map((writeBack) => writeBack()));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#throwaways.values()].map(({ mounted }) => mounted.unmount()));
  }

  #isTaken(path: string): boolean {
    const { root, allowed, hidden, secrets } = this.reach;
    return [root, ...allowed, ...hidden, ...secrets].some((directory) => isWithin(path, directory));
  }

  #volatileScratch(): string {
    this.#volatile ??= volatilePart(this.scratch);
    return this.#volatile;
  }

  #newDirectory(parent = this.scratch): string {
    const directory = join(parent, `home-${this.#scratchNames++}`);
    mkdirSync(directory, { mode: 0o700 });
    return directory;
  }

  #addEmpty(at: string, isReadAfterwards: boolean): string | undefined {
    const source = isReadAfterwards ? this.#newDirectory() : undefined;
    this.mounts.push(source === undefined ? { kind: 'private', at } : { kind: 'writable', at, source });
    return source;
  }

  #addOverlay(at: string): string {
    const upper = this.#newDirectory(this.#volatileScratch());
    this.mounts.push({ kind: 'overlay', at, source: at, upper, work: this.#newDirectory(this.#volatileScratch()) });
    return upper;
  }

  /** One mount serves all the directories that lie in the home directory. */
  async #addThrowaway(at: string, home: string): Promise<string> {
    const root = isWithin(at, home) ? home : at;
    let throwaway = this.#throwaways.get(root);
    if (!throwaway) {
      const dir = this.#newDirectory();
      const file = join(this.#volatileScratch(), `${basename(dir)}.db`);
      throwaway = { dir, mounted: await mountThrowaway(root, dir, file, this.reach.secrets) };
      this.#throwaways.set(root, throwaway);
    }
    const source = join(throwaway.dir, relative(root, at));
    this.mounts.push({ kind: 'writable', at, source });
    return source;
  }

  #addClaudeSettings(home: string, canAdd: boolean): void {
    const { at, exists } = locate(join(home, CLAUDE_SETTINGS.name));
    if (at === undefined || this.#isTaken(at) || !(exists ? statSync(at).isFile() : canAdd)) return;
    const layerRoot = this.#newDirectory();
    const source = join(layerRoot, basename(at));
    this.#keep({ hostRoot: dirname(at), layerRoot, path: basename(at), keys: CLAUDE_SETTINGS.keptKeys });
    if (exists) copyFileSync(at, source);
    else writeFileSync(source, '{}\n', { mode: 0o600 });
    this.mounts.push({ kind: 'writable', at, source });
  }

  #keep(file: KeptFile): void {
    this.#writeBacks.push(prepareWriteBack(file, (text) => this.run.notice(text)));
  }
}

/** A link is left as it is and its target gets the layer. One that leads nowhere has no place. */
function locate(path: string): { at: string | undefined; exists: boolean } {
  const stat = lstatSync(path, { throwIfNoEntry: false });
  return { at: stat?.isSymbolicLink() ? realPath(path) : path, exists: stat !== undefined };
}
