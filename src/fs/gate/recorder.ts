import { isWithin } from '../../base/paths.js';
import type { AccessConfigStore } from '../policy/access-config.js';
import { CHANNEL } from '../policy/policy.js';
import type { NewEvent } from '../store/audit-log.js';
import type { Store } from '../store/store.js';
import { FIRST_PROJECT_INO } from '../store/tables.js';
import type { Awaitable } from '../store/transactions/driver.js';
import type { Caller, Ino, ProcessInfo } from '../vfs.js';
import type { Anomaly, Behaviour } from './behaviour.js';
import { observeShared } from './shared-counts.js';

const DESTRUCTIVE_OPS = new Set(['delete', 'rename', 'write', 'truncate']);

/** Writes one volume's events to the log, sets their priority, and passes them to `Behaviour`. */
export class Recorder {
  /** The op of the call in hand, under which a quota's refusal is logged. */
  attempted: string | undefined;
  /**
   * The files that the current call has read. If the call fails, their events are rolled back and must be logged again.
   */
  reads: NewEvent[] | undefined;
  /** Inodes from here up were made through this volume, or while it was open. */
  private firstOwnIno = FIRST_PROJECT_INO;

  constructor(
    private readonly store: Store,
    private readonly accessConfig: AccessConfigStore,
    private readonly behaviour: Behaviour | undefined,
    private readonly onAnomaly: (anomaly: Anomaly) => void,
  ) {}

  made(ino: Ino): void {
    this.firstOwnIno = Math.min(this.firstOwnIno, ino);
  }

  /** `ino` is the file that the event is about, where that matters. */
  record(caller: Caller, event: NewEvent, ino = 0): Awaitable<void> {
    const process = event.process ?? caller.process?.();
    const isOwnFile = ino >= this.firstOwnIno && ino < FIRST_PROJECT_INO;
    const { op } = event;
    if (op === 'open' && !event.outcome && event.detail?.mode !== 'write') this.reads?.push(event);
    const priority =
      caller.agent !== undefined && this.harmsInput(event) && !(isOwnFile && op === 'write') ? 'high' : event.priority;
    const appended = this.store.audit.append(caller, event, process, priority);
    const { behaviour, firstOwnIno } = this;
    if (behaviour?.isShared) {
      return Promise.resolve(appended)
        .then(() => observeShared(this.store, behaviour, caller.agent ?? '', { event, process, ino, firstOwnIno }))
        .then((anomaly) =>
          anomaly?.isLogged ? this.onAnomaly(anomaly) : anomaly && this.flag(caller, anomaly, process),
        );
    }
    const anomaly = behaviour?.observe(event, process, isOwnFile);
    return anomaly ? Promise.resolve(appended).then(() => this.flag(caller, anomaly, process)) : appended;
  }

  private async flag(caller: Caller, anomaly: Anomaly, process: ProcessInfo | undefined): Promise<void> {
    const { kind, path, reason } = anomaly;
    await this.store.audit.append(caller, { op: 'anomaly', path, priority: 'high', detail: { kind, reason }, process });
    this.onAnomaly(anomaly);
  }

  private harmsInput(event: NewEvent): boolean {
    if (!this.accessConfig.current.isChannel) return false;
    const { op, path, outcome, detail } = event;
    const triedToWrite = op === 'open' && outcome === 'denied' && detail?.mode !== 'read';
    if (!(DESTRUCTIVE_OPS.has(op) || triedToWrite)) return false;
    return [path, detail?.to].some((each) => typeof each === 'string' && isWithin(each, CHANNEL.input));
  }
}
