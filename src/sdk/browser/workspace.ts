import { invalidArgument } from '../../base/errors.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { pruneLog } from '../../workspace/events.js';
import { PortableWorkspace } from '../portable.js';
import type { BrowserDriver } from './driver.js';
import { type LoadOptions, type OpenOptions, openInBrowser } from './opening.js';
import { listIds, lock, remove, unknownWorkspace } from './origin.js';

/** A workspace in the browser's storage, as its owner sees it. One tab has it open at a time. */
export class Workspace extends PortableWorkspace {
  readonly #driver: BrowserDriver;
  readonly #unlock: () => void;

  private constructor(core: WorkspaceCore, driver: BrowserDriver, unlock: () => void) {
    super(core);
    this.#driver = driver;
    this.#unlock = unlock;
  }

  static async open(options: OpenOptions): Promise<Workspace> {
    return new Workspace(...(await openInBrowser({ ...options })));
  }

  /** Makes a workspace from a workspace's file, under an id that is not in use. */
  static async load(file: Blob | Uint8Array | ArrayBuffer, options: LoadOptions): Promise<Workspace> {
    if (!(file instanceof Blob || file instanceof Uint8Array || file instanceof ArrayBuffer))
      throw invalidArgument('The file must be a Blob or bytes.');
    return new Workspace(...(await openInBrowser({ ...options }, new Blob([file as BlobPart]))));
  }

  /** The ids of this origin's workspaces, sorted. */
  static list(): Promise<string[]> {
    return listIds();
  }

  /** Removes a workspace for good. It must not be open. */
  static async delete(id: string): Promise<void> {
    const unlock = await lock(id);
    try {
      if (!(await listIds()).includes(id)) throw unknownWorkspace(id);
      await remove(id);
    } finally {
      unlock();
    }
  }

  /** The whole workspace as `<id>.db`, which the command line opens and `load` takes. */
  async toFile(): Promise<File> {
    const bytes = await this.core.betweenTransactions(() => this.#driver.call('read'));
    return new File([bytes], `${this.id}.db`, { type: 'application/vnd.sqlite3' });
  }

  /** Applies the policy's retention to the log, and drops the free space from the workspace's file. */
  async compact(): Promise<{ prunedEvents: number }> {
    const prunedEvents = await pruneLog(this.core);
    await this.core.compact();
    return { prunedEvents };
  }

  override close(): Promise<void> {
    return super.close().finally(this.#unlock);
  }
}
