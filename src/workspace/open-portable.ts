import { invalidArgument } from '../base/errors.js';
import type { Hashing } from '../base/hashing.js';
import type { OnApproval } from '../fs/gate/approvals.js';
import { Store } from '../fs/store/store.js';
import type { Driver } from '../fs/store/transactions/driver.js';
import type { Holders } from '../fs/store/tree/holds.js';
import { WorkspaceCore } from './core.js';
import { hashing } from './hashing/portable.js';
import { type AccessOptions, applyAccessOptions, readAccessOptions } from './policy/options.js';

export interface PortableOptions extends AccessOptions {
  readonly id: string;
  readonly hashing?: Hashing;
  /** For a new workspace. */
  readonly chunkSize?: number;
  /** By default the database has one user at a time, so what any other left open is abandoned. */
  readonly holders?: Holders;
  readonly onApproval?: OnApproval | undefined;
}

/** A misspelt `policy`, or a `key`, would open the workspace without it. */
export function checkOptions(options: object, ...own: string[]): void {
  const known = ['id', 'policy', 'channel', 'scope', 'ttl', 'onApproval', ...own];
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw invalidArgument(`There is no option ${unknown} here, only ${known.join(', ')}.`);
}

export const AGENTFS_CHUNK_SIZE = 4096;

/** A workspace with no project, on any driver and any runtime. The driver is closed if this fails. */
export async function openPortable(driver: Driver, options: PortableOptions): Promise<WorkspaceCore> {
  const owner = { uid: 0, gid: 0 };
  const store = await Store.open(driver, {
    id: options.id,
    owner,
    chunkSize: options.chunkSize ?? AGENTFS_CHUNK_SIZE,
    hashing: options.hashing ?? hashing,
    holders: options.holders ?? { self: crypto.randomUUID(), isAlive: (): boolean => false },
  });
  try {
    const { change, decide } = await readAccessOptions(options);
    const core = new WorkspaceCore(store, owner, { decide, onApproval: options.onApproval });
    await applyAccessOptions(core, change, options.channel ?? false);
    await core.accessConfig();
    return core;
  } catch (error) {
    await store.close();
    throw error;
  }
}
