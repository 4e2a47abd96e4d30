import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { atEntry, makeDirectory, readBeneath, writeBeneath } from '../../platform/beneath.js';
import { type Location, Login } from '../agents/login.js';
import { fileOf, keysOf } from '../agents/profiles.js';
import type { ModelKeys } from '../models/keys.js';
import { providerNamed } from '../models/providers.js';
import type { RunOptions } from '../options.js';
import type { Mount } from '../sandbox/spec.js';
import { ESSENTIAL } from '../sandbox/system.js';
import { pathsOf } from '../sharing/places.js';
import type { Share } from '../sharing/shared-paths.js';
import type { Seed, Sharing } from '../sharing/sharing.js';
import type { Surroundings } from '../surroundings.js';
import { HomeDirectory } from './directory.js';
import { type LayerOptions, Layers } from './layers.js';

const LOGIN_CHECK_MS = 50;
const SEEDS_NOTE = 'seeds';
const MAX_SEED_BYTES = 64 * 2 ** 20;

interface HomeOptions extends Pick<LayerOptions, 'scratch' | 'canOverlay'>, Pick<RunOptions, 'mode' | 'defaultAllows'> {
  notice(text: string): void;
}

/** A command's private home, with the host's tools and settings set into it. */
export class Home {
  readonly mounts: Mount[] = [];
  readonly directory: HomeDirectory;
  private readonly sharing: Sharing;
  readonly #isReadOnly: boolean;
  readonly #shares: Share[];
  readonly #layers: Layers;
  #logins: Login[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    path: string,
    private readonly around: Surroundings,
    private readonly options: HomeOptions,
  ) {
    const { sharing } = around;
    const { home, shares } = sharing.paths;
    [this.directory, this.sharing, this.#isReadOnly] = [
      new HomeDirectory(path),
      sharing,
      options.defaultAllows === false,
    ];
    // The project or an allowed path can hold it, and a service account's may be / or /usr/sbin.
    const isReplaced = !sharing.paths.isTaken(home) && home !== '/' && home !== '/tmp' && !ESSENTIAL.test(home);
    this.#shares = isReplaced ? [{ at: home, kind: 'private', owner: 'the home directory' }, ...shares] : shares;
    for (const share of this.#shares)
      if (share.kind === 'private') mkdirSync(this.#sourceOf(share), { recursive: true, mode: 0o700 });
    this.#layers = new Layers(this.directory, { ...options, home, hasFuse: options.mode !== 'direct' });
  }

  async build(keys: ModelKeys): Promise<void> {
    for (const share of this.#shares) this.mounts.push(await this.#mountFor(share));
    for (const home of this.sharing.paths.homes) {
      const { root, path } = this.locate(home) ?? {};
      if (root && path) atEntry(root, path, true, makeDirectory);
    }
    this.#dropOutdatedSeeds();
    for (const seed of this.sharing.seeds) if (!this.sharing.paths.isTaken(seed.at)) this.#plant(seed);
    for (const [at, target] of this.sharing.paths.links) this.mounts.push({ kind: 'link', at, target });
    this.#lendLogins(keys);
  }

  /** Lends the command the logins of the agents that it starts, and takes back any that a killed run has left. */
  #lendLogins(keys: ModelKeys): void {
    for (const agent of this.around.profiles) {
      for (const part of agent.logins ?? []) {
        const [onHost] = pathsOf(fileOf(part));
        const inHome = this.locatePlace(onHost);
        if (!onHost || !inHome) continue;
        const file = { onHost, inHome, keys: keysOf(part), provider: providerNamed(agent.provider) };
        const login = new Login(file, this.directory, keys, this.options.notice);
        if (this.around.agents.includes(agent)) this.#logins.push(login);
        else if (this.directory.isFirst && login.isLent) login.takeBack();
      }
    }
    const sync = (): void => {
      for (const login of this.#logins) login.sync();
    };
    sync();
    if (this.#logins.length > 0) this.#timer = setInterval(sync, LOGIN_CHECK_MS);
  }

  /** Where the host keeps what the command has at `path`, if that is its own. */
  locate(path: string): Location | undefined {
    const [share] = this.#shares.filter(({ at }) => isWithin(path, at)).sort((a, b) => b.at.length - a.at.length);
    if (share?.kind !== 'private' || this.sharing.paths.isTaken(path)) return undefined;
    return { root: this.#sourceOf(share), path: relative(share.at, path) };
  }

  /** The same for a path as the person's variables give it. */
  locatePlace(path: string | undefined): Location | undefined {
    return path === undefined ? undefined : this.locate(this.sharing.paths.inSandbox(path));
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    const logins = this.#logins.splice(0);
    for (const login of logins) login.sync();
    try {
      await this.#layers.close();
    } finally {
      this.directory.close(() => {
        for (const login of logins) login.takeBack();
      });
    }
  }

  #sourceOf({ at }: Share): string {
    return at === this.sharing.paths.home ? this.directory.files : this.directory.placeFor(at, 'files');
  }

  async #mountFor(share: Share): Promise<Mount> {
    const [{ at, kind }, isReadOnly] = [share, this.#isReadOnly];
    if (kind === 'private') {
      return { kind: 'own', at, source: this.#sourceOf(share), isReadOnly };
    }
    if (kind === 'read-only' || isReadOnly) return { kind: 'read-only', at, source: at };
    const around = this.locate(join(at, '..'));
    const covered = around && { ...around, path: join(around.path, relative(join(at, '..'), at)) };
    return this.#layers.mountFor(share, covered);
  }

  /** A copy goes when the host's file has gone, unless a command has changed it. */
  #dropOutdatedSeeds(): void {
    const [before, now] = [
      this.directory.note(SEEDS_NOTE),
      this.sharing.seeds.filter(({ merge }) => !merge).map(({ at }) => at),
    ];
    const earlier = (JSON.parse(before ?? '[]') as string[]).filter((at) => !now.includes(at));
    for (const at of earlier) {
      const { root, path } = (!existsSync(at) && this.locate(at)) || {};
      if (root && path && readBeneath(root, path, MAX_SEED_BYTES)?.toString() === this.directory.note(at))
        atEntry(root, path, true, (entry) => rmSync(entry, { force: true }));
    }
    this.directory.saveNote(SEEDS_NOTE, JSON.stringify([...now, ...earlier.filter((at) => existsSync(at))]));
  }

  /** The command's own changes to a file last until the host's changes. */
  #plant({ at, text, merge }: Seed): void {
    const location = this.locate(at);
    if (!location?.path) {
      const source = join(mkdtempSync(join(this.options.scratch, 'seed-')), 'file');
      writeFileSync(source, text, { mode: 0o600 });
      this.mounts.push({ kind: 'own', at, source, isReadOnly: this.#isReadOnly });
      return;
    }
    const { root, path } = location;
    const [base, own] = [this.directory.note(at), readBeneath(root, path, MAX_SEED_BYTES)?.toString()];
    const wanted = own === undefined ? text : (merge?.(base, own) ?? ((base ?? '') === text ? own : text));
    try {
      if (wanted !== own) writeBeneath(root, path, wanted);
      if (text !== base) this.directory.saveNote(at, text);
    } catch {
      this.options.notice(`Your ${at} could not be copied in: an earlier command left something else in its place.`);
    }
  }
}
