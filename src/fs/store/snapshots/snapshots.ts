import { remedy, SluiceError } from '../../../base/errors.js';
import type { Attr, Caller, Ino } from '../../vfs.js';
import type { AuditLog } from '../audit-log.js';
import {
  BLOB_LINKS,
  CHUNKS,
  DENTRIES,
  FIRST_PROJECT_INO,
  HISTORY,
  INODES,
  ORPHANS,
  SNAPSHOTS,
  type SnapshotRow,
  SYMLINKS,
  USAGE,
  type Used,
  WHITEOUTS,
  XATTRS,
} from '../tables.js';
import type { Rows } from '../transactions/rows.js';
import type { Tree } from '../tree/tree.js';
import type { Quota, Usage } from '../usage.js';
import type { History } from './history.js';
import { fromPast, historyKey, isNewerThan } from './history.js';

type SnapshotKind = SnapshotRow['kind'];

/** How many of each automatic kind are kept. */
const KEPT: Record<SnapshotKind, number> = {
  manual: 1000,
  run: 20,
  prompt: 100,
  call: 100,
  restore: 20,
  undo: 20,
  apply: 20,
  update: 20,
};
export const UNDOABLE: readonly SnapshotKind[] = ['run', 'prompt', 'call', 'restore', 'update'];
const NAME = /^(?!\d+$)[\p{L}\p{N}_][\p{L}\p{N}_.@:+ -]{0,127}$/u;
const MAX_LABEL_LENGTH = 200;
const PROMPTS_KEY = 'prompts';
const SHOWN_IN_ERROR = 20;

/** The parts of a store that snapshots cover. */
interface VersionedStore {
  readonly id: string;
  readonly rows: Rows;
  readonly history: History;
  readonly tree: Tree;
  readonly usage: Usage;
  readonly audit: AuditLog;
  setQuotas(quotas: readonly Quota[]): Promise<void>;
  setting<T>(key: string): Promise<T | undefined>;
  saveSetting(key: string, value: unknown): Promise<void>;
  invalidateCaches(): void;
  reserve(bytes: number): void;
}

/** Taking, restoring and removing snapshots. Changes need a transaction of their own, not a grouped one. */
export class Snapshots {
  constructor(private readonly store: VersionedStore) {}

  /** Oldest first. */
  list(): Promise<SnapshotRow[]> {
    return this.store.rows.scan(SNAPSHOTS, {});
  }

  /** By name or by number. A caller that finds many gives the list. */
  async find(reference: string | number, listed?: readonly SnapshotRow[]): Promise<SnapshotRow> {
    const all = listed ?? (await this.list());
    const found = all.find(({ id, name }) => String(id) === String(reference) || name === reference);
    if (found) return found;
    const known = all.slice(-SHOWN_IN_ERROR).map(({ id, name }) => (name === null ? id : `${id} (${name})`));
    const cure =
      all.length === 0
        ? remedy('It has none yet. Take one', 'snapshot', { workspace: this.store.id })
        : `Its ${all.length > known.length ? 'latest' : 'snapshots'} are: ${known.join(', ')}`;
    throw new SluiceError('unknown-snapshot', `${this.store.id} has no snapshot ${reference}.`, cure);
  }

  /** Like `find`, but rejects a void snapshot, whose contents are lost. */
  async findWhole(reference: string | number): Promise<SnapshotRow> {
    const snapshot = await this.find(reference);
    if (!snapshot.isVoid) return snapshot;
    throw new SluiceError(
      'void-snapshot',
      `Snapshot ${reference} can't be used: since it was taken, AgentFS has opened the file or damage has cost it rows. Nothing was changed.`,
      remedy('Take a new snapshot', 'snapshot', { workspace: this.store.id }),
    );
  }

  async take(
    caller: Caller,
    kind: SnapshotKind,
    about: { name?: string | undefined; label?: string | undefined },
  ): Promise<SnapshotRow> {
    const snapshot = await this.add(caller, kind, about);
    await this.trim(kind);
    return snapshot;
  }

  /** It is named `prompt-N`. No number is given twice, so the log's stay true. */
  async takeBeforePrompt(caller: Caller, label: string): Promise<SnapshotRow> {
    const names = new Set((await this.list()).map(({ name }) => name));
    let number = Number((await this.store.setting(PROMPTS_KEY)) ?? 0) + 1;
    while (names.has(`prompt-${number}`)) number++;
    await this.store.saveSetting(PROMPTS_KEY, number);
    return this.take(caller, 'prompt', { name: `prompt-${number}`, label });
  }

