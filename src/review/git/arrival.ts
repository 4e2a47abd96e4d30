import { encodeName } from '../../base/names.js';
import { ancestorsOf } from '../../base/paths.js';
import { isFile } from '../../fs/mode.js';
import { readSmall, type Version } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import { parseConfig } from './config.js';
import { isSetting } from './repositories.js';
import { isHead, REF_FILE_LIMIT, readText, targetOf } from './scratch.js';
import type { RepositorySides } from './sides.js';

const BRANCHES = 'refs/heads/';
const TAGS = 'refs/tags/';
const SPARSE_SETTING = /(^|\/)(info\/sparse-checkout|config\.worktree)$/;

/** A repository in which the person's HEAD, refs and index stayed as they were. */
export interface DivergedRepository {
  /** Its git directory. */
  readonly path: string;
  /** Both sides changed it, or the workspace's checkout is sparser than the person's. */
  readonly reason: 'both-changed' | 'sparse';
  /** The branch that has the workspace's commits, if it made any. */
  readonly branch: string | undefined;
  /** The other refs that were made, each with what it was in the workspace. */
  readonly refs: { readonly from: string; readonly to: string }[];
  /** The workspace's settings that gave way to the person's. */
  readonly leftOut: string[];
}

/** The keys by which the workspace's config would have git read the person's repository in another way. */
export async function formatChanges({ diffEntries, workspace, host }: RepositorySides): Promise<string[]> {
  const read = async (file: Version | undefined): Promise<Map<string, string>> => {
    const bytes = await readSmall(file, REF_FILE_LIMIT);
    return new Map(((bytes && (await parseConfig(bytes))) ?? []).map(({ key, value }) => [key, value]));
  };
  if (!diffEntries.get('config')?.isChange) return [];
  const [here, there] = [await read(workspace.side.file('config')), await read(host.side.file('config'))];
  return [...here.keys(), ...there.keys()].filter(
    (key) => /^(extensions\.|core\.(bare|worktree|sparsecheckout)$)/.test(key) && here.get(key) !== there.get(key),
  );
}

/** Why the workspace's commits can't be added to the person's repository, if they can't. */
export async function obstacleToAdding(sides: RepositorySides): Promise<string | undefined> {
  const { diffEntries, workspace, host } = sides;
  const alternates = diffEntries.get('objects/info/alternates');
  if (alternates?.isChange && (await readText(alternates.after)) !== '') return 'it borrows objects here';
  if ((await formatChanges(sides)).includes('extensions.objectformat')) return 'the two use different hashes';
  const cuts = new Set((await readText(host.side.file('shallow'))).split('\n'));
  const wanted = diffEntries.get('shallow')?.isChange
    ? (await readText(workspace.side.file('shallow'))).split('\n')
    : [];
  return wanted.some((cut) => cut !== '' && !cuts.has(cut)) ? 'its history is shallower here' : undefined;
}

/** Brings the workspace's commits into the person's repository under new names, beside theirs. */
export class Arrival {
  readonly #added = new Map<string, string>();
  readonly #taken: Map<string, string>;
  readonly #directories = new Set<string>();

