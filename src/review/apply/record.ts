// What the last apply displaced. It is kept in the workspace, so that an encrypted one leaks nothing.

import { childPath } from '../../base/paths.js';
import { isFile, isSymlink } from '../../fs/mode.js';
import { INDEX_LIMIT, isGitIndex, stagedDigest } from '../../fs/overlay/git/git-index.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { type HostStat, Project } from '../../fs/overlay/project.js';
import type { Store } from '../../fs/store/store.js';
import { APPLIED, DISPLACED, type SnapshotRow } from '../../fs/store/tables.js';
import type { Caller } from '../../fs/vfs.js';
import { dropApplyRecord, LAST_APPLY_KEY } from '../../workspace/apply-record.js';
import { readWhole, type Version } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { isHead, refFilesIn } from '../git/scratch.js';
import { type HostAttributes, readAttributes } from './host-attributes.js';
import type { Plan } from './plan.js';
import { oldName, type Step, signatureOf, stagingFor } from './steps.js';

/** Of the files that an apply replaces or deletes, together. */
export const UNDO_LIMIT = 256 * 2 ** 20;

export interface LastApply {
  /** The workspace just before its changes left it. */
  readonly snapshot: number;
  /** The project's directory. The workspace's file may have been copied or rebased. */
  readonly seal: string;
  /** If so, this record may have the only copy of the side that lost. */
  readonly hasSettled?: boolean;
  /** Those that were written, each with a digest of its refs and indexes afterwards. */
  readonly repositories: { readonly path: string; readonly state: string; readonly hasDiverged: boolean }[];
}

export interface AppliedPath {
  readonly path: string;
  /** Set if the project was written here. A side is null where there was nothing. */
  readonly written?: {
    readonly before: {
      mode: number;
      size: number;
      stamp: string;
      mtimeMs: number;
      attributes?: HostAttributes | undefined;
    } | null;
    /** Without a fingerprint, the contents are the snapshot's. */
    readonly after: { mode: number; stamp: string; fingerprint?: string | undefined } | null;
    readonly isModeOnly: boolean;
  };
  /** Whether the workspace had something of its own here. */
  readonly wasInWorkspace: boolean;
}

/** The paths that a plan writes, with what they hold before. */
function displacedBy({ directories, placements, modes, removals }: Plan): Map<string, HostStat | undefined> {
  return new Map<string, HostStat | undefined>([
    ...[...directories.keys()].map((path) => [path, undefined] as const),
    ...placements.map(({ path, replaces }) => [path, replaces] as const),
    ...[...modes].map(([path, { current }]) => [path, current] as const),
    ...removals,
  ]);
}

export function fitsUndoLimit(plan: Plan): boolean {
  let bytes = 0;
  for (const [path, stat] of displacedBy(plan)) if (stat && isFile(stat) && !plan.modes.has(path)) bytes += stat.size;
  return bytes <= UNDO_LIMIT;
}

/** The automatic snapshots, but for the one that can bring back a conflict's losing side. Only inside a transaction. */
export async function prunableSnapshots(store: Store): Promise<SnapshotRow[]> {
  const last = await store.setting<LastApply>(LAST_APPLY_KEY);
  const spared = last?.hasSettled ? last.snapshot : undefined;
  return (await store.snapshots.list()).filter(({ id, kind }) => kind !== 'manual' && id !== spared);
}

/** What an apply displaced is no use without its snapshot. Only inside a transaction. */
export async function dropOrphanedRecord(store: Store): Promise<void> {
  const last = await store.setting<LastApply>(LAST_APPLY_KEY);
  if (last && !(await store.snapshots.list()).some(({ id }) => id === last.snapshot)) await dropApplyRecord(store);
}

