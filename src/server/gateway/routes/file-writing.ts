import { errorCode } from '../../../base/errors.js';
import type { WriteHow } from '../../../fs/paths/arguments.js';
import { type Step, stepsFor } from '../../../fs/paths/path-call.js';
import type { PathOps } from '../../../fs/paths/path-ops.js';
import { writePieces } from '../../../fs/paths/streams.js';
import { batching } from '../batching.js';
import type { Call, Place } from '../call.js';
import { findRequest, keyWasReused } from '../idempotency.js';
import { holdStored } from '../runs/origin.js';
import { checkConditions, type FileStat, statOf } from './file-stats.js';

/** A body up to this size is written in one transaction. */
const ONE_STEP_BYTES = 2 ** 20;
const SMALL_BYTES = 2 ** 16;
const USE_AN_UPLOAD = 'Request an upload for it: POST /v1/workspaces/{id}/uploads';

/** Stops a write whose request has had its effect already. */
class Answered extends Error {
  constructor(readonly stat: FileStat) {
    super();
  }
}

/** Writes the request's body, all or nothing, with its conditions. `alsoDo` joins the last transaction. */
export async function writeBody(
  call: Call,
  place: Place,
  how: WriteHow,
  alsoDo?: (ops: PathOps, stat: FileStat) => Promise<unknown>,
): Promise<FileStat> {
  const { content, gateway, incoming, requestKey } = call;
  const { actor, path, mount, opened } = place;
  const limit = gateway.settings.largeFileBytes;
  const commit = (write: (ops: PathOps) => Promise<unknown>, writer = actor): Promise<FileStat> =>
    call.change({ ...place, actor: writer }, 'open', async (ops) => {
      await checkConditions(ops, path, incoming.headers);
      const firstNew = place.origin ? await actor.store.nextIno() : Infinity;
      await write(ops);
      const attr = await ops.stat(path);
      await holdStored(actor, place.origin, { ino: attr.ino, isNew: attr.ino >= firstNew });
      const stat = await statOf(ops, attr, place);
      await alsoDo?.(ops, stat);
      return stat;
    });

  // An append has no draft to collect its bytes in, so its body is buffered in memory. So is an open file's, which
  // must take the quota that was set aside for it in one step.
  if (how.existing === 'keep' || place.origin?.files.length || (content.length ?? Infinity) <= ONE_STEP_BYTES) {
    const data = await content.whole(limit, USE_AN_UPLOAD);
    return commit(
      (ops) => ops.writeFile(path, data, how),
      data.length <= SMALL_BYTES && !alsoDo ? batching(actor) : actor,
    );
  }

  const pieces = content.pieces(limit, USE_AN_UPLOAD);
  const step = stepsFor(actor, 'open', mount + path);
  // A retry must not fail on the quota or the condition that its own first attempt has changed.
  const isRetry = await step('read', async (ops) => {
    if (requestKey && (await findRequest(actor.store, requestKey))) return true;
    await checkConditions(ops, path, incoming.headers);
    return false;
  });
  if (isRetry) {
    for await (const _piece of pieces);
    return commit(() => Promise.reject(keyWasReused()));
  }
  let stat: FileStat | undefined;
  const lastStep = (async (_mode, publish) => {
    let isPublished = false;
    stat = await commit(async (ops) => {
      await publish(ops);
      isPublished = true;
    });
    if (!isPublished) throw new Answered(stat);
  }) as Step;
  try {
    await writePieces(step, path, pieces, how, undefined, lastStep);
    return stat as FileStat;
  } catch (error) {
    if (error instanceof Answered) return error.stat;
    // With the store down the draft could not be dropped. Closing the workspace later gives its quota back.
    if (errorCode(error) === 'EAGAIN') gateway.cache.retire(opened.record.key);
    throw error;
  }
}
