import { sleep } from '../base/clock.js';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { allAbove } from '../base/paths.js';
import type { Store } from '../fs/store/store.js';
import type { Attr } from '../fs/vfs.js';
import { BeingChanged, stateOf, storedContent } from '../review/diff/stored.js';
import type { LocalWorkspace } from '../workspace/local.js';
import { Delivery, type Extracted } from './delivery.js';
import { endTaskIfDone, hasWorked, recordExtracted, type Skipped, surveyOutput } from './handover.js';

const FOLLOW_POLL_MS = 200;

export type { Extracted };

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
  readonly skipped: Skipped[];
  /** `scratch/` has been emptied, and a task-scoped workspace has lost all its files. */
  readonly taskEnded: boolean;
}

/** Hands the finished files of `output/` over to a host directory. Each appears there whole or not at all. */
export class Extraction {
  private readonly store: Store;
  private readonly files: Extracted[] = [];
  private readonly delivered = new Map<string, string>();
  private skipped: Skipped[] = [];

  constructor(
    private readonly local: LocalWorkspace,
    private readonly options: ExtractOptions,
  ) {
    this.store = local.store;
  }

  async run(directory: string): Promise<ExtractResult> {
    const { follow, signal, force } = this.options;
    const { store } = this;
    try {
      const delivery = new Delivery(directory, this.local.privatePaths());
      for (let isLast = false, seen = -1; !isLast; ) {
        isLast = !follow || Boolean(signal?.aborted);
        // Every change to a file, and every close of one, leaves an event.
        const { seq } = await store.transactor.run('read', () => store.audit.last());
        if (seq !== seen || isLast || this.skipped.length > 0) await this.pass(delivery);
        seen = seq;
        if (!isLast) await sleep(FOLLOW_POLL_MS);
      }
    } catch (error) {
      throw this.failure(error, directory);
    }
    const isWorkDone = await hasWorked(store, this.files.length);
    const taskEnded = await store.transactor.run('write', () => endTaskIfDone(this.local.core, isWorkDone, force));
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

  private async pass(delivery: Delivery): Promise<void> {
    const { store } = this;
    const { finished, skipped } = await store.transactor.run('read', () => surveyOutput(store));
    this.skipped = skipped;
    const fresh = finished.filter(([path, attr]) => this.delivered.get(path) !== stateOf(attr));
    // A consumer may have taken away a directory that was delivered earlier.
    const paths = fresh.map(([path]) => path);
    const wanted = new Set([...paths, ...allAbove(paths)]);
    const done: [Extracted, Attr][] = [];
    for (const [path, attr] of finished.filter(([each]) => wanted.has(each))) {
      const outcome = await this.deliver(delivery, path, attr);
      if (typeof outcome === 'string') {
        this.skipped.push({ path, reason: outcome });
        continue;
      }
      this.delivered.set(path, stateOf(attr));
      if (outcome) done.push([outcome, attr]);
    }
    if (done.length > 0) await this.record(delivery, done);
  }

  private async deliver(delivery: Delivery, path: string, attr: Attr): Promise<Extracted | string | undefined> {
    try {
      return await delivery.deliver(path, attr, () => storedContent(this.store, path, attr));
    } catch (error) {
      if (error instanceof BeingChanged) return 'it is still being changed';
      throw this.failure(error, delivery.destinationOf(path));
    }
  }

  private async record(delivery: Delivery, done: readonly [Extracted, Attr][]): Promise<void> {
    const { store, core } = this.local;
    delivery.flush(done.map(([file]) => file));
    await store.transactor.run('write', async () => {
      for (const [file, attr] of done) await recordExtracted(core, attr, file);
    });
    for (const [file] of done) {
      this.files.push(file);
      this.options.onFile?.(file);
    }
  }
}
