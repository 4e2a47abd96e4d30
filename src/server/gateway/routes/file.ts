import { z } from '@hono/zod-openapi';
import { errorCode } from '../../../base/errors.js';
import { compareNames } from '../../../base/names.js';
import { ROOT } from '../../../fs/vfs.js';
import { type Api, CHANGE_HEADERS, flag, isSet, pageSize, WORKSPACE } from '../api.js';
import { type Call, EXCHANGE } from '../call.js';
import { BYTES } from '../openapi.js';
import { jsonReply } from '../replies.js';
import { mayRedirect, sendFile } from './file-reading.js';
import { checkConditions, type FileStat, STAT, statOf } from './file-stats.js';
import { writeBody } from './file-writing.js';

const FILE = `${WORKSPACE}/files/{path}`;

async function stat(call: Call, path: string | undefined, follow: boolean): Promise<FileStat> {
  const place = await call.place(path);
  return call.read(place, 'stat', async (ops) => statOf(ops, await ops.stat(place.path, follow), place));
}

/** Nothing if the exchange area has gone, or is closed to this agent. */
function statExchange(call: Call): Promise<FileStat | undefined> {
  return stat(call, EXCHANGE, true).catch((error) => {
    if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'EACCES') throw error;
    return undefined;
  });
}

export function addFileRoutes(api: Api): void {
  api.route(
    {
      id: 'writeFile',
      method: 'put',
      path: FILE,
      summary: 'Write a file, and make its directories',
      access: 'agent',
      query: z.object({
        mode: z
          .string()
          .regex(/^[0-7]{1,4}$/)
          .optional()
          .describe('In octal, for a new file'),
        append: flag,
      }),
      headers: [...CHANGE_HEADERS, 'Content-Digest'],
      body: BYTES,
      answer: STAT,
    },
    async (call) => {
      const mode = call.query.mode === undefined ? undefined : Number.parseInt(call.query.mode, 8);
      const existing = isSet(call.query.append) ? 'keep' : 'truncate';
      const written = await writeBody(call, await call.place(call.params.path), { existing, mode, makeParents: true });
      return jsonReply(call.incoming, written, 200, { ETag: written.etag });
    },
  );

  for (const method of ['get', 'head'] as const)
    api.route(
      {
        id: method === 'get' ? 'readFile' : 'headFile',
        method,
        path: FILE,
        summary: method === 'get' ? 'Read a file. A large one redirects to the blob store' : "A file's length and ETag",
        access: 'agent',
        query: z.object({
          redirect: flag.describe('Whether a large file redirects. By default, if that is safe to follow'),
        }),
        headers: ['Range', 'If-Range', 'If-Match', 'If-None-Match'],
        status: 200,
        ...(method === 'get' ? { answer: BYTES, otherwise: [206, 304, 307] } : { otherwise: [304] }),
      },
      async (call) =>
        sendFile(call, await call.place(call.params.path), { mayRedirect: mayRedirect(call, call.query.redirect) }),
    );

  api.route(
    {
      id: 'deleteFile',
      method: 'delete',
      path: FILE,
      summary: 'Delete a file, or a directory with all that it holds',
      access: 'agent',
      query: z.object({ recursive: flag }),
      headers: CHANGE_HEADERS,
    },
    async (call) => {
      const place = await call.place(call.params.path);
      await call.change(place, 'unlink', async (ops) => {
        await checkConditions(ops, place.path, call.incoming.headers, false);
        await (isSet(call.query.recursive) ? ops.removeTree(await ops.entry(place.path)) : ops.unlink(place.path));
      });
    },
  );

  api.route(
    {
      id: 'statFile',
      method: 'get',
      path: `${WORKSPACE}/stat/{path}`,
      summary: 'Describe a file, directory or link',
      access: 'agent',
      query: z.object({ follow: flag }),
      answer: STAT,
    },
    (call) => stat(call, call.params.path, isSet(call.query.follow ?? '')),
  );

  api.route(
    {
      id: 'listDirectory',
      method: 'get',
      path: `${WORKSPACE}/list/{path}`,
      summary: 'List a directory, sorted by bytes',
      access: 'agent',
      query: z.object({ after: z.string().default(''), limit: pageSize }),
      answer: z.object({
        entries: STAT.extend({ name: z.string() }).openapi('DirectoryEntry').array(),
        next: z.string().nullable(),
      }),
    },
    async (call) => {
      const { after, limit } = call.query;
      const place = await call.place(call.params.path);
      const showsExchange = call.params.path === '/' && call.record.exchange !== null;
      const [exchange, exchangeName] = [showsExchange ? await statExchange(call) : undefined, EXCHANGE.slice(1)];
      return call.read(place, 'scandir', async (ops) => {
        const { ino } = await ops.stat(place.path);
        const own = await ops.names(ino);
        const all = exchange && ino === ROOT ? [...new Set([...own, exchangeName])].sort(compareNames) : own;
        const names = all.filter((name) => compareNames(name, after) > 0);
        const entries: object[] = [];
        for (const name of names.slice(0, limit)) {
          if (exchange && name === exchangeName) {
            entries.push({ name, ...exchange });
            continue;
          }
          const attr = await ops.vfs.lookup(ops.caller, ino, name);
          if (attr) entries.push({ name, ...(await statOf(ops, attr, place)) });
        }
        return { entries, next: names.length > limit ? names[limit - 1] : null };
      });
    },
  );
}
