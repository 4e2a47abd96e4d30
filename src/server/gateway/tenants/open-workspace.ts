import { setMaxListeners } from 'node:events';
import { isWithin } from '../../../base/paths.js';
import { Behaviour, NO_BASELINE } from '../../../fs/gate/behaviour.js';
import type { Actor } from '../../../fs/paths/actor.js';
import { heedingLocks } from '../../../fs/paths/locks.js';
import { pacing } from '../../../fs/paths/pacing.js';
import type { Decide } from '../../../fs/policy/policy.js';
import type { Store } from '../../../fs/store/store.js';
import { Workspace } from '../../../sdk/node/workspace.js';
import type { WorkspaceCore } from '../../../workspace/core.js';
import type { OpenOptions } from '../../../workspace/local.js';
import type { EventStore } from '../events/event-store.js';
import { Relay } from '../events/relay.js';
import { StorageMeter } from './storage-meter.js';
import type { WorkspaceRecord } from './workspace-record.js';

/** Many are open at once, and the system caches their files anyway. */
const SQLITE_CACHE_KIB = 2048;
const MAX_ACTORS = 1000;

/** A workspace that this node has open, and its actors. */
export class OpenWorkspace {
  readonly core: WorkspaceCore;
  readonly store: Store;
  readonly meter: StorageMeter;
  readonly relay: Relay;
  /** Aborts when the cache wants to close the workspace, so that event subscribers disconnect. */
  readonly retired = new AbortController();
  private readonly actors = new Map<string | undefined, Actor>();

  private constructor(
    readonly record: WorkspaceRecord,
    readonly workspace: Workspace,
    private readonly homes: Map<string, string>,
    events: EventStore,
  ) {
    this.core = workspace.core;
    this.store = this.core.store;
    this.meter = new StorageMeter(this.core);
    this.relay = new Relay(record, this.core, events);
    setMaxListeners(0, this.retired.signal);
  }

  static async open(
    record: WorkspaceRecord,
    options: OpenOptions,
    events: EventStore,
    create: boolean,
  ): Promise<OpenWorkspace> {
    const homes = new Map<string, string>();
    const decide: Decide = ({ agent, op, path }) =>
      op === 'read' || op === 'list' || isWithin(path, homes.get(agent) ?? '/') ? 'allow' : 'deny';
    const workspace = await Workspace.open({
      ...options,
      id: record.id,
      create,
      // Large files go to the blob store, and small pages make a small commit cheaper and an empty file smaller.
      geometry: { pageSize: 4096, cacheKib: SQLITE_CACHE_KIB },
      policy: { decide },
    });
    return new OpenWorkspace(record, workspace, homes, events);
  }

  /** One that only makes room for another may have events that nobody has heard of yet. */
  async close(): Promise<void> {
    const isWanted = !this.retired.signal.aborted;
    this.retired.abort();
    try {
      if (isWanted && this.relay.isBehind) await this.relay.catchUp();
    } finally {
      await this.relay.whenIdle();
      await this.workspace.close();
    }
  }

  /** Without an agent, the owner. All live tokens of one agent have the same home. */
  actor(agent?: string, home: string | null = null): Actor {
    if (agent !== undefined && home !== null) this.homes.set(agent, home);
    else if (agent !== undefined) this.homes.delete(agent);
    let actor = this.actors.get(agent);
    if (!actor) {
      const behaviour = agent === undefined ? undefined : new Behaviour(NO_BASELINE, false, true);
      actor = pacing(heedingLocks(this.core.actor({ agent, behaviour })));
      if (this.actors.size >= MAX_ACTORS) this.actors.delete(this.actors.keys().next().value);
      this.actors.set(agent, actor);
    }
    return actor;
  }
}
