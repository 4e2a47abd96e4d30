import { once } from 'node:events';
import { Readable } from 'node:stream';
import { z } from '@hono/zod-openapi';
import { ZipArchiveEntry, ZipArchiveOutputStream } from 'compress-commons';
import { mtimeMsOf } from '../../../base/clock.js';
import { errorCode, FsError, SluiceError } from '../../../base/errors.js';
import { encodeName } from '../../../base/names.js';
import { baseName, childPath, isWithin } from '../../../base/paths.js';
import { whyHeldBack } from '../../../channel/output.js';
import { isDirectory, isFile, isSymlink } from '../../../fs/mode.js';
import { CHANNEL, META_FILE } from '../../../fs/policy/policy.js';
import type { Attr } from '../../../fs/vfs.js';
import { type Api, flag, isSet, WORKSPACE } from '../api.js';
import type { Call, Place } from '../call.js';
import { bodyOf } from '../replies.js';
import { disposition, INERT, readVersion, safeName } from './file-reading.js';

/** Each is kept in memory until the end, where a zip has its index. */
const MAX_ENTRIES = 100_000;
/** A file of less is not worth a compressor's set-up, and one of more not its time. */
const MIN_DEFLATED_BYTES = 4096;
const MAX_DEFLATED_BYTES = 64 * 2 ** 20;
const [STORED, DEFLATED] = [0, 8];
const FAST = { objectMode: false, zlib: { level: 1 } };
const MAX_ATTEMPTS = 5;
const NOTE = 'LEFT-OUT.txt';
/** The dates that a zip can hold. */
const [FIRST_MS, LAST_MS] = [Date.UTC(1980, 0, 2), Date.UTC(2043, 11, 30)];
const REASONS: Record<string, string> = {
  EACCES: 'it may not be read',
  ENAMETOOLONG: 'its path is too long',
  ENOENT: 'it was deleted while the archive was made',
  ENOTDIR: 'it was deleted while the archive was made',
};

interface Entry {
  readonly path: string;
  /** In the archive. */
  readonly name: string;
  attr: Attr;
  leftOut?: string | undefined;
}

function reasonFor(error: unknown): string {
  const reason = REASONS[errorCode(error) ?? ''];
  if (reason === undefined) throw error;
  return reason;
}

/** An unpacker would take a backslash for a separator and `C:` for a drive, and a zip's names are UTF-8. */
const escaped = (name: string): string =>
  name.replace(/[\\\p{Cc}\p{Cs}]|(?<=^\w+):/gu, (sign) =>
    [...encodeName(sign)].map((byte) => `%${byte.toString(16).padStart(2, '0').toUpperCase()}`).join(''),
  );

/** Escaping could make two names one. */
function claim(taken: Set<string>, wanted: string): string {
  let name = wanted;
  for (let count = 2; taken.has(name); count++) name = `${wanted} (${count})`;
  taken.add(name);
  return name;
}

export const archiveName = ({ record }: Call, path: string): string => `${safeName(baseName(path) || record.id)}.zip`;

/** Only inside a transaction. */
async function whyLeftOut({ opened }: Place, path: string, attr: Attr, partial: boolean): Promise<string | undefined> {
  if (isDirectory(attr)) return undefined;
  if (!isFile(attr)) return isSymlink(attr) ? 'it is a link' : 'it is a special file';
  return isWithin(path, CHANNEL.output) ? whyHeldBack(opened.store, path, attr, partial) : undefined;
}

/** All below a directory that the caller may see, parents first. It follows no link below it. */
async function listTree(call: Call, place: Place, partial: boolean): Promise<Entry[]> {
  const top = await call.read(place, 'scandir', async (ops): Promise<Entry> => {
    const attr = await ops.stat(place.path);
    if (!isDirectory(attr)) throw new FsError('ENOTDIR');
    return { path: await ops.realpath(place.path), name: '', attr };
  });
  const [entries, taken] = [[top], new Set<string>()];
  for (const parent of entries) {
    if (!isDirectory(parent.attr)) continue;
    const listing = call.read({ ...place, path: parent.path }, 'scandir', async (ops) => {
      const children: Entry[] = [];
      for (const { name, attr } of await ops.children((await ops.stat(parent.path, false)).ino)) {
        const path = childPath(parent.path, name);
        if (path !== META_FILE)
          children.push({ path, name, attr, leftOut: await whyLeftOut(place, path, attr, partial) });
      }
      return children;
    });
    const leaveOut = (error: unknown): never[] => {
      parent.leftOut = reasonFor(error);
      return [];
    };
    for (const child of await (parent === top ? listing : listing.catch(leaveOut)))
      entries.push({ ...child, name: claim(taken, (parent.name && `${parent.name}/`) + escaped(child.name)) });
    if (entries.length > MAX_ENTRIES + 1)
      throw new SluiceError('EFBIG', `An archive can have ${MAX_ENTRIES} entries.`, 'Ask for its directories singly.');
  }
  return entries.slice(1);
}

