import { invalidArgument, SluiceError } from '../base/errors.js';
import type { StoredValue } from '../fs/paths/tool-calls.js';
import type { Transport } from './transport.js';
import { absentAsUndefined, encodeText } from './wire.js';

function routeOf(key: string): string {
  if (typeof key !== 'string' || !key.isWellFormed()) throw invalidArgument('A key must be a well-formed string.');
  if (key === '.' || key === '..')
    throw new SluiceError('EINVAL', `No URL can hold the key "${key}".`, 'Choose another.');
  return `/kv/${encodeText(key)}`;
}

/** The keys of a gateway's workspace. Values follow JSON's rules. */
export class RemoteKvStore {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  async get<T = StoredValue>(key: string): Promise<T | undefined> {
    return this.transport.json<T>('GET', routeOf(key)).catch(absentAsUndefined);
  }

  async set(key: string, value: unknown): Promise<void> {
    if (JSON.stringify(value) === undefined)
      throw invalidArgument(`JSON has no ${typeof value}. To remove a key, use delete().`);
    await this.transport.json('PUT', routeOf(key), { json: value });
  }

  async delete(key: string): Promise<void> {
    await this.transport.json('DELETE', routeOf(key));
  }

  /** Sorted by key. */
  async list<T = StoredValue>(prefix = ''): Promise<{ key: string; value: T }[]> {
    return (await this.transport.json<{ entries: { key: string; value: T }[] }>('GET', '/kv', { query: { prefix } }))
      .entries;
  }
}
