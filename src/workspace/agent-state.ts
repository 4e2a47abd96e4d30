import type { Store } from '../fs/store/store.js';
import { AGENT_STATE } from '../fs/store/tables.js';
import type { WorkspaceCore } from './core.js';

const CHUNK_BYTES = 2 ** 17;
const VERSION_KEY = 'agent_state_version';

export interface StateFile {
  readonly path: string;
  readonly mode: number;
  readonly modifiedMs: number;
  /** A link's are its target. */
  readonly bytes: Buffer;
}

/** Only inside a transaction. */
export async function clearAgentState(store: Store): Promise<void> {
  // A workspace in a database server has no such table, and so never a version.
  if ((await store.setting(VERSION_KEY)) === undefined) return;
  await store.rows.deleteRange(AGENT_STATE, {});
  await store.saveSetting(VERSION_KEY, undefined);
}

/** Coding agents' conversations and settings, in the workspace's file but outside its tree, its diff and its snapshots. */
export class AgentState {
  constructor(private readonly core: WorkspaceCore) {}

  /** It changes with every save. Nothing if there has been none. */
  version(): Promise<string | undefined> {
    return this.core.read(() => this.core.store.setting<string>(VERSION_KEY));
  }

  /** Calls `take` with each file, all of one version. */
  read(take: (file: StateFile) => void): Promise<void> {
    const { rows } = this.core.store;
    return this.core.read(async () => {
      let [first] = await rows.scan(AGENT_STATE, { limit: 1 });
      while (first) {
        const { path, mode, modifiedMs } = first;
        const chunks = await rows.scan(AGENT_STATE, { equal: [path] });
        take({ path, mode, modifiedMs, bytes: Buffer.concat(chunks.map(({ data }) => data)) });
        [first] = await rows.scan(AGENT_STATE, { above: path, limit: 1 });
      }
    });
  }

  /** Resolves to the new version. A conversation only grows, so most of its chunks need no writing. */
  save(changed: readonly StateFile[], removed: readonly string[]): Promise<string> {
    const { store } = this.core;
    return this.core.write(async () => {
      for (const path of removed) await store.rows.deleteRange(AGENT_STATE, { equal: [path] });
      for (const { bytes, ...file } of changed) {
        const count = Math.max(1, Math.ceil(bytes.length / CHUNK_BYTES));
        await store.rows.deleteRange(AGENT_STATE, { equal: [file.path], from: count });
        for (let index = 0; index < count; index++) {
          const data = bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
          // Only the first chunk's mode and time count.
          const old = index === 0 ? undefined : await store.rows.get(AGENT_STATE, file.path, index);
          if (old && data.equals(old.data)) continue;
          store.reserve(data.length);
          await store.rows.put(AGENT_STATE, { ...file, index, data }, data.length);
          await store.rows.relieve();
        }
      }
      const version = crypto.randomUUID();
      await store.saveSetting(VERSION_KEY, version);
      return version;
    });
  }
}
