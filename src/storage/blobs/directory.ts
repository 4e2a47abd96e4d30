// A blob is the file KEY. Its parts collect in KEY.open/, which is renamed KEY.shut/ before they are joined: a PUT that
// is still under way then has nowhere to put its part.

import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, mkdir, open, readdir, readFile, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { errorCode, SluiceError } from '../../base/errors.js';
import { flush } from '../../platform/files.js';
import {
  type BlobStore,
  changedWhileCopied,
  checkKey,
  INERT,
  noSuchBlob,
  type Plan,
  partCount,
  partNumbers,
  partSize,
  partsAreMissing,
  type SignedPut,
  type Transfer,
} from './blob-store.js';
import { parseRange } from './byte-range.js';
import { type ByteRange, type FileCoding, PLAIN } from './file-coding.js';
import { BLOB_ROUTE, type BlobGrant, type PartGrant, readGrant, signGrant } from './grants.js';

const OPEN = '.open';
const SHUT = '.shut';
const SECRET = 'signing-key';

/** Node's message would show the host's path. */
function explain(error: unknown): never {
  const code = errorCode(error);
  if (code === 'ENOENT' || code === 'ENOTDIR' || code === 'ENAMETOOLONG') throw noSuchBlob();
  if (error instanceof SluiceError || !(error as NodeJS.ErrnoException).syscall) throw error;
  throw new SluiceError(code === 'ENOSPC' ? code : 'EIO', `The blob directory can't be used (${code}).`);
}

function unlessGone(error: unknown): undefined {
  if (errorCode(error) !== 'ENOENT') explain(error);
}

/** Gives `use` a new file in `directory` that holds all of `content` and is on the disk. */
async function withDraft(
  directory: string,
  content: AsyncIterable<Uint8Array> | Uint8Array,
  use: (draft: string) => Promise<void>,
): Promise<void> {
  const draft = join(directory, `${randomUUID()}.tmp`);
  try {
    await writeFile(draft, content, { flag: 'wx', mode: 0o600 });
    await flush(draft);
    await use(draft);
  } finally {
    await rm(draft, { force: true });
  }
}

/** The first to come keeps the name. */
const claim = (file: string, name: string): Promise<void> =>
  link(file, name).catch((error) => (errorCode(error) === 'EEXIST' ? undefined : Promise.reject(error)));

async function* checked(body: Request['body'], { size, sha256 }: PartGrant): AsyncGenerator<Uint8Array> {
  const hash = sha256 === undefined ? undefined : createHash('sha256');
  let received = 0;
  for await (const piece of body ?? []) {
    received += piece.length;
    if (received > size) break;
    hash?.update(piece);
    yield piece;
  }
  if (received !== size) throw wrongLength(size);
  if (hash?.digest('hex') !== sha256)
    throw new SluiceError('EINVAL', "The body doesn't have the upload's SHA-256.", 'Send the file that was announced.');
}

const wrongLength = (size: number): SluiceError => new SluiceError('EINVAL', `This URL takes exactly ${size} bytes.`);

export class DirectoryBlobs implements BlobStore {
  private constructor(
    private readonly root: string,
    private readonly secret: Buffer,
    private readonly coding: FileCoding,
  ) {}

  /** The key that signs URLs is kept in the directory, so that they outlive a restart and work on every gateway. */
  static async open(directory: string, coding = PLAIN): Promise<DirectoryBlobs> {
    const root = resolve(directory);
    const secret = join(root, SECRET);
    await mkdir(root, { recursive: true, mode: 0o700 });
    if (!existsSync(secret)) await withDraft(root, randomBytes(32), (draft) => claim(draft, secret));
    return new DirectoryBlobs(root, coding.signingKey(await readFile(secret)), coding);
  }

  async begin({ key }: Plan): Promise<string> {
    await mkdir(this.pathOf(key) + OPEN, { recursive: true, mode: 0o700 }).catch(explain);
    return '';
  }

  async signPart(transfer: Transfer, part: number, expiresAt: number): Promise<SignedPut> {
    const { key, sha256 } = transfer;
    const size = partSize(transfer, part);
    const grant = { method: 'PUT', key, expiresAt, part, size, ...(partCount(transfer) === 1 && { sha256 }) } as const;
    return { url: this.sign(grant), headers: { 'content-length': String(size) } };
  }

  async missingParts(transfer: Transfer): Promise<number[]> {
    const names = await readdir(this.pathOf(transfer.key) + OPEN).catch(unlessGone);
    const arrived = new Set(names);
    return names ? partNumbers(transfer).filter((part) => !arrived.has(String(part))) : [];
  }

  async finish(transfer: Transfer): Promise<{ isChecked: boolean }> {
    const path = this.pathOf(transfer.key);
    const missing = await this.missingParts(transfer);
    if (missing.length > 0) throw partsAreMissing(missing);
    await rename(path + OPEN, path + SHUT).catch(unlessGone);
    const parts = partNumbers(transfer).map((part) => join(path + SHUT, String(part)));
    const { coding } = this;
    async function* joined(): AsyncGenerator<Uint8Array> {
      for (const part of parts) yield* coding.read(transfer.key, part);
    }
    const isOnePart = parts.length === 1;
    // The parts are gone once another call has joined them.
    if (isOnePart) await claim(parts[0] as string, path).catch(unlessGone);
    else
      await withDraft(path + SHUT, coding.encode(transfer.key, joined()), (draft) => claim(draft, path)).catch(
        unlessGone,
      );
    await this.flush(path).catch(explain);
    return { isChecked: isOnePart };
  }

