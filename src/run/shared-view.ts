import { closeSync, openSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, remedy, SluiceError } from '../base/errors.js';
import { runServing, tryVisit, visitorsFile } from '../mount/guests.js';
import { Introduction, JoinedRuns, ownPidNamespace } from '../mount/joined-runs.js';
import { isLive, type LiveMount, registerMount } from '../mount/registry.js';
import { tryLock } from '../platform/linux/flock.js';
import { mountTable } from '../platform/mounts.js';
import { isSuspended } from '../platform/processes.js';
import { realPath } from '../platform/real-path.js';
import { createEntry, runtimeDirectory } from '../platform/runtime-directory.js';
import type { ViewSpec } from './sandbox/spec.js';
import type { Company, RunTarget } from './target.js';

const JOIN_TIMEOUT_MS = 30_000;
const EVICTION_TIMEOUT_MS = 2_000;
const RETRY_MS = 10;
const WATCH_MS = 100;

/** The mount that all live runs of one workspace share, so that they share its locks and page cache too. */
export interface View extends ViewSpec {
  joined: boolean;
  /** As it is after `release`. */
  company: Company;
  /** Aborts, with a SluiceError, when the run that serves a joined view is gone or out of reach. */
  lost: AbortSignal;
  /**
   * Waits until no other run needs this one, or until `giveUp` aborts. `beforeWaiting` is called only if no other run's
   * writes count as this one's.
   */
  release(giveUp: AbortSignal, beforeWaiting: () => Promise<unknown>): Promise<void>;
  close(): Promise<void>;
}

/** Joins the workspace's live run, or else mounts it. */
export async function openView(
  target: RunTarget,
  command: readonly string[],
  secrets: readonly string[],
  notice: (text: string) => void,
): Promise<View> {
  const workspace = realPath(target.key) ?? target.key;
  for (const deadline = Date.now() + JOIN_TIMEOUT_MS; Date.now() < deadline; await sleep(RETRY_MS)) {
    const view = withRegistryLock(() => {
      const server = runServing(workspace);
      return server
        ? tryJoin(server, target)
        : serve({ workspace, kind: 'run', command, run: target.run }, target, secrets, notice);
    });
    if (view) return view;
  }
  throw new SluiceError(
    'run-busy',
    `Another run has been starting or ending for ${JOIN_TIMEOUT_MS / 1000} seconds, so this one could not begin.`,
    remedy('See which runs are live', 'list-live'),
  );
}

/** Keeps two runs that start together from both becoming the server. Held only for the synchronous part of `step`. */
function withRegistryLock<T>(step: () => T): T | undefined {
  const lock = openSync(runtimeDirectory(), 'r');
  try {
    return tryLock(lock, 'exclusive') ? step() : undefined;
  } finally {
    closeSync(lock);
  }
}

async function serve(
  listing: Parameters<typeof registerMount>[0],
  target: RunTarget,
  secrets: readonly string[],
  notice: (text: string) => void,
): Promise<View> {
  const entry = registerMount({ ...listing, pidNamespace: ownPidNamespace() });
  const joinedRuns = new JoinedRuns(entry.directory);
  const guests = openSync(visitorsFile(entry.directory, 'guest'), 'w');
  const binds = openSync(visitorsFile(entry.directory, 'bind'), 'w');
  for (const lock of [guests, binds]) tryLock(lock, 'exclusive');
  const leave = (): Promise<void> =>
    entry.close().finally(() => {
      for (const lock of [guests, binds]) closeSync(lock);
    });
  // The first await also ends the registry lock.
  const mount = await Promise.resolve(entry.mountpoint)
    .then((mountpoint) => target.mount(mountpoint, secrets, joinedRuns))
    .catch(async (error: unknown) => {
      await leave();
      throw error;
    });
  for (const lock of [guests, binds]) tryLock(lock, 'none');
  const waitFor = async (visitors: number, giveUp: AbortSignal): Promise<void> => {
    while (!giveUp.aborted && !tryLock(visitors, 'exclusive')) await sleep(WATCH_MS);
  };
  // Any that are left see this and leave, while the mount still answers.
  const evict = (visitors: number): Promise<void> => {
    entry.withdraw();
    return waitFor(visitors, AbortSignal.timeout(EVICTION_TIMEOUT_MS));
  };
  return {
    mountpoint: entry.mountpoint,
    scratch: entry.directory,
    joined: false,
    company: 'alone',
    lost: new AbortController().signal,
    async release(giveUp, beforeWaiting) {
      if (tryLock(guests, 'exclusive')) return;
      // A failure must not cost the guests their mount, and the step is repeated after them.
      if (joinedRuns.areAllKnown) await beforeWaiting().catch(() => {});
      if (!giveUp.aborted) {
        notice(`Another command has joined ${target.id}. Serving it until it ends; Ctrl-C ends both.`);
      }
      await waitFor(guests, giveUp);
      await evict(guests);
    },
    async close() {
      if (!tryLock(binds, 'exclusive')) await evict(binds);
      await mount.unmount().finally(leave);
    },
  };
}

function tryJoin(server: LiveMount, target: RunTarget): View | undefined {
  const guests = tryVisit(server, 'guest');
  if (guests === undefined) return undefined;
  let view: View | undefined;
  try {
    view = joinServer(server, guests, target);
    return view;
  } finally {
    if (!view) closeSync(guests);
  }
}

function joinServer(server: LiveMount, guests: number, { id: workspaceId, isChannel, run, call }: RunTarget): View {
  const serving = `The run that serves ${workspaceId} (process ${server.pid})`;
  if (!mountTable().some(({ dir }) => dir === server.mountpoint)) {
    throw new SluiceError(
      'run-busy',
      `${serving} has its mount where this process can't see it, as in another container.`,
      'Join it from there, or wait until it has ended.',
    );
  }
  if (isSuspended(server.pid)) {
    throw new SluiceError('run-busy', `${serving} is suspended.`, 'Continue it in its terminal: fg');
  }
  const introduction = new Introduction(server);
  const entry = createEntry();
  const lost = new AbortController();
  const check = (): void => {
    if (isLive(server)) return;
    const cure = remedy('What it had saved is kept. Carry on with a new run', 'continue-run', {
      workspace: workspaceId,
    });
    lost.abort(new SluiceError('run-lost', `${serving} has ended, and this command with it.`, cure));
  };
  const introduce = (init: number): void => {
    try {
      introduction.make(init, { run, call });
    } catch (error) {
      check();
      const cause = `${serving} could not be joined: ${errorMessage(error)}`;
      lost.abort(new SluiceError('runtime-directory', cause, 'Make /tmp writable, with some free space.'));
    }
  };
  const watch = setInterval(check, WATCH_MS);
  return {
    mountpoint: server.mountpoint,
    scratch: entry.directory,
    joined: true,
    company: introduction.isPossible ? 'shared' : 'mixed',
    onInit: introduction.isPossible ? introduce : undefined,
    lost: lost.signal,
    async release(giveUp) {
      // The kernel doesn't wait for the command's last closes. This request is answered after them.
      if (isChannel && !giveUp.aborted && !isSuspended(server.pid)) await statfs(server.mountpoint).catch(() => {});
      // The command may have failed on the dead mount before the watch came round.
      check();
    },
    close() {
      introduction.withdraw();
      clearInterval(watch);
      closeSync(guests);
      return entry.close();
    },
  };
}
