import contentDisposition from 'content-disposition';
import { FsError } from '../../../base/errors.js';
import { requireFile } from '../../../fs/checks.js';
import { type Step, stepsFor } from '../../../fs/paths/path-call.js';
import { READ } from '../../../fs/paths/path-ops.js';
import { readPieces } from '../../../fs/paths/streams.js';
import { META_FILE } from '../../../fs/policy/policy.js';
import type { Attr, Ino } from '../../../fs/vfs.js';
import { parseRange } from '../../../storage/blobs/byte-range.js';
import { isSet } from '../api.js';
import type { Call, Place } from '../call.js';
import { etagOf } from '../etags.js';
import { HttpProblem } from '../problems.js';
import { reply, streamedReply } from '../replies.js';
import { hasOpen } from '../runs/origin.js';
import { URL_LIFE_MS } from '../uploads/blob-keys.js';
import { changedMeanwhile, matchesTag } from './file-stats.js';

const ONE_STEP_BYTES = 2 ** 20;
const SNIFFED_BYTES = 1024;
/** An agent wrote these bytes, so no browser may show or run them. */
export const INERT = {
  'Content-Type': 'application/octet-stream',
  'Content-Disposition': 'attachment',
  'Content-Security-Policy': "sandbox; default-src 'none'",
  'X-Content-Type-Options': 'nosniff',
  'Cache-Control': 'no-store',
};

/** A name that shows as it is, and that means one file in a URL and on any system. */
export const safeName = (name: string): string => name.replace(/[/\\\p{Cc}\p{Cs}\p{Bidi_Control}]|^\.\.?$/gu, '_');

/** Node would send a header's other characters as Latin-1, so those go only in the parameter that is encoded. */
export const disposition = (name: string, type = 'attachment'): string =>
  contentDisposition(name, { type, fallback: name.replace(/[^ -~]/g, '_') });

interface Span {
  readonly start: number;
  readonly length: number;
  readonly isPart: boolean;
}

/** One range is served. RFC 9110 lets a server answer anything else with the whole file. */
function spanOf(call: Call, attr: Attr): Span {
  const { size } = attr;
  const isCurrent = call.header('if-range') === undefined || call.header('if-range') === etagOf(attr);
  const range = isCurrent ? parseRange(call.header('range'), size) : undefined;
  if (!range) return { start: 0, length: size, isPart: false };
  if (range !== 'unsatisfiable') return { start: range.start, length: range.end - range.start + 1, isPart: true };
  throw new HttpProblem(416, 'ERANGE', `The file has ${size} bytes.`).with({ 'Content-Range': `bytes */${size}` });
}

/** A file that a run has open passed the gate then. The owner reads it for the run, which adds nothing to the log. */
async function findOpenFile(call: Call, place: Place): Promise<Ino | undefined> {
  if (!place.origin?.files.length || place.path === META_FILE) return undefined;
  return call.read(place, 'open', async (ops) => {
    const { ino } = await ops.stat(place.path);
    return (await hasOpen(place.actor, place.origin, ino)) ? ino : undefined;
  });
}

/** These libraries can pass the token on in a redirect. */
const FORWARDS_TOKEN = /^(Go-http-client|Python-urllib)\//;

/** Unasked, only a request that is safe to repeat at the blob store, which has ETags of its own and must get no token. */
export function mayRedirect(call: Call, asked: string | undefined): boolean {
  if (asked !== undefined) return isSet(asked);
  const isConditional = call.header('if-match') !== undefined || call.header('if-range') !== undefined;
  return !isConditional && !FORWARDS_TOKEN.test(call.header('user-agent') ?? '');
}

interface Sending {
  readonly mayRedirect?: boolean;
  readonly headers?: Record<string, string>;
  /** May refuse the version that is about to be sent. It runs in the same transaction. */
  readonly check?: ((attr: Attr) => Promise<void>) | undefined;
}

