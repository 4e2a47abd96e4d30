// What inject and extract need of a workspace. `local.ts` provides it for a workspace file, `remote.ts` for a gateway.
import type { Source } from '../client/sources.js';

export interface InputItem {
  /** From the workspace's root. */
  readonly path: string;
  /** The path on the host. */
  readonly source: string;
  /** The type, and the permissions to give it in the workspace. */
  readonly mode: number;
  /** 0 unless the item is a file. */
  readonly size: number;
}

/** No method follows a link at the end of its path. */
export interface InputWriter {
  lstat(path: string): Promise<{ readonly mode: number }>;
  unlink(path: string): Promise<void>;
  mkdir(directory: InputItem): Promise<void>;
  symlink(link: InputItem, target: string): Promise<void>;
  /** The file appears whole or not at all, in place of any file or link. Resolves to its SHA-256. */
  writeFile(file: InputItem, content: Source, onProgress?: (bytes: number) => void): Promise<string>;
}

export interface OutputEntry {
  /** From the workspace's root. */
  readonly path: string;
  readonly mode: number;
  readonly size: number;
  /** Differs after any change to the entry. */
  readonly version: string;
  /** Its run is under way, and may yet fail. */
  readonly provisional?: true | undefined;
}

/** Which unfinished files an extract takes. */
export interface Leniency {
  /** All of them. */
  readonly partial?: boolean | undefined;
  /** Those that a run under way has closed. The default is `follow`. */
  readonly live?: boolean | undefined;
}

export interface Skipped {
  readonly path: string;
  readonly reason: string;
  /** The option of an extract that would deliver it. */
  readonly cure?: 'partial' | 'live' | 'overwrite' | undefined;
}

export interface Extracted {
  /** From the workspace's root. */
  readonly path: string;
  readonly destination: string;
  readonly size: number;
  readonly sha256: string;
}

export interface Channel<Entry extends OutputEntry = OutputEntry> {
  /** The workspace's id or URL. */
  readonly name: string;
  /** Host paths that are never injected or overwritten. */
  readonly privatePaths: readonly string[];

  readonly input: InputWriter;
  /** Calls `write` for each item, a directory before its contents. Faster than using `input` for each. */
  writeBatch(items: readonly InputItem[], write: (input: InputWriter, item: InputItem) => Promise<void>): Promise<void>;
  /** Whether a batch that fails leaves none of its items behind. */
  readonly isBatchAtomic: boolean;

  readonly pollMs: number;
  /** False only if the workspace is known to be as it was at the last call. */
  mayHaveChanged(): Promise<boolean>;
  /** Whether its last task has ended, and taken all files along. */
  hasEnded(): Promise<boolean>;
  /** What is finished in `output/`, a directory before its contents, and what is not. */
  listOutput(leniency: Leniency): Promise<{ finished: Entry[]; skipped: Skipped[] }>;
  /** A file's contents or a link's target. Throws `BeingChanged` unless the listed version is still there. */
  read(entry: Entry): AsyncIterable<Uint8Array>;
  /**
   * Records that these copies are safe on the host. With `end`, it then ends the task if nothing is left to extract.
   * `outdated` has the paths of copies that the workspace would not record.
   */
  acknowledge(
    copies: readonly (readonly [Entry, Extracted])[],
    end?: { readonly force: boolean | undefined; readonly extractedFiles: number },
  ): Promise<{ outdated: string[]; taskEnded: boolean }>;
}
