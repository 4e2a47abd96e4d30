import { isWithin } from '../../base/paths.js';
import type { AccessConfigStore } from '../policy/access-config.js';
import { CHANNEL } from '../policy/policy.js';
import type { NewEvent } from '../store/audit-log.js';
import type { Store } from '../store/store.js';
import { FIRST_PROJECT_INO } from '../store/tables.js';
import type { Caller, Ino } from '../vfs.js';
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
  async record(caller: Caller, event: NewEvent, ino = 0): Promise<void> {
    const process = event.process ?? caller.process?.();
    const isOwnFile = ino >= this.firstOwnIno && ino < FIRST_PROJECT_INO;
    const { op, path, outcome, size, sha256, detail } = event;
    if (op === 'open' && !outcome && detail?.mode !== 'write') this.reads?.push(event);
    const priority =
      caller.agent !== undefined && this.harmsInput(event) && !(isOwnFile && op === 'write') ? 'high' : event.priority;
    await this.store.audit.append(caller, { op, path, outcome, size, sha256, detail, priority, process });
    const { behaviour, firstOwnIno } = this;
    const anomaly = behaviour?.isShared
      ? await observeShared(this.store, behaviour, caller.agent ?? '', { event, process, ino, firstOwnIno })
      : behaviour?.observe(event, process, isOwnFile);
    if (!anomaly) return;
    if ('isLogged' in anomaly && anomaly.isLogged) return this.onAnomaly(anomaly);
    const { kind, reason } = anomaly;
    await this.store.audit.append(caller, {
      op: 'anomaly',
      path: anomaly.path,
      priority: 'high',
      detail: { kind, reason },
      process,
    });
    this.onAnomaly(anomaly);
  }

  private harmsInput({ op, path, outcome, detail }: NewEvent): boolean {
    const triedToWrite = op === 'open' && outcome === 'denied' && detail?.mode !== 'read';
    if (!this.accessConfig.current.isChannel || !(DESTRUCTIVE_OPS.has(op) || triedToWrite)) return false;
    return [path, detail?.to].some((each) => typeof each === 'string' && isWithin(each, CHANNEL.input));
  }
}