  constructor(
    private readonly sides: RepositorySides,
    private readonly id: string,
  ) {
    this.#taken = new Map(sides.host.refs);
    for (const name of this.#taken.keys()) this.#noteDirectories(name);
  }

  /** What to write of `changes`, beside the objects. `colliding` are the paths that both sides changed. */
  async plan(
    changes: ReadonlyMap<string, DiffEntry>,
    colliding: ReadonlySet<string>,
    reason: DivergedRepository['reason'],
  ): Promise<{ writes: DiffEntry[]; report: DivergedRepository }> {
    const { sides } = this;
    const { branch, renamed } = await this.#nameCommits();
    await sides.host.git.update(this.#added, `sluice apply ${this.id}`);
    const writes = [...sides.host.git.written()].map(([name, bytes]) => sides.write(name, bytes));
    const leftOut: string[] = [];
    for (const [name, diffEntry] of changes) {
      const { path, after } = diffEntry;
      const worktree = /^worktrees\/[^/]+/.exec(name)?.[0];
      if (isSetting(sides.repository, path)) {
        const changesFormat = name === 'config' && (!after || (await formatChanges(sides)).length > 0);
        if (colliding.has(path) || changesFormat || SPARSE_SETTING.test(name)) leftOut.push(path);
        else writes.push(diffEntry);
      } else if (
        worktree &&
        isFile(after) &&
        !sides.host.side.file(worktree) &&
        changes.get(`${worktree}/commondir`)?.after
      ) {
        const target = name === `${worktree}/HEAD` && renamed.get(targetOf(await readText(after)) ?? '');
        writes.push(
          target
            ? sides.write(name, encodeName(`ref: ${target}\n`))
            : { ...diffEntry, original: undefined, before: undefined },
        );
      }
    }
    const refs = [...renamed].filter(([, to]) => to !== branch).map(([from, to]) => ({ from, to }));
    return {
      writes,
      report: { path: sides.repository, reason, branch: branch?.slice(BRANCHES.length), refs, leftOut },
    };
  }

  async #nameCommits(): Promise<{ branch: string | undefined; renamed: Map<string, string> }> {
    const { sides } = this;
    const prefix = `sluice/${this.id.replace(/[^\w-]/g, '-')}`;
    const moved = new Map(
      [...sides.movedRefs()].filter((ref): ref is [string, string] => !!ref[1] && !targetOf(ref[1])),
    );
    const branches = [...moved.keys()].filter((name) => name.startsWith(BRANCHES));
    const main = [targetOf(sides.workspace.head) ?? `${sides.own}HEAD`, ...branches].find((name) => moved.has(name));
    const renamed = new Map<string, string>();
    const taken = main === undefined ? undefined : await this.#takeOver(BRANCHES + prefix, moved.get(main) as string);
    if (main && taken) renamed.set(main, taken.name);
    if (taken?.earlier) renamed.set(`the earlier ${prefix}`, taken.earlier);
    for (const [name, id] of moved) if (name !== main) renamed.set(name, this.#add(homeOf(name, prefix), id));
    for (const { position, id } of await sides.newStashes())
      renamed.set(`stash@{${position}}`, this.#add(`refs/${prefix}/stash/${position}`, id));
    return { branch: taken?.name, renamed };
  }

  /** Under the name wanted or, if that is taken, with a number after it. Gives the name. */
  #add(wanted: string, id: string): string {
    const blocked = [...ancestorsOf(`/${wanted}`)].find((above) => this.#taken.has(above.slice(1)));
    const stem = blocked ? blocked.slice(1) + wanted.slice(blocked.length - 1).replaceAll('/', '-') : wanted;
    for (let number = 0; ; number++) {
      const name = number === 0 ? stem : `${stem}.${number}`;
      if (this.#taken.get(name) === id) return name;
      if (!this.#taken.has(name) && !this.#directories.has(name) && !this.sides.host.side.file(name))
        return this.#set(name, id);
    }
  }

  /** Like `add`, but the name's old commit takes the number, unless the person has it checked out. */
  async #takeOver(wanted: string, id: string): Promise<{ name: string; earlier?: string }> {
    const { refs, side } = this.sides.host;
    const old = refs.get(wanted);
    let isInUse = false;
    for (const head of [...refs.keys()].filter(isHead)) {
      const rebased = await readText(side.file(head.replace(/HEAD$/, 'rebase-merge/head-name')));
      isInUse ||= targetOf(refs.get(head)) === wanted || rebased === wanted;
    }
    if (old === undefined || old === id || isInUse) return { name: this.#add(wanted, id) };
    return { name: this.#set(wanted, id), earlier: this.#add(wanted, old) };
  }

  #set(name: string, id: string): string {
    this.#taken.set(name, id);
    this.#added.set(name, id);
    this.#noteDirectories(name);
    return name;
  }

  #noteDirectories(name: string): void {
    for (const above of ancestorsOf(`/${name}`)) this.#directories.add(above.slice(1));
  }
}

/** No branch can be below `sluice/<id>` while that is a branch itself. */
function homeOf(name: string, prefix: string): string {
  if (name.startsWith(BRANCHES)) return `${BRANCHES}${prefix}+${name.slice(BRANCHES.length)}`;
  if (name.startsWith(TAGS)) return `${TAGS}${prefix}/${name.slice(TAGS.length)}`;
  return `refs/${prefix}/${name.replace(/^refs\//, '')}`;
}
