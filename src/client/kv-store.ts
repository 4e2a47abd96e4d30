import { SluiceError } from '../base/errors.js';
import { checkKey, valueToJson } from '../fs/paths/arguments.js';
import type { StoredValue } from '../fs/paths/base-tool-calls.js';
import type { KvStore } from '../fs/paths/kv-store.js';
import type { Transport } from './transport.js';
import { absentAsUndefined, encodeText } from './wire.js';

function routeOf(key: string): string {
  checkKey(key);
  if (key === '.' || key === '..')
    throw new SluiceError('EINVAL', `No URL can hold the key "${key}".`, 'Choose another.');
  return `/kv/${encodeText(key)}`;
}

/** The keys of a gateway's workspace. Values follow JSON's rules. */
export class RemoteKvStore implements Pick<KvStore, keyof KvStore> {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  async get<T = StoredValue>(key: string): Promise<T | undefined> {
    return this.transport.json<T>('GET', routeOf(key)).catch(absentAsUndefined);
  }

  async set(key: string, value: unknown): Promise<void> {
    const body = new TextEncoder().encode(valueToJson(value));
    await this.transport.json('PUT', routeOf(key), { body, headers: { 'content-type': 'application/json' } });
  }

  async delete(key: string): Promise<void> {
    await this.transport.json('DELETE', routeOf(key));
  }

  /** Sorted by key. */
  async list<T = StoredValue>(prefix = ''): Promise<{ key: string; value: T }[]> {
    checkKey(prefix);
    return (await this.transport.json<{ entries: { key: string; value: T }[] }>('GET', '/kv', { query: { prefix } }))
      .entries;
  }
}
