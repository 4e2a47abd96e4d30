import { WRITER_KILLED } from '../../fs/store/tree/output-marks.js';
import type { Handle } from '../../fs/vfs.js';
import type { ProcessNames } from '../../platform/linux/processes.js';

/** Notices when a process that opened or wrote a file closes it only by being killed. One that merely inherited it doesn't count. */
export class Writers {
  private readonly byHandle = new WeakMap<Handle, { lastThread: number; processes: Set<number | undefined> }>();

  constructor(private readonly names: ProcessNames) {}

  note(handle: Handle, thread: number): void {
    const writers = this.byHandle.get(handle) ?? { lastThread: 0, processes: new Set() };
    if (writers.lastThread === thread) return;
    writers.lastThread = thread;
    writers.processes.add(this.names.of(thread)?.pid);
    this.byHandle.set(handle, writers);
  }

  /** The kernel sends a FLUSH for each close, from the closing thread, and waits for the answer. */
  closing(handle: Handle, thread: number): void {
    const { processes } = this.byHandle.get(handle) ?? {};
    const process = processes && this.names.isDyingOfSignal(thread) && this.names.of(thread);
    if (process && processes.has(process.pid)) handle.cutShort ??= WRITER_KILLED;
  }
}
