import { z } from '@hono/zod-openapi';
import { getMimeType } from 'hono/utils/mime';
import { earliest } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import { baseName, isWithin } from '../../../base/paths.js';
import { whyHeldBack } from '../../../channel/output.js';
import { requireFile } from '../../../fs/checks.js';
import { isDirectory } from '../../../fs/mode.js';
import { CHANNEL } from '../../../fs/policy/policy.js';
import type { Attr } from '../../../fs/vfs.js';
import { refusedUrl } from '../../../storage/blobs/grants.js';
import { parseDuration } from '../../../workspace/policy/quantities.js';
import { type Api, duration, WORKSPACE } from '../api.js';
import { type Call, type Place, withDetails } from '../call.js';
import { BYTES } from '../openapi.js';
import { archiveName, sendArchive } from '../routes/archive.js';
import { disposition, safeName, sendFile } from '../routes/file-reading.js';
import { type FileStat, STAT } from '../routes/file-stats.js';
import { writeBody } from '../routes/file-writing.js';
import { writeLargeBody } from '../uploads/large-body.js';
import type { Link } from './link.js';
import { LINKS } from './links.js';

const DEFAULT_LIFE_MS = 15 * 60_000;
const MAX_LIFE_MS = 7 * 24 * 3_600_000;
const DEFAULT_UPLOAD_BYTES = 2 ** 30;
const MAX_UPLOAD_BYTES = 5 * 2 ** 30;
/** Can hold scripts. An `<img>` runs none and shows it even as an attachment, which no browser opens as a page. */
const SVG = 'image/svg+xml';

const REQUEST = z.strictObject({
  path: z.string().min(1).describe('A file, or for GET a directory, which is sent as a zip'),
  method: z.enum(['GET', 'PUT']),
  ttl: duration.optional().describe('15 minutes by default, and 7 days at most'),
  filename: z
    .string()
    .min(1)
    .max(255)
    .refine((name) => name === safeName(name), 'expected a name without slashes or control characters')
    .optional()
    .describe('For GET: browsers save the file under this name'),
  partial: z.boolean().optional().describe('For GET: gives a file of output/ even while it is unfinished'),
  maxBytes: z.int().min(0).max(MAX_UPLOAD_BYTES).optional().describe('For PUT: 1 GiB by default'),
});
type Wanted = z.infer<typeof REQUEST>;
type Target = Pick<Link, 'path' | 'name' | 'as' | 'partial' | 'maxBytes'>;

function imageType(path: string): string | undefined {
  const type = getMimeType(path.toLowerCase())?.split(';', 1)[0];
  return type?.startsWith('image/') ? type : undefined;
}

const onlyFor = (field: string, method: string): SluiceError =>
  new SluiceError('EINVAL', `${field} is only for a link with the method ${method}.`, 'Leave it out.');

async function toDownload(call: Call, place: Place, { filename, partial, maxBytes }: Wanted): Promise<Target> {
  if (maxBytes !== undefined) throw onlyFor('maxBytes', 'PUT');
  const { real, attr } = await call.read(place, 'open', async (ops) => {
    const attr = await ops.stat(place.path);
    if (!isDirectory(attr)) requireFile(attr);
    return { real: await ops.realpath(place.path), attr };
  });
  const path = place.mount + real;
  if (isDirectory(attr)) return { path, name: filename ?? archiveName(call, path), as: 'zip', partial };
  const isShown = filename === undefined && (imageType(real) ?? SVG) !== SVG;
  return { path, name: filename ?? safeName(baseName(place.path)), as: isShown ? 'inline' : 'attachment', partial };
}

function toUpload({ mount, path }: Place, { filename, partial, maxBytes = DEFAULT_UPLOAD_BYTES }: Wanted): Target {
  if (filename !== undefined) throw onlyFor('filename', 'GET');
  if (partial !== undefined) throw onlyFor('partial', 'GET');
  if (path === '/') throw new SluiceError('EISDIR', 'An upload link is for one file.', 'Give its path.');
  return { path: mount + path, name: safeName(baseName(path)), maxBytes };
}