/** A file that has changed since the listing is taken as it is now. Nothing if it is then left out. */
async function contentOf(
  call: Call,
  root: Place,
  entry: Entry,
  partial: boolean,
): Promise<Readable | Buffer | undefined> {
  const place = { ...root, path: entry.path };
  for (let attempt = 1; entry.leftOut === undefined; attempt++) {
    if (isDirectory(entry.attr)) return Buffer.alloc(0);
    try {
      const { first, body } = await readVersion(call, place, entry.attr);
      return entry.attr.size < MIN_DEFLATED_BYTES ? first : Readable.from(body, { objectMode: false });
    } catch (error) {
      if (errorCode(error) !== 'ESTALE' || attempt === MAX_ATTEMPTS) throw error;
    }
    await call.read(place, 'open', async (ops) => {
      entry.attr = await ops.stat(place.path, false);
      entry.leftOut = await whyLeftOut(place, place.path, entry.attr, partial);
    });
  }
  return undefined;
}

function headerOf(name: string, attr?: Attr): ZipArchiveEntry {
  const header = new ZipArchiveEntry();
  header.setName(isDirectory(attr) ? `${name}/` : name);
  header.setTime(new Date(attr ? Math.min(Math.max(mtimeMsOf(attr), FIRST_MS), LAST_MS) : Date.now()));
  header.setUnixMode(attr && attr.mode & 0o111 ? 0o755 : 0o644);
  header.setMethod(
    attr && isFile(attr) && attr.size >= MIN_DEFLATED_BYTES && attr.size <= MAX_DEFLATED_BYTES ? DEFLATED : STORED,
  );
  return header;
}

async function fill(
  zip: ZipArchiveOutputStream,
  entries: readonly Entry[],
  read: (entry: Entry) => ReturnType<typeof contentOf>,
): Promise<void> {
  const add = (header: ZipArchiveEntry, content: Readable | Buffer | string): Promise<void> =>
    new Promise((resolve, reject) => zip.entry(header, content, (error) => (error ? reject(error) : resolve())));
  for (const entry of entries) {
    // The library adds a buffer without waiting for its reader.
    if (zip.writableNeedDrain) await once(zip, 'drain');
    if (zip.destroyed) return;
    const content = await read(entry).catch((error) => {
      entry.leftOut = reasonFor(error);
    });
    if (content) await add(headerOf(entry.name, entry.attr), content);
  }
  const notes = entries.flatMap(({ name, leftOut }) => (leftOut === undefined ? [] : `${name}: ${leftOut}\n`));
  if (notes.length > 0) await add(headerOf(claim(new Set(entries.map(({ name }) => name)), NOTE)), notes.join(''));
  zip.finish();
}

/** Each file is whole and of one version. If that can't be kept, the answer is cut off before the zip's index. */
export async function sendArchive(
  call: Call,
  place: Place,
  { name, partial }: { name: string; partial: boolean },
): Promise<Response> {
  const entries = await listTree(call, place, partial);
  async function* pieces(): AsyncGenerator<Uint8Array> {
    const zip = new ZipArchiveOutputStream(FAST);
    fill(zip, entries, (entry) => contentOf(call, place, entry, partial)).catch((error) => zip.destroy(error));
    yield* zip;
  }
  const headers = { ...INERT, 'Content-Type': 'application/zip', 'Content-Disposition': disposition(name) };
  return new Response(bodyOf(pieces(), call.outgoing, call.gateway.observer), { headers });
}

export function addArchiveRoutes(api: Api): void {
  api.route(
    {
      id: 'readArchive',
      method: 'get',
      path: `${WORKSPACE}/archive/{path}`,
      summary: `A directory as a zip. ${NOTE} in it names what is unfinished, a link, or may not be read`,
      access: 'agent',
      query: z.object({ partial: flag.describe('Takes the unfinished files of output/ too') }),
      answer: 'application/zip',
    },
    async (call) => {
      const path = call.params.path as string;
      const how = { name: archiveName(call, path), partial: isSet(call.query.partial) };
      return sendArchive(call, await call.place(path), how);
    },
  );
}
