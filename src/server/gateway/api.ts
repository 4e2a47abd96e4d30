import type { IncomingMessage } from 'node:http';
import type { HttpBindings } from '@hono/node-server';
import { OpenAPIHono, type RouteConfig, z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { Call } from './call.js';
import type { Gateway } from './gateway.js';
import { problemResponse } from './problems.js';
import { jsonReply } from './replies.js';
import { type Access, Admission } from './tenants/admission.js';
import { checkRequestPath, decodeComponent, decodePath, decodeQuery } from './url-paths.js';

export const WORKSPACE = '/v1/workspaces/{id}';
export const BYTES = 'application/octet-stream';
export const CHANGE_HEADERS = ['Idempotency-Key', 'If-Match', 'If-None-Match'];
const MAX_JSON_BYTES = 8 * 2 ** 20;
/** A list of keys or tool calls is built in memory, which all tenants share. */
export const MAX_LISTED_BYTES = 32 * 2 ** 20;

/** `?force` and `?force=true` mean the same. */
export const flag = z.enum(['', 'true', '1', 'false', '0']).optional();
export const isSet = (value: string | undefined): boolean => value !== undefined && value !== 'false' && value !== '0';
export const pageSize = z.coerce.number().int().min(1).max(10_000).default(1000);
export const count = z.coerce.number().int().min(0);
export const duration = z.union([z.string(), z.number()]).describe('Such as "1h", or seconds');

const PROBLEM = z
  .object({
    title: z.string(),
    status: z.int(),
    code: z.string(),
    detail: z.string(),
    cures: z.string().array().optional(),
  })
  .openapi('Problem');

interface Route<Query extends z.ZodObject = z.ZodObject, Body extends z.ZodType = z.ZodType> {
  readonly method: 'get' | 'head' | 'put' | 'post' | 'patch' | 'delete';
  /** A last parameter named `path` or `key` takes the rest of the URL. */
  readonly path: string;
  readonly summary: string;
  readonly query?: Query;
  readonly headers?: readonly string[];
  /** The JSON to check, or the media type of a body that the handler reads itself. */
  readonly body?: Body | string;
  /** 200 by default, or 204 without an `answer`. */
  readonly status?: number;
  /** The JSON that the handler resolves to, or the media type of its Response. */
  readonly answer?: z.ZodType | string;
}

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
    this.app.notFound((context) =>
      this.answer(context, { method: 'get', path: 'unknown', summary: '' }, () => {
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
      const identity = await this.admission.lookUp(incoming.headers.authorization, params.id);
      const { principal, record } = identity;
      Object.assign(seen, { tenant: principal.tenant, agent: principal.agent ?? undefined, workspace: params.id });
      this.admission.admit(identity, route.access, params.id);
      const call = new Call<z.output<Query>, z.output<Body>>(this.gateway, incoming, outgoing, principal, record);
      try {
        call.params = params;
        const query = decodeQuery(incoming.url?.slice(rawPath(incoming).length + 1) ?? '');
        if (route.query) call.query = checked(route.query, query, 'query');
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
    this.app.openAPIRegistry.registerPath(describe(route, access));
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

  private async answer(context: Context<Env>, route: Route, work: (seen: object) => unknown): Promise<Response> {
    const { incoming } = context.env;
    const [seen, finish] = [{}, this.gateway.observer.begin(incoming.method ?? '', route.path)];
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

function describe(route: Route, access: Access | 'public'): RouteConfig {
  const { method, path, summary, query, headers = [], body, answer, status = answer ? 200 : 204 } = route;
  const strings = (names: readonly string[], schema: z.ZodType): z.ZodObject =>
    z.object(Object.fromEntries(names.map((name) => [name, schema])));
  const content = (of: z.ZodType | string) =>
    typeof of === 'string' ? { [of]: { schema: z.string() } } : { 'application/json': { schema: of } };
  return {
    method,
    path,
    summary,
    'x-access': access,
    security: access === 'public' ? [] : [{ token: [] }],
    request: {
      params: strings(path.match(/(?<=\{)\w+/g) ?? [], z.string()),
      headers: strings(headers, z.string().optional()),
      ...(query && { query }),
      ...(body && { body: { content: content(body) } }),
    },
    responses: {
      [status]: { description: 'Done', ...(answer && { content: content(answer) }) },
      default: { description: 'A failure', content: { 'application/problem+json': { schema: PROBLEM } } },
    },
  };
}
