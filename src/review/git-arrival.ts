import type { Layers } from '../overlay/layers.js';
import { isDirectory, isFile, S_IFREG } from '../vfs/mode.js';
import { encodeName } from '../vfs/names.js';
import { childPath } from '../vfs/paths.js';
import { readSmall, type Version, versionOf } from './change.js';
import type { Comparison, Departure } from './comparison.js';
import { parseConfig } from './git-config.js';
import { HostRefs, isObjectId, isRefName, parsePacked, REF_FILE_LIMIT, readRefFile, targetOf } from './git-refs.js';
import { isSetting, nameIn } from './git-repositories.js';

const LOOSE_OBJECT = /^objects\/[0-9a-f]{2}\/[0-9a-f]+$/;
/** Files that are named by their contents. Lists of them, such as a commit graph, are the person's to keep. */
const OBJECT = /^objects\/([0-9a-f]{2}\/[0-9a-f]+|pack\/[\w-]+\.(pack|idx|rev|mtimes|promisor))$|^lfs\/objects\//;
const BRANCHES = 'refs/heads/';
const TAGS = 'refs/tags/';

/** A repository that both sides changed. The person's HEAD, refs and index stayed as they were. */
export interface DivergedRepository {
  /** Its git directory. */
  readonly path: string;
  /** The branch that has the workspace's commits, if it made any. */
  readonly branch: string | undefined;
  /** The other refs that were made, each with what it was in the workspace. */
  readonly refs: { readonly from: string; readonly to: string }[];
  /** The workspace's settings that gave way to the person's. */
  readonly leftOut: string[];
}

