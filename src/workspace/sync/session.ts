// One push or pull. Each side is compared with its digest at the last sync, so any change counts, whoever made it.

import { remedy, SluiceError } from '../../base/errors.js';
import { HANDLE_SECRET_KEY } from '../../fs/store/tables.js';
import { dropApplyRecord } from '../apply-record.js';
import type { LocalWorkspace } from '../local.js';
import { localRows, type Row } from './content.js';
import { checkPullable, takeRows } from './incoming.js';
import type { Ledger } from './ledger.js';
import { type Base, type Link, saveLink } from './link.js';
import { sendLog, takeLog } from './log.js';
import { Outbox } from './outbox.js';
import type { Remote } from './remote.js';
import type { RemoteState } from './remote-state.js';
import { findHarm } from './soundness.js';

const UNANSWERED_KEPT = 8;

/** Which sides hold work that the other lacks. */
export type Standing = 'level' | 'ahead' | 'behind' | 'diverged';

export interface Outcome {
  readonly standing: Standing;
  /** How many rows moved. */
  readonly rows: number;
  readonly sentBytes: number;
  readonly receivedBytes: number;
}

export interface PullOptions {
  /** Copies the workspace, after which its own work may give way to the remote's. */
  readonly fork?: (() => Promise<void>) | undefined;
  readonly isNew?: boolean;
}

/** Only inside a transaction. */
export async function digestHere(local: LocalWorkspace, ledger: Ledger): Promise<string> {
  const { store } = local;
  await local.require(['no-direct-run']);
  await store.rows.flush();
  return ledger.take('here', (table) => localRows(store.rows.transaction, table));
}

/** The remote may be the last sound copy. */
async function refuseDamaged({ store, id }: LocalWorkspace): Promise<void> {
  const harm = await findHarm(store, false);
  if (harm === undefined) return;
  const cure = remedy('Repair it, with a copy kept', 'repair');
  throw new SluiceError('damaged', `${id} is damaged: ${harm}. Nothing was pushed.`, cure);
}

export class Session {
  constructor(
    private readonly local: LocalWorkspace,
    private readonly ledger: Ledger,
    private readonly remote: Remote,
    private readonly there: RemoteState,
    private readonly link: Link,
    private readonly base: Base | undefined,
  ) {}

  /** Changes nothing if the workspace is behind, or has diverged. */
  async push(): Promise<Outcome> {
    const { local, ledger, there } = this;
    const { store } = local;
    let { base } = this;
    if (this.hasRemoteChanged) {
      const here = await this.local.read(() => digestHere(local, ledger));
      if (here !== there.digest) return this.outcome(this.standingOf(here), 0);
      base = this.agreement(here);
    }
    // A write, which also makes a live run commit what it has been told is done.
    await this.local.write(async () => {
      await takeLog(local, there, ledger, this.base?.event ?? 0);
      base = base && !there.isEmpty ? this.agreement(base.here) : base;
      await saveLink(local, { ...this.link, base, unanswered: this.stillUnanswered });
    });

    const outbox = new Outbox(this.remote, there);
    const { pushed, prunedThrough } = await this.local.read(async () => {
      const here = await digestHere(local, ledger);
      await refuseDamaged(local);
      for (const { table, key, isGone } of ledger.differences('here'))
        await (isGone
          ? outbox.delete(table, key)
          : outbox.put(table, (await store.rows.transaction.get(table, key)) as Row));
      await sendLog(store, there, outbox);
      const event = (await store.audit.last()).seq;
      return { pushed: { push: outbox.id, here, there: here, event }, prunedThrough: (await store.audit.start()).seq };
    });
    if (outbox.count === 0) {
      await this.local.write(() => this.saveAgreement(this.agreement(pushed.here)));
      return this.outcome('level', 0);
    }
    const unanswered = [...this.stillUnanswered, pushed].slice(-UNANSWERED_KEPT);
    await this.local.write(() => saveLink(local, { ...this.link, base, unanswered }));
    // Were this side to lose in a power cut what the remote then has, it would take the loss for a change.
    await this.local.sync();
    await outbox.commit(pushed.here, prunedThrough);
    await this.local.write(() => this.saveAgreement(pushed));
    return this.outcome('ahead', outbox.count);
  }

  /** Changes nothing if the workspace has diverged, unless it is forked first. */
  async pull({ fork, isNew = false }: PullOptions): Promise<Outcome> {
    const { local, ledger, there } = this;
    const { store } = local;
    if (there.isEmpty) return this.outcome('ahead', 0);
    const forked = fork && (await this.forkIfNeeded(fork));
    return this.local.write(async () => {
      let here = await digestHere(local, ledger);
      if (forked && forked.here !== here)
        throw new SluiceError(
          'workspace-in-use',
          `${local.id} changed while it was forked, so nothing was pulled.`,
          'Pull again with another id.',
        );
      const standing = forked ? 'behind' : this.standingOf(here);
      if (standing === 'diverged') return this.outcome(standing, 0);
      let rows = 0;
      if (standing === 'behind') {
        await checkPullable(local, there, this.link.url, isNew);
        rows = await takeRows(local, there, ledger);
        // Its snapshot has gone to the fork.
        if (forked) await dropApplyRecord(store);
        // Its inode numbers may now be those of other files.
        if (forked || there.isForeign) await store.saveSetting(HANDLE_SECRET_KEY, undefined);
        here = there.isForeign ? await digestHere(local, ledger) : there.digest;
      }
      await takeLog(local, there, ledger, this.base?.event ?? 0, forked?.event);
      // No other event tells of what another program changed.
      if (rows > 0 && there.isForeign)
        await store.audit.append(local.owner, { op: 'pull', detail: { source: this.link.url, rows } });
      if (standing !== 'ahead') await this.saveAgreement(this.agreement(here));
      else await this.saveAgreement(this.agreement(this.base?.here ?? ''), this.stillUnanswered);
      return this.outcome(standing, rows);
    });
  }

  private async forkIfNeeded(fork: () => Promise<void>): Promise<{ here: string; event: number } | undefined> {
    const { local } = this;
    const state = await local.read(async () => {
      const here = await digestHere(local, this.ledger);
      if (['level', 'behind'].includes(this.standingOf(here))) return undefined;
      await checkPullable(local, this.there, this.link.url, false);
      return { here, event: (await local.store.audit.last()).seq };
    });
    if (state) await fork();
    return state;
  }

  private get hasRemoteChanged(): boolean {
    return !this.there.isEmpty && this.there.digest !== this.base?.there;
  }

  /** While the remote's head stays, one of them may yet arrive. */
  private get stillUnanswered(): readonly Base[] {
    return this.there.head === this.link.base?.push ? (this.link.unanswered ?? []) : [];
  }

  private standingOf(here: string): Standing {
    if (here === this.there.digest) return 'level';
    if (here === this.base?.here) return this.hasRemoteChanged ? 'behind' : 'level';
    return this.hasRemoteChanged ? 'diverged' : 'ahead';
  }

  private agreement(here: string): Base {
    const { head, digest, log } = this.there;
    return { push: head, here, there: digest, event: log.head.seq };
  }

  private saveAgreement(base: Base, unanswered?: readonly Base[]): Promise<void> {
    return saveLink(this.local, { ...this.link, base, unanswered, last: { time: Date.now(), ...this.remote.traffic } });
  }

  private outcome(standing: Standing, rows: number): Outcome {
    return { standing, rows, ...this.remote.traffic };
  }
}