  async copy(from: string, to: string): Promise<void> {
    await this.size(from, 'import');
    const source = await open(this.pathOf(from)).catch(explain);
    async function* oneVersion(): AsyncGenerator<Uint8Array> {
      const before = await source.stat();
      yield* source.createReadStream({ autoClose: false });
      const after = await source.stat();
      if (after.mtimeMs !== before.mtimeMs || after.size !== before.size) throw changedWhileCopied();
    }
    await this.write(to, oneVersion()).finally(() => source.close());
  }

  async write(key: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const path = this.pathOf(key);
    try {
      await mkdir(path + SHUT, { recursive: true, mode: 0o700 });
      await withDraft(path + SHUT, this.coding.encode(key, content), (draft) => claim(draft, path));
      await this.flush(path);
    } catch (error) {
      explain(error);
    }
  }

  async size(key: string, kind?: 'import'): Promise<number> {
    const stats = await stat(this.pathOf(key)).catch(explain);
    if (!stats.isFile()) throw noSuchBlob();
    return kind === 'import' ? stats.size : this.coding.contentSize(stats.size);
  }

  async *read(key: string, range?: ByteRange): AsyncGenerator<Uint8Array> {
    try {
      yield* this.coding.read(key, this.pathOf(key), range);
    } catch (error) {
      explain(error);
    }
  }

  async signDownload(key: string, expiresAt: number): Promise<string> {
    return this.sign({ method: 'GET', key, expiresAt });
  }

  async *list(prefix: string): AsyncGenerator<string> {
    const entries = (await readdir(join(this.root, prefix), { withFileTypes: true }).catch(unlessGone)) ?? [];
    const isUnfinished = (name: string): boolean => name.endsWith(OPEN) || name.endsWith(SHUT);
    const isBlob = (entry: (typeof entries)[number]): boolean => !entry.isDirectory() || isUnfinished(entry.name);
    const names = entries.filter(isBlob).map(({ name }) => (isUnfinished(name) ? name.slice(0, -OPEN.length) : name));
    for (const name of new Set(names)) yield prefix + name;
    for (const entry of entries) if (!isBlob(entry)) yield* this.list(`${prefix}${entry.name}/`);
  }

  async delete(key: string): Promise<void> {
    for (const suffix of [OPEN, SHUT, ''])
      await rm(this.pathOf(key) + suffix, { recursive: true, force: true, maxRetries: 3 }).catch(explain);
    // Removing the directory fails while it has other blobs.
    if (key.includes('/')) await rmdir(dirname(this.pathOf(key))).catch(() => {});
  }

  async serve(request: Request, onAccepted?: (key: string) => void): Promise<Response> {
    const grant = readGrant<BlobGrant>(this.secret, request.url, request.method);
    onAccepted?.(grant.key);
    if (grant.method === 'GET') return this.download(grant.key, request);
    const announced = request.headers.get('content-length');
    if (announced !== null && Number(announced) !== grant.size) throw wrongLength(grant.size);
    const parts = this.pathOf(grant.key) + OPEN;
    const content = this.coding.encode(grant.key, checked(request.body, grant));
    await withDraft(parts, content, (draft) => rename(draft, join(parts, `${grant.part}`))).catch((error) => {
      if (errorCode(error) !== 'ENOENT') explain(error);
      throw new SluiceError('ENOENT', 'This upload is over.', 'Request a new one.');
    });
    return new Response(null);
  }

  private async download(key: string, request: Request): Promise<Response> {
    const size = await this.size(key);
    const range = parseRange(request.headers.get('range'), size);
    if (range === 'unsatisfiable')
      return new Response(null, { status: 416, headers: { 'content-range': `bytes */${size}` } });
    const headers = {
      ...INERT,
      'x-content-type-options': 'nosniff',
      'content-security-policy': 'sandbox',
      'accept-ranges': 'bytes',
      'content-length': String(range ? range.end - range.start + 1 : size),
      ...(range && { 'content-range': `bytes ${range.start}-${range.end}/${size}` }),
    };
    const body = request.method === 'HEAD' ? null : ReadableStream.from(this.read(key, range));
    return new Response(body, { status: range ? 206 : 200, headers });
  }

  /** Puts the blob's name on the disk, with the directories above it, before its parts go. */
  private async flush(path: string): Promise<void> {
    await stat(path);
    for (let below = path; below !== this.root; below = dirname(below)) await flush(dirname(below));
    await rm(path + SHUT, { recursive: true, force: true, maxRetries: 3 });
  }

  private sign(grant: BlobGrant): string {
    return `${BLOB_ROUTE}?${signGrant(this.secret, grant)}`;
  }

  private pathOf(key: string): string {
    return join(this.root, checkKey(key));
  }
}
