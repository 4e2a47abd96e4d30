import { existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { SluiceError } from '../base/errors.js';
import type { OnApproval } from '../fs/gate/approvals.js';
import type { Behaviour } from '../fs/gate/behaviour.js';
import type { GateOptions } from '../fs/gate/gate.js';
import type { Layers, Projects } from '../fs/overlay/layers.js';
import { STAGING_NAME } from '../fs/overlay/project.js';
import { Store } from '../fs/store/store.js';
import { PIN, PIN_KEY } from '../fs/store/tables.js';
import type { Driver } from '../fs/store/transactions/driver.js';
import type { BlobReader } from '../fs/store/tree/blob-links.js';
import type { Holders } from '../fs/store/tree/holds.js';
import { localHolders } from '../platform/holders.js';
import { followProject } from '../review/apply/drop-applied.js';
import { INTERRUPTED_APPLY_CURES } from '../review/apply/refusal.js';
import { IN_MEMORY, SqliteFile } from '../storage/sqlite/file.js';
import { type Assembly, assemble } from './assembly.js';
import { adoptOriginals, checkBase, hasOriginals, realDirectory } from './base.js';
import { watchBehaviour } from './baselines.js';
import { notePlaceOf } from './catalog/known-places.js';
import { locateFile, privatePaths } from './catalog/own-files.js';
import type { Core } from './core.js';
import { refuseDuringDirectRun } from './direct-record.js';
import { pruneLog } from './events.js';
import { nodeHashing } from './hashing/node.js';
import type { Hosted } from './hosted.js';
import { type KeyOptions, readKey } from './key.js';
import { channelVariables } from './policy/channel-variables.js';
import { type AccessOptions, applyAccessOptions, readAccessOptions } from './policy/options.js';
import { openProjects, resolveBase } from './projects.js';
import { checkAdmitsAgents } from './status.js';

export interface OpenOptions extends AccessOptions, KeyOptions {
  /** Looked for in `./.agentfs` and among `sluice run`'s workspaces; a new one is `./.agentfs/<id>.db`. */
  readonly id?: string | undefined;
  /** The workspace's file, or `:memory:`. It wins over `id`. */
  readonly path?: string | undefined;
  /** The project that a new workspace overlays. An existing one must have this very project. */
  readonly base?: string | undefined;
  /** Whether a missing workspace is made. True by default. */
  readonly create?: boolean | undefined;
  /** Stores the project in the workspace, so that later edits on the host don't show. It stays frozen for good. */
  readonly freeze?: boolean | undefined;
  /**
   * Keeps a git checkout as it is now until `update`, without copying it. Only a workspace that has no changes yet gets
   * pinned, and only if its project is the top of a checkout.
   */
  readonly pin?: boolean | undefined;
  /** @internal Keeps the workspace there, instead of in a file. */
  readonly backend?: { readonly driver: Driver; readonly holders: Holders } | undefined;
  /** @internal */
  readonly blobs?: BlobReader | undefined;
  /** @internal */
  readonly endpoint?: string | undefined;
  /** @internal */
  readonly geometry?: Partial<Geometry>;
  /** @internal */
  readonly isCopy?: boolean;
  /** @internal An id means only `./.agentfs/<id>.db`. */
  readonly isHereOnly?: boolean;
  /** @internal Hears what the import of a killed direct run has to tell. */
  readonly onNotice?: ((text: string) => void) | undefined;
  /** Answers the requests of agents that this process serves. */
  readonly onApproval?: OnApproval | undefined;
}

/** How a new file is laid out. Large chunks on large pages write about twice as fast as AgentFS's 4 KiB. */
interface Geometry {
  readonly chunkSize: number;
  readonly pageSize: number;
}

export const GEOMETRY: Geometry = { chunkSize: 65_536, pageSize: 16_384 };

/** A workspace in a file on this machine, with its project if it has one. */
export class LocalWorkspace implements Hosted {
  readonly core: Core;
  readonly layers: Layers | undefined;
  readonly base: string | undefined;
  readonly id: string;

  private constructor(
    readonly path: string,
    readonly store: Store,
    private readonly ownFile: SqliteFile | undefined,
    private readonly keyFile: string | undefined,
    projects: Projects | undefined,
    gateOptions: GateOptions,
  ) {
    this.id = store.id;
    this.base = projects?.host.root;
    ({ core: this.core, layers: this.layers } = assemble(store, currentUser(), projects, gateOptions));
  }

  static async open(options: OpenOptions): Promise<LocalWorkspace> {
    const geometry = { ...GEOMETRY, ...options.geometry };
    const wantedBase = options.base === undefined ? undefined : realDirectory(options.base);
    if (options.channel && wantedBase)
      throw new SluiceError('usage', 'A channel has no project.', 'Give either a base or a channel.');
    const { change, decide } = await readAccessOptions(options, async (file) =>
      (await import('./policy/file.js')).readPolicyFile(file),
    );
    const encryption = readKey(options);
    const create = options.create ?? true;
    const { backend } = options;
    const path = backend ? IN_MEMORY : locateFile(options, create);
    const id = options.id ?? basename(path, '.db');
    const file = backend ? undefined : await SqliteFile.open(path, { create, encryption, pageSize: geometry.pageSize });
    const { chunkSize } = geometry;
    const store = await Store.open(backend?.driver ?? (file as SqliteFile), {
      blobs: options.blobs,
      id,
      chunkSize,
      hashing: nodeHashing,
      // What others have open is in the file that this was copied from.
      holders: backend?.holders ?? { ...localHolders(), ...(options.isCopy && { isAlive: () => false }) },
      owner: currentUser(),
    });
    try {
      const keyFile = options.keyFile && resolve(options.keyFile);
      const projects =
        file &&
        (await openProjects(
          store,
          file,
          await resolveBase(store, path, wantedBase),
          privatePaths(path, keyFile),
          options,
        ));
      const workspace = new LocalWorkspace(path, store, file, keyFile, projects, {
        decide,
        onApproval: options.onApproval,
        endpoint: options.endpoint,
      });
      await applyAccessOptions(workspace.core, change, options.channel ?? false, workspace.base !== undefined);
      await workspace.core.accessConfig();
      const { layers, base = '' } = workspace;
      if (layers && existsSync(base) && !(await store.transactor.run('read', () => hasOriginals(store)))) {
        await store.transactor.run('write', () => adoptOriginals(layers));
      }
      if (path !== IN_MEMORY) notePlaceOf(path);
      return workspace;
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  get file(): SqliteFile {
    if (this.ownFile) return this.ownFile;
    throw new SluiceError('ENOTSUP', `This needs a workspace in a file, and ${this.id} is in a database server.`);
  }

  get isChannel(): boolean {
    return this.core.gate.accessConfig.current.isChannel;
  }

  requireChannel(): void {
    if (this.isChannel) return;
    throw new SluiceError(
      'not-a-channel',
      `${this.id} is not a channel, so it has no input/ or output/.`,
      'Make one: sluice init ID --channel',
    );
  }

  /** Rejects if agents are no longer let in. Resolves to the variables that describe a channel. */
  async beginRun(): Promise<Record<string, string>> {
    await checkAdmitsAgents(this.core);
    await this.checkNoDirectRun();
    await pruneLog(this.core);
    const { layers } = this;
    if (layers) {
      await this.checkNoInterruptedApply();
      await this.store.transactor.run('write', () => followProject(layers));
    }
    if (!this.isChannel) return {};
    const { layOutChannel } = await import('./policy/channel-layout.js');
    await this.store.transactor.run('write', () => layOutChannel(this.core));
    const { policy, stored } = await this.core.accessConfig();
    return channelVariables(this.id, policy.quotas, stored.expiresAt);
  }

  behaviourOf(agent: string): Behaviour {
    return watchBehaviour(agent, this.base);
  }

  /** What no agent may reach. */
  privatePaths(): string[] {
    return privatePaths(this.path, this.keyFile);
  }

  /** The workspace as it was at a snapshot, to be read only. */
  async at(reference: string | number): Promise<Assembly> {
    const snapshot = await this.store.transactor.run('read', () => this.store.snapshots.findWhole(reference));
    const [past, { layers }] = [this.store.at(snapshot), this];
    const manifest =
      layers?.pins && (await past.transactor.run('read', async () => past.rows.get(PIN, PIN_KEY)))?.manifest;
    const unpinned = manifest ? layers?.pins?.load(manifest) : layers?.pins ? layers.host : layers?.project;
    return assemble(past, this.core.owner, layers && unpinned && { host: layers.host, unpinned });
  }

  /** Throws if the project is no longer there. Only an apply needs a frozen one's. */
  checkProject(toWrite = false): void {
    if (this.base !== undefined && (toWrite || this.layers?.project.kind !== 'frozen')) checkBase(this.base, this.path);
  }

  async hasInterruptedApply(): Promise<boolean> {
    const project = this.layers?.host;
    if (!project || !existsSync(join(project.root, STAGING_NAME))) return false;
    return new (await import('../review/apply/journal.js')).ApplyJournal(project).isInterrupted();
  }

  /** Half of the changes are in the project then, so nothing may be judged by it or dropped. */
  async checkNoInterruptedApply(): Promise<void> {
    this.checkProject();
    if (!(await this.hasInterruptedApply())) return;
    throw new SluiceError(
      'interrupted-apply',
      `An apply to ${this.base} was interrupted, and the project holds only part of it.`,
      ...INTERRUPTED_APPLY_CURES,
    );
  }

  /** Its changes are not in the workspace yet, so nothing may be judged by what is, or change under it. */
  async checkNoDirectRun(): Promise<void> {
    await this.store.transactor.run('read', () => refuseDuringDirectRun(this.store));
  }

  /** For work that makes no sense without a project. */
  requireLayers(): Layers {
    this.checkProject();
    if (this.layers) return this.layers;
    throw new SluiceError(
      'no-base',
      `The workspace ${this.id} has no project.`,
      'Make one that has: sluice init ID --base DIR',
    );
  }

  async close(): Promise<void> {
    try {
      await this.store.close();
    } finally {
      this.layers?.nodes.closeAll();
    }
  }
}

const currentUser = (): { uid: number; gid: number } => ({
  uid: process.getuid?.() ?? 0,
  gid: process.getgid?.() ?? 0,
});
