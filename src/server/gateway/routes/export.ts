// A client gets the list of what an export holds, and then downloads each file.
import { z } from '@hono/zod-openapi';
import { FsError } from '../../../base/errors.js';
import { isFile } from '../../../fs/mode.js';
import { ITEM_TYPES } from '../../../sdk/node/export-source.js';
import { type Api, count, flag, WORKSPACE } from '../api.js';
import { BYTES } from '../openapi.js';
import { mayRedirect, sendFile } from './file-reading.js';
import { SOURCE } from './injection.js';
import { SNAPSHOT_REFERENCE } from './owner.js';

const ITEM = z.object({
  path: z.string(),
  type: z.enum(ITEM_TYPES),
  mode: z.int(),
  mtime: z.string(),
  size: z.int(),
  target: z.string().describe("A symbolic link's text, or the path of a hard link's first name"),
});

export function addExportRoutes(api: Api): void {
  api.route(
    {
      id: 'beginExport',
      method: 'post',
      path: `${WORKSPACE}/exports`,
      summary: 'Log an export, and list all that it holds, with directories before what is in them',
      access: 'owner',
      body: z.strictObject({
        at: SNAPSHOT_REFERENCE.optional(),
        partial: z.boolean().optional().describe('Lists files that are marked as damaged too'),
        destination: SOURCE.default('gateway').describe('For the log'),
      }),
      answer: z.object({
        items: ITEM.array(),
        skipped: z.string().array(),
        damaged: z.string().array(),
        snapshot: z.int().optional().describe('The number of `at`'),
      }),
    },
    async (call) => {
      call.makesRoom = true;
      const { at, partial, destination } = call.body;
      const { core, store, workspace } = (await call.place()).opened;
      const snapshot = at === undefined ? undefined : (await core.read(() => store.snapshots.findWhole(at))).id;
      const listing = await (await workspace.exportSource({ at: snapshot, partial })).list();
      await workspace.logExport(destination, at);
      return { ...listing, snapshot };
    },
  );

  api.route(
    {
      id: 'readStoredFile',
      method: 'get',
      path: `${WORKSPACE}/stored/{path}`,
      summary: "Read one of the workspace's own files through no link, now or as it was at a snapshot",
      access: 'owner',
      query: z.object({ snapshot: count.optional(), redirect: flag }),
      headers: ['Range', 'If-Match'],
      answer: BYTES,
      otherwise: [206, 307],
    },
    async (call) => {
      const [place, path, { snapshot, redirect }] = [await call.place(), call.params.path as string, call.query];
      const { opened } = place;
      const core = snapshot === undefined ? opened.core : await opened.core.at(snapshot);
      const attr = await core.read(() => core.store.entryAt(path));
      if (!attr || !isFile(attr)) throw new FsError('ENOENT');
      const actor = snapshot === undefined ? opened.actor() : core.reader();
      return sendFile(call, { ...place, actor, path, origin: undefined }, { mayRedirect: mayRedirect(call, redirect) });
    },
  );
}
