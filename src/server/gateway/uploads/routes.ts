import { z } from '@hono/zod-openapi';
import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { injectedMode } from '../../../channel/host-input.js';
import { commitUpload, dropUpload, findUpload } from '../../../fs/paths/uploads.js';
import { UPLOADS, type Upload } from '../../../fs/store/tables.js';
import {
  finishAndCheck,
  MAX_BLOB_BYTES,
  MAX_PART_BYTES,
  MAX_PARTS,
  MIN_PART_BYTES,
  partCount,
  partNumbers,
  partSize,
  type Transfer,
} from '../../../storage/blobs/blob-store.js';
import { type Api, CHANGE_HEADERS, WORKSPACE } from '../api.js';
import { type Call, EXCHANGE, type Place } from '../call.js';
import { findRequest, once } from '../idempotency.js';
import { HttpProblem } from '../problems.js';
import { checkConditions, STAT, statOf } from '../routes/file-stats.js';
import { bypassingGate, injectionPlace, recordInjection, SHA256, SOURCE } from '../routes/injection.js';
import { holdStored } from '../runs/origin.js';
import { sha256 } from '../tenants/tokens.js';
import { blobKey, URL_LIFE_MS } from './blob-keys.js';
import { abandon, IN_EXCHANGE, LONG_UPLOAD_MS, reserving, SHORT_UPLOAD_MS } from './reservation.js';

const UPLOAD = `${WORKSPACE}/uploads/{upload}`;

const REQUEST = z.object({
  path: z.string().min(1),
  size: z.int().min(0).max(MAX_BLOB_BYTES),
  sha256: SHA256,
  mode: z.int().min(0).max(0o7777).optional().describe('For a new file, or an injection'),
  inject: SOURCE.optional().describe('Makes it an injection, and names its source for the log'),
  partBytes: z.int().min(MIN_PART_BYTES).max(MAX_PART_BYTES).optional().describe('Asks for a URL for each part'),
});

const SIGNED = { url: z.string(), headers: z.record(z.string(), z.string()) };
const OFFER = z
  .object({
    id: z.string(),
    expiresAt: z.iso.datetime().describe('When the URLs stop working'),
    commitBy: z.iso.datetime().describe('When the upload is dropped'),
    partBytes: z.int().optional(),
    parts: z
      .object({ number: z.int(), offset: z.int(), size: z.int(), done: z.boolean(), ...SIGNED })
      .array()
      .optional(),
    done: z.boolean().describe('All bytes have arrived'),
  })
  .extend(z.object(SIGNED).partial().shape)
  .openapi('Upload');

interface Detail {
  readonly ticket: string;
  readonly partBytes?: number | undefined;
  readonly inject?: string | undefined;
}

const detailOf = ({ detail }: Upload): Detail => JSON.parse(detail as string);

function transferOf({ opened }: Place, upload: Upload): Transfer {
  const { id, size, sha256 } = upload;
  const { ticket, partBytes = size } = detailOf(upload);
  return { key: blobKey(opened.record, id), size, sha256, partBytes, ticket };
}

function checkParts(size: number, partBytes: number | undefined): void {
  if (partBytes === undefined ? size <= MAX_PART_BYTES : partCount({ size, partBytes }) <= MAX_PARTS) return;
  throw new SluiceError(
    'EFBIG',
    `One PUT takes 5 GiB at most, and an upload has ${MAX_PARTS} parts at most.`,
    `Give partBytes of ${Math.max(MIN_PART_BYTES, Math.ceil(size / MAX_PARTS))} or more.`,
  );
}

async function named(call: Call): Promise<{ place: Place; id: string }> {
  const given = call.params.upload as string;
  const id = /^[\w-]{1,64}$/.test(given) ? given : 'none';
  return { id, place: await call.place(id.startsWith(IN_EXCHANGE) ? EXCHANGE : '/') };
}

/** Only inside a transaction. */
function find({ actor }: Place, id: string): Promise<Upload> {
  actor.admit();
  return findUpload(actor.store, actor.agent, id);
}

/** Names the record that a commit leaves. */
const receiptOf = ({ actor }: Place, id: string): string => sha256(JSON.stringify(['commit', id, actor.agent]));

async function offer(call: Call, place: Place, id: string, isNew: boolean): Promise<z.infer<typeof OFFER>> {
  const { blobs } = call.gateway;
  const upload = await call.read(place, 'upload', () => find(place, id));
  const transfer = transferOf(place, upload);
  const until = Math.min(Date.now() + URL_LIFE_MS, upload.expiresAt);
  const missing = new Set(isNew ? partNumbers(transfer) : await blobs.missingParts(transfer));
  const signed = async (part: number): Promise<{ url: string; headers: Record<string, string> }> => {
    const { url, headers } = await blobs.signPart(transfer, part, until);
    return { url: call.absolute(url), headers };
  };
  const [expiresAt, commitBy] = [new Date(until).toISOString(), new Date(upload.expiresAt).toISOString()];
  const common = { id, expiresAt, commitBy, done: missing.size === 0 };
  const { partBytes } = detailOf(upload);
  if (partBytes === undefined) return { ...common, ...(await signed(1)) };
  const parts = [];
  for (const number of partNumbers(transfer)) {
    const [offset, size] = [(number - 1) * partBytes, partSize(transfer, number)];
    parts.push({ number, offset, size, done: !missing.has(number), ...(await signed(number)) });
  }
  return { ...common, partBytes, parts };
}

