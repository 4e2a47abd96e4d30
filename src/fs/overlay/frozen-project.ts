import { FsError } from '../../base/errors.js';
import { decodeName, encodeName } from '../../base/names.js';
import { baseName, childPath, OUTSIDE, parentPath } from '../../base/paths.js';
import { inBatches, readingAhead, type Wanted } from '../../platform/read-ahead.js';
import { isDirectory, isFile, isSymlink } from '../mode.js';
import type { Store } from '../store/store.js';
import { FROZEN, FROZEN_DATA } from '../store/tables.js';
import type { Name } from '../vfs.js';
import { below } from './originals.js';
import { formatStat, type HostFile, type HostStat, Project, parseStat, shortIno } from './project.js';
import type { SqlReader } from './sql-reader.js';
import { isHole, isUnchanged, keepsChanging, piecesOf, whenAtRest } from './steady-read.js';

const CHUNK_BYTES = 65_536;
const BATCH = { items: 512, bytes: 8 * 2 ** 20 };
const MAX_READ_AHEAD_BYTES = 2 ** 20;
/** File times advance in ticks, so a younger file could change again and keep its stamp. */
const MIN_READ_AHEAD_AGE_MS = 300;

interface Listed {
  readonly path: string;
  readonly stat: HostStat;
  readonly size: number;
  readonly wanted: Wanted | undefined;
}

/** The root has no name, in a directory of no name. */
const keyFor = (path: string): [string, string] => (path === '/' ? ['', ''] : [parentPath(path), baseName(path)]);

/**
 * A project as it was stored in the workspace. Entries keep the host's stamps, so an apply can tell what the person has
 * changed since. It reads with SQL of its own because the overlay asks a project without waiting.
 */
export class FrozenProject extends Project {
  override readonly kind = 'frozen';

  constructor(
    host: Project,
    private readonly file: SqlReader,
  ) {
    super(host.root, host.outsideGit);
  }

  override stat(path: string): HostStat | undefined {
    if (this.isHidden(path)) return undefined;
    const [row] = this.file.all(
      'SELECT stat FROM sluice_frozen WHERE directory = CAST(? AS TEXT) AND name = CAST(? AS TEXT)',
      keyFor(path).map(encodeName),
    );
    return row && parseStat(String(row[0]));
  }

  override listAll(path: string): Name[] {
    const rows = this.file.all('SELECT CAST(name AS BLOB) FROM sluice_frozen WHERE directory = CAST(? AS TEXT)', [
      encodeName(path),
    ]);
    return rows.map(([name]) => decodeName(name as Uint8Array)).filter((name) => childPath(path, name) !== OUTSIDE);
  }

  override *recordedPaths(): Iterable<string> {
    const sql = "SELECT CAST(directory AS BLOB), CAST(name AS BLOB) FROM sluice_frozen WHERE name != ''";
    for (const [directory, name] of this.file.all(sql) as [Uint8Array, Uint8Array][])
      yield childPath(decodeName(directory), decodeName(name));
  }

  override readlink(path: string): Uint8Array {
    const target = new Uint8Array(this.stat(path)?.size ?? 0);
    return target.subarray(0, this.read(path, target.length, 0, target));
  }

  override open(path: string, hostIno: bigint): { file: HostFile; stat: HostStat } {
    const stat = this.stat(path);
    if (!stat || shortIno(stat.raw.ino) !== shortIno(hostIno) || !isFile(stat)) throw new FsError('ESTALE');
    const read = (offset: number, into: Uint8Array): number => {
      if (this.stat(path)?.stamp !== stat.stamp) throw new FsError('ESTALE');
      return this.read(path, stat.size, offset, into);
    };
    return { stat, file: { fd: undefined, stat: () => stat, read, close: () => {} } };
  }

  private read(path: string, size: number, offset: number, into: Uint8Array): number {
    const count = Math.max(0, Math.min(into.length, size - offset));
    const sql = 'SELECT start, data FROM sluice_frozen_data WHERE path = CAST(? AS TEXT) AND start > ? AND start < ?';
    into.fill(0, 0, count);
    const chunks = this.file.all(sql, [encodeName(path), offset - CHUNK_BYTES, offset + count]);
    for (const [start, data] of chunks as [number, Uint8Array][]) {
      into.set(data.subarray(Math.max(0, offset - start), offset + count - start), Math.max(0, start - offset));
    }
    return count;
  }
}

