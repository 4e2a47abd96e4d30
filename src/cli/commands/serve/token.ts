import { isoTime } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import type { Registry } from '../../../server/gateway/tenants/registry.js';
import { openStorage, type StorageOptions } from '../../../server/gateway/tenants/storage.js';
import { ADMIN, type Token } from '../../../server/gateway/tenants/tokens.js';
import { bytesOption, millisecondsOption } from '../../option-values.js';
import { print, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime, sizeOf } from '../../terminal/words.js';

type Listing = StorageOptions & { json?: boolean };
type Limit = number | 'none';

const statusOf = ({ revokedAt, expiresAt }: Token): string =>
  revokedAt !== null ? 'revoked' : (expiresAt ?? Infinity) <= Date.now() ? 'expired' : 'active';

async function withRegistry<T>(options: StorageOptions, work: (registry: Registry) => Promise<T>): Promise<T> {
  const { registry } = await openStorage(options);
  return work(registry).finally(() => registry.close());
}

export async function createToken(
  options: StorageOptions & { tenant?: string; admin?: true; ttl?: string },
): Promise<void> {
  if (options.tenant === undefined && !options.admin)
    throw new SluiceError(
      'usage',
      'Say whose token it is.',
      'Give --tenant NAME, or --admin for one that manages tenants.',
    );
  const lifeMs = millisecondsOption(options.ttl, '--ttl');
  const expiresAt = lifeMs === undefined ? null : Date.now() + lifeMs;
  const grant = { tenant: options.tenant ?? ADMIN, workspace: null, agent: null, home: null, expiresAt };
  await print((await withRegistry(options, ({ tokens }) => tokens.create(grant))).token);
}

export async function listTokens(options: Listing & { tenant?: string }): Promise<void> {
  const tokens = (await withRegistry(options, ({ tokens }) => tokens.list()))
    .filter(({ tenant }) => tenant === (options.tenant ?? tenant))
    .map((token) => ({
      id: token.id,
      tenant: token.tenant === ADMIN ? null : token.tenant,
      status: statusOf(token),
      createdAt: new Date(token.createdAt).toISOString(),
      expiresAt: isoTime(token.expiresAt),
    }));
  if (options.json) return printJsonArray(tokens);
  return printTable(
    ['ID', 'TENANT', 'STATUS', 'CREATED', 'EXPIRES'],
    tokens.map(({ id, tenant, status, createdAt, expiresAt }) => [
      id,
      tenant ?? '(admin)',
      status,
      localTime(createdAt),
      expiresAt ? localTime(expiresAt) : '-',
    ]),
  );
}

export async function revokeToken(id: string, options: StorageOptions): Promise<void> {
  await withRegistry(options, ({ tokens }) => tokens.revoke(id));
  await print(`Revoked ${id}`);
}

export async function setTenant(
  name: string,
  options: StorageOptions & { bytes?: string; workspaces?: Limit; rate?: Limit },
): Promise<void> {
  const { bytes, workspaces, rate } = options;
  if ((bytes ?? workspaces ?? rate) === undefined)
    throw new SluiceError('usage', 'No limit is given.', 'Give --bytes, --workspaces or --rate.');
  const limits = {
    maxBytes: bytes === 'none' ? null : bytesOption(bytes, '--bytes'),
    maxWorkspaces: workspaces === 'none' ? null : workspaces,
    rate: rate === 'none' ? null : rate,
  };
  await withRegistry(options, (registry) => registry.tenants.set(name, limits));
  await print(`Set the limits of ${name}`);
}

export async function listTenants(options: Listing): Promise<void> {
  const tenants = await withRegistry(options, (registry) => registry.tenants.list());
  if (options.json) return printJsonArray(tenants);

  return printTable(
    ['TENANT', 'WORKSPACES', 'QUOTAS', 'RATE'],
    tenants.map(({ name, state, workspaces, maxWorkspaces, bytes, maxBytes, rate }) => [
      state === 'suspended' ? `${name} (suspended)` : name,
      maxWorkspaces === null ? String(workspaces) : `${workspaces} of ${maxWorkspaces}`,
      maxBytes === null ? sizeOf(bytes) : `${sizeOf(bytes)} of ${sizeOf(maxBytes)}`,
      rate === null ? '-' : `${rate}/s`,
    ]),
  );
}
