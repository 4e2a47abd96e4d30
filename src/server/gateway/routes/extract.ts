// A client lists output/, downloads each file by the usual route, and then reports which versions it has.
import { z } from '@hono/zod-openapi';
import { endTaskIfDone, hasWorked, listOutput, recordExtracted } from '../../../channel/output.js';
import { isDirectory } from '../../../fs/mode.js';
import { type Api, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';
import { eraseEndedTask } from '../sweep.js';
import { endLapsed, endLapsedRuns } from '../runs/leases.js';
import { checkedPath } from '../url-paths.js';
import { matchesTag, STAT, statOf } from './file-stats.js';
import { channelOf, SHA256, SOURCE } from './injection.js';

const SKIPPED = z.object({ path: z.string(), reason: z.string() }).array();
const RECEIPT = z.object({
  files: z
    .object({ path: z.string(), etag: z.string(), sha256: SHA256, destination: SOURCE.optional() })
    .array()
    .default([]),
  earlierFiles: z.int().min(0).default(0).describe('How many files earlier receipts of this extract had'),
  end: z.boolean().default(true).describe('False only records the files'),
  force: z.boolean().default(false).describe('Ends the task even if something in output/ is left behind'),
});
const OUTCOME = z.object({ recorded: z.string().array(), skipped: SKIPPED, taskEnded: z.boolean() });

async function record(call: Call<unknown, z.infer<typeof RECEIPT>>): Promise<z.infer<typeof OUTCOME>> {
  call.makesRoom = true;
  const { files, earlierFiles, end, force } = call.body;
  const place = await channelOf(call);
  const { store, workspace } = place.opened;
  const isWorkDone = end && (await hasWorked(store, earlierFiles + files.length));
  const outcome = await call.change(place, 'extract', async () => {
    await endLapsed(workspace.core);
    const listing = await listOutput(store);
    const finished = new Map(listing.finished);
    const skipped = new Map(listing.skipped.map(({ path, reason }) => [path, reason]));
    const recorded: string[] = [];
    let isAllRecorded = true;
    for (const { path: given, etag, sha256, destination = 'gateway' } of files) {
      const path = checkedPath(given);
      const attr = finished.get(path);
      if (attr && isDirectory(attr)) continue;
      const known = attr && (await store.blobs.of(attr.ino))?.sha256;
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
      method: 'get',
      summary: 'List what is finished in output/, with directories before what is in them',
      answer: z.object({ files: STAT.extend({ path: z.string() }).array(), skipped: SKIPPED }),
    },
    async (call) => {
      const place = await channelOf(call);
      await endLapsedRuns(place.opened.core);
      return call.read(place, 'extract', async (ops) => {
        const { finished, skipped } = await listOutput(place.opened.store);
        const files = [];
        for (const [path, attr] of finished) files.push({ path, ...(await statOf(ops, attr, place)) });
        return { files, skipped };
      });
    },
  );
  api.route(
    {
      ...route,
      method: 'post',
      summary: 'Record files as extracted, and end the task if nothing is left',
      headers: ['Idempotency-Key'],
      body: RECEIPT,
      answer: OUTCOME,
    },
    record,
  );
}