/** Stores what the host has at a path now, in place of what was stored. */
export async function freezeEntry(store: Store, host: Project, path: string): Promise<HostStat | undefined> {
  const { rows } = store;
  const [directory, name] = keyFor(path);
  const stat = host.stat(path);
  if (await rows.get(FROZEN, directory, name)) {
    await rows.deleteRange(FROZEN_DATA, { equal: [path] });
    await rows.delete(FROZEN, directory, name);
    if (!isDirectory(stat)) {
      for (const range of [{ equal: [path] }, below(path)]) await rows.deleteRange(FROZEN, range);
      await rows.deleteRange(FROZEN_DATA, below(path));
    }
  }
  return stat && addEntry(store, host, path, stat);
}

/** Stores all that the host has at and below a path, where nothing is stored yet. */
export async function freezeTree(store: Store, host: Project, root = '/'): Promise<void> {
  for await (const [batch, contents] of readingAhead(inBatches(walk(host, root), BATCH), ({ wanted }) => wanted)) {
    for (const entry of batch) {
      const { path, stat } = entry;
      try {
        const data = contents.get(entry);
        // A file may have been replaced or deleted since it was listed.
        const current = data || isDirectory(stat) ? stat : host.stat(path);
        if (current && isDirectory(current) && !isDirectory(stat)) await freezeTree(store, host, path);
        else if (current) await addEntry(store, host, path, current, data);
      } catch (error) {
        throw failureAt(path, error);
      }
    }
  }
}

const failureAt = (path: string, error: unknown): unknown =>
  error instanceof FsError ? error.at('freeze', path) : error;

function* walk(host: Project, root: string): Generator<Listed> {
  const waiting = [root];
  for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
    try {
      const stat = host.stat(path);
      // `OUTSIDE` is a root of its own, whatever the project has under that name.
      if (!stat || (path === OUTSIDE && path !== root)) continue;
      if (isDirectory(stat)) for (const name of host.list(path).reverse()) waiting.push(childPath(path, name));
      const wanted = wantedOf(host, path, stat);
      yield { path, stat, size: wanted?.size ?? 0, wanted };
    } catch (error) {
      throw failureAt(path, error);
    }
  }
}

function wantedOf(host: Project, path: string, stat: HostStat): Wanted | undefined {
  const { ino, ctimeNs } = stat.raw;
  const isSettled = Date.now() - Number(ctimeNs / 1_000_000n) >= MIN_READ_AHEAD_AGE_MS;
  if (!isFile(stat) || stat.size > MAX_READ_AHEAD_BYTES || !isSettled) return undefined;
  return { path: host.locate(path), size: stat.size, version: { ino, ctimeNs } };
}

/** `contents` are those of the very version that `listed` describes. */
async function addEntry(
  store: Store,
  host: Project,
  path: string,
  listed: HostStat,
  contents?: Uint8Array,
): Promise<HostStat> {
  const { rows } = store;
  const [directory, name] = keyFor(path);
  let stat = listed;
  if (contents) addPiece(store, path, 0, contents);
  else if (isFile(listed)) stat = await freezeFile(store, host, path, listed);
  else if (isSymlink(listed)) rows.insert(FROZEN_DATA, { path, start: 0, data: host.readlink(path) });
  rows.insert(FROZEN, { directory, name, stat: formatStat(stat) });
  await rows.relieve();
  return stat;
}

function addPiece({ rows, transactor }: Store, path: string, offset: number, piece: Uint8Array): void {
  transactor.reserve(piece.length);
  for (let at = 0; at < piece.length; at += CHUNK_BYTES) {
    const data = piece.subarray(at, at + CHUNK_BYTES);
    if (!isHole(data)) rows.insert(FROZEN_DATA, { path, start: offset + at, data: new Uint8Array(data) }, data.length);
  }
}

async function freezeFile(store: Store, host: Project, path: string, { raw }: HostStat): Promise<HostStat> {
  const { file } = host.open(path, raw.ino);
  try {
    const stat = await whenAtRest(file);
    let offset = 0;
    for (const piece of piecesOf(file, stat.size)) {
      addPiece(store, path, offset, piece);
      offset += piece.length;
      await store.rows.relieve();
    }
    if (offset !== stat.size || !isUnchanged(file, stat)) throw keepsChanging();
    return stat;
  } finally {
    file.close();
  }
}
