import { SluiceError } from '../../../base/errors.js';
import type { AccessConfig } from '../../../fs/policy/access-config.js';
import { openRecovered } from '../../../sdk/node/opening.js';
import {
  deleteWorkspace,
  type Entry,
  findWorkspace,
  lookUpWorkspace,
  protectionOf,
} from '../../../workspace/catalog/catalog.js';
import { verifyLog } from '../../../workspace/events.js';
import type { LocalWorkspace } from '../../../workspace/local.js';
import { probeRemote, refuseEncrypted, Sync } from '../../../workspace/sync/sync.js';
import { keyFor, namingWorkspace, refuseIfLive, workspaceWord } from '../../open.js';
import { printableJson, shellWord } from '../../terminal/escape.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice, print, write } from '../../terminal/output.js';
import { count, localTime, sizeOf } from '../../terminal/words.js';
import { fork } from './fork.js';

type Action = 'push' | 'pull' | 'stats' | 'checkpoint';

interface Options {
  remote?: string;
  fork?: string;
  json?: boolean;
}

interface Context {
  readonly entry: Entry;
  readonly local: LocalWorkspace;
  readonly synced: Sync;
  /** Clears the progress line. */
  readonly clear: () => void;
}

const GOES_WITH: Record<keyof Options, Action[]> = { remote: ['push', 'pull'], fork: ['pull'], json: ['stats'] };

/** What a pull can change that no diff shows. */
const ACCESS_PARTS: Record<string, (accessConfig: AccessConfig) => unknown> = {
  policy: ({ policy }) => policy,
  scope: ({ stored }) => [stored.scope, stored.hasEnded],
  expiry: ({ stored }) => stored.expiresAt,
};

const token = process.env.TURSO_DB_AUTH_TOKEN?.trim() || undefined;
// The command of `init -c` must not inherit the token. Other commands leave it alone, so they don't import this module.
delete process.env.TURSO_DB_AUTH_TOKEN;

export function sync(reference: string, action: Action, options: Options): Promise<void> {
  for (const [name, actions] of Object.entries(GOES_WITH)) {
    if (name in options && !actions.includes(action))
      throw new SluiceError('usage', `--${name} does not go with ${action}.`, `Use it with ${actions.join(' or ')}.`);
  }
  const entry = findWorkspace(reference, { unique: true });
  if (action === 'pull') refuseIfLive(entry);
  return withSync(entry, options.remote, (context) => ({ push, pull, stats, checkpoint })[action](context, options));
}

/** For `init`, before it makes or replaces anything. `own` are the options that a pull would overrule. */
export async function checkRemote(url: string, hasProject: boolean, own: Record<string, unknown>): Promise<void> {
  const { key, keyFile } = keyFor(':memory:');
  if (key ?? keyFile) refuseEncrypted();
  const given = Object.keys(own).find((name) => own[name] !== undefined);
  if ((await probeRemote(url, { token }, hasProject)) && given)
    throw new SluiceError(
      'usage',
      `The remote holds a workspace already, which --${given} can't shape.`,
      'Leave it out.',
    );
}

/** For `init`: links a new workspace and pulls, or else removes it. Resolves to words that say what happened. */
export async function linkNew(entry: Entry, url: string): Promise<string> {
  try {
    return await withSync(entry, url, async ({ synced, local, clear }) => {
      await synced.begin();
      const { standing } = await synced.pull({ isNew: true });
      if (standing === 'diverged') throw diverged(entry);
      clear();
      await warnOfLog(local);
      return `${standing === 'ahead' ? 'to be pushed to' : 'pulled from'} ${synced.url}`;
    });
  } catch (error) {
    // Either code means that somebody else has begun to use the workspace.
    if (!(error instanceof SluiceError && ['diverged', 'workspace-in-use'].includes(error.code)))
      await deleteWorkspace(entry.path);
    throw error;
  }
}

