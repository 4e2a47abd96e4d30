import type { OnApproval } from '../gate/approvals.js';
import { Behaviour, NO_BASELINE } from '../gate/behaviour.js';
import type { Driver } from '../store/driver.js';
import type { Holders } from '../store/holds.js';
import { Store } from '../store/store.js';
import { invalidArgument } from '../vfs/errors.js';
import type { Hashing } from '../vfs/hashing.js';
import { Core } from './core.js';
import { hashing } from './hashing.js';
import { applyTerms, readTerms, type TermsOptions } from './terms-options.js';

/** An open workspace, with what depends on where it is kept. */
export interface Hosted {
  readonly core: Core;
  behaviourOf(agent: string): Behaviour;
  /** The workspace as it was at a snapshot, to be read only. */
  at(reference: string | number): Promise<{ readonly core: Core }>;
  checkNoDirectRun?(): Promise<void>;
  checkNoInterruptedApply?(): Promise<void>;
  close(): Promise<void>;
}

export interface PortableOptions extends TermsOptions {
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
export async function openPortable(driver: Driver, options: PortableOptions): Promise<Hosted> {
  const owner = { uid: 0, gid: 0 };
  const store = await Store.open(driver, {
    id: options.id,
    owner,
    chunkSize: options.chunkSize ?? AGENTFS_CHUNK_SIZE,
    hashing: options.hashing ?? hashing,
    holders: options.holders ?? { self: crypto.randomUUID(), isAlive: (): boolean => false },
  });
  try {
    const { change, decide } = await readTerms(options);
    const core = new Core(store, owner, { decide, onApproval: options.onApproval });
    await applyTerms(core, change, options.channel ?? false, false);
    await core.terms();
    return {
      core,
      behaviourOf: () => new Behaviour(NO_BASELINE, false),
      at: async (reference) => {
        const snapshot = await store.transactor.run('read', () => store.snapshots.findWhole(reference));
        return { core: new Core(store.at(snapshot), owner) };
      },
      close: () => store.close(),
    };
  } catch (error) {
    await store.close();
    throw error;
  }
}
