import type { Ino } from '../../vfs.js';
import { XATTRS } from '../tables.js';
import type { Rows } from '../transactions/rows.js';
import { DAMAGED_MARK, OUTPUT_MARK, type Xattrs } from './xattrs.js';

/** What a channel knows of how a file came about. Without one, a file is whole and no process's own. */
export interface OutputMark {
  /** The process that made it, by the digest of its key. No other has written to it since. */
  readonly maker?: string | undefined;
  /** The runs that wrote it in place, each until it has ended. Never empty. */
  readonly runs?: readonly string[] | undefined;
  /** Set from a write until the close. If no one has it open, its server died. */
  readonly isOpen?: true | undefined;
  /** Since it was last closed by all, its maker has opened it for reading, or it has come to `output/` open. */
  readonly isRead?: true | undefined;
  /** Why it is unfinished. Only new contents end that. */
  readonly fault?: string | undefined;
}

export const WRITER_KILLED = 'its writer was killed';
export const WRITE_REFUSED = 'a write to it was refused';

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
/** Each write looks at its file's mark, which is usually the last one set. */
let latest: { value: Uint8Array; mark: OutputMark } | undefined;

export const withRun = (runs: OutputMark['runs'], run: string | undefined): OutputMark['runs'] =>
  run === undefined || runs?.includes(run) ? runs : [...(runs ?? []), run];

export function withoutRun(runs: OutputMark['runs'], run: string | undefined): OutputMark['runs'] {
  const others = runs?.filter((other) => other !== run);
  return others?.length ? others : undefined;
}

/** Kept as an extended attribute that no agent can see or set, so it goes with its inode and into snapshots. */
export class OutputMarks {
  constructor(
    private readonly rows: Rows,
    private readonly xattrs: Xattrs,
  ) {}

  async of(ino: Ino): Promise<OutputMark> {
    return decode((await this.rows.get(XATTRS, ino, OUTPUT_MARK))?.value);
  }

  async isDamaged(ino: Ino): Promise<boolean> {
    return (await this.xattrs.get(ino, DAMAGED_MARK)) !== undefined;
  }

  set(ino: Ino, mark: OutputMark): Promise<void> {
    const text = JSON.stringify(mark);
    const value = text === '{}' ? undefined : encoder.encode(text);
    if (value) latest = { value, mark };
    return this.xattrs.setOwn(ino, OUTPUT_MARK, value);
  }

  /** The files that a run has written in place, and which have yet to learn how it ended. */
  async awaitingRuns(): Promise<[Ino, OutputMark][]> {
    const all: [Ino, OutputMark][] = [];
    for await (const { ino, name, value } of this.rows.walk(XATTRS))
      if (name === OUTPUT_MARK) all.push([ino, decode(value)]);
    return all.filter(([, { runs }]) => runs);
  }
}

const decode = (value: Uint8Array | undefined): OutputMark =>
  !value ? {} : value === latest?.value ? latest.mark : JSON.parse(decoder.decode(value));