export class ApplyRecord {
  private readonly store: Store;

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
  ) {
    this.store = layers.store;
  }

  /** The staging directory must still hold what the steps displaced. Only inside a transaction. */
  async save(
    owner: Caller,
    apply: { plan: Plan; steps: readonly Step[]; done: readonly DiffEntry[] },
    repositories: LastApply['repositories'],
  ): Promise<void> {
    const { plan, steps, done } = apply;
    const { rows, snapshots } = this.store;
    const { id } = await snapshots.take(owner, 'apply', { label: 'apply' });
    const last: LastApply = { snapshot: id, seal: this.seal(), hasSettled: plan.settled.length > 0, repositories };
    await this.store.saveSetting(LAST_APPLY_KEY, last);
    const staged = new Map<string, string>();
    const attributes = new Map<string, HostAttributes | undefined>();
    for (const step of steps) {
      if (step.kind === 'put') staged.set(step.path, step.staged);
      if (step.kind === 'rmdir') attributes.set(step.path, step.attributes);
      if (!('slot' in step) || step.expect === null) continue;
      const [staging, name] = [new Project(stagingFor(this.layers.host, step.path)), `/${oldName(step.slot)}`];
      // The copy of a rewritten file is ours, and the file itself still has its attributes.
      if (step.kind !== 'rewrite') attributes.set(step.path, readAttributes(staging, name));
      await this.keep(step.path, staging, name);
    }
    const placements = new Map(plan.placements.map((placement) => [placement.path, placement]));
    const displaced = displacedBy(plan);
    const own = new Set(done.map(({ path }) => path));
    for (const path of new Set([...own, ...displaced.keys()])) {
      const [old, placement] = [displaced.get(path), placements.get(path)];
      const isThere = placement || plan.directories.has(path) || plan.modes.has(path);
      const now = isThere ? this.layers.host.stat(path) : undefined;
      const isOurs = now && (!placement || signatureOf(now.raw) === staged.get(path));
      const fingerprint = placement && !placement.stored ? await this.fingerprint(path, placement.version) : undefined;
      const written: AppliedPath['written'] = {
        before: old
          ? {
              mode: old.mode,
              size: old.size,
              stamp: old.stamp,
              mtimeMs: Number(old.raw.mtimeNs / 1000n) / 1000,
              attributes: attributes.get(path),
            }
          : null,
        after: isThere ? { mode: now?.mode ?? 0, stamp: isOurs ? now.stamp : '', fingerprint } : null,
        isModeOnly: plan.modes.has(path),
      };
      const facts = { written: displaced.has(path) ? written : undefined, wasInWorkspace: own.has(path) };
      rows.insert(APPLIED, { path, facts: JSON.stringify(facts) });
      await rows.relieve();
    }
  }

  /** Only inside a transaction. */
  async forget(): Promise<void> {
    await dropApplyRecord(this.store);
    await this.store.snapshots.remove(({ kind }) => kind === 'apply');
  }

  /** Parents come before their children. */
  load(): Promise<{ last: LastApply; paths: AppliedPath[] } | undefined> {
    return this.comparison.workspace.read(async () => {
      const last = await this.store.setting<LastApply>(LAST_APPLY_KEY);
      if (last?.seal !== this.seal()) return undefined;
      const paths: AppliedPath[] = [];
      for await (const { path, facts } of this.store.rows.walk(APPLIED))
        paths.push({ ...(JSON.parse(facts) as AppliedPath), path });
      return { last, paths };
    });
  }

  /** What a path held before the apply. */
  displaced(path: string, { mode, size }: { mode: number; size: number }): Version {
    const { workspace } = this.comparison;
    const { rows } = this.store;
    async function* pieces(): AsyncGenerator<Uint8Array> {
      for (let start = 0; start < size; ) {
        const piece = await workspace.read(async () => rows.get(DISPLACED, path, start));
        if (!piece?.data.length) throw new Error(`The earlier contents of ${path} are missing from the workspace.`);
        yield piece.data;
        start += piece.data.length;
      }
    }
    return { mode, size, content: async () => pieces() };
  }

  /** The same for equal contents, and for git indexes that stage the same. */
  async fingerprint(path: string, version: Version | undefined): Promise<string> {
    if (!version || !(isFile(version) || isSymlink(version))) return '';
    const staged = isGitIndex(path) && version.size <= INDEX_LIMIT && stagedDigest(await readWhole(version));
    if (staged) return staged;
    const hash = this.store.hashing.start();
    for await (const piece of (await version.content()) ?? []) hash.update(piece);
    return hash.digest('hex');
  }

  /** Changes with whatever could come to need an object: a ref, a HEAD or an index. */
  async stateOf(repository: string): Promise<string> {
    const { host } = this.layers;
    const hash = this.store.hashing.start();
    const refFiles = refFilesIn(host, repository);
    const indexes = refFiles.filter(isHead).map((name) => name.replace(/HEAD$/, 'index'));
    for (const path of [...refFiles, ...indexes].map((name) => childPath(repository, name))) {
      const fingerprint = await this.fingerprint(path, this.comparison.inProject(path, host));
      hash.update(Buffer.from(`${path}\0${fingerprint}\0`));
    }
    return hash.digest('hex');
  }

  private async keep(path: string, staging: Project, name: string): Promise<void> {
    const stat = staging.stat(name);
    if (!stat || !(isFile(stat) || isSymlink(stat))) return;
    let start = 0;
    for (const piece of this.comparison.piecesInProject(name, stat, staging)) {
      this.store.reserve(piece.length);
      this.store.rows.insert(DISPLACED, { path, start, data: new Uint8Array(piece) }, piece.length);
      start += piece.length;
      await this.store.rows.relieve();
    }
  }

  private seal(): string {
    return String(this.layers.host.stat('/')?.raw.ino);
  }
}
