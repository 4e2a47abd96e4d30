import { randomBytes } from 'node:crypto';
import { chmodSync, lstatSync, mkdirSync, realpathSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { CHANNEL } from '../gate/policy.js';
import { hostPath } from '../overlay/host-path.js';
import { flushToDisk, writeNewFile } from '../review/host-files.js';
import { BeingChanged, stateOf, storedBelow, storedContent } from '../review/stored.js';
import type { Store } from '../store/store.js';
import { EXTRACTED } from '../store/tables.js';
import { sleep } from '../vfs/clock.js';
import { errorCode, errorMessage, SluiceError } from '../vfs/errors.js';
import { isDirectory, isFile, isSymlink } from '../vfs/mode.js';
import { ancestorsOf, isWithin, parentPath, pathParts } from '../vfs/paths.js';
import type { Attr } from '../vfs/vfs.js';
import { endTask } from './channel.js';
import { readEvents } from './events.js';
import type { LocalWorkspace } from './local.js';

const FOLLOW_POLL_MS = 200;

export interface Extracted {
  /** From the workspace's root. */
  readonly path: string;
  readonly destination: string;
  readonly size: number;
  readonly sha256: string;
}

export interface ExtractOptions {
  /** Goes on delivering files as they finish, until `signal` aborts. */
  readonly follow?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onFile?: ((file: Extracted) => void) | undefined;
  /** Ends the task even if something in `output/` was left behind. */
  readonly force?: boolean | undefined;
}

export interface ExtractResult {
  readonly files: Extracted[];
  readonly skipped: { path: string; reason: string }[];
  /** `scratch/` has been emptied, and a task-scoped workspace has lost all its files. */
  readonly taskEnded: boolean;
}

/** What is in `output/` and has not been handed over as it is now. Only inside a transaction. */
export async function unextracted(store: Store): Promise<string[]> {
  const left: string[] = [];
  for (const [path, attr] of await storedBelow(store, CHANNEL.output)) {
    if (!isDirectory(attr) && (await store.rows.get(EXTRACTED, path))?.state !== stateOf(attr)) left.push(path);
  }
  return left;
}

/** Never setuid or writable by all, and never closed to whoever extracts it. */
const hostMode = (attr: Attr): number => (attr.mode & 0o775) | (isDirectory(attr) ? 0o700 : 0o400);

/** With `..` only at its start, and every other link held to the same, no chain of links can climb out. */
function staysInside(path: string, target: string): boolean {
  const parts = pathParts(target).filter((part) => part !== '.');
  const climbs = parts.filter((part) => part === '..').length;
  return !target.startsWith('/') && !parts.slice(climbs).includes('..') && climbs <= pathParts(path).length - 2;
}

/** Hands the finished files of `output/` over to a host directory. Each appears there whole or not at all. */
export class Extraction {
  private readonly store: Store;
  private readonly files: Extracted[] = [];
  private readonly delivered = new Map<string, string>();
  /** Only these directories get their modes from the workspace. */
  private readonly made = new Set<string>();
  private readonly privatePaths: string[];
  private skipped: ExtractResult['skipped'] = [];
  private directory = '';

  constructor(
    private readonly local: LocalWorkspace,
    private readonly options: ExtractOptions,
  ) {
    this.store = local.store;
    this.privatePaths = local.privatePaths();
  }

  async run(directory: string): Promise<ExtractResult> {
    const { follow, signal, force } = this.options;
    const { store } = this;
    try {
      mkdirSync(directory, { recursive: true });
      this.directory = realpathSync(directory);
      for (let isLast = false, seen = -1; !isLast; ) {
        isLast = !follow || Boolean(signal?.aborted);
        // Every change to a file, and every close of one, leaves an event.
        const { seq } = await store.transactor.run('read', () => store.audit.last());
        if (seq !== seen || isLast || this.skipped.length > 0) await this.pass();
        seen = seq;
        if (!isLast) await sleep(FOLLOW_POLL_MS);
      }
    } catch (error) {
      throw this.failure(error, directory);
    }
    // An extract that comes before any work, as a poll might, ends nothing.
    const hasWorked = this.files.length > 0 || (await this.hasRunInThisTask());
    const taskEnded = await store.transactor.run('write', async () => {
      if (await store.tree.inodes.holds.isAnyOpen()) return false;
      if (!force && !(hasWorked && (await unextracted(store)).length === 0)) return false;
      await endTask(this.local.core);
      return true;
    });
    return { files: this.files, skipped: this.skipped, taskEnded };
  }

  private failure(error: unknown, place: string): unknown {
    const code = errorCode(error);
    if (error instanceof SluiceError || code === undefined) return error;
    return new SluiceError(
      code,
      `${place} could not be written (${errorMessage(error)}). The output is still in the workspace.`,
      `Mend that, or choose another place: sluice extract ${this.local.id} DIR`,
    );
  }

  private async hasRunInThisTask(): Promise<boolean> {
    let hasRun = false;
    for await (const { op } of readEvents(this.store, {})) if (op === 'exit' || op === 'end') hasRun = op === 'exit';
    return hasRun;
  }

  private async pass(): Promise<void> {
    const { store } = this;
    this.skipped = [];
    const finished = await store.transactor.run('read', async () => {
      const found: [string, Attr][] = [];
      for (const [path, attr] of await storedBelow(store, CHANNEL.output)) {
        const reason = await this.whyNot(path, attr);
        if (reason && !isDirectory(attr)) this.skipped.push({ path, reason });
        if (!reason) found.push([path, attr]);
      }
      return found;
    });
    const fresh = finished.filter(([path, attr]) => this.delivered.get(path) !== stateOf(attr));
    // A consumer may have taken away a directory that was delivered earlier.
    const wanted = new Set(fresh.flatMap(([path]) => [path, ...ancestorsOf(path)]));
    const done: [Extracted, Attr][] = [];
    const refused = new Set<string>();
    for (const [path, attr] of finished.filter(([each]) => wanted.has(each))) {
      const outcome = refused.has(parentPath(path))
        ? 'its directory could not be made'
        : await this.deliver(path, attr);
      if (typeof outcome === 'string') {
        refused.add(path);
        this.skipped.push({ path, reason: outcome });
        continue;
      }
      this.delivered.set(path, stateOf(attr));
      if (outcome) done.push([outcome, attr]);
    }
    if (done.length > 0) await this.record(done);
  }

  private async whyNot(path: string, attr: Attr): Promise<string | undefined> {
    const { inodes } = this.store.tree;
    if (/\.tmp(\/|$)/i.test(path)) return 'it is a temporary file';
    if (isSymlink(attr))
      return staysInside(path, await inodes.target(attr.ino)) ? undefined : 'it is a link that leads out of output/';
    if (!isFile(attr) && !isDirectory(attr)) return 'it is a special file';
    return (await inodes.holds.isOpenForWriting(attr.ino)) ? 'it is still open for writing' : undefined;
  }

  /** Resolves to a file's record, to nothing for a directory, or to the reason that it was left. */
  private async deliver(path: string, attr: Attr): Promise<Extracted | string | undefined> {
    const destination = this.directory + path.slice(CHANNEL.output.length);
    if (this.privatePaths.some((secret) => isWithin(destination, secret))) return "Sluice's own files are in its place";
    const target = hostPath(destination);
    const existing = lstatSync(target, { throwIfNoEntry: false });
    // A link where a directory belongs is never followed.
    if (existing && existing.isDirectory() !== isDirectory(attr)) return `${destination} is in the way`;
    if (isDirectory(attr)) {
      if (!existing) {
        mkdirSync(target, 0o700);
        this.made.add(path);
      }
      if (this.made.has(path)) chmodSync(target, hostMode(attr));
      return undefined;
    }
    const draft = hostPath(`${parentPath(destination)}/.sluice-${randomBytes(6).toString('hex')}.tmp`);
    const hash = this.store.hashing.start();
    const content = storedContent(this.store, path, attr);
    async function* hashed(): AsyncGenerator<Uint8Array> {
      for await (const piece of content) {
        hash.update(piece);
        yield piece;
      }
    }
    try {
      if (isSymlink(attr)) {
        for await (const linkTarget of hashed()) symlinkSync(Buffer.from(linkTarget), draft);
      } else {
        await writeNewFile(draft, hashed());
        chmodSync(draft, hostMode(attr));
      }
      renameSync(draft, target);
    } catch (error) {
      rmSync(draft, { force: true });
      if (error instanceof BeingChanged) return 'it is still being changed';
      throw this.failure(error, destination);
    }
    return { path, destination, size: attr.size, sha256: hash.digest('hex') };
  }

  /** The copies reach the disk before the workspace may let go of its own. */
  private async record(done: readonly [Extracted, Attr][]): Promise<void> {
    const { store, core } = this.local;
    const written = done.filter(([, attr]) => isFile(attr)).map(([file]) => file.destination);
    const directories = new Set(done.map(([file]) => parentPath(file.destination)));
    // A consumer may already have taken a file away.
    const paths = [...written, ...directories]
      .map(hostPath)
      .filter((path) => lstatSync(path, { throwIfNoEntry: false }));
    flushToDisk(paths, this.directory);
    await store.transactor.run('write', async () => {
      for (const [{ path, destination, size, sha256 }, attr] of done) {
        await store.rows.put(EXTRACTED, { path, state: stateOf(attr) });
        await store.audit.append(core.owner, { op: 'extract', path, size, sha256, detail: { destination } });
      }
    });
    for (const [file] of done) {
      this.files.push(file);
      this.options.onFile?.(file);
    }
  }
}
