// How a route is declared, and what the OpenAPI document says of it.
import { type RouteConfig, z } from '@hono/zod-openapi';
import type { Access } from './tenants/admission.js';

export const BYTES = 'application/octet-stream';
export const SCHEMAS = '#/components/schemas/';

export interface Route<Query extends z.ZodObject = z.ZodObject, Body extends z.ZodType = z.ZodType> {
  /** Generated clients name their method after it, so it never changes. */
  readonly id: string;
  readonly method: 'get' | 'head' | 'put' | 'post' | 'patch' | 'delete';
  /** A last parameter named `path` or `key` takes the rest of the URL. */
  readonly path: string;
  readonly summary: string;
  /** A field that is an optional array takes a parameter that is repeated. */
  readonly query?: Query;
  readonly headers?: readonly string[];
  /** The JSON to check, or the media type of a body that the handler reads itself. */
  readonly body?: Body | string;
  /** 200 by default, or 204 without an `answer`. */
  readonly status?: number;
  /** The JSON that the handler resolves to, or the media type of its Response. */
  readonly answer?: z.ZodType | string;
  /** The answers that are neither `status` nor a failure. */
  readonly otherwise?: readonly (keyof typeof OTHER_ANSWERS)[];
  /** The name of the registered schema that the gateway later posts to the body's `url`. */
  readonly delivers?: string;
}

const PROBLEM = z
  .object({
    title: z.string(),
    status: z.int(),
    code: z.string(),
    detail: z.string(),
    cures: z.string().array().optional(),
  })
  .openapi('Problem');
const BINARY = { type: 'string', format: 'binary' } as const;
const PATH = z.string().describe('From the root, such as output/charts/a.png. Its slashes may be sent as %2F');

const OTHER_ANSWERS = {
  206: { description: 'The range that was asked for', content: { [BYTES]: { schema: BINARY } } },
  304: { description: 'It is still the version that If-None-Match names' },
  307: {
    description: 'A large file. GET it from Location, without the token or If-Match, or ask again with redirect=false',
    headers: { Location: { required: true, schema: { type: 'string' } } },
  },
} as const;

/** Many generators make a class or a module of each tag. The first that has a part of a route's path is its tag. */
const TAGS = {
  tenants: ['tenants', 'usage'],
  events: ['events', 'webhooks'],
  files: ['files', 'stat', 'list', 'ops', 'locks', 'links', 'archive', 'uploads', 'blobs'],
  channel: ['inject', 'extract', 'unextracted'],
  keys: ['kv'],
  tools: ['tools', 'mcp'],
  runs: ['runs'],
  review: ['snapshots', 'audit', 'approvals', 'changes', 'discard', 'history', 'exports', 'stored'],
  workspaces: ['workspaces'],
};

function tagOf(path: string): string {
  const parts = path.split('/');
  return Object.entries(TAGS).find(([, names]) => names.some((name) => parts.includes(name)))?.[0] ?? 'service';
}

export const typeName = (name: string, suffix: string): string => name.charAt(0).toUpperCase() + name.slice(1) + suffix;

function callbacksOf(name: string): NonNullable<RouteConfig['callbacks']> {
  const post = {
    operationId: `receive${name}`,
    summary: 'Signed as Standard Webhooks says',
    security: [],
    parameters: ['webhook-id', 'webhook-timestamp', 'webhook-signature'].map(
      (header) => ({ name: header, in: 'header', required: true, schema: { type: 'string' } }) as const,
    ),
    requestBody: { required: true, content: { 'application/json': { schema: { $ref: SCHEMAS + name } } } },
    responses: {
      '2XX': { description: 'Taken' },
      410: { description: 'Disables the webhook' },
      default: { description: 'It is sent again later' },
    },
  };
  return { delivery: { '{$request.body#/url}': { post } } };
}

function contentOf(of: z.ZodType | string) {
  if (typeof of !== 'string') return { 'application/json': { schema: of } };
  const isBinary = of === BYTES || of === 'application/zip';
  return { [of]: { schema: isBinary ? BINARY : of === 'application/json' ? z.unknown() : z.string() } };
}

export function describeRoute(route: Route, access: Access | 'public'): RouteConfig {
  const { id, method, path, summary, query, headers = [], body, answer, otherwise = [], delivers } = route;
  const { status = answer ? 200 : 204 } = route;
  const fields = (names: readonly string[], schemaOf: (name: string) => z.ZodType): z.ZodObject =>
    z.object(Object.fromEntries(names.map((name) => [name, schemaOf(name)])));
  return {
    operationId: id,
    method,
    path,
    summary,
    tags: [tagOf(path)],
    'x-access': access,
    security: access === 'public' || access === 'link' ? [] : [{ token: [] }],
    request: {
      params: fields(path.match(/(?<=\{)\w+/g) ?? [], (name) => (name === 'path' ? PATH : z.string())),
      headers: fields(headers, () => z.string().optional()),
      ...(query && { query }),
      ...(body && { body: { required: true, content: contentOf(body) } }),
    },
    responses: {
      [status]: { description: 'Done', ...(answer && { content: contentOf(answer) }) },
      ...Object.fromEntries(otherwise.map((other) => [other, OTHER_ANSWERS[other]])),
      // Beside any JSON answer, some generators (oazapfts) read a file's bytes as text too.
      default:
        typeof answer === 'string' && answer !== 'application/json'
          ? { description: 'A failure. Its body is a Problem' }
          : { description: 'A failure', content: { 'application/problem+json': { schema: PROBLEM } } },
    },
    ...(delivers && { callbacks: callbacksOf(delivers) }),
  };
}
