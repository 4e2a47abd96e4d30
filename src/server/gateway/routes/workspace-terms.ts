// Making a workspace, and changing the terms that it was made with.
import { z } from '@hono/zod-openapi';
import { errorCode } from '../../../base/errors.js';
import { faultInFork } from '../../../channel/output.js';
import type { StoredAccessConfig } from '../../../fs/policy/access-config.js';
import { copyChannel } from '../../../workspace/copy.js';
import type { PolicyInput } from '../../../workspace/policy/input.js';
import { type AccessOptions, applyAccessOptions, readAccessOptions } from '../../../workspace/policy/options.js';
import { duration } from '../api.js';
import type { Call } from '../call.js';
import { keyWasReused } from '../idempotency.js';
import { idIsTaken, noSuchWorkspace } from '../problems.js';
import { WORKSPACE_ID } from '../tenants/admission.js';
import { recordExcess, reservedBytes } from '../tenants/byte-limit.js';
import { type LabelFilter, mergeLabels } from '../tenants/labels.js';
import type { OpenWorkspace } from '../tenants/open-workspace.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';
import { expiryOf } from '../tenants/workspace-record.js';

export const ID = z.string().regex(WORKSPACE_ID, 'expected 1 to 128 letters, digits, - or _');

const NAME = '[A-Za-z0-9][A-Za-z0-9_./:-]{0,63}';
const isPlainText = (text: string): boolean => !/[\p{Cc}\p{Cs}]/u.test(text);
const labelName = z.string().regex(new RegExp(`^${NAME}$`));
const labelValue = z.string().max(256).refine(isPlainText, 'expected no control characters');
const labelsOf = <Value extends z.ZodType>(value: Value) =>
  z.record(labelName, value, {
    error: ({ code }) => (code === 'invalid_key' ? 'expected a name of 1 to 64 letters, digits or _./:-' : undefined),
  });
export const LABEL_FILTER = z
  .string()
  .regex(new RegExp(`^${NAME}(=|$)`), 'expected NAME=VALUE or NAME')
  .refine(isPlainText, 'expected no control characters');

