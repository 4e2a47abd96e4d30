import { z } from '@hono/zod-openapi';
import { FsError, SluiceError } from '../../../base/errors.js';
import { childPath } from '../../../base/paths.js';
import { requireFile } from '../../../fs/checks.js';
import { needsRead } from '../../../fs/gate/own-output.js';
import type { PathOps } from '../../../fs/paths/path-ops.js';
import type { Store } from '../../../fs/store/store.js';
import { WRITE_REFUSED, WRITER_KILLED } from '../../../fs/store/tree/output-marks.js';
import type { Attr, Entry } from '../../../fs/vfs.js';
import { parseDuration } from '../../../workspace/policy/quantities.js';
import { addFile, closeFile, reserve } from '../../../workspace/remote-runs/files.js';
import { filesOf, type Run } from '../../../workspace/remote-runs/records.js';
import { type Api, duration, WORKSPACE } from '../api.js';
import type { Call, Place } from '../call.js';
import { changedMeanwhile, matchesTag } from '../routes/file-stats.js';
import { beginRun, endLapsedRuns, endRun, findRun, liveRuns, renewRun } from './leases.js';
import { RUN_ID } from './origin.js';

const RUNS = `${WORKSPACE}/runs`;
const [MIN_LEASE_MS, MAX_LEASE_MS] = [1000, 600_000];
/** A file up to this size comes with the answer to its open. */
const SMALL_BYTES = 2 ** 16;
const headers = ['Idempotency-Key'];

const RUN = z
  .object({
    id: z.string(),
    agent: z.string().nullable(),
    command: z.string().array().nullable().describe('Null for a mount'),
    expiresAt: z.iso.datetime(),
    listedShort: z.string().optional().describe('The first directory whose listing left out what other processes made'),
  })
  .openapi('Run');
const number = z.int().min(1);
const size = z.int().min(0);
const CLOSED = z
  .object({
    number,
    cutShort: z.enum([WRITER_KILLED, WRITE_REFUSED]).optional().describe('Why the file is unfinished'),
    wasEmptied: z.boolean().optional().describe('Nothing is left of what it held at the open'),
  })
  .array()
  .max(1000);
const OPEN = z.strictObject({
  number,
  path: z.string(),
  read: z.boolean(),
  write: z.boolean(),
  truncate: z.boolean().default(false),
  etag: z.string().optional().describe('The version to open. Without it, the file is new or is being replaced'),
  ahead: size.default(0).describe('Bytes to set aside, if there is plenty of room'),
  closed: CLOSED.default([]).describe('Files to close first'),
});
const OPENED = z.object({ reserved: z.int().nullable(), contents: z.base64().optional() });

const describe = ({ id, agent, command, expiresAt, listedShort }: Run): z.infer<typeof RUN> => ({
  id,
  agent,
  command: command && [...command],
  expiresAt: new Date(expiresAt).toISOString(),
  listedShort,
});

const runOf = ({ params: { run = '' } }: Call, { actor }: Place): Promise<Run> =>
  findRun(actor.store, actor.agent, RUN_ID.test(run) ? run : 'that was named');

/** Closing a file twice is harmless, so a client may repeat a close whose answer it still awaits. */
async function closeAll(call: Call, place: Place, closed: z.infer<typeof CLOSED>): Promise<Run> {
  const { store } = place.opened;
  let run = await runOf(call, place);
  for (const { number, cutShort, wasEmptied } of closed) {
    const file = await filesOf(store, run).get(number);
    if (file) run = await closeFile(store, run, file, cutShort ?? (wasEmptied ? undefined : file.fault));
  }
  return run;
}

const realPathOf = async ({ vfs }: PathOps, { parent, name }: Entry): Promise<string> =>
  childPath((await vfs.paths(parent))[0] as string, name);

/** Rejects as storing the file would. Resolves to its real path. */
async function checkWritable(ops: PathOps, path: string): Promise<string> {
  const { entry } = await ops.placeToWrite(path, { existing: 'truncate', makeParents: false });
  await ops.vfs.release(await ops.vfs.draft(ops.caller, entry, 0o644));
  return realPathOf(ops, entry);
}

/** The gate checks and logs the open. A truncation waits on the client, with the other writes. */
async function passGate(
  store: Store,
  ops: PathOps,
  { ino, size }: Attr,
  wanted: z.infer<typeof OPEN>,
): Promise<string | undefined> {
  const access = { read: await needsRead(store, ino, wanted), write: wanted.write || wanted.truncate };
  return ops.using(await ops.vfs.open(ops.caller, ino, access), async (handle) => {
    if (!access.read || size > SMALL_BYTES) return undefined;
    const bytes = Buffer.allocUnsafe(size);
    return bytes.toString('base64', 0, await ops.vfs.read(handle, 0, bytes));
  });
}

