// What a workspace remembers of its remote. It is in the workspace's file, so it commits with the rows of a pull.
import type { LocalWorkspace } from '../local.js';
import { hasPush, type RemoteState } from './remote-state.js';

const KEY = 'sync';

/** The two sides as they were when they last agreed. */
export interface Base {
  /** The remote's head. */
  readonly push?: string | undefined;
  /** Digests. They differ if the rows came from another program, since ours are then worked out anew. */
  readonly here: string;
  readonly there?: string | undefined;
  /** The last event that both had. */
  readonly event: number;
}

export interface Link {
  readonly url: string;
  /** The file that was linked. A fork or a copy has another, and so has no remote until it is given one. */
  readonly path: string;
  readonly base?: Base | undefined;
  /** Pushes that were sent, and that may have committed though no answer came. */
  readonly unanswered?: readonly Base[] | undefined;
  readonly last?: { readonly time: number; readonly sentBytes: number; readonly receivedBytes: number } | undefined;
}

export const readLink = ({ store }: LocalWorkspace): Promise<Link | undefined> =>
  store.transactor.run('read', () => store.setting<Link>(KEY));

/** Only inside a transaction. */
export const saveLink = ({ store }: LocalWorkspace, link: Link): Promise<void> => store.saveSetting(KEY, link);

/** Nothing if the remote does not descend from what was last synced: it was replaced, or put back to an earlier time. */
export async function baseOf({ base, unanswered = [] }: Link, there: RemoteState): Promise<Base | undefined> {
  for (const candidate of [...unanswered.toReversed(), base]) {
    if (candidate?.push === undefined || (await hasPush(there, candidate.push))) return candidate;
  }
  return undefined;
}