async function withSync<T>(entry: Entry, url: string | undefined, use: (context: Context) => Promise<T>): Promise<T> {
  const key = keyFor(entry.path);
  if (protectionOf(entry.path) === 'encrypted' && (key.key ?? key.keyFile)) refuseEncrypted();
  const local = await openRecovered({ ...entry, ...key, create: false });
  try {
    return await withProgress(
      'Syncing',
      async (onProgress, clear) => {
        const synced = await Sync.open(local, url, { token, onProgress });
        try {
          return await use({ entry, local, synced, clear });
        } finally {
          synced.close();
        }
      },
      sizeOf,
    );
  } catch (error) {
    throw namingWorkspace(error, entry);
  } finally {
    await local.close();
  }
}

function diverged(entry: Entry, address = ''): SluiceError {
  const stem = `${entry.id
    .replace(/[^\w-]/g, '-')
    .replace(/^-+/, '')
    .slice(0, 100)}-mine`;
  let id = stem;
  for (let n = 2; lookUpWorkspace(id); n++) id = `${stem}-${n}`;
  return new SluiceError(
    'diverged',
    `${entry.id} and its remote each hold work that the other lacks. Nothing was changed.`,
    `Keep yours in a fork, and take the remote's: sluice sync ${workspaceWord(entry)} pull --fork ${id}${address}`,
  );
}

/** For a cure: an address that was only just given has not been kept. */
const addressOf = ({ synced }: Context, { remote }: Options): string =>
  remote === undefined ? '' : ` --remote ${shellWord(synced.url)}`;

async function push(context: Context, options: Options): Promise<void> {
  const { entry, local, synced, clear } = context;
  const outcome = await synced.push();
  clear();
  if (outcome.standing === 'diverged') throw diverged(entry, addressOf(context, options));
  // A push takes in the remote's events too.
  await warnOfLog(local);
  if (outcome.rows > 0)
    return print(`Pushed ${count(outcome.rows, 'row')} (${sizeOf(outcome.sentBytes)}) to ${synced.url}`);
  await print('Nothing to push');
  if (outcome.standing === 'behind')
    notice(`The remote has newer work: sluice sync ${workspaceWord(entry)} pull${addressOf(context, options)}`);
}

async function pull(context: Context, options: Options): Promise<void> {
  const { entry, local, synced, clear } = context;
  const [id, before] = [options.fork, await local.accessConfig()];
  const forkIt = (): Promise<void> => {
    clear();
    return fork(entry.path, id as string, {});
  };
  const outcome = await synced.pull({ fork: id === undefined ? undefined : forkIt });
  clear();
  if (outcome.standing === 'diverged') throw diverged(entry, addressOf(context, options));
  const { standing, rows, receivedBytes } = outcome;
  await print(
    standing === 'behind'
      ? `Pulled ${count(rows, 'row')} (${sizeOf(receivedBytes)}) from ${synced.url}`
      : 'Nothing to pull',
  );
  const after = await local.accessConfig();
  for (const [part, read] of Object.entries(ACCESS_PARTS)) {
    if (JSON.stringify(read(before)) !== JSON.stringify(read(after)))
      notice(`The ${part} of ${entry.id} has changed with this pull.`);
  }
  await warnOfLog(local);
}

async function warnOfLog({ store, id }: LocalWorkspace): Promise<void> {
  const verdict = await verifyLog(store);
  if (!verdict.ok) notice(`The audit log of ${id} is broken at event ${verdict.seq}: ${verdict.reason}.`);
}

async function stats({ synced }: Context, { json }: Options): Promise<void> {
  const found = await synced.stats();
  if (json) return write(`${printableJson(found)}\n`);
  const traffic = `sent ${sizeOf(found.sentBytes)}, received ${sizeOf(found.receivedBytes)}`;
  await print(`Remote:    ${found.remote}`);
  await print(`Last sync: ${found.lastSync ? `${localTime(found.lastSync)}, ${traffic}` : 'never'}`);
  await print(
    `To push:   ${found.hasUnpushedChanges ? 'changes' : 'no changes'}, and ${count(found.unpushedEvents, 'event')}`,
  );
  await print(`Replica:   ${sizeOf(found.replicaBytes)}`);
}

async function checkpoint({ synced }: Context): Promise<void> {
  const before = synced.replicaBytes();
  await synced.checkpoint();
  await print(`The replica took ${sizeOf(before)}, and now takes ${sizeOf(synced.replicaBytes())}`);
}
