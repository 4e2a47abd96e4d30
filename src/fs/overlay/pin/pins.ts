import { FsError } from '../../../base/errors.js';
import { compareNames } from '../../../base/names.js';
import { allAbove } from '../../../base/paths.js';
import { sluiceMounts } from '../../../platform/mounts.js';
import { isDirectory, isFile, isSymlink } from '../../mode.js';
import { fromPast, historyKey } from '../../store/snapshots/history.js';
import type { Store } from '../../store/store.js';
import { HISTORY, PIN, PIN_KEY } from '../../store/tables.js';
import { formatStat, type HostStat, type Project, toHostStat } from '../project.js';
import type { SqlReader } from '../sql-reader.js';
import { damagedPin, PinContents } from './contents.js';
import type { Manifest, PinnedEntry, PinnedFile } from './manifest.js';
import { PinnedProject } from './pinned-project.js';
import { Survey } from './survey.js';

/** A changed or untracked file is stored if it is at most this large, and they come to at most so much together. */
export const PINNED_FILE_LIMIT = 64 * 2 ** 20;
const PINNED_TOTAL_LIMIT = 2 ** 30;
const READ_ATTEMPTS = 3;

/** Two files with the same id have the same contents. */
const contentId = ({ stamp, size }: HostStat): string => `${stamp}:${size}`;

/** Makes pins, and knows which one a workspace has. That choice is a versioned row, so each snapshot keeps its pin. */
export class Pins {
  private readonly contents: PinContents;
  private loaded: PinnedProject | undefined;
  private isStale = true;

  constructor(
    private readonly store: Store,
    private readonly file: SqlReader,
    private readonly host: Project,
  ) {
    this.contents = new PinContents(store, file);
    store.rows.onReset(() => {
      this.isStale = true;
    });
  }

  /** Nothing while the workspace follows the project. */
  get current(): PinnedProject | undefined {
    if (this.isStale) {
      const id = this.file.all('SELECT manifest FROM sluice_pin')[0]?.[0] as string | undefined;
      if (id !== this.loaded?.id) this.loaded = id === undefined ? undefined : this.load(id);
      this.isStale = false;
    }
    return this.loaded;
  }

  load(id: string): PinnedProject {
    const text = this.contents.whole(id)?.toString();
    if (text === undefined) throw damagedPin('the list of files');
    return new PinnedProject(this.host, this.contents, id, JSON.parse(text) as Manifest);
  }

  /** Stores the project as it is now, without switching to it. Nothing unless it is the top of a git checkout. */
  capture(): Promise<PinnedProject | undefined> {
    for (const { dir } of sluiceMounts()) this.host.hide(dir);
    return Survey.untilStable(this.host, (survey) =>
      this.store.transactor.run('write', async () => {
        const entries = await this.storeFiles(survey);
        const checkouts = survey.checkouts.map((checkout) => ({
          ...checkout,
          index: (entries.get(`${checkout.gitDir}/index`) as PinnedFile | undefined)?.content,
        }));
        return this.save({ checkouts, modes: [...survey.modes], umask: survey.umask }, entries);
      }),
    );
  }

  /** Has the pin show the host's entries at these paths. */
  async refresh(paths: readonly string[]): Promise<void> {
    const pin = this.current;
    if (!pin) return;
    const survey = new Survey(this.host);
    const entries = new Map(pin.entries);
    const pinned = paths.filter((path) => !pin.follows(path));
    for (const above of allAbove(pinned)) if (!isDirectory(pin.stat(above))) survey.addEntry(above);
    for (const path of pinned) survey.addEntry(path);
    for (const [path, entry] of await this.storeFiles(survey)) entries.set(path, entry);
    await this.switchTo(
      await this.save({ ...pin.manifest, modes: [...new Map([...pin.modes, ...survey.modes])] }, entries),
    );
  }

  /** False if another process has cleared a captured pin away meanwhile. */
  has(pin: PinnedProject): Promise<boolean> {
    return this.contents.has(pin.id);
  }

