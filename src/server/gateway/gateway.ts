import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { StoredAccessConfig } from '../../fs/policy/access-config.js';
import type { BlobStore } from '../../storage/blobs/blob-store.js';
import { BlockReader } from '../../storage/blobs/reader.js';
import { applyAccessOptions } from '../../workspace/policy/options.js';
import { ACTIVE_MS, Activity } from './activity.js';
import { Dispatcher } from './events/dispatcher.js';
import { Receivers } from './events/receivers.js';
import type { Links } from './links/links.js';
import type { Observer } from './observer.js';
import { idIsTaken } from './problems.js';
import { BodyMemory } from './tenants/body-memory.js';
import { reservedBytes } from './tenants/byte-limit.js';
import { OpenWorkspace } from './tenants/open-workspace.js';
import type { Registry } from './tenants/registry.js';
import type { Storage } from './tenants/storage.js';
import type { Account } from './tenants/tenants.js';
import { TimeSlices } from './tenants/time-slices.js';
import { WorkspaceCache } from './tenants/workspace-cache.js';
import type { WorkspaceRecord } from './tenants/workspace-record.js';
import { type Expiry, expiryOf } from './tenants/workspace-record.js';
import { blobPrefix } from './uploads/blob-keys.js';
import { TrafficMeter } from './usage/traffic-meter.js';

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
  /** The networks that webhooks may reach although they aren't public, in CIDR notation. */
  readonly webhookNetworks: readonly string[];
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
  webhookNetworks: [],
};

/** What the routes of one node share, and a workspace's making and removal. */
export class Gateway {
  readonly registry: Registry;
  readonly cache: WorkspaceCache;
  readonly bodies: BodyMemory;
  readonly activity: Activity = new Activity(this);
  readonly traffic: TrafficMeter;
  readonly dispatcher: Dispatcher;
  /** Aborts when the node begins to shut down. */
  readonly stopping = new AbortController();
  private readonly slicesByTenant = new Map<string, TimeSlices>();

  constructor(
    readonly settings: Settings,
    readonly storage: Storage,
    readonly blobs: BlobStore,
    readonly observer: Observer,
    readonly links: Links,
  ) {
    this.registry = storage.registry;
    this.bodies = new BodyMemory(Math.max(settings.bodyMemoryBytes, 2 * settings.largeFileBytes));
    setMaxListeners(0, this.stopping.signal);
    const reader = new BlockReader(blobs);
    const open = async (record: WorkspaceRecord, create: boolean): Promise<OpenWorkspace> => {
      const endpoint = settings.publicUrl && `${settings.publicUrl}/v1/workspaces/${record.id}`;
      const options = { ...storage.locate(record), blobs: reader, endpoint };
      const opened = await OpenWorkspace.open(record, options, this.registry.events, create);
      opened.store.rows.pacer = this.slicesOf(record.tenant);
      return opened;
    };
    this.cache = new WorkspaceCache(settings.maxOpen, open, (error) => observer.failure(error, 'closing a workspace'));
    this.traffic = new TrafficMeter(this.registry.usage, observer);
    this.dispatcher = new Dispatcher(this, new Receivers(settings.webhookNetworks));
    this.registry.events.appended.on('event', (type) => observer.countEvent(type));
    storage.postgres?.onNewServer(() => this.cache.retireAll());
  }

  /** A workspace gets its id only once it is complete, with all that `fill` adds, so nobody finds it half made. */
  async createWorkspace(
    account: Account,
    wanted: Pick<WorkspaceRecord, 'id' | 'exchange' | 'request' | 'labels'>,
    accessConfig: StoredAccessConfig,
    fill?: (opened: OpenWorkspace) => Promise<void>,
  ): Promise<WorkspaceRecord> {
    const key = randomBytes(16).toString('hex');
    const reserved = {
      ...wanted,
      tenant: account.tenant,
      key,
      number: await this.storage.allocate(key),
      bytes: reservedBytes(accessConfig.policy),
      excess: 0,
      createdAt: Date.now(),
      expiresAt: null,
      deadlineAt: null,
      relayed: 0,
      activeUntil: Date.now() + ACTIVE_MS,
    };
    let record: WorkspaceRecord;
    try {
      await this.registry.reserve(account, reserved);
      // Another gateway may have given the data a key since this one started. From here on none can.
      await this.registry.storageKey.check(this.storage.encryption?.key);
      const { opened, release } = await this.cache.acquire(reserved, true);
      try {
        await applyAccessOptions(opened.core, accessConfig, true);
        await fill?.(opened);
        await opened.core.flush();
        record = { ...reserved, ...expiryOf((await opened.core.accessConfig()).stored) };
      } finally {
        release();
      }
    } catch (error) {
      // If this fails too, the sweep removes the workspace.
      await this.discard(reserved).catch(() => {});
      throw error;
    }
    // Not inside the try: a failure here may be only a lost answer, and then the workspace is in use.
    if (await this.registry.publish(record)) return record;
    await this.discard(reserved);
    throw idIsTaken(wanted.id);
  }

  /** With `expiry`, it resolves to false and does nothing if the workspace has since been given another. */
  async removeWorkspace(record: WorkspaceRecord, expiry?: Expiry): Promise<boolean> {
    // Its last events would go with its log. One that can't be read must go all the same.
    await this.cache.peek(record.key, ({ relay }) => relay.catchUp()).catch(() => {});
    if (!(await this.registry.withdraw(record, expiry))) return false;
    this.cache.retire(record.key);
    for await (const key of this.blobs.list(blobPrefix(record))) await this.releaseBlob(record, key);
    await this.discard(record);
    return true;
  }

  /** Deletes a blob that this workspace will never need again, unless another does. */
  releaseBlob(record: WorkspaceRecord, key: string): Promise<void> {
    return this.registry.sharedBlobs.release(record, key, () => this.blobs.delete(key));
  }

  slicesOf(tenant: string): TimeSlices {
    const slices = this.slicesByTenant.get(tenant) ?? new TimeSlices(this.storage.postgres && TENANT_TRANSACTIONS);
    this.slicesByTenant.set(tenant, slices);
    return slices;
  }

  private async discard(record: WorkspaceRecord): Promise<void> {
    this.cache.retire(record.key);
    for (const key of (await this.registry.sharedBlobs.heldBy(record)).keys()) await this.releaseBlob(record, key);
    await this.storage.remove(record);
    await this.registry.forget(record);
  }
}
