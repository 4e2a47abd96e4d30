import { copyFileSync, lstatSync, mkdtempSync, readFileSync, rmSync, statSync, utimesSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sleep } from '../../../base/clock.js';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { ancestorsOf, baseName, childPath, isWithin, OUTSIDE, parentPath } from '../../../base/paths.js';
import { findWorkTree, git, records, type WorkTree } from '../../../platform/git.js';
import { hostPath } from '../../../platform/host-path.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS } from '../../mode.js';
import { type Checkout, checkoutAt } from '../git/checkouts.js';
import { GitIndex, INDEX_LIMIT } from '../git/git-index.js';
import { excludesOf, IgnoreRules, personalExcludes } from '../git/ignore-rules.js';
import type { HostStat, Project } from '../project.js';
import { type PinnedCheckout, type PinnedEntry, usualPermissions } from './manifest.js';
import { filesWithModeRead } from './unread-modes.js';

/** The limit for changed and untracked entries together. */
const MAX_ENTRIES = 250_000;
const ATTEMPTS = 5;
/** How long to wait for a git that is at work in the project. After that its lock is taken for a stale one. */
const LOCK_WAIT_MS = 3000;
/** The other directories of a git directory hold objects and caches, which only ever grow. */
const GIT_STATE = /^(refs|logs|reftable|info|hooks|worktrees|modules|rebase-merge|rebase-apply|sequencer)$/;
/** The fields before the path in `git status --porcelain=v2`, by the kind of record. */
const FIELDS: Record<string, number> = { '1': 8, u: 10 };
const STATUS = [
  // Each setting that lets git overlook a change, or write beside the index that it is given.
  ...['core.trustctime=true', 'core.checkStat=default', 'core.splitIndex=false'].flatMap((set) => ['-c', set]),
  ...'status --porcelain=v2 -z --branch --no-ahead-behind --no-renames -uno --ignore-submodules=all'.split(' '),
];

/** Whether a failure says that the checkout itself can't be pinned, so that trying again is no use. */
export const isUnpinnable = (error: unknown): boolean => ['git', 'too-much-to-pin'].includes(errorCode(error) ?? '');

export interface SurveyedIndex {
  /** With current stat data, so that it tells which files are still as they were. */
  readonly bytes: Buffer;
  readonly hostStat: HostStat;
  readonly isHostsOwn: boolean;
}

/** Finds what a pin must hold: all that differs from the checkouts' indexes, and the state in their git directories. */
export class Survey {
  readonly checkouts: PinnedCheckout[] = [];
  /** A `file` is yet to be stored. */
  readonly entries = new Map<string, Exclude<PinnedEntry, object> | 'file'>();
  /** By the path of the index file. */
  readonly indexes = new Map<string, SurveyedIndex>();
  readonly modes = new Map<string, number>();
  readonly umask = process.umask();
  private readonly rules: IgnoreRules;

  constructor(private readonly host: Project) {
    this.rules = new IgnoreRules({
      readFile: (path, limit) => host.readFile(path, limit),
      excludesAt: (directory) => this.checkouts.find(({ root }) => root === directory)?.excludes,
    });
  }

  /** Nothing unless the project is the top of a checkout that git works in. */
  static async of(host: Project): Promise<Survey | undefined> {
    const survey = new Survey(host);
    if (!(await survey.addCheckout('/'))) return undefined;
    for (const { commonDir } of survey.checkouts) if (!survey.entries.has(commonDir)) survey.addGitState(commonDir);
    if (host.outsideGit) survey.entries.set(OUTSIDE, 'directory');
    return survey;
  }

  /** Repeats `attempt` until no git was at work in the project meanwhile, as its `survey` can tell. */
  static async untilStable<T>(host: Project, attempt: (survey: Survey) => Promise<T>): Promise<T | undefined> {
    for (let attempts = 0; attempts < ATTEMPTS; attempts++) {
      const survey = await Survey.of(host);
      const result = survey && (await attempt(survey));
      if ([...(survey?.indexes ?? [])].every(([path, { hostStat }]) => host.stat(path)?.stamp === hostStat.stamp))
        return result;
    }
    throw new SluiceError('EBUSY', `git keeps changing ${host.root}, so it can't be pinned.`, 'Let it end first.');
  }

