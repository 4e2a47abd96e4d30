import {
  appendFileSync,
  type BigIntStats,
  mkdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { sluiceHome } from '../workspace/catalog/home.js';
import { nodeHashing } from '../workspace/hashing/node.js';
import type { OutputEntry } from './channel.js';

/** Below this many lines, a record is not worth rewriting. */
const COMPACT_FROM = 1000;

type Delivery = [version: string, stamp: string, provisionalFrom?: string];

const digest = (text: string): string => nodeHashing.of(JSON.stringify(text)).slice(0, 24);
const stampOf = ({ ino, size, mtimeNs }: BigIntStats): string => `${ino}:${size}:${mtimeNs}`;

/**
 * What this person's extracts have put into one directory, from any workspace. Each line of its record has the digest
 * of a path, the digest of the version that came, the stamp of the file that was left there, and
 * the digest of its workspace if its run had not ended.
 */
export class Deliveries {
  readonly #file: string;
  readonly #known = new Map<string, Delivery>();
  #lines = 0;
  #unsaved: string[] = [];

  constructor(
    directory: string,
    /** The workspace's id or URL. */
    private readonly source: string,
  ) {
    // A directory that was removed and made again has had none.
    const { ino, birthtimeNs } = statSync(directory, { bigint: true });
    this.#file = join(sluiceHome(), 'delivered', digest(`${directory} ${ino} ${birthtimeNs}`));
    for (const line of readLines(this.#file)) {
      const [path = '', ...delivery] = line.split(' ');
      this.#known.set(path, delivery as Delivery);
      this.#lines++;
    }
  }

  has(path: string, version: string): boolean {
    return this.#known.get(digest(path))?.[0] === digest(this.source + version);
  }

  /** Whether this workspace delivered it before its run had ended. */
  isProvisional(path: string): boolean {
    return this.#known.get(digest(path))?.[2] === digest(this.source);
  }

  /** The copy of a version that has turned out to be whole is kept for good. */
  confirm({ path, version }: OutputEntry): void {
    const [known, stamp] = this.#known.get(digest(path)) ?? [];
    if (known && stamp && this.isProvisional(path) && this.has(path, version)) this.#record(path, [known, stamp]);
  }

  /** Whether the file there is still the one that was delivered. */
  isOurs(path: string, present: BigIntStats): boolean {
    return this.#known.get(digest(path))?.[1] === stampOf(present);
  }

  /** Without `left`, the file there has these contents but is somebody else's. */
  add(
    { path, version, provisional }: Pick<OutputEntry, 'path' | 'version' | 'provisional'>,
    left: BigIntStats | undefined,
  ): void {
    const entry: Delivery = [digest(this.source + version), left ? stampOf(left) : '-'];
    if (provisional) entry.push(digest(this.source));
    this.#record(path, entry);
  }

  #record(path: string, entry: Delivery): void {
    this.#known.set(digest(path), entry);
    this.#unsaved.push(`${digest(path)} ${entry.join(' ')}\n`);
  }

  /** Without a record, a later extract replaces nothing, so a home that can't be written costs no data. */
  save(): void {
    const lines = this.#unsaved.splice(0);
    if (lines.length === 0) return;
    this.#lines += lines.length;
    try {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      appendFileSync(this.#file, lines.join(''));
      if (this.#lines < Math.max(COMPACT_FROM, 2 * this.#known.size)) return;
      const draft = `${this.#file}.${process.pid}`;
      writeFileSync(draft, [...this.#known].map(([path, entry]) => `${path} ${entry.join(' ')}\n`).join(''));
      renameSync(draft, this.#file);
      this.#lines = this.#known.size;
    } catch {}
  }
}

function readLines(file: string): string[] {
  try {
    return readFileSync(file, 'utf8').match(/.+/g) ?? [];
  } catch {
    return [];
  }
}