async function create(call: Call<unknown, Wanted>): Promise<{ url: string; expiresAt: string }> {
  const { body, principal, record } = call;
  const { method, ttl } = body;
  const lifeMs = ttl === undefined ? DEFAULT_LIFE_MS : parseDuration(ttl, 'ttl');
  if (lifeMs > MAX_LIFE_MS) throw new SluiceError('EINVAL', 'A link lasts 7 days at most.', 'Give a shorter ttl.');
  call.makesRoom = true;
  call.skipsFlush = true;
  const place = await call.place(body.path);
  const target = method === 'GET' ? await toDownload(call, place, body) : toUpload(place, body);
  const expiresAt = earliest(Date.now() + lifeMs, principal.expiresAt) as number;
  const url = call.gateway.links.sign({ method, expiresAt, token: principal.id, workspace: record.key, ...target });
  return { url: call.absolute(url), expiresAt: new Date(expiresAt).toISOString() };
}

/** An agent may have put a symbolic link in the path since, which would make it a link to another file. */
async function placeOf(call: Call, { path }: Link): Promise<Place> {
  const place = await call.place(path);
  const checkLinks = (): Promise<void> => Promise.reject(refusedUrl('is for a path that has a symbolic link in it'));
  return { ...place, actor: withDetails(place.actor, { checkLinks }) };
}

async function download(call: Call): Promise<Response> {
  const link = call.link as Link;
  const place = await placeOf(call, link);
  const { name, partial = false } = link;
  if (link.as === 'zip') return sendArchive(call, place, { name, partial });
  const headers = {
    'Content-Type': imageType(link.path) ?? BYTES,
    'Content-Disposition': disposition(name, link.as),
    'Cross-Origin-Resource-Policy': 'cross-origin',
  };
  return sendFile(call, place, { headers, check: partial ? undefined : (attr) => requireFinished(place, attr) });
}

/** Whoever follows a link can't tell half a result from a whole one. Only inside a transaction. */
async function requireFinished({ opened, path }: Place, attr: Attr): Promise<void> {
  const reason = isWithin(path, CHANNEL.output) && (await whyHeldBack(opened.store, path, attr));
  if (!reason) return;
  const cure = 'Try again when it is, or ask for a link with "partial": true.';
  throw new SluiceError('EBUSY', `The file is not finished: ${reason}.`, cure);
}

async function upload(call: Call): Promise<FileStat> {
  const { content, gateway } = call;
  const link = call.link as Link;
  content.restrict(link.maxBytes as number, 'Ask for a link with a larger maxBytes.');
  const place = await placeOf(call, link);
  if ((content.length ?? 0) > gateway.settings.largeFileBytes) return writeLargeBody(call, place);
  content.restrict(gateway.settings.largeFileBytes, 'Send it with a Content-Length.');
  return writeBody(call, place, { existing: 'truncate', makeParents: true });
}

export function addLinkRoutes(api: Api): void {
  api.route(
    {
      id: 'createLink',
      method: 'post',
      path: `${WORKSPACE}/links`,
      summary: "Sign a URL that reads or writes one file with this token's rights, and needs no token",
      access: 'agent',
      body: REQUEST,
      status: 201,
      answer: z.object({ url: z.string(), expiresAt: z.iso.datetime() }),
    },
    create,
  );
  const query = z.object({ grant: z.string(), signature: z.string() });
  const route = { path: `${LINKS}/{name}`, access: 'link', query } as const;
  api.route(
    {
      ...route,
      id: 'downloadByLink',
      method: 'get',
      summary: 'Read by a signed link',
      headers: ['Range', 'If-Range', 'If-None-Match'],
      answer: BYTES,
      otherwise: [206, 304],
    },
    download,
  );
  api.route(
    {
      ...route,
      id: 'uploadByLink',
      method: 'put',
      summary: 'Write by a signed link',
      headers: ['If-None-Match', 'Content-Digest'],
      body: BYTES,
      answer: STAT,
    },
    upload,
  );
}
