// A client lists output/, downloads each file by the usual route, and then reports which versions it has.
import { z } from '@hono/zod-openapi';
import { FsError } from '../../../base/errors.js';
import { endTaskIfDone, hasWorked, lastWholeVersions, listOutput, recordExtracted } from '../../../channel/output.js';
import { isDirectory, isFile } from '../../../fs/mode.js';
import { type Api, count, flag, isSet, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';
import { BYTES } from '../openapi.js';
import { endLapsed, endLapsedRuns } from '../runs/leases.js';
import { eraseEndedTask } from '../sweep.js';
import { checkedPath } from '../url-paths.js';
import { sendFile } from './file-reading.js';
import { matchesTag, STAT, statOf } from './file-stats.js';
import { channelOf, SHA256, SOURCE } from './injection.js';

const SKIPPED = z
  .object({ path: z.string(), reason: z.string(), cure: z.enum(['partial', 'live', 'overwrite']).optional() })
  .array();
const RECEIPT = z.object({
  files: z
    .object({
      path: z.string(),
      etag: z.string(),
      sha256: SHA256,
      destination: SOURCE.optional(),
      snapshot: z.int().optional(),
    })
    .array()
    .default([]),
  earlierFiles: z.int().min(0).default(0).describe('How many files earlier receipts of this extract had'),
  partial: z.boolean().default(false).describe('Records unfinished files too'),
  live: z.boolean().default(false).describe('Records the files that a run under way has closed too'),
  end: z.boolean().default(true).describe('False only records the files'),
  force: z.boolean().default(false).describe('Ends the task even if something in output/ is left behind'),
});
const OUTCOME = z.object({ recorded: z.string().array(), skipped: SKIPPED, taskEnded: z.boolean() });

async function record(call: Call<unknown, z.infer<typeof RECEIPT>>): Promise<z.infer<typeof OUTCOME>> {
  call.makesRoom = true;
  const { files, earlierFiles, partial, live, end, force } = call.body;
  const place = await channelOf(call);
  const { store, workspace } = place.opened;
  // The end of a task deletes files, and others may be using these as their exchange area.
  const isWorkDone =
    end &&
    !(await call.gateway.registry.userOfExchange(call.record.key)) &&
    (await hasWorked(store, earlierFiles + files.length));
  const fromSnapshots = files.filter(({ snapshot }) => snapshot !== undefined);
  const older = await lastWholeVersions(
    workspace.core,
    fromSnapshots.map(({ path }) => ({ path: checkedPath(path), reason: '', cure: 'partial' })),
  );
  const outcome = await call.change(place, 'extract', async () => {
    await endLapsed(workspace.core);
    const listing = await listOutput(store, { partial, live });
    const finished = new Map([...older, ...listing.finished].map(({ path, attr }) => [path, attr]));
    const skipped = new Map(listing.skipped.map(({ path, reason }) => [path, reason]));
    const recorded: string[] = [];
    let isAllRecorded = true;
    for (const { path: given, etag, sha256, destination = 'gateway', snapshot } of files) {
      const path = checkedPath(given);
      const attr = finished.get(path);
      if (attr && isDirectory(attr)) continue;
      const known = attr && snapshot === undefined ? (await store.blobs.of(attr.ino))?.sha256 : undefined;
      if (attr && matchesTag(etag, attr) && (known ?? sha256) === sha256) {
        await recordExtracted(workspace.core, attr, { path, sha256, destination });
        recorded.push(path);
      } else {
        isAllRecorded = false;
        const reason = attr ? 'it is not the version that was fetched' : 'it is not a finished file of output/';
        skipped.set(path, skipped.get(path) ?? reason);
      }
    }
    const taskEnded = end && (await endTaskIfDone(workspace.core, isWorkDone && isAllRecorded, force));
    return { recorded, skipped: [...skipped].map(([path, reason]) => ({ path, reason })), taskEnded };
  });
  if (outcome.taskEnded) await eraseEndedTask(call.gateway, place.opened);
  return outcome;
}

export function addExtractRoutes(api: Api): void {
  const route = { path: `${WORKSPACE}/extract`, access: 'owner' } as const;
  api.route(
    {
      ...route,
      id: 'listOutput',
      method: 'get',
      summary: 'List what is finished in output/, with directories before what is in them',
      query: z.object({
        partial: flag.describe('Lists unfinished files too'),
        live: flag.describe('Lists the files that a run under way has closed too'),
      }),
      answer: z.object({
        files: STAT.extend({
          path: z.string(),
          snapshot: z.int().optional().describe('For the last whole version of an unfinished file'),
          provisional: z.literal(true).optional().describe('Its run is under way, and may yet fail'),
        }).array(),
        skipped: SKIPPED,
      }),
    },
    async (call) => {
      const place = await channelOf(call);
      const { core, store } = place.opened;
      await endLapsedRuns(core);
      const { files, skipped } = await call.read(place, 'extract', async (ops) => {
        const { finished, skipped } = await listOutput(store, {
          partial: isSet(call.query.partial),
          live: isSet(call.query.live),
        });
        const files: object[] = [];
        for (const { attr, ...file } of finished) files.push({ ...file, ...(await statOf(ops, attr, place)) });
        return { files, skipped };
      });
      for (const { path, attr, snapshot } of await lastWholeVersions(core, skipped))
        files.push({ path, snapshot, ...(await call.read(place, 'extract', (ops) => statOf(ops, attr, place))) });
      return { files, skipped };
    },
  );
  api.route(
    {
      ...route,
      id: 'readLastWholeVersion',
      method: 'get',
      path: `${route.path}/{path}`,
      summary: 'Read the last whole version of an unfinished file',
      query: z.object({ snapshot: count }),
      headers: ['Range', 'If-Match'],
      answer: BYTES,
    },
    async (call) => {
      const place = await channelOf(call);
      const [past, path] = [await place.opened.core.at(call.query.snapshot), checkedPath(call.params.path as string)];
      // By its entries, so that no link is followed.
      const attr = await past.read(() => past.store.entryAt(path));
      if (!attr || !isFile(attr)) throw new FsError('ENOENT');
      return sendFile(call, { ...place, actor: past.reader(), path, origin: undefined });
    },
  );
  api.route(
    {
      ...route,
      id: 'recordExtract',
      method: 'post',
      summary: 'Record files as extracted, and end the task if nothing is left',
      headers: ['Idempotency-Key'],
      body: RECEIPT,
      answer: OUTCOME,
    },
    record,
  );
}
