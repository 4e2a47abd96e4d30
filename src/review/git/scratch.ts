// Git is never run in a repository that an agent may have configured. It gets a throwaway one instead, which has
// Sluice's own config, and only the refs and objects of the real one.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { decodeName } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { nameIn } from '../../fs/overlay/git/checkouts.js';
import { MERGE_LIMIT } from '../../fs/overlay/originals.js';
import type { Project } from '../../fs/overlay/project.js';
import { git, type ObjectFormat, records, tryGit } from '../../platform/git.js';
import { hostPath } from '../../platform/host-path.js';
import { writeNewFile } from '../../workspace/host-files.js';
import { readSmall, type Version } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import { parseConfig } from './config.js';

/** Of `packed-refs`, a reftable and a reflog. */
export const REF_FILE_LIMIT = 256 * 2 ** 20;
/** The files that say what refs there are and were. */
export const REF_STORAGE = /^(worktrees\/[^/]+\/)?(HEAD|packed-refs|(refs|logs|reftable)(\/.*)?)$/s;
/** Files that are named by their contents. Lists of them, such as a commit graph, are the person's to keep. */
export const OBJECT =
  /^objects\/([0-9a-f]{2}\/[0-9a-f]+|pack\/[\w-]+\.(pack|idx|rev|mtimes|promisor))$|^lfs\/objects\//;
export const STASH = 'refs/stash';
const IN_A_REFTABLE = 'ref: refs/heads/.invalid';
const ISOLATED = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_NO_REPLACE_OBJECTS: '1',
  GIT_COMMITTER_NAME: 'Sluice',
  GIT_COMMITTER_EMAIL: '',
};

/** A git directory in one of its states. Names are relative to it. */
export interface Side {
  file(name: string): Version | undefined;
  /** Some may be missing. */
  readonly refFiles: readonly string[];
}

/** Each ref's object id. A HEAD is there too, as `HEAD` or `worktrees/ID/HEAD`, with an id or `ref: NAME`. */
export type Refs = ReadonlyMap<string, string>;

export const targetOf = (value: string | undefined): string | undefined => /^ref: *(.+)$/.exec(value ?? '')?.[1];
export const isHead = (name: string): boolean => /^(worktrees\/[^/]+\/)?HEAD$/.test(name);

/** Those among the values of refs that name an object, and not another ref. */
export const objectIds = (values: Iterable<string | undefined>): string[] =>
  [...values].filter((value): value is string => value !== undefined && targetOf(value) === undefined);

export function commitOf(refs: Refs, head: string): string | undefined {
  const value = refs.get(head);
  return targetOf(value) === undefined ? value : refs.get(targetOf(value) as string);
}

/** Empty for what is not a file, or can't be had. */
export async function readText(file: Version | undefined): Promise<string> {
  const bytes = await readSmall(file, REF_FILE_LIMIT);
  return bytes ? decodeName(bytes).replace(/[ \r\n]{1,8}$/, '') : '';
}

/** The files of a project's repository that hold refs, without their logs. */
export function refFilesIn(project: Project, repository: string): string[] {
  const below = (path: string): string[] =>
    isDirectory(project.stat(path)) ? project.list(path).flatMap((name) => below(childPath(path, name))) : [path];
  const worktrees = childPath(repository, 'worktrees');
  return [repository, ...project.list(worktrees).map((id) => childPath(worktrees, id))]
    .flatMap((directory) => ['HEAD', 'packed-refs', 'refs', 'reftable'].map((name) => childPath(directory, name)))
    .flatMap(below)
    .filter((path) => !path.endsWith('.lock') && project.stat(path))
    .map((path) => nameIn(repository, path))
    .sort();
}

/** A temporary directory with the objects of a repository: the host's, and those that the workspace has added. */
export class Scratch {
  readonly objects: string;
  private ownObjects: Promise<void> | undefined;
  private made = 0;

  private constructor(
    readonly directory: string,
    readonly objectFormat: ObjectFormat,
    /** It lacks objects by design, which git fetches when they are needed. */
    readonly isPartial: boolean,
    private readonly own: ReadonlyMap<string, DiffEntry>,
  ) {
    this.objects = join(directory, 'objects');
  }

  /** `diffEntries` are the workspace's in that repository, by their names in it. The caller removes it. */
  static async make(host: Project, repository: string, diffEntries: ReadonlyMap<string, DiffEntry>): Promise<Scratch> {
    const text = host.readFile(childPath(repository, 'config'), REF_FILE_LIMIT);
    const config = (text && (await parseConfig(text))) ?? [];
    const format = config.findLast(({ key }) => key === 'extensions.objectformat')?.value;
    const isPartial = config.some(({ key }) => /\.promisor$|^extensions\.partialclone$/.test(key));
    const directory = mkdtempSync(join(tmpdir(), 'sluice-git-'));
    const scratch = new Scratch(directory, format === 'sha256' ? format : 'sha1', isPartial, diffEntries);
    mkdirSync(join(scratch.objects, 'info'), { recursive: true });
    const borrowed = host.locate(childPath(repository, 'objects'));
    writeFileSync(join(scratch.objects, 'info/alternates'), hostPath(`"${borrowed.replace(/["\\\n]/g, quote)}"\n`));
    return scratch;
  }