  /** Resolves to the snapshot that it takes first. */
  async restore(
    caller: Caller,
    target: SnapshotRow,
    kind: 'restore' | 'undo' | 'apply' = 'restore',
  ): Promise<SnapshotRow> {
    const before = await this.add(caller, kind, {
      label: `${kind === 'restore' ? 'restore' : 'undo to'} ${target.name ?? target.id}`,
    });
    await this.goBack(target, before.id);
    await this.store.audit.append(caller, {
      op: 'restore',
      path: '/',
      detail: { snapshot: target.id, before: before.id },
    });
    await this.trim(kind);
    return before;
  }

  /** Takes back the latest prompt, run, tool call, update or restore that still stands; or the latest run, and all since. */
  async undo(caller: Caller, wholeRun = false): Promise<{ target: SnapshotRow; before: SnapshotRow }> {
    const standing = (await this.list()).filter(({ kind, isUndone }) => UNDOABLE.includes(kind) && !isUndone);
    const latest = standing.findLast(({ kind }) => kind === 'run' || !wholeRun);
    if (!latest)
      throw new SluiceError(
        'nothing-to-undo',
        `${this.store.id} has no run or prompt left to take back.`,
        remedy('See what can be restored', 'list-snapshots', { workspace: this.store.id }),
      );
    const target = await this.findWhole(latest.id);
    // A run that did nothing before its first prompt is not a step of its own.
    const run = target.kind === 'prompt' ? standing.at(-2) : undefined;
    const first = run?.kind === 'run' && !(await this.hasChangedBetween(run, target)) ? run : target;
    for (const step of standing)
      if (step.id >= first.id) await this.store.rows.put(SNAPSHOTS, { ...step, isUndone: 1 });
    return { target, before: await this.restore(caller, target, 'undo') };
  }

  /** Marks every snapshot unusable, after rows have changed without their old versions being kept. */
  async voidAll(): Promise<void> {
    for (const snapshot of await this.list()) await this.store.rows.put(SNAPSHOTS, { ...snapshot, isVoid: 1 });
  }

  /** Frees what only these snapshots needed, and resolves to them. */
  async remove(isRemoved: (snapshot: SnapshotRow) => boolean): Promise<SnapshotRow[]> {
    const { rows, history } = this.store;
    const all = await this.list();
    const removed = all.filter(isRemoved);
    const left = all.filter((snapshot) => !removed.includes(snapshot));
    await rows.flush();
    for (const { id } of removed) {
      const [previous, next] = [left.findLast((other) => other.id < id), all.find((other) => other.id > id)];
      await rows.delete(SNAPSHOTS, id);
      await this.dropPasts(id, next?.id ?? Number.MAX_SAFE_INTEGER, previous);
    }
    if (left.length === 0 && removed.length > 0) await history.begin({ id: (await history.current()).id, nextIno: 0 });
    return removed;
  }

  private async add(
    caller: Caller,
    kind: SnapshotKind,
    { name, label }: { name?: string | undefined; label?: string | undefined },
  ): Promise<SnapshotRow> {
    const { rows, history, tree, audit } = this.store;
    if (kind === 'manual') await this.checkNew(name);
    const epoch = { id: (await history.current()).id + 1, nextIno: await tree.inodes.nextIno() };
    await history.begin(epoch);
    const snapshot = {
      ...epoch,
      kind,
      name: name ?? null,
      label: label?.slice(0, MAX_LABEL_LENGTH).toWellFormed().replaceAll('\0', '') ?? null,
      takenAt: Date.now(),
      counts: await this.counts(),
      isUndone: 0,
      isVoid: 0,
    };
    rows.insert(SNAPSHOTS, snapshot);
    if (kind === 'manual') await audit.append(caller, { op: 'snapshot', detail: { snapshot: epoch.id, name } });
    return snapshot;
  }

  private async hasChangedBetween(earlier: SnapshotRow, later: SnapshotRow): Promise<boolean> {
    await this.store.rows.flush();
    for await (const past of this.store.history.within(earlier.id, later.id))
      if ([DENTRIES, CHUNKS, WHITEOUTS].some((table) => table === fromPast(past).table)) return true;
    return false;
  }

  private async checkNew(name: string | undefined): Promise<void> {
    const all = await this.list();
    const prune = remedy('Delete some snapshots', 'delete-snapshot', { workspace: this.store.id });
    if (name !== undefined && (typeof name !== 'string' || !NAME.test(name))) {
      throw new SluiceError(
        'usage',
        `"${name}" can't be a snapshot's name.`,
        'Use up to 128 letters, digits and _ . @ : + -, and not digits alone.',
      );
    }
    if (all.some((other) => other.name === name))
      throw new SluiceError('EEXIST', `There is already a snapshot ${name}.`, 'Choose another name.');
    if (all.filter(({ kind }) => kind === 'manual').length >= KEPT.manual)
      throw new SluiceError('EDQUOT', 'A workspace can have 1,000 snapshots of your own.', prune);
  }

