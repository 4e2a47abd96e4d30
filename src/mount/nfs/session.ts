import { FsError } from '../../base/errors.js';
import { DirectoryPager } from '../../fs/directory-pager.js';
import type { AccessConfig } from '../../fs/policy/access-config.js';
import type { Ino, TransactionMode } from '../../fs/vfs.js';
import { Durability } from './durability.js';
import type { Export, NfsCaller, SessionOptions } from './export.js';
import type { Handles } from './handles.js';
import { MustRelease, OpenFiles } from './open-files.js';
import { Operation } from './operation.js';
import { PathHints } from './path-hints.js';
import { NfsError } from './protocol.js';
import type { Credentials } from './rpc.js';

const FAULTS_KEPT = 100;

type Work<T> = (operation: Operation) => Promise<T>;

/** The state of one server, which its connections share. */
export class Session {
  readonly files: OpenFiles;
  readonly durability: Durability;
  readonly hints: PathHints | undefined;
  isEnding = false;
  private readonly faults = new Set<string>();
  private paging: { readonly accessConfig: AccessConfig; readonly pager: DirectoryPager } | undefined;

  constructor(
    readonly served: Export,
    readonly handles: Handles,
    readonly options: SessionOptions,
  ) {
    const { volume, workspace } = served;
    const { gate, layers } = workspace;
    const onFault = (error: unknown): void => this.noteFailure(error);
    this.files = new OpenFiles(volume, gate, onFault);
    this.durability = new Durability(workspace, onFault);
    this.hints = layers && new PathHints(layers, gate.backing.vfs, options.nodesKept);
  }

  /** A lost connection is no reason to give up, since the client sends the call again. */
  callerFor({ uid, gid, groups }: Credentials): NfsCaller {
    const { agent, run, call } = this.options;
    return { uid, gid, groups, agent, run, call: call?.(), hasGivenUp: () => this.isEnding };
  }

  read<T>(caller: NfsCaller, work: Work<T>): Promise<T> {
    return this.transact(caller, () => 'grouped-read', work);
  }

  /** Resolves before the change is committed. */
  write<T>(caller: NfsCaller, work: Work<T>): Promise<T> {
    return this.transact(caller, () => 'grouped-write', work);
  }

  /** Resolves once the change is committed, since a client never sends an acknowledged one again. */
  change<T>(caller: NfsCaller, work: Work<T>): Promise<T> {
    return this.durability.durably(this.options.syncsChanges ? 'sync' : 'commit', () => this.write(caller, work));
  }

  /** `mode` is asked before each attempt. */
  async transact<T>(caller: NfsCaller, mode: () => TransactionMode, work: Work<T>): Promise<T> {
    try {
      for (;;) {
        try {
          return await this.served.volume.transact(caller, mode(), (vfs) => {
            this.hints?.trim();
            return work(new Operation(this, vfs, caller));
          });
        } catch (error) {
          if (!(error instanceof MustRelease)) throw error;
          await this.files.release(error.files);
        }
      }
    } finally {
      this.files.callEnded(caller);
    }
  }

  /** A listing that is under way ends with its policy, or when its directory moves behind a rule. Only inside a transaction. */
  async pagerFor(directory: Ino): Promise<DirectoryPager> {
    const { volume, workspace } = this.served;
    const { gate } = workspace;
    const accessConfig = gate.accessConfig.current;
    if (this.paging?.accessConfig !== accessConfig) this.paging = { accessConfig, pager: new DirectoryPager() };
    return (await volume.verdict(directory, 'list')) === 'deny' ? new DirectoryPager() : this.paging.pager;
  }

  noteFailure(error: unknown): void {
    if (error instanceof FsError || error instanceof NfsError || this.faults.has(String(error))) return;
    if (this.faults.size === FAULTS_KEPT) this.faults.clear();
    this.faults.add(String(error));
    this.options.onFault?.(error);
  }
}
