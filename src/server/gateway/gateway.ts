import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { SluiceError } from '../../base/errors.js';
import { withDefaults } from '../../fs/policy/policy.js';
import type { BlobStore } from '../../storage/blobs/blob-store.js';
import { BlockReader } from '../../storage/blobs/reader.js';
import { readAccessOptions } from '../../workspace/policy/options.js';
import type { Observer } from './observer.js';
import { BodyMemory } from './tenants/body-memory.js';
import { type AccessConfigChange, OpenWorkspace } from './tenants/open-workspace.js';
import type { Registry, WorkspaceRecord } from './tenants/registry.js';
import type { Storage } from './tenants/storage.js';
import { TimeSlices } from './tenants/time-slices.js';
import { WorkspaceCache } from './tenants/workspace-cache.js';
import { blobPrefix } from './uploads/blob-keys.js';

/** Half of the connections to PostgreSQL, so that one tenant's long work leaves some for the others. */
const TENANT_TRANSACTIONS = 10;

export interface Settings {
  /** The largest body that goes through the gateway. Larger files are uploaded to the blob store. */
  readonly largeFileBytes: number;
  /** What the bodies that are being read may take together. It is raised to hold two of the largest. */
  readonly bodyMemoryBytes: number;
  readonly maxOpen: number;
  /** How long a client may send nothing in the middle of a request. */
  readonly silenceMs: number;
  readonly sweepMs: number;
  /** How long the owner can still reach a workspace that has expired. */
  readonly keepExpiredMs: number;
  /** Where clients reach the gateway, if that is not the Host that they name. */
  readonly publicUrl: string | undefined;
  /** The origins whose pages may call the gateway. */
  readonly corsOrigins: readonly string[];
}

export const DEFAULT_SETTINGS: Settings = {
  largeFileBytes: 8 * 2 ** 20,
  bodyMemoryBytes: 128 * 2 ** 20,
  maxOpen: 256,
  silenceMs: 30_000,
  sweepMs: 60_000,
  keepExpiredMs: 24 * 3_600_000,
  publicUrl: undefined,
  corsOrigins: [],
};

/** What the routes of one node share, and a workspace's making and removal. */
export class Gateway {
  readonly registry: Registry;
  readonly cache: WorkspaceCache;
  readonly bodies: BodyMemory;
  /** Aborts when the node begins to shut down. */
  readonly stopping = new AbortController();
  private readonly slicesByTenant = new Map<string, TimeSlices>();

  constructor(
    readonly settings: Settings,
    readonly storage: Storage,
    readonly blobs: BlobStore,
    readonly observer: Observer,
  ) {
    this.registry = storage.registry;
    this.bodies = new BodyMemory(Math.max(settings.bodyMemoryBytes, 2 * settings.largeFileBytes));
    setMaxListeners(0, this.stopping.signal);
    const reader = new BlockReader(blobs);
    const open = (record: WorkspaceRecord, accessConfig?: AccessConfigChange): Promise<OpenWorkspace> => {
      const endpoint = settings.publicUrl && `${settings.publicUrl}/v1/workspaces/${record.id}`;
      return OpenWorkspace.open(record, { ...storage.locate(record), blobs: reader, endpoint }, accessConfig);
    };
    const openPaced: typeof open = async (record, accessConfig) => {
      const opened = await open(record, accessConfig);
      opened.store.rows.pacer = this.slicesOf(record.tenant);
      return opened;
    };
    this.cache = new WorkspaceCache(settings.maxOpen, openPaced, (error) =>
      observer.failure(error, 'closing a workspace'),
    );
    storage.postgres?.onNewServer(() => this.cache.retireAll());
  }

  /** A workspace gets its id only once it is complete, so nobody finds it half made. */
  async createWorkspace(
    wanted: Pick<WorkspaceRecord, 'tenant' | 'id' | 'exchange' | 'request'>,
    accessConfig: AccessConfigChange,
  ): Promise<WorkspaceRecord> {
    const { policy } = (await readAccessOptions(accessConfig)).change;
    const outermost = withDefaults(policy, true).quotas.filter(({ prefix, isApart }) => prefix === '/' || isApart);
    const bytes = outermost.reduce((sum, quota) => sum + (quota.bytes ?? 0), 0);
    const key = randomBytes(16).toString('hex');
    const number = await this.storage.allocate(key);
    const reserved = {
      ...wanted,
      key,
      number,
      bytes,
      excess: 0,
      createdAt: Date.now(),
      expiresAt: null,
      deadlineAt: null,
    };
    let record: WorkspaceRecord;
    try {
      await this.registry.reserve(reserved);
      // Another gateway may have given the data a key since this one started. From here on none can.
      await this.registry.storageKey.check(this.storage.encryption?.key);
      const { opened, release } = await this.cache.acquire(reserved, accessConfig);
      const { expiresAt, deadline } = await opened.core
        .flush()
        .then(() => opened.workspace.status())
        .finally(release);
      record = { ...reserved, expiresAt: expiresAt?.getTime() ?? null, deadlineAt: deadline?.getTime() ?? null };
    } catch (error) {
      // If this fails too, the sweep removes the workspace.
      await this.discard(reserved).catch(() => {});
      throw error;
    }
    // Not inside the try: a failure here may be only a lost answer, and then the workspace is in use.
    if (await this.registry.publish(record)) return record;
    await this.discard(reserved);
    throw new SluiceError('EEXIST', `There is already a workspace ${wanted.id}.`, 'Choose another id.');
  }

  async removeWorkspace(record: WorkspaceRecord): Promise<void> {
    await this.registry.withdraw(record.key);
    this.cache.retire(record.key);
    for await (const key of this.blobs.list(blobPrefix(record))) await this.blobs.delete(key);
    await this.discard(record);
  }

  private slicesOf(tenant: string): TimeSlices {
    const slices = this.slicesByTenant.get(tenant) ?? new TimeSlices(this.storage.postgres && TENANT_TRANSACTIONS);
    this.slicesByTenant.set(tenant, slices);
    return slices;
  }

  private async discard(record: WorkspaceRecord): Promise<void> {
    this.cache.retire(record.key);
    await this.storage.remove(record);
    await this.registry.forget(record);
  }
}
