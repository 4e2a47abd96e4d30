import { closeSync, openSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { decodeName } from '../../base/names.js';
import { readProcessFile } from './proc-stat.js';

const THREADS_KEPT = 64;
const EXIT_CODE_FIELD = 49;

/** A line of `status`. A process chooses its name, which can hold every line break but `\n`. */
const numbersIn = (status: string, field: string): number[] =>
  new RegExp(`\\n${field}:\\t(.*)`).exec(status)?.[1]?.split('\t').map(Number) ?? [];

/**
 * Names the process behind a thread id. It reads only `comm`, `statm` and `status`: the other files of /proc take locks
 * that a process can hold while it waits for our own mount.
 */
export class ProcessNames {
  private readonly threads = new Map<
    number,
    { comm: number; statm?: number; raw: string; info: { pid: number; name: string } }
  >();
  private readonly keys = new Map<number, { comm: number; key: string }>();
  private sweepAt = THREADS_KEPT;
  private readonly buffer = Buffer.alloc(64);

  of(tid: number): { pid: number; name: string } | undefined {
    // An open `comm` fails once its process is gone, so a reused id gets a second look.
    return tid === 0 ? undefined : (this.read(tid) ?? this.read(tid));
  }

  /** A random key for a process. A later one with the same id gets another. */
  keyOf(process: { pid: number } | undefined): string | undefined {
    const pid = process?.pid;
    if (pid === undefined) return undefined;
    const known = this.keys.get(pid);
    if (known && this.isAlive(known.comm)) return known.key;
    if (known || this.keys.size >= this.sweepAt) this.dropDeadKeys();
    try {
      this.keys.set(pid, { comm: openSync(`/proc/${pid}/comm`, 'r'), key: crypto.randomUUID() });
    } catch {
      // It has ended, or this process has no descriptor left.
    }
    return this.keys.get(pid)?.key;
  }

  /** Whether a thread that waits for us is ending, because a signal killed its process. */
  isDyingOfSignal(tid: number): boolean {
    // It gives up its memory before its files. Until then, reading `stat` could wait for an exec that waits for us.
    if (this.hasMemory(tid)) return false;
    const stat = readProcessFile(tid, 'stat');
    return (Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[EXIT_CODE_FIELD]) & 0x7f) !== 0;
  }

  /** Asked at each close, so a known thread's `statm` stays open. */
  private hasMemory(tid: number): boolean {
    const thread = this.threads.get(tid);
    try {
      if (thread) thread.statm ??= openSync(`/proc/${tid}/statm`, 'r');
      if (thread?.statm !== undefined)
        return this.buffer.toString('latin1', 0, readSync(thread.statm, this.buffer, 0, 2, 0)) !== '0 ';
    } catch {
      // The id is now another thread's.
      this.drop(tid);
    }
    return /^[1-9]/.test(readProcessFile(tid, 'statm'));
  }

  private isAlive(comm: number): boolean {
    try {
      return readSync(comm, this.buffer, 0, 1, 0) > 0;
    } catch {
      return false;
    }
  }

  private dropDeadKeys(): void {
    for (const [pid, { comm }] of this.keys) if (!this.isAlive(comm) && this.keys.delete(pid)) closeSync(comm);
    this.sweepAt = THREADS_KEPT + 2 * this.keys.size;
  }

  close(): void {
    for (const { comm } of this.keys.values()) closeSync(comm);
    this.keys.clear();
    for (const tid of this.threads.keys()) this.drop(tid);
  }

  private read(tid: number): { pid: number; name: string } | undefined {
    try {
      let thread = this.threads.get(tid);
      if (!thread) {
        const pid = numbersIn(readFileSync(`/proc/${tid}/status`, 'utf8'), 'Tgid')[0] as number;
        thread = { comm: openSync(`/proc/${pid}/comm`, 'r'), raw: '', info: { pid, name: '' } };
        this.threads.set(tid, thread);
        if (this.threads.size > THREADS_KEPT) this.drop(this.threads.keys().next().value as number);
      }
      // Read each time, since exec changes it.
      const length = readSync(thread.comm, this.buffer, 0, this.buffer.length, 0) - 1;
      const raw = this.buffer.toString('latin1', 0, length);
      if (raw !== thread.raw) {
        thread.raw = raw;
        thread.info = { pid: thread.info.pid, name: decodeName(this.buffer.subarray(0, length)) };
      }
      return thread.info;
    } catch {
      this.drop(tid);
      return undefined;
    }
  }

  private drop(tid: number): void {
    const thread = this.threads.get(tid);
    for (const fd of [thread?.comm, thread?.statm]) if (fd !== undefined) closeSync(fd);
    this.threads.delete(tid);
  }
}

/** The inits of the PID namespaces below ours that a process descends from, innermost first. Reads only `status`. */
export function* initsAbove(pid: number): Generator<number> {
  const gone = new Set<number>();
  for (let at = pid; !gone.has(at); ) {
    const status = readProcessFile(at, 'status');
    const [ids, [parent]] = [numbersIn(status, 'NSpid'), numbersIn(status, 'PPid')];
    if (ids.length === 1 && ids[0] === at) return;
    if (ids.at(-1) === 1) yield at;
    // An ancestor that has just ended has left its children to another.
    if (!parent) gone.add(at);
    at = parent || pid;
  }
}

/** SIGINT, SIGKILL and SIGTERM. Any fatal signal shows as a pending SIGKILL. */
const STOPPING_SIGNALS = 0b100_0001_0000_0010;

/** Whether a thread that waits for us has been told to stop. It can't act on that until we answer. */
export function isBeingStopped(tid: number): boolean {
  const pending = readProcessFile(tid, 'status').matchAll(/^S(?:ig|hd)Pnd:\s*\w*(\w{4})$/gm);
  return [...pending].some(([, bits]) => Number.parseInt(bits as string, 16) & STOPPING_SIGNALS);
}

/** Process ids mean something only within one boot and one PID namespace. */
export function processScope(): { boot: string; namespace: string } {
  const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').slice(0, 8);
  return { boot, namespace: readlinkSync('/proc/self/ns/pid').replace(/\D/g, '') };
}
