import { z } from '@hono/zod-openapi';
import { type Api, pageSize } from '../api.js';
import type { Gateway } from '../gateway.js';
import { bodyOf } from '../replies.js';
import { removeTenant } from '../tenants/removal.js';
import { TENANT_NAME, type Tenant, type TermsChange } from '../tenants/tenants.js';
import { PERIOD, USAGE, usageOf } from '../usage/usage.js';

const TENANTS = '/v1/tenants';
export const TENANT = `${TENANTS}/{name}`;
const LINES = 'application/x-ndjson';
const PAGE_WORKSPACES = 100;
const access = 'admin';

const name = z.string().regex(TENANT_NAME, 'expected 1 to 64 letters, digits, - or _');
const LIMITS = z.strictObject({
  maxBytes: z.int().min(0).openapi({ format: 'int64' }).nullable().describe('What its workspaces may reserve or store'),
  maxWorkspaces: z.int().min(0).nullable(),
  rate: z.int().min(1).nullable().describe('Requests a second, on each gateway'),
  suspended: z.boolean().describe('Its tokens and links are refused, and its data stays'),
});
const DESCRIPTION = z
  .object({ name: z.string(), ...LIMITS.shape, ...USAGE.pick({ reservedBytes: true, workspaces: true }).shape })
  .openapi('Tenant');

const describe = ({ bytes, state, ...tenant }: Tenant): z.infer<typeof DESCRIPTION> => ({
  ...tenant,
  suspended: state === 'suspended',
  reservedBytes: bytes,
});

const termsOf = ({ suspended, ...limits }: TermsChange & { suspended?: boolean | undefined }): TermsChange => ({
  ...limits,
  ...(suspended !== undefined && { state: suspended ? 'suspended' : 'active' }),
});

/** Each workspace's whole log in turn. */
async function* auditLines({ registry, cache }: Gateway, tenant: string): AsyncGenerator<Buffer> {
  for (let page = await registry.list(tenant, '', PAGE_WORKSPACES); page.length > 0; ) {
    for (const record of page) {
      const { opened, release } = await cache.acquire(record);
      try {
        for await (const event of opened.workspace.events())
          yield Buffer.from(`${JSON.stringify({ ...event, workspace: record.id })}\n`);
      } finally {
        release();
      }
    }
    page = await registry.list(tenant, page.at(-1)?.id as string, PAGE_WORKSPACES);
  }
}

export function addTenantRoutes(api: Api, gateway: Gateway): void {
  const { tenants } = gateway.registry;
  api.route(
    {
      id: 'createTenant',
      method: 'post',
      path: TENANTS,
      summary: 'Make a tenant',
      access,
      headers: ['Idempotency-Key'],
      body: LIMITS.partial().extend({ name }),
      status: 201,
      answer: DESCRIPTION,
    },
    async ({ body: { name, ...limits }, requestKey, fingerprint }) => {
      await tenants.create(name, termsOf(limits), requestKey === undefined ? null : `${requestKey} ${fingerprint}`);
      return describe(await tenants.get(name));
    },
  );

  api.route(
    {
      id: 'listTenants',
      method: 'get',
      path: TENANTS,
      summary: 'List the tenants',
      access,
      query: z.object({ after: name.or(z.literal('')).default('').openapi({ type: 'string' }), limit: pageSize }),
      answer: z.object({ tenants: DESCRIPTION.array(), next: z.string().nullable() }),
    },
    async ({ query: { after, limit } }) => {
      const found = await tenants.list(after, limit + 1);
      return { tenants: found.slice(0, limit).map(describe), next: found[limit] ? found[limit - 1]?.name : null };
    },
  );

  api.route(
    { id: 'getTenant', method: 'get', path: TENANT, summary: 'Describe a tenant', access, answer: DESCRIPTION },
    async ({ params }) => describe(await tenants.get(params.name as string)),
  );

  api.route(
    {
      id: 'updateTenant',
      method: 'patch',
      path: TENANT,
      summary: "Change a tenant's limits. Null lifts one",
      access,
      body: LIMITS.partial(),
      answer: DESCRIPTION,
    },
    async ({ params, body }) => {
      const { name } = await tenants.get(params.name as string);
      await tenants.set(name, termsOf(body));
      return describe(await tenants.get(name));
    },
  );

  api.route(
    {
      id: 'deleteTenant',
      method: 'delete',
      path: TENANT,
      summary: "End a tenant's tokens, and remove all its data",
      access,
    },
    async ({ params }) => {
      await tenants.withdraw(params.name as string);
      await removeTenant(gateway, params.name as string);
    },
  );

  api.route(
    {
      id: 'exportTenantAudit',
      method: 'get',
      path: `${TENANT}/audit`,
      summary: "The logs of all the tenant's workspaces, an event to a line",
      access,
      answer: LINES,
    },
    async ({ params, outgoing }) => {
      const { name } = await tenants.get(params.name as string);
      return new Response(bodyOf(auditLines(gateway, name), outgoing, gateway.observer), {
        headers: { 'Content-Type': LINES, 'X-Content-Type-Options': 'nosniff', 'Cache-Control': 'no-store' },
      });
    },
  );
}

export function addUsageRoutes(api: Api): void {
  const route = { method: 'get', summary: 'What a tenant stores and has moved', query: PERIOD, answer: USAGE } as const;
  api.route({ ...route, id: 'getUsage', path: '/v1/usage', access: 'owner' }, ({ gateway, principal, query }) =>
    usageOf(gateway, principal.tenant, query),
  );
  api.route({ ...route, id: 'getTenantUsage', path: `${TENANT}/usage`, access }, ({ gateway, params, query }) =>
    usageOf(gateway, params.name as string, query),
  );
}
