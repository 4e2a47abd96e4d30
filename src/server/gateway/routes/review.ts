// What the owner looks at before discarding, restoring or removing anything.
import { z } from '@hono/zod-openapi';
import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { decodeName } from '../../../base/names.js';
import { isSymlink } from '../../../fs/mode.js';
import { readWhole, type Version } from '../../../review/diff/change.js';
import { Discard } from '../../../review/discard.js';
import { layOutChannel } from '../../../workspace/policy/channel-layout.js';
import { type Api, WORKSPACE } from '../api.js';
import { endLapsedRuns } from '../runs/leases.js';
import { checkedPath } from '../url-paths.js';

const access = 'owner';
const MAX_DISCARDED_PATHS = 10_000;
const SIDE = z.object({
  mode: z.int().describe('The type and the permissions, as in stat(2)'),
  size: z.int(),
  target: z.string().optional(),
});
const CHANGE = z.object({ path: z.string(), status: z.string(), type: z.string(), mode: z.int(), size: z.int() });

async function sideOf(version: Version | undefined): Promise<z.infer<typeof SIDE> | undefined> {
  if (!version) return undefined;
  const target = isSymlink(version) ? await readWhole(version) : undefined;
  return { mode: version.mode, size: version.size, target: target && decodeName(target) };
}

export function addReviewRoutes(api: Api): void {
  api.route(
    {
      id: 'getStatus',
      method: 'get',
      path: `${WORKSPACE}/status`,
      summary: 'Whether the workspace is in use, how far its log goes, and the use of each quota',
      access,
      answer: z.object({
        inUse: z.boolean().describe('A run or a mount is live, or a file is open'),
        exchangeOf: z.string().nullable().describe('One of the workspaces that have it as their exchange area'),
        version: z.string().describe('Differs after every event'),
        usedAt: z.string(),
        storedBytes: z.int(),
        quotas: z.object({ prefix: z.string(), resource: z.string(), used: z.int(), limit: z.int() }).array(),
      }),
    },
    async (call) => {
      const { core, store, workspace, meter } = (await call.place()).opened;
      await endLapsedRuns(core);
      const [last] = await core.read(async () => store.audit.page((await store.audit.last()).seq - 1, 1));
      return {
        inUse: (await workspace.status()).inUse,
        exchangeOf: (await call.gateway.registry.userOfExchange(call.record.key))?.id ?? null,
        version: last?.hash ?? '',
        usedAt: new Date(last?.time ?? call.record.createdAt),
        storedBytes: Math.round(await meter.storedBytes()),
        quotas: await workspace.quotaUse(),
      };
    },
  );

  api.route(
    {
      id: 'listUnextracted',
      method: 'get',
      path: `${WORKSPACE}/unextracted`,
      summary: 'What is in output/ and has not been extracted as it is now',
      access,
      answer: z.object({ paths: z.string().array() }),
    },
    async (call) => ({ paths: await (await call.place()).opened.workspace.unextracted() }),
  );

  api.route(
    {
      id: 'listChanges',
      method: 'get',
      path: `${WORKSPACE}/changes`,
      summary: 'What differs between two states of the workspace, sorted by path',
      access,
      query: z.object({
        from: z.string().optional().describe('A snapshot. The default is an empty workspace'),
        to: z.string().optional().describe('A snapshot. The default is the workspace as it is'),
        path: z.string().default('/').describe('Only at and below this'),
      }),
      answer: z.object({
        changes: z
          .object({
            path: z.string(),
            before: SIDE.optional(),
            after: SIDE.optional(),
            stamp: z.string().optional().describe('Differs whenever the file does. Only without `from` and `to`'),
          })
          .array(),
      }),
    },
    async (call) => {
      const { from, to, path } = call.query;
      const { workspace } = (await call.place()).opened;
      const differences = await workspace.differences({ from, to, paths: [checkedPath(path)] });
      const stamps = await workspace.stamps((from ?? to) === undefined ? differences.map(({ path }) => path) : []);
      const changes: object[] = [];
      for (const { path, before, after } of differences)
        changes.push({ path, before: await sideOf(before), after: await sideOf(after), stamp: stamps.get(path) });
      return { changes };
    },
  );

  api.route(
    {
      id: 'discard',
      method: 'post',
      path: `${WORKSPACE}/discard`,
      summary: 'Without a digest, list what is at these paths. With the digest of that list, drop it for good',
      access,
      body: z.strictObject({
        paths: z.string().array().min(1).max(MAX_DISCARDED_PATHS),
        digest: z.string().optional(),
      }),
      answer: z.object({ changes: CHANGE.array(), digest: z.string() }),
    },
    async (call) => {
      call.makesRoom = true;
      const { core } = (await call.place()).opened;
      const [discard, paths, { digest }] = [new Discard(core), call.body.paths.map(checkedPath), call.body];
      if (digest === undefined) return discard.plan(paths);
      // A local channel gets its directories back when a run starts. Here an agent may call at any moment.
      const keepLayout = async (): Promise<void> => {
        if (!(await core.gate.accessConfig.refresh()).stored.hasEnded) await layOutChannel(core);
      };
      const changes = await discard.run(paths, digest, keepLayout).catch((error) => {
        if (errorCode(error) !== 'changed-meanwhile') throw error;
        throw new SluiceError('ESTALE', errorMessage(error), ...(error as SluiceError).remedies);
      });
      return { changes, digest };
    },
  );
}
