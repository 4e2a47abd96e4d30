import { existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { remedy, SluiceError } from '../base/errors.js';
import type { OnApproval } from '../fs/gate/approvals.js';
import type { Behaviour } from '../fs/gate/behaviour.js';
import type { Backing } from '../fs/gate/gate.js';
import { Layers, type Projects } from '../fs/overlay/layers.js';
import { Overlay } from '../fs/overlay/overlay.js';
import { STAGING_NAME } from '../fs/overlay/project.js';
import type { Policy } from '../fs/policy/policy.js';
import { Store } from '../fs/store/store.js';
import { PIN, PIN_KEY, type SnapshotRow } from '../fs/store/tables.js';
import type { Driver } from '../fs/store/transactions/driver.js';
import type { BlobReader } from '../fs/store/tree/blob-links.js';
import type { Holders } from '../fs/store/tree/holds.js';
import { localHolders } from '../platform/holders.js';
import { IN_MEMORY, SqliteFile } from '../storage/sqlite/file.js';
import { ApplyLock, interruptedApplyCures } from './apply-lock.js';
import { adoptOriginals, checkBase, hasOriginals, realDirectory } from './base.js';
import { watchBehaviour } from './baselines.js';
import { locateFile, privatePaths } from './catalog/own-files.js';
import { CONSISTENT, type CoreOptions, type Precondition, type ProjectWorkspace, WorkspaceCore } from './core.js';
import { pruneLog } from './events.js';
import { followProject } from './follow.js';
import { nodeHashing } from './hashing/node.js';
import { type KeyOptions, readKey } from './key.js';
import { layOutChannel } from './policy/channel-layout.js';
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
  /** For one of many that are open at once. */
  readonly cacheKib?: number;
}

export const GEOMETRY: Geometry = { chunkSize: 65_536, pageSize: 16_384 };
/** Without a project or a channel, most commits are single calls. Each writes some nine pages, however little changed. */
const SMALL_COMMIT_PAGE_SIZE = 8192;

/** The schema library takes longer to load than most commands take to run. */
export const loadPolicyFile = async (file: string): Promise<Policy> =>
  (await import('./policy/file.js')).readPolicyFile(file);

function overlayOn(store: Store, projects: Projects | undefined): CoreOptions['overlay'] {
  if (!projects) return undefined;
  const layers = new Layers(store, projects);
  const backing: Backing = {
    vfs: new Overlay(layers),
    get reportsAllChanges(): boolean {
      return layers.watcher.isComplete;
    },
    watch: (listener) => layers.watcher.subscribe(listener),
    forget: (ino) => layers.nodes.forget(ino),
  };
  return { layers, backing };
}

/** A workspace on Node: in a file or a database server, with its project if it has one. */
export class LocalWorkspace extends WorkspaceCore {
  readonly base: string | undefined;

  private constructor(
    readonly path: string,
    store: Store,
    private readonly ownFile: SqliteFile | undefined,
    private readonly keyFile: string | undefined,
    options: CoreOptions,
  ) {
    super(store, currentUser(), options);
    this.base = this.layers?.host.root;
  }

  static async open(options: OpenOptions): Promise<LocalWorkspace> {
    const pageSize = (options.base ?? options.channel) ? GEOMETRY.pageSize : SMALL_COMMIT_PAGE_SIZE;
    const geometry = { ...GEOMETRY, pageSize, ...options.geometry };
    const wantedBase = options.base === undefined ? undefined : realDirectory(options.base);
    if (options.channel && wantedBase)
      throw new SluiceError('usage', 'A channel has no project.', 'Give either a base or a channel.');
    const { change, decide } = await readAccessOptions(options, loadPolicyFile);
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
      const workspace = new LocalWorkspace(path, store, file, keyFile, {
        overlay: overlayOn(store, projects),
        decide,
        onApproval: options.onApproval,
        endpoint: options.endpoint,
      });
      await applyAccessOptions(workspace, change, options.channel ?? false);
      await workspace.accessConfig();
      const { layers, base = '' } = workspace;
      if (layers && existsSync(base) && !(await workspace.read(() => hasOriginals(store)))) {
        await workspace.write(() => adoptOriginals(layers));
      }
      if (file && geometry.cacheKib !== undefined) {
        file.run(`PRAGMA cache_size = -${geometry.cacheKib}`);
        // Making the tables leaves a megabyte of pages that nothing reads again.
        file.run('PRAGMA shrink_memory');
      }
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

  requireChannel(): void {
    if (this.isChannel) return;
    throw new SluiceError(
      'not-a-channel',
      `${this.id} is not a channel, so it has no input/ or output/.`,
      remedy('Make a channel', 'init-channel'),
    );
  }

  /** Readies the workspace for a run, a mount or a server. Rejects if agents are no longer let in. */
  async prepareForAgents(): Promise<void> {
    await checkAdmitsAgents(this);
    await pruneLog(this);
    await this.write(async () => {
      if (this.layers) await followProject(this.layers);
      if (this.isChannel) await layOutChannel(this);
    }, CONSISTENT);
  }

  override behaviourOf(agent: string): Behaviour {
    return watchBehaviour(agent, this.base);
  }

  /** What no agent may reach. */
  privatePaths(): string[] {
    return privatePaths(this.path, this.keyFile);
  }

  /** Throws if the project is no longer there. Only an apply needs a frozen one's. */
  checkProject(toWrite = false): void {
    if (this.base !== undefined && (toWrite || this.layers?.project.kind !== 'frozen')) checkBase(this.base, this.path);
  }

  get hasInterruptedApply(): boolean {
    return this.base !== undefined && new ApplyLock(join(this.base, STAGING_NAME)).isInterrupted();
  }

  /** For work that makes no sense without a project. */
  withProject(): ProjectWorkspace {
    this.checkProject();
    if (this.layers) return this as ProjectWorkspace;
    throw new SluiceError(
      'no-base',
      `The workspace ${this.id} has no project.`,
      remedy('Make a workspace with a base', 'init-overlay'),
    );
  }

  override async close(): Promise<void> {
    try {
      await super.close();
    } finally {
      this.layers?.nodes.closeAll();
    }
  }

  override async require(preconditions: readonly Precondition[]): Promise<void> {
    await super.require(preconditions);
    if (!preconditions.includes('no-interrupted-apply')) return;
    this.checkProject();
    if (!this.hasInterruptedApply) return;
    const { workspace = this.id } = new ApplyLock(join(this.base as string, STAGING_NAME));
    throw new SluiceError(
      'interrupted-apply',
      `An apply to ${this.base} was interrupted, and the project holds only part of it.`,
      ...interruptedApplyCures(workspace === encodeURIComponent(this.id) ? undefined : { workspace }),
    );
  }

  protected override async asOf(snapshot: SnapshotRow): Promise<WorkspaceCore> {
    const [past, { layers }] = [this.store.at(snapshot), this];
    const manifest =
      layers?.pins && (await past.transactor.run('read', async () => past.rows.get(PIN, PIN_KEY)))?.manifest;
    const unpinned = manifest ? layers?.pins?.load(manifest) : layers?.pins ? layers.host : layers?.project;
    const overlay = overlayOn(past, layers && unpinned && { host: layers.host, unpinned });
    return new WorkspaceCore(past, this.owner, { overlay });
  }
}

const currentUser = (): { uid: number; gid: number } => ({
  uid: process.getuid?.() ?? 0,
  gid: process.getgid?.() ?? 0,
});
