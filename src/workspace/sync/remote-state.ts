import { errorMessage, SluiceError } from '../../base/errors.js';
import type { Head } from '../../fs/store/audit-log.js';
import { META } from '../../fs/store/tables.js';
import type { Table } from '../../fs/store/transactions/driver.js';
import { DIGEST_OF_NOTHING, type Ledger } from './ledger.js';
import type { Remote } from './remote.js';
import { Replica } from './replica.js';
import { isCounter } from './soundness.js';
import { CLIENTS, HEAD_QUERY, OTHERS_QUERY, PUSHES } from './wire.js';

/** The remote at one moment, with its rows noted in the ledger. */
export interface RemoteState {
  readonly replica: Replica;
  readonly digest: string;
  readonly isEmpty: boolean;
  /** The id of the latest push. */
  readonly head: string | undefined;
  /** Whether another program has changed it since. */
  readonly isForeign: boolean;
  readonly othersPushes: number;
  readonly log: { readonly start: Head; readonly head: Head };
}

export async function settingIn(replica: Replica, table: Table, key: string): Promise<string | undefined> {
  return (await replica.get(table, [key]))?.value as string | undefined;
}

export async function hasPush({ replica }: RemoteState, id: string): Promise<boolean> {
  return (await replica.first(PUSHES, `SELECT 1 FROM ${PUSHES} WHERE id = ?`, id)) !== undefined;
}

/**
 * A replica that is damaged, or whose server was replaced, looks like a changed remote. So it is believed only while it
 * shows what a push wrote or what was seen before (`known`), and is downloaded anew otherwise.
 */
export async function readRemote(
  directory: string,
  remote: Remote,
  ledger: Ledger,
  known?: string,
): Promise<RemoteState> {
  const headBefore = await remote.ask(HEAD_QUERY);
  const isCurrent = async ({ head }: RemoteState): Promise<boolean> =>
    head === headBefore || head === (await remote.ask(HEAD_QUERY));
  let replica: Replica | undefined;
  try {
    replica = await Replica.reopen(directory, remote);
    const state = replica && (await stateOf(replica, remote, ledger));
    if (state && (!state.isForeign || state.digest === known) && (await isCurrent(state))) return state;
  } catch (error) {
    if (error instanceof SluiceError && ['unreachable', 'bad-token'].includes(error.code)) {
      await replica?.close(true);
      throw error;
    }
  }
  await replica?.close(false);
  replica = undefined;
  try {
    replica = await Replica.download(directory, remote);
    const state = await stateOf(replica, remote, ledger);
    if ((await isCurrent(state)) || (headBefore !== undefined && (await hasPush(state, headBefore)))) return state;
    throw new Error('its pages lack its latest push');
  } catch (error) {
    await replica?.close(false);
    throw explain(error, directory, remote);
  }
}

function explain(error: unknown, directory: string, { url }: Remote): unknown {
  if (error instanceof SluiceError) return error;
  const reason = errorMessage(error);
  if (/no (storage )?space|storage ?full|disk is full|ENOSPC|EDQUOT/i.test(reason))
    return new SluiceError(
      'ENOSPC',
      `The disk that holds ${directory} is full.`,
      'Free some space there, and try again.',
    );
  return new SluiceError(
    'bad-remote',
    `The copy of ${url} can't be made or read (${reason}). Nothing was changed.`,
    `Check that ${directory} has room, and that the remote is a workspace of AgentFS's schema 0.4.`,
  );
}

async function stateOf(replica: Replica, remote: Remote, ledger: Ledger): Promise<RemoteState> {
  await replica.refresh(remote);
  const digest = await ledger.take('there', (table) => replica.rows(table));
  const [head, pushed] =
    (await replica.first(PUSHES, `SELECT id, digest FROM ${PUSHES} ORDER BY seq DESC LIMIT 1`)) ?? [];
  return {
    replica,
    digest,
    isEmpty: digest === DIGEST_OF_NOTHING,
    head: head as string | undefined,
    isForeign: digest !== pushed,
    othersPushes: Number((await replica.first(CLIENTS, OTHERS_QUERY))?.[0] ?? 0),
    log: { start: await markIn(replica, 'audit_start'), head: await markIn(replica, 'audit_head') },
  };
}

async function markIn(replica: Replica, key: string): Promise<Head> {
  const { seq, hash } = JSON.parse((await settingIn(replica, META, key)) ?? '{"seq":0,"hash":""}') as Head;
  if (isCounter(seq) && typeof hash === 'string') return { seq, hash };
  throw new TypeError(`its ${key} is malformed`);
}
