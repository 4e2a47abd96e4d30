import { checkKeyLength } from '../store/key-values.js';
import { MAX_LISTED_BYTES } from '../store/tree/listing.js';
import type { Actor } from './actor.js';
import { checkKey, valueToJson } from './arguments.js';
import type { StoredValue } from './base-tool-calls.js';
import { AS_VALUES } from './stored-json.js';

/** A workspace's keys. Values follow JSON's rules. */
export class KvStore {
  /** @internal */
  constructor(
    private readonly actor: Actor,
    private readonly maxListedBytes = MAX_LISTED_BYTES,
    private readonly codec = AS_VALUES,
  ) {}

  async get<T = StoredValue>(key: string): Promise<T | undefined> {
    const json = await this.call('read', 'kv_get', key, () => this.actor.store.keyValues.get(key));
    return json === undefined ? undefined : (this.codec.parse(json) as T);
  }

  async set(key: string, value: unknown): Promise<void> {
    const json = valueToJson(value, this.codec);
    await this.call('write', 'kv_set', key, () => this.actor.store.keyValues.set(key, json));
  }

  delete(key: string): Promise<void> {
    return this.call('write', 'kv_delete', key, () => this.actor.store.keyValues.delete(key));
  }

  /** Sorted by key. */
  async list<T = StoredValue>(prefix = ''): Promise<{ key: string; value: T }[]> {
    const rows = await this.call('read', 'kv_list', prefix, () =>
      this.actor.store.keyValues.list(prefix, this.maxListedBytes),
    );
    return rows.map(({ key, value }) => ({ key, value: this.codec.parse(value) as T }));
  }

  private async call<T>(mode: 'read' | 'write', op: string, key: string, work: () => Promise<T>): Promise<T> {
    checkKey(key);
    // An agent's key goes into the log, whether or not it is there.
    if (this.actor.agent !== undefined) checkKeyLength(key);
    return this.actor.transact(mode, async (_vfs, caller) => {
      this.actor.admit();
      const result = await work();
      if (caller.agent !== undefined) await this.actor.store.audit.append(caller, { op, detail: { key } });
      return result;
    });
  }
}