async function request(call: Call<unknown, z.infer<typeof REQUEST>>): Promise<z.infer<typeof OFFER>> {
  const { path, size, sha256, mode, inject, partBytes } = call.body;
  checkParts(size, partBytes);
  const isInjection = inject !== undefined;
  const place = isInjection ? await injectionPlace(call, path) : await call.place(path);
  const expiresAt = Date.now() + (partBytes === undefined ? SHORT_UPLOAD_MS : LONG_UPLOAD_MS);
  let isNew = false;
  const id = await reserving(call, place, {
    async wanted() {
      // Before the reservation, which makes the file's directories.
      await call.read(place, 'upload', (ops) => checkConditions(ops, place.path, call.incoming.headers));
      return { size, sha256, mode: isInjection ? injectedMode(mode ?? 0o644) : (mode ?? null), expiresAt };
    },
    prepare: (key) => call.gateway.blobs.begin({ key, size, sha256, partBytes: partBytes ?? size }),
    async conclude(_ops, upload, ticket) {
      const detail: Detail = { ticket, partBytes, inject };
      await place.opened.store.rows.put(UPLOADS, { ...upload, detail: JSON.stringify(detail) });
      isNew = true;
      return upload.id;
    },
  });
  const receipt = receiptOf(place, id);
  if (isNew || !(await call.read(place, 'upload', () => findRequest(place.actor.store, receipt))))
    return offer(call, place, id, isNew);
  // A repeat that comes after the commit has nothing left to send.
  const now = new Date().toISOString();
  return { id, expiresAt: now, commitBy: now, done: true };
}

async function verify(call: Call, place: Place, upload: Upload): Promise<void> {
  // Hashing takes time by size, in which the connection is silent.
  call.outgoing.setTimeout(0);
  const isRight = await finishAndCheck(call.gateway.blobs, transferOf(place, upload)).catch((error) => {
    if (errorCode(error) !== 'ENODATA') throw error;
    throw new HttpProblem(409, 'ENODATA', errorMessage(error), ...(error as SluiceError).cures);
  });
  if (isRight) return;
  await abandon(call, place, upload.id);
  throw new HttpProblem(
    422,
    'EINVAL',
    "What was uploaded doesn't have the size and SHA-256 that were announced, so it has been dropped.",
    'Request a new upload.',
  );
}

/** A commit leaves a record of its own, so it can be repeated even without an Idempotency-Key. */
async function commit(call: Call): Promise<z.infer<typeof STAT>> {
  const { place, id } = await named(call);
  const { store, record } = place.opened;
  const receipt = receiptOf(place, id);
  const pending = await call.read(place, 'upload', async () =>
    (await findRequest(store, receipt)) ? undefined : find(place, id),
  );
  if (pending) {
    await verify(call, place, pending);
    if (!call.gateway.blobs.serve) call.gateway.traffic.addDirect(call.principal, pending.size, 0);
  }
  const inject = pending && detailOf(pending).inject;
  const target = { ...(inject === undefined ? place : bypassingGate(place)), path: pending?.path ?? '/' };
  return call.change(target, 'upload', (ops) =>
    once(store, receipt, '', async () => {
      const upload = await find(place, id);
      await checkConditions(ops, upload.path, call.incoming.headers);
      // As in any write, a file that exists keeps its mode. Only an injection replaces it.
      const { attr: existing } = await ops.resolve(upload.path, { follow: true, makeParents: true });
      const mode = existing && inject === undefined ? null : upload.mode;
      const attr = await commitUpload(store, ops, { ...upload, mode }, blobKey(record, id));
      await holdStored(place.actor, place.origin, { ino: attr.ino, isNew: true });
      if (inject !== undefined) await recordInjection(place, { ...upload, source: inject });
      return statOf(ops, attr, place);
    }),
  );
}

export function addUploadRoutes(api: Api): void {
  const headers = CHANGE_HEADERS;
  const access = 'agent';
  api.route(
    {
      id: 'requestUpload',
      method: 'post',
      path: `${WORKSPACE}/uploads`,
      summary: 'Reserve room for a large file, and get the URLs to PUT it to',
      access,
      headers,
      body: REQUEST,
      status: 201,
      answer: OFFER,
    },
    request,
  );
  api.route(
    {
      id: 'getUpload',
      method: 'get',
      path: UPLOAD,
      summary: 'Get fresh URLs, and see which parts have arrived',
      access,
      answer: OFFER,
    },
    async (call) => {
      const { place, id } = await named(call);
      return offer(call, place, id, false);
    },
  );
  api.route(
    {
      id: 'commitUpload',
      method: 'post',
      path: `${UPLOAD}/commit`,
      summary: 'Check the size and SHA-256, and make the file appear',
      access,
      headers,
      answer: STAT,
    },
    commit,
  );
  api.route(
    {
      id: 'abortUpload',
      method: 'delete',
      path: UPLOAD,
      summary: 'Give an upload up',
      access,
      headers: ['Idempotency-Key'],
    },
    async (call) => {
      const { place, id } = await named(call);
      const { store, record } = place.opened;
      await call.change(place, 'upload', async () => dropUpload(store, await find(place, id)));
      await call.gateway.registry.visitBy(record.key, Date.now());
      // At once, or its URL would go on taking bytes that no quota counts.
      await call.gateway.blobs.delete(blobKey(record, id));
    },
  );
}