/** Brings the workspace's commits into a repository that the person has changed too, beside theirs. */
export class Arrival {
  readonly #byName: ReadonlyMap<string, Departure>;

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
    private readonly repository: string,
    /** All the chosen ones in this repository, changes or not. */
    departures: readonly Departure[],
  ) {
    this.#byName = new Map(departures.map((departure) => [nameIn(repository, departure.path), departure]));
  }

  /** Why the commits can't be added, if they can't. */
  async obstacle(): Promise<string | undefined> {
    if (this.#onHost('reftable') || this.#written('reftable/tables.list')) return 'its refs are in a reftable';
    if (this.#written('objects/info/alternates')) return 'it borrows objects here';
    if ((await this.#formatChanges()).includes('extensions.objectformat')) return 'the two use different hashes';
    if (['packed-refs', 'logs/refs/stash', 'shallow'].some((name) => (this.#written(name)?.size ?? 0) > REF_FILE_LIMIT))
      return 'its list of refs is too large';
    const cuts = new Set((await readRefFile(this.#onHost('shallow'))).split('\n'));
    const wanted = (await readRefFile(this.#written('shallow'))).split('\n');
    return wanted.some((cut) => cut !== '' && !cuts.has(cut)) ? 'its history is shallower here' : undefined;
  }

  /** What to write. `colliding` are the paths that both sides changed. */
  async plan(colliding: ReadonlySet<string>): Promise<{ writes: Departure[]; report: DivergedRepository }> {
    const refs = await HostRefs.read(this.comparison, this.layers.host, this.repository);
    const { branch, renamed } = await this.#nameCommits(refs);
    const writes = [...refs.added].map(([name, id]) => this.#newFile(name, id));
    const leftOut: string[] = [];
    for (const [name, departure] of this.#byName) {
      const { path, after, isChange } = departure;
      const worktree = /^worktrees\/[^/]+/.exec(name)?.[0];
      const asNew = { ...departure, original: undefined, before: undefined };
      if (isSetting(this.repository, path) && isChange) {
        const givesWay =
          colliding.has(path) || (name === 'config' && (!after || (await this.#formatChanges()).length > 0));
        if (givesWay) leftOut.push(path);
        else writes.push(departure);
      } else if (!isFile(after) || this.#onHost(name)) {
        // Deletions, such as those of `git gc`, could take what the person's commits need.
      } else if (OBJECT.test(name)) {
        // Git only touches an object that it finds, and the person may have pruned that one since.
        if (isChange || LOOSE_OBJECT.test(name)) writes.push(asNew);
      } else if (worktree && isChange && !this.#onHost(worktree) && this.#written(`${worktree}/commondir`)) {
        const target = name === `${worktree}/HEAD` && renamed.get(targetOf(await readRefFile(after)) ?? '');
        writes.push(target ? this.#newFile(name, `ref: ${target}`) : asNew);
      }
    }
    const others = [...renamed].filter(([, to]) => to !== branch).map(([from, to]) => ({ from, to }));
    return { writes, report: { path: this.repository, branch: branch?.slice(BRANCHES.length), refs: others, leftOut } };
  }

  async #nameCommits(refs: HostRefs): Promise<{ branch: string | undefined; renamed: Map<string, string> }> {
    const prefix = `sluice/${this.layers.store.id.replace(/[^\w-]/g, '-')}`;
    const moved = await this.#movedRefs(refs);
    const head = await readRefFile(
      this.#byName.get('HEAD')?.after ?? this.comparison.inProject(childPath(this.repository, 'HEAD')),
    );
    const branches = [...moved.keys()].filter((name) => name.startsWith(BRANCHES));
    const main = [targetOf(head) ?? 'HEAD', ...branches].find((name) => moved.has(name));
    const renamed = new Map<string, string>();
    const taken = main === undefined ? undefined : refs.takeOver(BRANCHES + prefix, moved.get(main) as string);
    if (main && taken) renamed.set(main, taken.name);
    if (taken?.earlier) renamed.set(`the earlier ${prefix}`, taken.earlier);
    for (const [name, id] of moved) if (name !== main) renamed.set(name, refs.add(homeOf(name, prefix), id));
    for (const [position, id] of await this.#newStashes())
      renamed.set(`stash@{${position}}`, refs.add(`refs/${prefix}/stash/${position}`, id));
    return { branch: taken?.name, renamed };
  }

  /** The refs and detached HEADs that the workspace made or moved, and that the person doesn't have so already. */
  async #movedRefs(refs: HostRefs): Promise<Map<string, string>> {
    const packedBefore = parsePacked(await readRefFile(this.#byName.get('packed-refs')?.before));
    const values = parsePacked(await readRefFile(this.#written('packed-refs')));
    for (const [name, { after }] of this.#byName) {
      if (isFile(after) && /^(refs\/|(worktrees\/[^/]+\/)?HEAD$)/.test(name))
        values.set(name, await readRefFile(after));
    }
    const moved = new Map<string, string>();
    for (const [name, id] of values) {
      const original = this.#byName.get(name)?.original;
      const isAsItWas =
        original && !isDirectory(original)
          ? original.sha256 === this.layers.store.hashing.of(encodeName(`${id}\n`))
          : packedBefore.get(name) === id;
      const isUsable = isObjectId(id) && isRefName(name.startsWith('refs/') ? name : `refs/${name}`);
      if (isUsable && !isAsItWas && refs.get(name) !== id && name !== 'refs/stash') moved.set(name, id);
    }
    return moved;
  }

  /** Only a reflog holds the stashes below the top one. */
  async #newStashes(): Promise<[position: number, id: string][]> {
    const stack = async (log: Version | undefined): Promise<string[]> =>
      (await readRefFile(log)).split('\n').map((line) => line.split(' ')[1] ?? '');
    const log = 'logs/refs/stash';
    const known = new Set([...(await stack(this.#byName.get(log)?.before)), ...(await stack(this.#onHost(log)))]);
    const stashes = (await stack(this.#written(log))).reverse();
    return [...stashes.entries()].filter(([, id]) => isObjectId(id) && !known.has(id));
  }

  /** The keys by which the workspace's config would have git read the person's repository in another way. */
  async #formatChanges(): Promise<string[]> {
    const read = async (file: Version | undefined): Promise<Map<string, string>> => {
      const bytes = await readSmall(file, REF_FILE_LIMIT);
      return new Map(((bytes && (await parseConfig(bytes))) ?? []).map(({ key, value }) => [key, value]));
    };
    if (!this.#written('config')) return [];
    const [here, there] = [await read(this.#written('config')), await read(this.#onHost('config'))];
    return [...here.keys(), ...there.keys()].filter(
      (key) => /^(extensions\.|core\.(bare|worktree|sparsecheckout)$)/.test(key) && here.get(key) !== there.get(key),
    );
  }

  #newFile(name: string, line: string): Departure {
    const path = childPath(this.repository, name);
    const current = this.layers.host.stat(path);
    const mode = S_IFREG | ((this.#onHost('HEAD')?.mode ?? 0o644) & 0o666);
    return {
      path,
      original: current && { path, mode: current.mode, size: current.size, stamp: current.stamp, sha256: null },
      before: this.#onHost(name),
      after: versionOf(mode, Buffer.from(encodeName(`${line}\n`))),
      stored: undefined,
      isChange: true,
    };
  }

  #written(name: string): Version | undefined {
    const departure = this.#byName.get(name);
    return departure?.isChange ? departure.after : undefined;
  }

  #onHost(name: string): Version | undefined {
    return this.comparison.inProject(childPath(this.repository, name), this.layers.host);
  }
}

/** No branch can be below `sluice/<id>` while that is a branch itself. */
function homeOf(name: string, prefix: string): string {
  if (name.startsWith(BRANCHES)) return `${BRANCHES}${prefix}+${name.slice(BRANCHES.length)}`;
  if (name.startsWith(TAGS)) return `${TAGS}${prefix}/${name.slice(TAGS.length)}`;
  return `refs/${prefix}/${name.replace(/^refs\//, '')}`;
}