  /** Takes the host's entry at a path, without what is below it. */
  addEntry(path: string): HostStat | undefined {
    const stat = this.host.stat(path);
    if (isDirectory(stat)) this.noteMode(path, stat);
    this.set(
      path,
      !stat ? 'absent' : isDirectory(stat) ? 'directory' : isFile(stat) || isSymlink(stat) ? 'file' : 'follows',
    );
    return stat;
  }

  /** Takes the refs, logs, settings and unfinished operations in a git directory. */
  private addGitState(directory: string): void {
    const isTop = ['HEAD', 'objects'].every((name) => this.host.stat(childPath(directory, name)));
    this.set(directory, 'directory');
    for (const name of this.list(directory)) {
      const path = childPath(directory, name);
      if (/\.lock$|^gc\.pid$/.test(name) && baseName(directory) !== 'hooks') continue;
      // Another checkout's index is of no use here, and can be large.
      if (/^(shared)?index(\.|$)/.test(name) && this.host.stat(childPath(directory, 'HEAD')) && !this.indexes.has(path))
        this.set(path, 'follows');
      else if (!isDirectory(this.addEntry(path))) continue;
      else if (isTop && !GIT_STATE.test(name)) this.set(path, 'follows');
      else this.addGitState(path);
    }
  }

  private set(path: string, entry: Exclude<PinnedEntry, object> | 'file'): void {
    if (this.entries.set(path, entry).size <= MAX_ENTRIES) return;
    throw new SluiceError(
      'too-much-to-pin',
      `${this.host.root} has over ${MAX_ENTRIES.toLocaleString('en')} changed or untracked files, too many to pin.`,
      'Commit them, or add them to .gitignore. Or see the live project instead, with --follow.',
    );
  }

  /** Git passes over a directory that it may not read, too. */
  private list(directory: string): string[] {
    try {
      return this.host.list(directory);
    } catch (error) {
      if (errorCode(error) !== 'EACCES') throw error;
      this.set(directory, 'follows');
      return [];
    }
  }

  private async addCheckout(root: string): Promise<boolean> {
    const { host } = this;
    const checkout = root.isWellFormed() ? checkoutAt(host, root) : undefined;
    if (!checkout) return false;
    const cwd = host.locate(root);
    const workTree = await findWorkTree(cwd);
    if (workTree?.prefix !== '') return false;
    const [{ status, others, index }, personal] = await Promise.all([
      this.askGit(checkout, workTree),
      personalExcludes(cwd),
    ]);
    const header = (name: string): string | undefined =>
      status.find((line) => line.startsWith(`# branch.${name} `))?.slice(`# branch.${name} `.length);
    this.checkouts.push({
      ...checkout,
      objectFormat: workTree.objectFormat,
      excludes: excludesOf(host, checkout.commonDir, personal),
      branch: header('head') === '(detached)' ? undefined : header('head'),
      commit: header('oid') === '(initial)' ? undefined : header('oid'),
    });
    if (root !== '/') this.set(root, 'directory');
    if (checkout.gitDir !== childPath(root, '.git')) this.addEntry(childPath(root, '.git'));
    for (const line of status) {
      const fields = FIELDS[line.charAt(0)];
      // The second letter compares the file with the index.
      if (fields && line.charAt(3) !== '.') await this.addTracked(root, line.split(' ').slice(fields).join(' '));
    }
    for (const { name } of index?.unwatched() ?? []) await this.addTracked(root, name.replace(/\/$/, ''));
    if (index) this.noteModes(root, filesWithModeRead(index));
    for (const name of others) await this.addUntracked(childPath(root, name.replace(/\/$/, '')));
    return true;
  }

  private noteModes(root: string, names: Iterable<string>): void {
    for (const path of [...names].map((name) => childPath(root, name))) {
      try {
        this.noteMode(path, lstatSync(hostPath(this.host.locate(path))));
      } catch {
        // Git's status lists it as changed.
      }
    }
  }