export function toLabelFilter(text: string): LabelFilter {
  const at = text.indexOf('=');
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

const policy = z.record(z.string(), z.unknown()).optional();

export const NEW_WORKSPACE = z.strictObject({
  id: ID,
  from: ID.optional().describe('Starts with its files and keys, and with its scope, policy and exchange unless given'),
  ttl: duration.optional(),
  scope: z.enum(['session', 'task']).optional(),
  policy: policy.describe('As in a policy file'),
  exchange: ID.nullable().optional().describe('Another workspace, to show at /shared'),
  labels: labelsOf(labelValue).optional(),
});

export const WORKSPACE_CHANGE = z.strictObject({
  ttl: duration
    .nullable()
    .openapi({ type: ['string', 'null'] })
    .optional()
    .describe('From now, such as "1h", or seconds. Null is for ever'),
  policy: policy.describe('In place of the one that it has'),
  labels: labelsOf(labelValue.nullable()).optional().describe('Added to those that it has. Null removes one'),
});

const accessConfigOf = async (
  given: Pick<AccessOptions, 'ttl' | 'scope'> & { policy?: object | undefined },
): Promise<StoredAccessConfig> =>
  (await readAccessOptions({ ...given, policy: given.policy as PolicyInput | undefined })).change;

type Creation = Call<unknown, z.infer<typeof NEW_WORKSPACE>>;

async function find({ gateway, principal }: Call, id: string): Promise<WorkspaceRecord> {
  const record = await gateway.registry.find(principal.tenant, id);
  if (record) return record;
  throw noSuchWorkspace();
}

async function make(call: Creation, request: string | null): Promise<WorkspaceRecord> {
  const { gateway, body, principal } = call;
  const { id, from, ttl, scope, policy, labels = {} } = body;
  const accessConfig = await accessConfigOf({ ttl, scope, policy });
  const exchange = body.exchange && (await find(call, body.exchange)).key;
  const wanted = { id, request, labels: JSON.stringify(labels) };
  if (from === undefined)
    return gateway.createWorkspace(principal, { ...wanted, exchange: exchange ?? null }, accessConfig);

  if (await gateway.registry.find(principal.tenant, id)) throw idIsTaken(id);
  const source = await call.open(await find(call, from));
  const { stored } = await source.core.accessConfig();
  const inherited = { ...(stored.policy && { policy: stored.policy }), ...(stored.scope && { scope: stored.scope }) };
  const record = await gateway.createWorkspace(
    principal,
    { ...wanted, exchange: exchange === undefined ? source.record.exchange : exchange },
    { ...inherited, ...accessConfig },
    (fork) => copyInto(call, source, fork),
  );
  // From then on the sweep looks after the blobs that the two share.
  for (const { key } of [record, source.record]) await gateway.registry.visitBy(key, Date.now());
  return record;
}

/** Nothing writes the source meanwhile, so the fork is of one moment, and no sweep can delete a blob before it is shared. */
function copyInto({ gateway }: Call, source: OpenWorkspace, fork: OpenWorkspace): Promise<void> {
  async function copy(): Promise<void> {
    const blobs = await copyChannel(source.store, fork.store, faultInFork);
    await gateway.registry.sharedBlobs.share(source.record, fork.record, blobs);
    await fork.store.audit.append(fork.core.owner, { op: 'fork', detail: { source: source.record.id } });
    await source.store.audit.append(source.core.owner, { op: 'fork', detail: { into: fork.record.id } });
  }
  return gateway.slicesOf(source.record.tenant).nesting(() => fork.core.write(() => source.core.write(copy)));
}

/** A repeat with the same Idempotency-Key resolves to what the first made. */
export async function createWorkspace(call: Creation): Promise<WorkspaceRecord> {
  const { gateway, principal, body, requestKey, fingerprint } = call;
  const request = requestKey === undefined ? null : `${requestKey} ${fingerprint}`;
  const madeEarlier = async (): Promise<WorkspaceRecord | undefined> => {
    if (requestKey === undefined) return undefined;
    const record = await gateway.registry.find(principal.tenant, body.id);
    if (!record?.request?.startsWith(requestKey)) return undefined;
    if (record.request === request) return record;
    throw keyWasReused();
  };
  try {
    return (await madeEarlier()) ?? (await make(call, request));
  } catch (error) {
    const record = errorCode(error) === 'EEXIST' && (await madeEarlier());
    if (record) return record;
    throw error;
  }
}

/** What can be refused comes first. The registry then takes its figures from the workspace, which has the last word. */
export async function updateWorkspace(call: Call<unknown, z.infer<typeof WORKSPACE_CHANGE>>): Promise<WorkspaceRecord> {
  const { record, gateway } = call;
  const { registry } = gateway;
  const { ttl, policy, labels } = call.body;
  if (ttl === undefined && policy === undefined) return registry.update(record, { labels });

  const given = await accessConfigOf({ ttl: ttl ?? undefined, policy });
  mergeLabels(record.labels, labels ?? {});
  call.makesRoom = true;
  const opened = await call.open(record);
  const bytes = given.policy ? reservedBytes(given.policy) : record.bytes;
  if (bytes > record.bytes) await registry.update(record, { bytes });
  try {
    await applyAccessOptions(opened.core, ttl === null ? { ...given, expiresAt: undefined } : given, false);
  } catch (error) {
    await registry.update(record, { bytes: record.bytes });
    throw error;
  }
  await call.flush();
  const { stored } = await opened.core.accessConfig();
  const updated = await registry.update(record, {
    labels,
    bytes: reservedBytes(stored.policy),
    expiry: expiryOf(stored),
  });
  await recordExcess(registry, updated, opened);
  await registry.visitBy(record.key, Date.now());
  return updated;
}
