import { lstatSync, lutimesSync, readdirSync, readlinkSync, rmSync, type Stats, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage } from '../../base/errors.js';
import { canonicalPath, isWithin } from '../../base/paths.js';
import { S_IFLNK, typeOf } from '../../fs/mode.js';
import { atEntry, inDirectory, readBeneath, writeBeneath } from '../../platform/beneath.js';
import type { AgentState, StateFile } from '../../workspace/agent-state.js';
import type { Home } from '../home/home.js';
import { pathsOf } from '../sharing/places.js';
import type { Location } from './login.js';
import { type AgentProfile, fileOf, keysOf } from './profiles.js';

const MAX_MEBIBYTES = 1024;
const MAX_FILES = 100_000;
const MAX_DEPTH = 32;
/** Downloads, caches and what only a live process needs. They stay in the home, but out of the workspace's file. */
const NOT_SAVED = /^(\.tmp|bin|cache|debug|logs?|node_modules|packages|shell[-_]snapshots|snapshot)$|-shm$|\.lock$/;
const VERSION_NOTE = 'agent state';
const STAMPS_NOTE = 'agent state stamps';

interface Found extends Location {
  readonly stat: Stats;
}

/** Keeps a copy of the agents' state in the workspace's file, for a fork, a moved file or an encrypted workspace. */
export class StateKeeper {
  /** By the name that each is stored under, which doesn't depend on where this machine has it. */
  readonly #places = new Map<string, Location>();
  readonly #logins: string[] = [];
  #stamps = new Map<string, string>();
  #saving: Promise<void> = Promise.resolve();

  constructor(
    private readonly stored: AgentState,
    private readonly home: Home,
    profiles: readonly AgentProfile[],
    private readonly notice: (text: string) => void,
  ) {
    for (const { name, state, logins = [] } of profiles) {
      const locate = (place: string): Location | undefined => home.locatePlace(pathsOf(place)[0]);
      // A file of which only some keys are the login holds state too.
      for (const place of [...state, ...logins.filter(keysOf).map(fileOf)]) {
        const location = locate(place);
        if (location) this.#places.set(`/${name}/${encodeURIComponent(place)}`, location);
      }
      for (const part of logins) {
        const location = keysOf(part) ? undefined : locate(fileOf(part));
        if (location) this.#logins.push(join(location.root, location.path));
      }
    }
  }

  /** Fills a home that doesn't have what the workspace's file has. */
  async restore(): Promise<void> {
    const { directory } = this.home;
    const version = await this.stored.version();
    if (version === undefined) return;
    if (version === directory.note(VERSION_NOTE) || !directory.isFirst) {
      this.#stamps = new Map(JSON.parse(directory.note(STAMPS_NOTE) ?? '[]'));
      return;
    }
    await this.stored.read((file) => this.#put(file));
    this.#note(version, this.#scan());
  }

  /** Never rejects. While the agent runs, a save that it overtakes is left to the next. */
  save(isLive: boolean): Promise<void> {
    this.#saving = this.#saving
      .then(() => this.#save(isLive))
      .catch((error) => {
        if (!isLive)
          this.notice(`The agent's conversations could not be stored in the workspace: ${errorMessage(error)}`);
      });
    return this.#saving;
  }

  async #save(isLive: boolean): Promise<void> {
    const found = this.#scan();
    const changed = [...found].filter(([name, { stat }]) => this.#stamps.get(name) !== stampOf(stat));
    const removed = [...this.#stamps.keys()].filter((name) => !found.has(name));
    if (changed.length + removed.length === 0) return;
    if ([...found.values()].reduce((sum, { stat }) => sum + stat.size, 0) > MAX_MEBIBYTES * 2 ** 20)
      throw new Error(`they are over ${MAX_MEBIBYTES} MiB.`);
    const files = changed.flatMap(([path, { stat, ...location }]): StateFile[] => {
      const bytes = stat.isFile()
        ? readBeneath(location.root, location.path, stat.size)
        : Buffer.from(atEntry(location.root, location.path, false, (entry) => readlinkSync(entry)));
      return bytes ? [{ path, mode: stat.mode, modifiedMs: Math.round(stat.mtimeMs), bytes }] : [];
    });
    // A database and its journal must be of one moment.
    if (isLive && describe(this.#scan()) !== describe(found)) return;
    this.#note(await this.stored.save(files, removed), found);
  }

  #note(version: string, found: Map<string, Found>): void {
    this.#stamps = new Map(JSON.parse(describe(found)));
    this.home.directory.saveNote(STAMPS_NOTE, describe(found));
    this.home.directory.saveNote(VERSION_NOTE, version);
  }

  /** The workspace's file may be a stranger's, so a name in it can lead nowhere but into its place. */
  #put({ path: written, mode, modifiedMs, bytes }: StateFile): void {
    const name = canonicalPath(written);
    const [stored = '', place] = [...this.#places].find(([prefix]) => isWithin(name, prefix)) ?? [];
    if (!place) return;
    const [root, path] = [place.root, join(place.path, name.slice(stored.length))];
    if (this.#logins.includes(join(root, path))) return;
    if (typeOf({ mode }) !== S_IFLNK) writeBeneath(root, path, bytes, mode & 0o777);
    atEntry(root, path, true, (entry) => {
      if (typeOf({ mode }) === S_IFLNK) {
        rmSync(entry, { force: true });
        symlinkSync(bytes, entry);
      }
      // An agent finds its latest conversation by the time.
      lutimesSync(entry, modifiedMs / 1000, modifiedMs / 1000);
    });
  }

  #scan(): Map<string, Found> {
    const found = new Map<string, Found>();
    const visit = (name: string, { root, path }: Location, entry: string, depth: number): void => {
      const stat = lstatSync(entry, { throwIfNoEntry: false });
      if (found.size > MAX_FILES) throw new Error(`they have over ${MAX_FILES} files.`);
      if (!stat || depth > MAX_DEPTH || this.#logins.some((login) => join(root, path).startsWith(login))) return;
      if (stat.isFile() || stat.isSymbolicLink()) found.set(name, { root, path, stat });
      if (!stat.isDirectory() || (stat.mode & 0o500) !== 0o500) return;
      inDirectory(entry, (directory) => {
        for (const child of readdirSync(directory))
          if (depth > 0 ? !/-shm$|^node_modules$/.test(child) : !NOT_SAVED.test(child))
            visit(`${name}/${child}`, { root, path: join(path, child) }, join(directory, child), depth + 1);
      });
    };
    for (const [name, place] of this.#places) {
      if (place.path === '') visit(name, place, place.root, 0);
      else if (lstatSync(join(place.root, place.path, '..'), { throwIfNoEntry: false })?.isDirectory())
        atEntry(place.root, place.path, false, (entry) => visit(name, place, entry, 0));
    }
    return found;
  }
}

const stampOf = ({ size, mtimeMs, mode }: Stats): string => `${size} ${Math.round(mtimeMs)} ${mode}`;

const describe = (found: Map<string, Found>): string =>
  JSON.stringify([...found].map(([name, { stat }]) => [name, stampOf(stat)]));