  /** Without a pin, the workspace follows the project. */
  async switchTo(pin: PinnedProject | undefined): Promise<void> {
    const { rows, transactor } = this.store;
    if (pin?.id === (await rows.get(PIN, PIN_KEY))?.manifest) return;
    await (pin ? rows.put(PIN, { key: PIN_KEY, manifest: pin.id }) : rows.delete(PIN, PIN_KEY));
    await rows.flush();
    [this.loaded, this.isStale] = [pin, false];
    transactor.feed.noteEverything();
  }

  /** Frees what neither the workspace nor a snapshot has pinned. */
  async sweep(): Promise<void> {
    const { rows } = this.store;
    await rows.flush();
    const pasts = await rows.scan(HISTORY, { equal: [historyKey(PIN, PIN_KEY)] });
    const choices = [await rows.get(PIN, PIN_KEY), ...pasts.map((past) => fromPast(past).row as typeof PIN.row)];
    const used = new Set<string | undefined>();
    for (const id of new Set(choices.flatMap((choice) => choice?.manifest ?? []))) {
      const { checkouts, entries } = id === this.loaded?.id ? this.loaded.manifest : this.load(id).manifest;
      used.add(id);
      for (const { index } of checkouts) used.add(index);
      for (const [, entry] of entries) if (typeof entry === 'object') used.add(entry.content);
    }
    await this.contents.keepOnly(used);
  }

  private async save(rest: Omit<Manifest, 'entries'>, entries: Map<string, PinnedEntry>): Promise<PinnedProject> {
    const manifest = { ...rest, entries: [...entries].sort(([a], [b]) => compareNames(a, b)) };
    const text = Buffer.from(JSON.stringify(manifest));
    const id = this.store.hashing.of(text);
    await this.contents.add(id, text);
    await this.store.rows.flush();
    return id === this.loaded?.id ? this.loaded : new PinnedProject(this.host, this.contents, id, manifest);
  }

  private async storeFiles({ entries, indexes }: Survey): Promise<Map<string, PinnedEntry>> {
    const stored = new Map<string, PinnedEntry>();
    let room = PINNED_TOTAL_LIMIT;
    for (const [path, entry] of entries) {
      const index = indexes.get(path);
      if (entry !== 'file') stored.set(path, entry);
      else if (index) {
        const { bytes, hostStat, isHostsOwn } = index;
        const content = isHostsOwn ? contentId(hostStat) : this.store.hashing.of(bytes);
        await this.contents.add(content, bytes);
        stored.set(path, { stat: formatStat(withSize(hostStat, bytes.length)), content });
      } else {
        // Without its own state git would not work at all.
        const limit = path.includes('/.git/') ? PINNED_FILE_LIMIT : Math.min(room, PINNED_FILE_LIMIT);
        const { file, bytes } = await this.storeFile(path, limit);
        room -= bytes;
        stored.set(path, file);
      }
    }
    return stored;
  }

  /** If a file keeps changing, as a log does, the last attempt to read it is kept. */
  private async storeFile(path: string, limit: number): Promise<{ file: PinnedEntry; bytes: number }> {
    for (let attempt = 1; ; attempt++) {
      const stat = this.host.stat(path);
      if (!stat || !(isFile(stat) || isSymlink(stat))) return { file: 'absent', bytes: 0 };
      const kept = { file: { stat: formatStat(stat), content: contentId(stat) }, bytes: stat.size };
      if (stat.size > limit) return { file: { stat: kept.file.stat }, bytes: 0 };
      if (await this.contents.has(kept.file.content)) return kept;
      try {
        const bytes = isSymlink(stat) ? this.host.readlink(path) : this.host.readBytes(path, stat);
        if (this.host.stat(path)?.stamp !== stat.stamp && attempt < READ_ATTEMPTS) continue;
        const read = withSize(stat, bytes.length);
        await this.contents.add(contentId(read), bytes);
        return { file: { stat: formatStat(read), content: contentId(read) }, bytes: bytes.length };
      } catch (error) {
        if (!(error instanceof FsError) || error.code === 'ENOSPC') throw error;
        // What the person can't read, the command can't either.
        if (error.code === 'EACCES') return { file: 'follows', bytes: 0 };
        if (attempt === READ_ATTEMPTS) throw error.at('pin', path);
      }
    }
  }
}

const withSize = ({ raw }: HostStat, size: number): HostStat => toHostStat({ ...raw, size: BigInt(size) });
