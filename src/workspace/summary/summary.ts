import type { AuditEvent } from '../../fs/store/audit-log.js';
import type { EventFilter } from '../events.js';
import { type ChangedFile, ChangedFiles } from './changed-files.js';
import { isSensitive } from './sensitive.js';

export type SummaryFilter = Omit<EventFilter, 'follow' | 'signal'>;

/** What the log says that agents did. Its text comes from them, and is not escaped. */
export interface LogSummary {
  readonly events: number;
  /** The times of the first and last event. */
  readonly from: string | null;
  readonly to: string | null;
  /** `exitCode` is null until a run has ended. A direct run's reads are not logged. */
  readonly runs: { run: string | null; command: string[]; exitCode: number | null; isDirect: boolean }[];
  readonly prompts: { time: string; run: string | null; prompt: string; snapshot: string | null }[];
  /** The runs' own commands and those that an agent reported, in the order of their first use. */
  readonly commands: { command: string; times: number }[];
  /** The names of the processes that used the workspace's files. */
  readonly processes: string[];
  readonly changed: ChangedFile[];
  /** Sensitive ones first, and otherwise in the order of their first reading. */
  readonly read: { path: string; isSensitive: boolean }[];
  /** `port` is null, and `times` counts lookups, for a name that was looked up and never connected to. */
  readonly hosts: { host: string; port: number | null; times: number }[];
  /** `target` is a path or a host. */
  readonly refused: { op: string; target: string | null; reason: string | null; times: number }[];
  readonly anomalies: { kind: string; path: string | null; reason: string }[];
}

export async function summarizeEvents(events: AsyncIterable<AuditEvent>): Promise<LogSummary> {
  const summarizer = new Summarizer();
  for await (const event of events) summarizer.add(event);
  return summarizer.result();
}

/** Counts equal items, in the order in which each first came. */
class Counter<Item extends object> {
  readonly #items = new Map<string, Item & { times: number }>();

  add(item: Item, times: number): void {
    const key = JSON.stringify(item);
    const known = this.#items.get(key);
    if (known) known.times += times;
    else this.#items.set(key, { ...item, times });
  }

  list(): (Item & { times: number })[] {
    return [...this.#items.values()];
  }
}

type CounterOf<List extends 'commands' | 'hosts' | 'refused'> = Counter<Omit<LogSummary[List][number], 'times'>>;

/** A synced log can come from another program, so no detail is trusted to have its type. */
const text = (value: unknown): string | null => (typeof value === 'string' ? value : null);
const number = (value: unknown): number | null => (typeof value === 'number' ? value : null);

export const hostWithPort = (host: string, port: number | null): string =>
  port === null ? host : `${host.includes(':') ? `[${host}]` : host}:${port}`;

export class Summarizer {
  #events = 0;
  #from: string | null = null;
  #to: string | null = null;
  readonly #runs = new Map<string | null, LogSummary['runs'][number]>();
  readonly #prompts: LogSummary['prompts'] = [];
  readonly #commands: CounterOf<'commands'> = new Counter();
  readonly #processes = new Set<string>();
  readonly #changed = new ChangedFiles();
  readonly #read = new Set<string>();
  readonly #hosts: CounterOf<'hosts'> = new Counter();
  readonly #refused: CounterOf<'refused'> = new Counter();
  readonly #anomalies: LogSummary['anomalies'] = [];

  /** `times` is for an event that stands for several equal ones. */
  add(event: AuditEvent, times = 1): void {
    const { op, path, run, time } = event;
    this.#events += times;
    this.#from ??= time;
    this.#to = time;
    if (event.process) this.#processes.add(event.process);
    const [host, port] = [text(event.host), number(event.port)];
    if (event.outcome !== 'ok') {
      const target = host === null ? path : hostWithPort(host, port);
      const reason = text(event.reason) ?? (event.outcome === 'quota' ? 'over a quota' : null);
      this.#refused.add({ op, target, reason }, times);
    } else if (op === 'open') {
      if (path !== null && event.mode !== 'write') this.addRead(path);
    } else if (op === 'connect' || op === 'resolve') {
      if (host !== null) this.#hosts.add({ host, port }, times);
    } else if (op === 'prompt') {
      this.#prompts.push({ time, run, prompt: text(event.prompt) ?? '', snapshot: text(event.snapshot) });
    } else if (op === 'tool') {
      if (event.isCommand === true) this.#commands.add({ command: text(event.input) ?? '' }, times);
    } else if (op === 'run') {
      const command = Array.isArray(event.command) ? event.command.map(String) : [];
      this.#runs.set(run, { run, command, exitCode: null, isDirect: event.mode === 'direct' });
      this.#commands.add({ command: command.join(' ') }, times);
    } else if (op === 'exit') {
      const begun = this.#runs.get(run);
      if (begun) begun.exitCode = number(event.exitCode);
    } else if (op === 'anomaly') {
      this.#anomalies.push({ kind: text(event.kind) ?? '', path, reason: text(event.reason) ?? '' });
    } else if (event.agent !== null) this.#changed.add(event);
  }

  addRead(path: string): void {
    this.#read.add(path);
  }

  result(): LogSummary {
    const read = Array.from(this.#read, (path) => ({ path, isSensitive: isSensitive(path) }));
    const hosts = this.#hosts.list();
    const connected = new Set(hosts.flatMap(({ host, port }) => (port === null ? [] : host)));
    return {
      events: this.#events,
      from: this.#from,
      to: this.#to,
      runs: [...this.#runs.values()],
      prompts: this.#prompts,
      commands: this.#commands.list(),
      processes: [...this.#processes],
      changed: this.#changed.list(),
      read: read.sort((a, b) => Number(b.isSensitive) - Number(a.isSensitive)),
      hosts: hosts.filter(({ host, port }) => port !== null || !connected.has(host)),
      refused: this.#refused.list(),
      anomalies: this.#anomalies,
    };
  }
}