async function open(call: Call<unknown, z.infer<typeof OPEN>>): Promise<z.infer<typeof OPENED>> {
  const { number, read, write, truncate, etag, ahead, closed } = call.body;
  call.skipsFlush = true;
  const place = await call.place(call.body.path);
  const { core, store } = place.opened;
  // An answer with a file's bytes is not kept for a retry, so the file's number is what makes a repeat harmless.
  return call.changeAgain(place, 'open', async (ops) => {
    const run = place.mount ? undefined : await closeAll(call, place, [...closed, { number }]);
    const { entry, attr } = await ops.resolve(place.path, { follow: true });
    if (etag !== undefined && !matchesTag(etag, attr)) throw changedMeanwhile();
    if (attr) requireFile(attr);
    if (!entry) throw new FsError('EISDIR');
    if (!attr) await checkWritable(ops, place.path);
    const contents = attr && (await passGate(store, ops, attr, call.body));
    // The exchange area is another workspace, where the run has no lease.
    if (!run) return { reserved: null, contents };
    const path = await realPathOf(ops, entry);
    const [reads, writes] = [read && !(write && truncate) ? attr?.ino : undefined, write ? attr?.ino : undefined];
    const [fault, guards] = write ? [attr && (await store.outputMarks.of(attr.ino)).fault] : [undefined, reads];
    const opened = { number, path, reads, writes, guards, fault, isReadable: read, isWritable: write };
    const file = await addFile(core, run, opened);
    return { reserved: write ? await reserve(core, run, file, { path, bytes: 0, ahead }) : 0, contents };
  });
}

export function addRunRoutes(api: Api): void {
  const access = 'agent';
  api.route(
    {
      id: 'beginRun',
      method: 'post',
      path: RUNS,
      summary: 'Begin a run or a mount, and take its lease',
      access,
      headers,
      body: z.strictObject({
        command: z.string().array().min(1).optional().describe('For the log. A mount has none'),
        ttl: duration.default('60s'),
      }),
      status: 201,
      answer: RUN,
    },
    async (call) => {
      const leaseMs = parseDuration(call.body.ttl, 'ttl');
      if (leaseMs < MIN_LEASE_MS || leaseMs > MAX_LEASE_MS)
        throw new SluiceError('EINVAL', 'A lease lasts from a second to ten minutes.', 'Renew it in time.');
      const place = await call.place();
      const { actor, opened } = place;
      return call.change(place, 'run', async () => {
        actor.admit();
        const command = call.body.command ? abridged(call.body.command) : null;
        return describe(await beginRun(opened.core, { agent: actor.agent ?? null, command, leaseMs }));
      });
    },
  );
  api.route(
    {
      id: 'listRuns',
      method: 'get',
      path: RUNS,
      summary: 'List the runs and mounts that are live',
      access: 'owner',
      answer: z.object({ runs: RUN.array(), lastSeq: z.int().describe("The log's latest event") }),
    },
    async (call) => {
      const { core, store } = (await call.place()).opened;
      await endLapsedRuns(core);
      return core.read(async () => ({
        runs: (await liveRuns(store)).map(describe),
        lastSeq: (await store.audit.last()).seq,
      }));
    },
  );
  api.route(
    {
      id: 'renewRun',
      method: 'post',
      path: `${RUNS}/{run}/renew`,
      summary: "Renew a run's lease",
      access,
      answer: RUN,
    },
    async (call) => {
      call.ignoresByteLimit = true;
      const place = await call.place();
      const { core, store } = place.opened;
      return call.changeAgain(place, 'run', async () => {
        // Or an agent could keep the task of an expired workspace from ending.
        const { closure } = core.gate.accessConfig.current;
        if (closure && place.actor.agent !== undefined) throw new FsError('EACCES', closure);
        return describe(await renewRun(store, await runOf(call, place)));
      });
    },
  );
  api.route(
    {
      id: 'endRun',
      method: 'post',
      path: `${RUNS}/{run}/end`,
      summary: "End a run, and close its files. The owner can end anybody's",
      access,
      headers,
      body: z.strictObject({ exitCode: z.int().min(0).max(255).optional().describe('Without it, the run has failed') }),
    },
    async (call) => {
      call.ignoresByteLimit = true;
      const place = await call.place();
      await call.change(place, 'run', async () =>
        endRun(place.opened.core, await runOf(call, place), call.body.exitCode),
      );
    },
  );
  api.route(
    {
      id: 'openRunFile',
      method: 'post',
      path: `${RUNS}/{run}/open`,
      summary: 'Open a file',
      access,
      body: OPEN,
      answer: OPENED,
    },
    open,
  );
  api.route(
    {
      id: 'reserveRunFile',
      method: 'post',
      path: `${RUNS}/{run}/reserve`,
      summary: "Set quota aside for an open file's writes, in place of what it had",
      access,
      body: z.strictObject({ number, path: z.string(), bytes: size, ahead: size.default(0) }),
      answer: z.object({ reserved: z.int() }),
    },
    async (call) => {
      call.skipsFlush = true;
      const place = await call.place(call.body.path);
      const { core, store } = place.opened;
      return call.changeAgain(place, 'write', async (ops) => {
        place.actor.admit();
        const run = await runOf(call, place);
        const file = await filesOf(store, run).get(call.body.number);
        if (!file?.isWritable) throw new FsError('EBADF');
        const path = place.path === file.path ? file.path : await checkWritable(ops, place.path);
        return { reserved: await reserve(core, run, file, { ...call.body, path }) };
      });
    },
  );
  api.route(
    {
      id: 'closeRunFiles',
      method: 'post',
      path: `${RUNS}/{run}/close`,
      summary: 'Close files',
      access,
      body: z.strictObject({ closed: CLOSED }),
    },
    async (call) => {
      call.ignoresByteLimit = true;
      const place = await call.place();
      await call.changeAgain(place, 'close', () => closeAll(call, place, call.body.closed));
    },
  );
}

/** The log has no quota of bytes, so a command's words are cut where they pass this length together. */
function abridged(command: readonly string[], maxLength = 2 ** 14): string[] {
  const kept: string[] = [];
  let left = maxLength;
  for (const word of command) {
    if (word.length >= left) return [...kept, `${word.slice(0, left)}…`];
    kept.push(word);
    left -= word.length + 1;
  }
  return kept;
}
