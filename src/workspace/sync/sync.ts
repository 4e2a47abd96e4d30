// Keeps a workspace in step with a Turso database. docs/guides/sync.md says how.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode, remedy, SluiceError } from '../../base/errors.js';
import { SYNC_SUFFIX } from '../../storage/sqlite/file.js';
import type { LocalWorkspace } from '../local.js';
import { checkProjects, checkVersion } from './incoming.js';
import { Ledger } from './ledger.js';
import { baseOf, type Link, readLink, saveLink } from './link.js';
import { type Access, Remote, remoteUrl } from './remote.js';
import { readRemote } from './remote-state.js';
import { Replica } from './replica.js';
import { digestHere, type Outcome, type PullOptions, Session } from './session.js';

interface SyncStats {
  readonly remote: string;
  /** ISO 8601. */
  readonly lastSync: string | null;
  /** By the last sync. */
  readonly sentBytes: number;
  readonly receivedBytes: number;
  readonly hasUnpushedChanges: boolean;
  readonly unpushedEvents: number;
  readonly replicaBytes: number;
}

export function refuseEncrypted(): never {
  throw new SluiceError(
    'ENOTSUP',
    "An encrypted workspace can't be synced: the remote and its replica would hold its contents in the clear.",
    'To move it, copy its file while nothing has it open.',
  );
}

/** Whether the remote holds a workspace. Rejects if a new one with or without a project couldn't take it. */
export async function probeRemote(url: string, access: Access, hasProject: boolean): Promise<boolean> {
  const remote = new Remote(remoteUrl(url), access);
  if ((await remote.ask('SELECT ino FROM fs_inode LIMIT 1')) === undefined) return false;
  const project = await remote.ask("SELECT key FROM fs_overlay_config WHERE key = 'base_path'");
  checkProjects(remote.url, hasProject, project !== undefined);
  return true;
}

export class Sync {
  private constructor(
    private readonly local: LocalWorkspace,
    private readonly ledger: Ledger,
    private link: Link,
    private readonly access: Access,
  ) {}

  /** With a `url`, that becomes the workspace's remote once a push or a pull gets through. */
  static async open(local: LocalWorkspace, url: string | undefined, access: Access): Promise<Sync> {
    if (local.file.isEncrypted) refuseEncrypted();
    const wanted = url === undefined ? undefined : remoteUrl(url);
    const { path } = local;
    const found = await readLink(local);
    if (wanted === undefined && found?.path !== path) {
      throw new SluiceError(
        'no-remote',
        found
          ? `${local.id} has no remote: it was forked, copied or moved from a workspace that syncs with ${found.url}.`
          : `${local.id} has no remote.`,
        remedy('Push it to a remote first', 'push', { workspace: local.id }),
      );
    }
    const ledger = Ledger.open(path + SYNC_SUFFIX, local.id);
    // Again, since a sync may have ended meanwhile.
    const link = await readLink(local);
    // Only a push can show that another address leads to the same database.
    const base = wanted === undefined || wanted === link?.url || link?.base?.push ? link?.base : undefined;
    return new Sync(local, ledger, { ...link, path, url: wanted ?? remoteUrl(link?.url ?? ''), base }, access);
  }

  get url(): string {
    return this.link.url;
  }

  /** Links a workspace that has just been made. What it holds so far is no work, so a pull may replace it. */
  async begin(): Promise<void> {
    const { local, ledger } = this;
    await local.write(async () => {
      this.link = { ...this.link, base: { here: await digestHere(local, ledger), event: 0 } };
      await saveLink(local, this.link);
    });
  }

  push(): Promise<Outcome> {
    return this.inSession((session) => session.push());
  }

  async pull(options: PullOptions): Promise<Outcome> {
    if (this.local.hasInterruptedApply) await this.local.require(['no-interrupted-apply']);
    return this.inSession((session) => session.pull(options));
  }

  /** Asks nothing of the remote. */
  async stats(): Promise<SyncStats> {
    const { local, ledger } = this;
    const { url, base, last } = this.link;
    return local.read(async () => ({
      remote: url,
      lastSync: last ? new Date(last.time).toISOString() : null,
      sentBytes: last?.sentBytes ?? 0,
      receivedBytes: last?.receivedBytes ?? 0,
      hasUnpushedChanges: (await digestHere(local, ledger)) !== base?.here,
      unpushedEvents: (await local.store.audit.last()).seq - (base?.event ?? 0),
      replicaBytes: this.replicaBytes(),
    }));
  }

  /** Folds the replica's log into its file. One that is damaged is left for the next sync to replace. */
  async checkpoint(): Promise<void> {
    const remote = new Remote(this.url, this.access);
    const replica = await Replica.reopen(this.directory, remote).catch(() => undefined);
    await replica?.checkpoint();
    await replica?.close(true);
  }

  replicaBytes(): number {
    const names = readdirSync(this.directory, { recursive: true, encoding: 'utf8' });
    const files = names.filter((name) => name !== 'ledger').map((name) => statSync(join(this.directory, name)));
    return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
  }

  close(): void {
    this.ledger.close();
  }

  private get directory(): string {
    return this.local.path + SYNC_SUFFIX;
  }

  private async inSession(work: (session: Session) => Promise<Outcome>): Promise<Outcome> {
    const { local, ledger, link } = this;
    const remote = new Remote(link.url, this.access);
    const there = await readRemote(this.directory, remote, ledger, link.base?.there);
    try {
      await checkVersion(there);
      return await work(new Session(local, ledger, remote, there, link, await baseOf(link, there)));
    } catch (error) {
      if (errorCode(error) !== 'ENOSPC' && errorCode(error) !== 'SQLITE_FULL') throw error;
      throw new SluiceError(
        'ENOSPC',
        `The disk that holds ${local.path} is too full. Both sides are whole.`,
        'Free some space there, and try again.',
      );
    } finally {
      await there.replica.close(true);
    }
  }
}
