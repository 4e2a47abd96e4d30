import type { IncomingMessage } from 'node:http';
import type { HttpBindings } from '@hono/node-server';
import { OpenAPIHono, z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { cors } from 'hono/cors';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { Call } from './call.js';
import type { Gateway } from './gateway.js';
import { describeRoute, type Route } from './openapi.js';
import { problemResponse } from './problems.js';
import { jsonReply } from './replies.js';
import { type Access, Admission } from './tenants/admission.js';
import { echoTrace } from './tracing.js';
import { checkRequestPath, decodeComponent, decodePath, decodeQuery } from './url-paths.js';

export const WORKSPACE = '/v1/workspaces/{id}';
export const CHANGE_HEADERS = ['Idempotency-Key', 'If-Match', 'If-None-Match'];
/** What a page of another origin may read of an answer, besides the few headers that it always can. */
const EXPOSED_HEADERS = [
  'Accept-Ranges',
  'Content-Disposition',
  'Content-Range',
  'ETag',
  'Retry-After',
  'X-Request-Id',
  'traceparent',
];
const PREFLIGHT_SECONDS = 600;
const MAX_JSON_BYTES = 8 * 2 ** 20;
/** A list of keys or tool calls is built in memory, which all tenants share. */
export const MAX_LISTED_BYTES = 32 * 2 ** 20;

/** `?force` and `?force=true` mean the same. */
export const flag = z.enum(['', 'true', '1', 'false', '0']).openapi({ type: 'boolean' }).optional();
export const isSet = (value: string | undefined): boolean => value !== undefined && value !== 'false' && value !== '0';
export const pageSize = z.coerce
  .number()
  .int()
  .min(1)
  .max(10_000)
  .default(1000)
  .openapi({ type: 'integer', minimum: 1, maximum: 10_000 });
export const count = z.coerce.number().int().min(0).openapi({ type: 'integer', minimum: 0 });
/** Documented as a string, which can say all that a number can: typed languages make a union clumsy. */
export const duration = z
  .union([z.string(), z.number()])
  .openapi({ type: 'string' })
  .describe('Such as "90s" or "1h". A number of seconds is accepted too');

type Env = { Bindings: HttpBindings };
type Params = Record<string, string>;

const rawPath = ({ url = '/' }: IncomingMessage): string => url.split('?', 1)[0] as string;

/** The routes. One declaration gives a route its place in the OpenAPI document, its guard and its checks. */
export class Api {
  /** Routes match the path as it was sent, since decoding it first would lose bytes and slashes. */
  readonly app = new OpenAPIHono<Env>({
    getPath: (_request, options) => rawPath((options as { env: HttpBindings }).env.incoming),
  });
  readonly admission: Admission;

  constructor(private readonly gateway: Gateway) {
    this.admission = new Admission(gateway.registry);
    this.app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
    const origin = [...gateway.settings.corsOrigins];
    if (origin.length > 0) this.app.use(cors({ origin, exposeHeaders: EXPOSED_HEADERS, maxAge: PREFLIGHT_SECONDS }));
    this.app.notFound((context) =>
      this.answer(context, { path: 'unknown' }, () => {
        throw new SluiceError('ENOENT', 'There is no such route.', 'See /openapi.json.');
      }),
    );
  }

  /** The handler resolves to a Response, or to what is sent as JSON. */
  route<Query extends z.ZodObject, Body extends z.ZodType>(
    route: Route<Query, Body> & { readonly access: Access },
    handle: (call: Call<z.output<Query>, z.output<Body>>) => Promise<unknown>,
  ): void {
    this.add(route, route.access, async ({ env: { incoming, outgoing } }, params, seen) => {
      const identity = await (route.access === 'link'
        ? this.gateway.links.identify(incoming, params.name)
        : this.admission.lookUp(incoming.headers.authorization, params.id));
      const { principal, record } = identity;
      const [tenant, agent] = [principal.tenant || undefined, principal.agent ?? undefined];
      Object.assign(seen, { tenant, agent, workspace: params.id ?? record?.id });
      if (tenant) this.gateway.traffic.charge(incoming, principal);
      this.admission.admit(identity, route.access, params.id);
      const call = new Call<z.output<Query>, z.output<Body>>(this.gateway, incoming, outgoing, identity);
      try {
        call.params = params;
        if (route.query) call.query = readQuery(route.query, incoming);
        if (typeof route.body === 'object')
          call.body = checked(route.body, parseJson(await call.content.whole(MAX_JSON_BYTES)), 'body');
        const result = await handle(call);
        await call.flush();
        return result;
      } finally {
        if (outgoing.closed) await call.end();
        else outgoing.once('close', () => call.end());
      }
    });
  }

  /** A route that takes no token: it tells nothing of any tenant, or checks a signature of its own. */
  publicRoute(route: Route, handle: (context: Context<Env>, params: Params) => unknown): void {
    this.add(route, 'public', handle);
  }

  private add(
    route: Route,
    access: Access | 'public',
    handle: (context: Context<Env>, params: Params, seen: object) => unknown,
  ): void {
    this.app.openAPIRegistry.registerPath(describeRoute(route, access));
    const parts = route.path.split('/');
    const takesRest = /\{(path|key)\}$/.test(route.path);
    const pattern = route.path.replace(/\{(path|key)\}$/, '*').replace(/\{(\w+)\}/g, ':$1');
    this.app.on(route.method, pattern, (context) =>
      this.answer(context, route, (seen) => {
        const sent = context.req.path.split('/');
        const params: Params = {};
        for (const [i, part] of parts.entries()) {
          if (!part.startsWith('{')) continue;
          const encoded = takesRest && i === parts.length - 1 ? sent.slice(i).join('/') : (sent[i] as string);
          params[part.slice(1, -1)] = part === '{path}' ? decodePath(encoded) : decodeComponent(encoded);
        }
        return handle(context, params, seen);
      }),
    );
  }

  private async answer(
    context: Context<Env>,
    route: Pick<Route, 'path' | 'status'>,
    work: (seen: object) => unknown,
  ): Promise<Response> {
    const { incoming, outgoing } = context.env;
    const seen = echoTrace(incoming, outgoing);
    const finish = this.gateway.observer.begin(incoming.method ?? '', route.path);
    this.gateway.traffic.watch(incoming, outgoing);
    try {
      checkRequestPath(context.req.path);
      const result = await work(seen);
      const response =
        result instanceof Response
          ? result
          : result === undefined
            ? new Response(null, { status: 204 })
            : await jsonReply(incoming, result, route.status);
      finish(response.status, seen);
      return response;
    } catch (error) {
      const response = problemResponse(error);
      finish(response.status, seen, error);
      return response;
    }
  }
}

function readQuery<Schema extends z.ZodObject>(schema: Schema, incoming: IncomingMessage): z.output<Schema> {
  const given = decodeQuery(incoming.url?.slice(rawPath(incoming).length + 1) ?? '');
  const isList = (field: unknown): boolean => field instanceof z.ZodOptional && field.unwrap() instanceof z.ZodArray;
  const fields = [...given].map(([name, values]) => [name, isList(schema.shape[name]) ? values : values.at(-1)]);
  return checked(schema, Object.fromEntries(fields), 'query');
}

function parseJson(bytes: Buffer): unknown {
  try {
    return bytes.length === 0 ? {} : JSON.parse(bytes.toString());
  } catch (error) {
    throw new SluiceError('EINVAL', `The body is not JSON (${errorMessage(error)}).`, 'See /openapi.json.');
  }
}

function checked<Schema extends z.ZodType>(schema: Schema, value: unknown, what: string): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, 5).map(({ path, message }) => `${[what, ...path].join('.')}: ${message}`);
  throw new SluiceError('EINVAL', `${faults.join('; ').slice(0, 1000)}.`, 'See /openapi.json.');
}
