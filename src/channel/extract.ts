import { sleep } from '../base/clock.js';
import { errorCode, errorMessage, remedy, SluiceError } from '../base/errors.js';
import { inLanes } from '../base/lanes.js';
import { allAbove } from '../base/paths.js';
import { isDirectory } from '../fs/mode.js';
import { BeingChanged } from '../workspace/stored-files.js';
import type { Channel, Extracted, Leniency, OutputEntry, Skipped } from './channel.js';
import { Destination, NOT_OURS } from './destination.js';

export interface ExtractOptions extends Leniency {
  /** Goes on delivering files as they finish, until `signal` aborts. */
  readonly follow?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onFile?: ((file: Extracted) => void) | undefined;
  /** Told the bytes copied so far, and how many have been found to copy. */
  readonly onProgress?: ((bytes: number, total: number) => void) | undefined;
  /** Ends the task even if something in `output/` was left behind. */
  readonly force?: boolean | undefined;
  /** Replaces files that no extract put there, and delivers again what was delivered before. */
  readonly overwrite?: boolean | undefined;
}

export interface ExtractResult {
  readonly files: Extracted[];
  readonly skipped: Skipped[];
  /** How many files an earlier extract has delivered to this directory as they are. */
  readonly unchanged: number;
  /** The paths whose early copies were taken back, if there are any. */
  readonly withdrawn?: string[];
  /** `scratch/` has been emptied, and a task-scoped workspace has lost all its files. */
  readonly taskEnded: boolean;
}

/** Copies the finished files of `output/` to a host directory. Each appears there whole or not at all. */
export async function extract<Entry extends OutputEntry>(
  channel: Channel<Entry>,
  directory: string,
  { follow, signal, force, partial, live = follow, overwrite = false, onFile, onProgress }: ExtractOptions = {},
): Promise<ExtractResult> {
  let files: Extracted[] = [];
  const withdrawn = new Set<string>();
  const copiedVersions = new Map<string, string>();
  let destination: Destination | undefined;
  let [bytes, total] = [0, 0];

  function fail(what: string, error: unknown): never {
    const cure = remedy('Mend that, or choose another place', 'extract', { workspace: channel.name });
    throw new SluiceError(
      errorCode(error) ?? 'EIO',
      `${what} (${errorMessage(error).replace(/\.$/, '')}). The output is still in the workspace.`,
      ...(error instanceof SluiceError ? error.remedies : [cure]),
    );
  }

  function onHost<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (error instanceof SluiceError) throw error;
      return fail(`${directory} could not be written`, error);
    }
  }

  async function* contentOf(entry: Entry): AsyncGenerator<Uint8Array> {
    for await (const piece of channel.read(entry)) {
      bytes += piece.length;
      onProgress?.(bytes, total);
      yield piece;
    }
  }

  /** Resolves to what `Destination.write` gave for each entry. */
  async function copy(entries: readonly Entry[], to: Destination) {
    const outcomes = new Map<Entry, Extracted | string | undefined>();
    const copyOne = async (entry: Entry): Promise<void> => {
      const outcome = await to.write(entry, contentOf(entry)).catch((error: unknown) => {
        if (error instanceof BeingChanged) return 'it is still being changed';
        return fail(`${entry.path} could not be extracted to ${directory}`, error);
      });
      outcomes.set(entry, outcome);
    };
    const contents = entries.filter((entry) => !isDirectory(entry));
    total += contents.reduce((sum, { size }) => sum + size, 0);
    for (const entry of entries.filter(isDirectory)) await copyOne(entry);
    await inLanes(contents, ({ size }) => size, copyOne);
    return outcomes;
  }

  /** Takes back the early copies of files whose run has since failed, or removed them. */
  async function withdrawSpoilt(to: Destination, finished: Entry[], skipped: Skipped[]): Promise<void> {
    for (const entry of finished) if (!entry.provisional) to.deliveries.confirm(entry);
    const hasVersion = new Set(finished.map(({ path }) => path));
    const left = new Set(skipped.map(({ path }) => path));
    const removed = [...copiedVersions.keys()].filter(
      (path) => !hasVersion.has(path) && !left.has(path) && to.deliveries.isProvisional(path),
    );
    const failed = skipped.flatMap(({ path, cure }) => (cure === 'partial' && !hasVersion.has(path) ? path : []));
    // The end of a task removes whole files too.
    for (const path of removed.length > 0 && !(await channel.hasEnded()) ? [...failed, ...removed] : failed) {
      if (!onHost(() => to.withdraw(path))) continue;
      copiedVersions.delete(path);
      withdrawn.add(path);
      files = files.filter((file) => file.path !== path);
    }
  }

  async function pass(isLast: boolean): Promise<ExtractResult> {
    const { finished, skipped } = await channel.listOutput({ partial, live });
    destination ??= onHost(() => new Destination(directory, channel, overwrite));
    const to = destination;
    await withdrawSpoilt(to, finished, skipped);
    const uncopied = finished.filter((each) => copiedVersions.get(each.path) !== each.version);
    const changed = uncopied
      .filter((each) => overwrite || !to.deliveries.has(each.path, each.version))
      .map(({ path }) => path);
    // A consumer may have taken away a directory that was copied earlier.
    const wanted = new Set([...changed, ...allAbove(changed.filter((path) => path.startsWith('/')))]);
    const entries = finished.filter(({ path }) => wanted.has(path));
    const outcomes = await copy(entries, to);
    const copies: [Entry, Extracted][] = [];
    for (const entry of entries) {
      const outcome = outcomes.get(entry);
      if (typeof outcome === 'string')
        skipped.push({ path: entry.path, reason: outcome, ...(outcome === NOT_OURS && { cure: 'overwrite' }) });
      else copiedVersions.set(entry.path, entry.version);
      if (typeof outcome === 'object') copies.push([entry, outcome]);
    }
    if (copies.length > 0) onHost(() => to.flush(copies.map(([, file]) => file)));
    const end = isLast ? { force, extractedFiles: files.length + copies.length } : undefined;
    const { outdated, taskEnded } = await channel.acknowledge(copies, end);
    to.deliveries.save();
    for (const path of outdated) skipped.push({ path, reason: 'it has changed since it was copied' });
    for (const [, file] of copies) {
      files.push(file);
      withdrawn.delete(file.path);
      onFile?.(file);
    }
    const unchanged = uncopied.length - changed.length;
    return { files, skipped, unchanged, taskEnded, ...(withdrawn.size > 0 && { withdrawn: [...withdrawn] }) };
  }

  for (let hasSkipped = false; follow && !signal?.aborted; await sleep(channel.pollMs))
    if ((await channel.mayHaveChanged()) || hasSkipped) hasSkipped = (await pass(false)).skipped.length > 0;
  return pass(true);
}
