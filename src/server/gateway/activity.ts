import type { Observer } from './observer.js';
import type { OpenWorkspace } from './tenants/open-workspace.js';
import type { Registry } from './tenants/registry.js';
import type { WorkspaceCache } from './tenants/workspace-cache.js';
import type { WorkspaceRecord } from './tenants/workspace-record.js';

/** How long a mark lasts. It is renewed when half of that is left. */
export const ACTIVE_MS = 60_000;
const REST_AFTER_FAILURE_MS = 1000;

interface Followed {
  readonly opened: OpenWorkspace;
  requests: number;
  activeUntil: number;
  work?: Promise<void> | undefined;
  restsUntil?: number;
}

/**
 * The workspaces that requests to this node may have changed. Their logs are relayed as they grow, and the registry
 * marks them as active beforehand, so that the sweep finishes what this node doesn't live to do.
 */
export class Activity {
  private readonly followed = new Set<Followed>();
  private readonly entries = new WeakMap<OpenWorkspace, Followed>();

  constructor(private readonly gateway: { registry: Registry; cache: WorkspaceCache; observer: Observer }) {}

  /** `record` is the one just read. Resolves to what to call when the request ends. */
  async begin(record: WorkspaceRecord, opened: OpenWorkspace): Promise<() => void> {
    const entry = this.entries.get(opened) ?? { opened, requests: 0, activeUntil: 0 };
    this.entries.set(opened, entry);
    this.followed.add(entry);
    entry.requests++;
    entry.activeUntil = record.activeUntil ?? 0;
    try {
      if (record.relayed === null) await opened.relay.catchUp();
      await this.renew(entry);
    } catch (error) {
      // With a full disk the owner must still be able to extract and delete.
      this.gateway.observer.failure(error, 'marking a workspace as active');
    }
    return () => entry.requests--;
  }

  /** Starts on each that is behind, and waits for none: one may be in a long transaction. */
  relay(): void {
    for (const entry of this.followed) {
      if (entry.work || Date.now() < (entry.restsUntil ?? 0)) continue;
      const { relay } = entry.opened;
      const isWanted = entry.requests > 0 || relay.isBehind || relay.isWaiting;
      if (!isWanted || entry.opened.retired.signal.aborted) this.followed.delete(entry);
      else if (relay.isBehind || (entry.requests > 0 && isRunningOut(entry)))
        // Not through the cache, where it would take room from requests. Closing the workspace waits for the relay.
        entry.work = relay
          .catchUp()
          .then(() => (entry.requests > 0 ? this.renew(entry) : undefined))
          .catch((error) => this.failed(entry, error))
          .finally(() => {
            entry.work = undefined;
          });
    }
  }

  /** For when no request is left. */
  async finish(): Promise<void> {
    const whenIdle = (): Promise<unknown> => Promise.all([...this.followed].map(({ work }) => work));
    await whenIdle();
    this.relay();
    await whenIdle();
  }

  private async failed(entry: Followed, error: unknown): Promise<void> {
    const { registry, cache, observer } = this.gateway;
    const { key, tenant, id } = entry.opened.record;
    entry.restsUntil = Date.now() + REST_AFTER_FAILURE_MS;
    // Another node may have removed it, and has then relayed all of it.
    if (!(await registry.findByKey(key).catch(() => true))) cache.retire(key);
    else observer.failure(error, 'relaying events', { tenant, workspace: id });
  }

  private async renew(entry: Followed): Promise<void> {
    if (!isRunningOut(entry)) return;
    const until = Date.now() + ACTIVE_MS;
    await this.gateway.registry.markActive(entry.opened.record.key, until);
    entry.activeUntil = until;
  }
}

const isRunningOut = ({ activeUntil }: Followed): boolean => activeUntil < Date.now() + ACTIVE_MS / 2;