  /** Put off until needed, since after a `git gc` they are the whole history. */
  addOwnObjects(): Promise<void> {
    this.ownObjects ??= this.copyOwnObjects();
    return this.ownObjects;
  }

  private async copyOwnObjects(): Promise<void> {
    for (const [name, { after }] of this.own)
      if (name.startsWith('objects/') && OBJECT.test(name)) await copyTo(join(this.directory, name), after);
  }

  /** For `git update-index -z --index-info`. Without an entry, it takes the name out. */
  indexLine(name: string, entry?: { mode: number; id: string }): string {
    return `${entry?.mode.toString(8) ?? 0} ${entry?.id ?? '0'.repeat(this.objectFormat === 'sha1' ? 40 : 64)}\t${name}\0`;
  }

  /** A name in the directory that nothing has yet. */
  newPath(): string {
    return join(this.directory, String(this.made++));
  }

  remove(): void {
    rmSync(this.directory, { recursive: true, force: true });
  }
}

const quote = (character: string): string => (character === '\n' ? '\\n' : `\\${character}`);

export async function copyTo(file: string, version: Version | undefined): Promise<boolean> {
  const content = version && isFile(version) ? await version.content() : undefined;
  if (!content) return false;
  mkdirSync(hostPath(dirname(file)), { recursive: true });
  await writeNewFile(hostPath(file), content);
  return true;
}

export type TreeEntry = { readonly mode: number; readonly id: string };
export type TreeChange = { readonly before: TreeEntry | undefined; readonly after: TreeEntry | undefined };

/** A repository with the refs of one side. Git may change them, and `written` then tells what that came to. */
export class ScratchRepository {
  private readonly copied = new Map<string, Buffer>();
  private readonly heads: string[] = [];
  private readonly directory: string;

  private constructor(
    private readonly scratch: Scratch,
    private readonly side: Side,
  ) {
    this.directory = scratch.newPath();
  }

  static async of(scratch: Scratch, side: Side): Promise<ScratchRepository> {
    const repository = new ScratchRepository(scratch, side);
    const { directory, copied, heads } = repository;
    for (const name of [...side.refFiles, 'shallow', `logs/${STASH}`]) await repository.copy(name);
    const config = [
      '[core]\nrepositoryformatversion = 1\nbare = true\nlogAllRefUpdates = true',
      `[extensions]\nobjectformat = ${scratch.objectFormat}`,
      copied.has('reftable/tables.list') ? 'refstorage = reftable\n' : '',
    ];
    mkdirSync(join(directory, 'refs'), { recursive: true });
    writeFileSync(join(directory, 'config'), config.join('\n'));
    heads.push(...[...copied.keys()].filter(isHead));
    for (const head of heads)
      if (head !== 'HEAD') writeFileSync(hostPath(join(directory, head, '../commondir')), '../..\n');
    return repository;
  }

  /** `head` chooses the checkout. */
  git(
    args: readonly string[],
    input?: Uint8Array | string,
    env: Record<string, string> = {},
    head = 'HEAD',
  ): Promise<Buffer> {
    return git(args, { cwd: this.directory, env: { ...this.environment(head), ...env }, input });
  }

  /** The one line that git prints, or nothing if it fails. */
  async ask(args: readonly string[], input?: string, head = 'HEAD'): Promise<string | undefined> {
    const output = await tryGit(args, { cwd: this.directory, env: this.environment(head), input });
    return output && decodeName(output).replace(/\n$/, '');
  }

  async refs(): Promise<Refs> {
    const refs = new Map<string, string>();
    for (const line of records(await this.git(['for-each-ref', '--format=%(refname) %(objectname) %(symref)']), '\n')) {
      const [name, id, target] = line.split(' ') as [string, string, string];
      if (target === '') refs.set(name, id);
    }
    for (const head of this.heads) {
      const written = decodeName(this.copied.get(head) as Buffer).trim();
      const target = written === IN_A_REFTABLE ? await this.ask(['symbolic-ref', 'HEAD'], '', head) : targetOf(written);
      const id = written === IN_A_REFTABLE && !target ? await this.ask(['rev-parse', 'HEAD'], '', head) : written;
      if (target) refs.set(head, `ref: ${target}`);
      else if (id && /^[0-9a-f]{40,64}$/.test(id)) refs.set(head, id);
    }
    return refs;
  }

  /** Newest first. Only a reflog holds those below the top one. */
  async stashes(): Promise<{ id: string; message: string }[]> {
    await this.scratch.addOwnObjects();
    const lines = (await this.ask(['log', '--walk-reflogs', '--format=%H %gs', STASH, '--']))?.split('\n') ?? [];
    return lines
      .filter(Boolean)
      .map((line) => ({ id: line.split(' ')[0] as string, message: line.replace(/^\w+ /, '') }));
  }