/** Answers GET and HEAD. The headers and the bytes are of one version of the file. */
export async function sendFile(call: Call, asked: Place, sending: Sending = {}): Promise<Response> {
  const { incoming, gateway } = call;
  const openIno = await findOpenFile(call, asked);
  const place = openIno === undefined ? asked : { ...asked, actor: asked.opened.actor() };
  const isHead = incoming.method === 'HEAD';
  const found = await call.read(place, 'open', async (ops) => {
    const attr = await ops.stat(place.path);
    requireFile(attr);
    await sending.check?.(attr);
    if (openIno !== undefined && attr.ino !== openIno) throw changedMeanwhile();
    const { 'if-match': wanted, 'if-none-match': cached } = incoming.headers;
    if (wanted !== undefined && !matchesTag(wanted, attr)) throw changedMeanwhile();
    // META_FILE is generated at each read, so its ETag doesn't change with its contents.
    if (cached !== undefined && place.path !== META_FILE && matchesTag(cached, attr)) return { attr };
    const span = spanOf(call, attr);
    if (isHead) return { attr, span };
    const link = sending.mayRedirect ? await place.actor.store.blobs.of(attr.ino) : undefined;
    const blob = link?.sha256 && link.length === attr.size ? link.key : undefined;
    if (!blob && span.length > ONE_STEP_BYTES) return { attr, span };
    // A redirect is a read too, for the rules and the log.
    return ops.using(await ops.vfs.open(ops.caller, attr.ino, READ), async (handle) => {
      if (blob) return { attr, span, blob };
      const bytes = Buffer.allocUnsafe(span.length);
      return { attr, span, bytes: bytes.subarray(0, await ops.vfs.read(handle, span.start, bytes)) };
    });
  });
  const { attr, span, blob, bytes }: { attr: Attr; span?: Span; blob?: string; bytes?: Buffer } = found;
  const headers: Record<string, string> = {
    ...INERT,
    ...sending.headers,
    'Accept-Ranges': 'bytes',
    ETag: etagOf(attr),
  };
  if (!span) return new Response(null, { status: 304, headers });
  if (blob) {
    const Location = call.absolute(await gateway.blobs.signDownload(blob, Date.now() + URL_LIFE_MS));
    if (!gateway.blobs.serve) gateway.traffic.addDirect(call.principal, 0, span.length);
    return new Response(null, { status: 307, headers: { ...headers, Location } });
  }
  const { start, length, isPart } = span;
  const status = isPart ? 206 : 200;
  if (isPart) headers['Content-Range'] = `bytes ${start}-${start + length - 1}/${attr.size}`;
  if (isHead) return new Response(null, { status, headers: { ...headers, 'Content-Length': String(length) } });
  const { first, body } = bytes ? { first: bytes, body: bytes } : await readVersion(call, place, attr, span);
  const how = { status, headers, length, isText: !isPart && !first.subarray(0, SNIFFED_BYTES).includes(0) };
  return body instanceof Uint8Array
    ? reply(incoming, body, how)
    : streamedReply(call.outgoing, gateway.observer, body, how);
}

/** The first piece is read before the answer begins, so that a refusal still has its status. */
export async function readVersion(
  call: Call,
  { actor, mount, path }: Place,
  attr: Attr,
  { start, length }: Pick<Span, 'start' | 'length'> = { start: 0, length: attr.size },
): Promise<{ first: Buffer; body: AsyncIterable<Buffer> }> {
  const step = stepsFor(actor, 'open', mount + path);
  let isOpen = false;
  const sameVersion: Step = (mode, work) =>
    step(mode, async (ops) => {
      if (isOpen || etagOf(await ops.stat(path)) === etagOf(attr)) return work(ops);
      throw new FsError('ESTALE', 'the file changed while it was being read');
    });
  const pieces = readPieces(sameVersion, path, { start, end: start + Math.max(1, length) - 1 });
  const first = (await pieces.next()).value ?? Buffer.alloc(0);
  isOpen = true;
  // A small file has been closed already, and an archive may read very many.
  if (length > first.length) call.onEnd(() => pieces.return(undefined));
  async function* body(): AsyncGenerator<Buffer> {
    yield first;
    yield* pieces;
  }
  return { first, body: body() };
}
