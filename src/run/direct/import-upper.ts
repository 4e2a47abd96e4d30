import { errorCode, errorMessage, SluiceError, shortList } from '../../base/errors.js';
import type { GatedVolume } from '../../fs/gate/gated-volume.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { DAMAGED_MARK } from '../../fs/store/tree/xattrs.js';
import { inBatches, readingAhead } from '../../platform/read-ahead.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { Changes, type Step } from './changes.js';
import type { Manifest, RunDirectory } from './run-directory.js';
import { Survey } from './survey.js';

/** How much goes into one transaction. */
const BATCH = { items: 1024, bytes: 16 * 2 ** 20 };
const PATHS_NAMED = 5;

interface Imported {
  /** What the person should be told. */
  readonly notices: string[];
  /** About how many the run's tree has. */
  readonly entries: number;
}

/** Takes what a direct run did into its workspace. After a crash or a failure it can start over. */
export class UpperImport {
  private readonly changes: Changes;

  /** The one to name if something fails. */
  private path: string | undefined;

  constructor(
    private readonly local: LocalWorkspace,
    private readonly directory: RunDirectory,
    private readonly manifest: Manifest,
  ) {
    this.changes = new Changes(local, directory, manifest);
  }

  /** Resolves once all is on the disk. */
  async run(): Promise<Imported> {
    let stopWatching: (() => void) | undefined;
    try {
      const { local, manifest } = this;
      local.checkProject();
      for (const path of manifest.hidden) local.layers?.project.hide(path);
      // While it is watched, the overlay knows which directories the project lacks, and looks for no name in those.
      stopWatching = local.gate.backing.watch(() => {});
      return await this.importAll();
    } catch (error) {
      throw this.failure(error);
    } finally {
      stopWatching?.();
    }
  }

  private async importAll(): Promise<Imported> {
    const { local, changes, manifest } = this;
    const { isChannel } = local;
    const { removals, changed, links, strays } = new Survey(this.directory, new Map(manifest.written), isChannel);

    // The rules come too late for what has been done: deleting or linking in output/, or working past the expiry.
    // It is logged as the agent's all the same, and quotas hold.
    const unruled = local.volume({ isImporting: true });
    const agent = (await local.accessConfig()).closure
      ? unruled
      : local.volume({ agent: manifest.agent, isImporting: true });
    const tidying = isChannel ? unruled : agent;
    const entries = changed.filter(({ path }) => !isChannel || path !== '/');
    // Removals come first, to make room in the quotas.
    await this.perform(tidying, removals, (removal) => [
      { path: removal.path, size: 0, run: (vfs) => changes.remove(vfs, removal) },
    ]);
    await this.perform(agent, entries, (found) => changes.put(found));
    await this.perform(tidying, links, ({ path, firstName }) => [
      { path, size: 0, run: (vfs) => changes.link(vfs, path, firstName) },
    ]);
    const directories = entries.filter(({ attr }) => isDirectory(attr));
    await this.perform(agent, directories, (found) => [
      { path: found.path, size: 0, run: (vfs) => changes.finishDirectory(vfs, found) },
    ]);
    const isCut = manifest.cache !== undefined && manifest.cache !== this.directory.cacheId();
    const doubtful = isCut ? entries.filter(({ attr }) => isFile(attr)).map(({ path }) => path) : [];
    await this.perform(unruled, doubtful, (path) => [{ path, size: 0, run: () => this.markDamaged(path) }]);
    this.path = undefined;
    await agent.sync();
    const notices = [
      ...listed('Marked as damaged, since the machine went down during the direct run that wrote them', doubtful),
      ...listed('Not kept, since a channel allows nothing beside or in place of its own directories', strays),
      ...listed("Changed in the project during the run, so the project's permissions stand", [...changes.keptModes]),
      ...listed('Put into the project during the run, so no apply deletes it', [...changes.edits.spared]),
    ];
    return { notices, entries: manifest.written.length + changed.length + removals.length + links.length };
  }

  private async markDamaged(path: string): Promise<void> {
    const { store, owner } = this.local;
    const stored = await store.entryAt(path);
    if (stored) await store.tree.setxattr(owner, stored.ino, DAMAGED_MARK, new Uint8Array(0), 'any');
  }

  private async perform<T>(
    volume: GatedVolume,
    items: readonly T[],
    stepsOf: (item: T) => Iterable<Step>,
  ): Promise<void> {
    function* steps(): Generator<Step> {
      for (const item of items) yield* stepsOf(item);
    }
    for await (const [batch, contents] of readingAhead(inBatches(steps(), BATCH), ({ file }) => file))
      await this.commit(volume, batch, contents);
  }

  private async commit(
    volume: GatedVolume,
    batch: readonly Step[],
    contents: ReadonlyMap<Step, Buffer>,
  ): Promise<void> {
    const { unfinished, caller } = this.changes;
    try {
      await volume.transact(caller, 'write', async (vfs) => {
        for (const step of batch) {
          this.path = step.path;
          await step.run(vfs, contents.get(step));
        }
      });
    } catch (error) {
      // The first failure is the one to report. Closing the workspace lets go of the file in any case.
      if (unfinished) await volume.transact(caller, 'write', (vfs) => vfs.release(unfinished)).catch(() => {});
      throw error;
    }
  }

  private failure(error: unknown): SluiceError {
    const { id } = this.local;
    const { tree } = this.directory;
    const code = errorCode(error) ?? 'EIO';
    const at = this.path === undefined ? '' : ` at ${this.path}`;
    const cures =
      error instanceof SluiceError
        ? error.remedies
        : code === 'EDQUOT'
          ? ['Delete some of them there, or give the workspace a larger quota with --policy.']
          : [code === 'ENOSPC' ? 'Free some space on the disk.' : 'Mend that.'];
    return new SluiceError(
      code,
      `The changes of a direct run could not be imported into ${id}${at} (${errorMessage(error)}). ` +
        `Nothing is lost: the files are in ${tree}`,
      ...cures,
      `The next command that opens ${id} then imports them.`,
      'To go on with only what was imported so far, move that directory elsewhere.',
    );
  }
}

function listed(what: string, paths: readonly string[]): string[] {
  return paths.length === 0 ? [] : [`${what}: ${shortList(paths, PATHS_NAMED)}`];
}