  private async trim(kind: SnapshotKind): Promise<void> {
    const surplus = (await this.list())
      .filter((snapshot) => snapshot.kind === kind)
      .slice(0, -KEPT[kind])
      .map(({ id }) => id);
    if (surplus.length > 0) await this.remove(({ id }) => surplus.includes(id));
  }

  /** The quotas and their counts, unless open files without a name are part of them. */
  private async counts(): Promise<string | null> {
    const { rows, usage } = this.store;
    if ((await rows.scan(ORPHANS, { limit: 1 })).length > 0) return null;
    return JSON.stringify({ quotas: await usage.all(), used: await rows.scan(USAGE, {}) });
  }

  private async goBack(target: SnapshotRow, until: number): Promise<void> {
    const { rows, history, tree } = this.store;
    const spared = await this.openButNotIn(target);
    const seen = new Set<string>();
    const nameless: Ino[] = [];
    for await (const past of history.within(target.id, until)) {
      const { table, first, second, row } = fromPast(past);
      if (seen.has(past.key) || isNewerThan(target.nextIno, first) || (table !== DENTRIES && spared.has(first as Ino)))
        continue;
      seen.add(past.key);
      this.store.reserve(past.data?.length ?? 0);
      await (row ? rows.put(table, row, past.data?.length) : rows.delete(table, first, second));
      if (table === INODES && (row as Attr | undefined)?.nlink === 0) nameless.push(first as Ino);
      else if (table === INODES) await rows.delete(ORPHANS, first);
      await rows.relieve();
    }
    // Removes the inodes made since the target. Their chunks stay, for the snapshot that was taken before this restore.
    await tree.inodes.keepCounter();
    for (const table of [INODES, DENTRIES, SYMLINKS, XATTRS, BLOB_LINKS])
      await rows.deleteRange(table, { from: target.nextIno, below: FIRST_PROJECT_INO });
    for (const { attr, path } of spared.values()) {
      await rows.put(INODES, { ...attr, nlink: 0 });
      await rows.put(ORPHANS, { ino: attr.ino, path });
    }
    await rows.flush();
    rows.reset();
    for (const ino of nameless) await tree.collect(ino);
    await this.restoreCounts(target);
    this.store.invalidateCaches();
  }

  /** A file that is open outlives a restore, as it would outlive its name. */
  private async openButNotIn(target: SnapshotRow): Promise<Map<Ino, { attr: Attr; path: string }>> {
    const { history, tree } = this.store;
    const spared = new Map<Ino, { attr: Attr; path: string }>();
    for (const ino of await tree.inodes.holds.held()) {
      const attr = await tree.inodes.find(ino);
      if (!attr) continue;
      const isNew =
        isNewerThan(target.nextIno, ino) || (await history.oldest(historyKey(INODES, ino), target.id))?.fields === null;
      if (!isNew) continue;
      spared.set(ino, { attr, path: (await tree.paths(ino))[0] ?? (await tree.entries.orphanPath(ino)) ?? '/' });
    }
    return spared;
  }

  private async restoreCounts({ counts }: SnapshotRow): Promise<void> {
    const { rows, usage } = this.store;
    const quotas = await usage.all();
    if (quotas.length === 0) return;
    const then = JSON.parse(counts ?? '{}') as { quotas?: unknown; used: Used[] };
    if ((await this.counts()) === null || JSON.stringify(then.quotas) !== JSON.stringify(quotas))
      return this.store.setQuotas(quotas);
    await usage.restart(quotas);
    for (const used of then.used) await rows.put(USAGE, used);
  }

  /**
   * Deletes the old row versions of a removed snapshot's epochs. A version stays if the `previous` snapshot reads it:
   * the row existed then, and has no older version since.
   */
  private async dropPasts(from: number, below: number, previous: SnapshotRow | undefined): Promise<void> {
    const { rows, history } = this.store;
    for await (const past of history.within(from, below)) {
      const { table, first } = fromPast(past);
      const isInPrevious = previous && !isNewerThan(previous.nextIno, first);
      if (isInPrevious && !(await history.oldest(past.key, previous.id, past.epoch))) continue;
      await rows.transaction.delete(HISTORY, [[past.key, past.epoch]]);
      if (table === INODES && (first as Ino) < FIRST_PROJECT_INO && !(await rows.get(INODES, first)))
        await this.dropChunks(first as Ino, past.key);
      await rows.relieve();
    }
  }

  /** A deleted file's chunks stay in place for as long as any snapshot has its inode. */
  private async dropChunks(ino: Ino, key: string): Promise<void> {
    const { transaction } = this.store.rows;
    if ((await transaction.scan(HISTORY, { equal: [key] })).every(({ fields }) => fields === null))
      await transaction.deleteRange(CHUNKS, { equal: [ino] });
  }
}