  /** Nothing for one that is too large to merge, or for a submodule's commit. */
  async blob(id: string | undefined): Promise<Buffer | undefined> {
    if (id === undefined) return undefined;
    await this.scratch.addOwnObjects();
    const [, type, size] = (await this.ask(['cat-file', '--batch-check'], `${id}\n`))?.split(' ') ?? [];
    return type === 'blob' && Number(size) <= MERGE_LIMIT ? this.git(['cat-file', 'blob', id]) : undefined;
  }

  async addBlob(bytes: Uint8Array): Promise<string> {
    return (await this.git(['hash-object', '-w', '--no-filters', '--stdin'], bytes)).toString().trim();
  }

  async isAncestor(earlier: string | undefined, later: string | undefined): Promise<boolean> {
    if (earlier === undefined || later === undefined || earlier === later)
      return earlier === undefined || earlier === later;
    await this.scratch.addOwnObjects();
    return (await this.ask(['merge-base', '--is-ancestor', earlier, later])) !== undefined;
  }

  /** The files in which two commits differ, by name. Without a commit, a side is empty. */
  async differences(from: string | undefined, to: string | undefined): Promise<Map<string, TreeChange>> {
    await this.scratch.addOwnObjects();
    const tree = async (commit: string | undefined): Promise<string> =>
      commit ?? ((await this.ask(['mktree'])) as string);
    return new Map(await this.diffTree([await tree(from), await tree(to)]));
  }

  /** A name comes once for each commit that changes it. */
  async diffTree(args: readonly string[], input?: Uint8Array): Promise<[name: string, TreeChange][]> {
    const fields = records(await this.git(['diff-tree', '-r', '-z', '--no-renames', ...args], input));
    const entry = (mode = '', id = ''): TreeEntry | undefined =>
      /[^0]/.test(id) ? { mode: Number.parseInt(mode, 8), id } : undefined;
    return Array.from({ length: fields.length / 2 }, (_, at) => {
      const [oldMode, newMode, oldId, newId] = (fields[2 * at] as string).slice(1).split(' ');
      return [fields[2 * at + 1] as string, { before: entry(oldMode, oldId), after: entry(newMode, newId) }];
    });
  }

  /** Sets refs and HEADs. One without a value is deleted. */
  async update(changes: ReadonlyMap<string, string | undefined>, reason: string): Promise<void> {
    await this.scratch.addOwnObjects();
    for (const name of [...changes.keys(), ...this.heads])
      await this.copy(isHead(name) ? name.replace(/HEAD$/, 'logs/HEAD') : `logs/${name}`);
    const refs = [...changes].filter(([name]) => !isHead(name));
    // Deletions first, since a name can't be both a ref and a directory of refs.
    for (const batch of [refs.filter(([, id]) => !id), refs.filter(([, id]) => id)]) {
      const lines = batch.map(([name, id]) => (id ? `update ${name} ${id}\n` : `delete ${name}\n`));
      if (lines.length > 0) await this.git(['update-ref', '--no-deref', '-m', reason, '--stdin'], lines.join(''));
    }
    for (const [head, value] of changes) {
      if (!this.heads.includes(head) || value === undefined) continue;
      const set = targetOf(value) ? ['symbolic-ref'] : ['update-ref', '--no-deref'];
      await this.git([...set, '-m', reason, '--', 'HEAD', targetOf(value) ?? value], '', {}, head);
    }
  }

  async pushStash({ id, message }: { id: string; message: string }): Promise<void> {
    await this.git(['update-ref', '--create-reflog', '-m', message || 'Stash', STASH, id]);
  }

  /** The files that differ from the side's now. One without bytes is gone. */
  written(): Map<string, Buffer | undefined> {
    const written = new Map<string, Buffer | undefined>();
    const present = new Set<string>();
    const visit = (directory: string): void => {
      for (const entry of readdirSync(hostPath(join(this.directory, directory)), {
        withFileTypes: true,
        encoding: 'buffer',
      })) {
        const name = join(directory, decodeName(entry.name));
        if (entry.isDirectory()) visit(name);
        if (!entry.isFile() || !REF_STORAGE.test(name)) continue;
        const bytes = readFileSync(hostPath(join(this.directory, name)));
        present.add(name);
        if (!this.copied.get(name)?.equals(bytes)) written.set(name, bytes);
      }
    };
    visit('');
    for (const name of this.copied.keys())
      if (REF_STORAGE.test(name) && !present.has(name)) written.set(name, undefined);
    return written;
  }

  private environment(head: string): Record<string, string> {
    return { ...ISOLATED, GIT_DIR: join(this.directory, head, '..'), GIT_OBJECT_DIRECTORY: this.scratch.objects };
  }

  private async copy(name: string): Promise<void> {
    const bytes = this.copied.has(name) ? undefined : await readSmall(this.side.file(name), REF_FILE_LIMIT);
    // Git opens, and later deletes, whatever this list names.
    if (!bytes || (name.endsWith('/tables.list') && bytes.includes('/'))) return;
    const file = join(this.directory, name);
    mkdirSync(hostPath(dirname(file)), { recursive: true });
    writeFileSync(hostPath(file), bytes);
    this.copied.set(name, bytes);
  }
}