  private noteMode(path: string, stat: { mode: number } | undefined): void {
    if (!stat || isSymlink(stat)) return;
    const permissions = stat.mode & PERMISSIONS;
    if (permissions !== usualPermissions(isDirectory(stat) || (permissions & 0o100) !== 0, this.umask))
      this.modes.set(path, permissions);
  }

  /** Git gets a copy of the index, which it may refresh, so the project is only read. */
  private async askGit(
    { root, gitDir }: Checkout,
    { objectFormat }: WorkTree,
  ): Promise<{ status: string[]; others: string[]; index: GitIndex | undefined }> {
    const { host } = this;
    const path = childPath(gitDir, 'index');
    for (const deadline = Date.now() + LOCK_WAIT_MS; host.stat(`${path}.lock`) && Date.now() < deadline; )
      await sleep(20);
    const directory = mkdtempSync(join(tmpdir(), 'sluice-index-'));
    try {
      const [hostStat, copy] = [host.stat(path), join(directory, 'index')];
      if (hostStat) {
        copyFileSync(hostPath(host.locate(path)), copy);
        // Git compares contents for the files that are as new as its index.
        const seconds = Number(hostStat.raw.mtimeNs / 1_000_000_000n);
        utimesSync(copy, seconds, seconds);
      }
      const copied = hostStat && statSync(copy).ino;
      const options = { cwd: host.locate(root), env: { GIT_INDEX_FILE: copy, GIT_OPTIONAL_LOCKS: '1' } };
      const read = (): { bytes: Buffer | undefined; index: GitIndex | undefined } => {
        const bytes = hostStat && hostStat.size <= INDEX_LIMIT ? readFileSync(copy) : undefined;
        return { bytes, index: GitIndex.parse(bytes, [objectFormat === 'sha1' ? 20 : 32]) };
      };
      const answers = Promise.all([git(STATUS, options), git(['ls-files', '-z', '--others', '--directory'], options)]);
      // Meanwhile, since git's refresh changes none of the index's names.
      const first = read();
      this.noteModes(root, first.index?.directories() ?? []);
      const [status, others] = await answers;
      const isHostsOwn = !hostStat || statSync(copy).ino === copied;
      const { bytes, index } = isHostsOwn ? first : read();
      if (hostStat && (!index || index.extensions.has('link'))) {
        const cause = `${host.locate(path)} is not an index that can be pinned.`;
        throw new SluiceError('git', cause, 'See the live project instead, with --follow.');
      }
      if (hostStat && bytes) this.indexes.set(path, { bytes, hostStat, isHostsOwn });
      return { status: records(status), others: records(others), index };
    } finally {
      rmSync(directory, { recursive: true, force: true });
    }
  }

  /** For a file that the index doesn't describe rightly. Its directory may be gone, or have become a file. */
  private async addTracked(root: string, name: string): Promise<void> {
    const path = childPath(root, name);
    for (const above of [...ancestorsOf(path)].reverse()) {
      if (isWithin(root, above) || this.entries.get(above) === 'directory') continue;
      if (this.entries.has(above) || !isDirectory(this.addEntry(above))) return;
    }
    if (!this.entries.has(path)) await this.addTree(path);
  }

  private async addUntracked(path: string): Promise<void> {
    const stat = this.entries.has(path) ? undefined : this.host.stat(path);
    if (!stat) return;
    if (this.isIgnored(path, isDirectory(stat))) this.set(path, 'follows');
    else await this.addTree(path);
  }

  /** A directory that has tracked files can be ignored too. */
  private isIgnored(path: string, asDirectory: boolean): boolean {
    if (this.rules.matches(path, asDirectory)) return true;
    const parent = parentPath(path);
    return !this.checkouts.some(({ root }) => root === parent) && this.isIgnored(parent, true);
  }

  private async addTree(path: string): Promise<void> {
    if (!isDirectory(this.addEntry(path))) return;
    if (baseName(path) === '.git') return this.addGitState(path);
    if (await this.addCheckout(path)) return;
    for (const name of this.list(path)) await this.addUntracked(childPath(path, name));
  }
}
