// The OpenAPI document, in the form from which generators make usable types.
import { version } from '../../platform/version.js';
import type { Api } from './api.js';
import { SCHEMAS, typeName } from './openapi.js';

interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  pattern?: string;
  nullable?: boolean;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  discriminator?: { propertyName: string };
  'x-omitempty'?: boolean;
}

interface Message {
  content?: Record<string, { schema: Schema }>;
}

interface Operation {
  operationId: string;
  parameters?: { schema: Schema }[];
  requestBody?: Message;
  responses: Record<string, Message>;
}

interface Document {
  openapi: string;
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
}

const has = ({ type }: Schema, wanted: string): boolean => [type].flat().includes(wanted);

const resolve = (schema: Schema, { components }: Document): Schema =>
  schema.$ref ? (components.schemas[schema.$ref.slice(SCHEMAS.length)] as Schema) : schema;

/** An extended object is an allOf, of which some generators keep only the first part. */
function flatten(schema: Schema, document: Document): void {
  for (const part of schema.allOf ?? []) {
    const { properties, required = [], ...rest } = resolve(part, document);
    Object.assign(schema, rest, {
      properties: { ...schema.properties, ...properties },
      required: [...new Set([...(schema.required ?? []), ...required])],
    });
  }
  delete schema.allOf;
}

/** OpenAPI Generator's Rust doesn't compile if a union's discriminator is an enum, and a pattern says the same. */
function respellDiscriminator({ discriminator, oneOf = [] }: Schema, document: Document): void {
  if (!discriminator) return;
  for (const variant of oneOf) {
    const { properties = {} } = resolve(variant, document);
    const [name] = properties[discriminator.propertyName]?.enum ?? [];
    if (name) properties[discriminator.propertyName] = { type: 'string', pattern: `^${name}$` };
  }
}

function mend(schema: Schema, document: Document): void {
  flatten(schema, document);
  if (document.openapi === '3.0.3') {
    respellDiscriminator(schema, document);
    // A list of types that a route gives by hand is not translated to 3.0.
    if (Array.isArray(schema.type)) Object.assign(schema, { type: schema.type[0], nullable: has(schema, 'null') });
  }
  // Without a format, generators take 32 bits, which hold neither a size nor a time in milliseconds.
  if (has(schema, 'integer')) schema.format = 'int64';
  if (has(schema, 'number')) schema.format = 'double';
  // Generators take every enum for one of strings.
  if (has(schema, 'boolean')) delete schema.enum;
  // In 3.0 it is an error without a type.
  if (!schema.type) delete schema.nullable;
  const { properties = {}, required = [], additionalProperties, items, anyOf = [], oneOf = [] } = schema;
  // Or oapi-codegen may send null for a field that was not set, and null lifts an expiry or a limit.
  for (const [name, field] of Object.entries(properties))
    if (!required.includes(name) && field.type && (field.nullable || has(field, 'null'))) field['x-omitempty'] = true;
  for (const part of [...Object.values(properties), additionalProperties, items, ...anyOf, ...oneOf])
    if (typeof part === 'object') mend(part, document);
}

/** Zod reads null as 0, so it calls a coerced number nullable. A URL has no null. */
function dropNull(schema: Schema): void {
  delete schema.nullable;
  if (Array.isArray(schema.type)) schema.type = schema.type[0] as string;
}

export function openApiDocument({ app }: Api, openapi: '3.0.3' | '3.1.0'): object {
  const generate = openapi === '3.0.3' ? app.getOpenAPIDocument : app.getOpenAPI31Document;
  // A copy, since parts of it are the routes' own declarations.
  const document: Document = JSON.parse(
    JSON.stringify(generate({ openapi, info: { title: 'Sluice gateway', version } })),
  );
  const { schemas } = document.components;
  for (const schema of Object.values(schemas)) mend(schema, document);

  /** An object that has no name would get one like InlineResponse2007, which changes when a route is added. */
  function mendMessage({ content = {} }: Message, name: string): void {
    for (const media of Object.values(content)) {
      const { schema } = media;
      mend(schema, document);
      if (!(schema.properties ?? schema.anyOf)) continue;
      schemas[name] = schema;
      media.schema = { $ref: SCHEMAS + name };
    }
  }
  for (const operation of Object.values(document.paths).flatMap((methods) => Object.values(methods))) {
    const { operationId, parameters = [], requestBody = {}, responses } = operation;
    for (const { schema } of parameters) {
      dropNull(schema);
      mend(schema, document);
    }
    mendMessage(requestBody, typeName(operationId, 'Body'));
    // Not "Response", which oapi-codegen takes for a type of its own.
    for (const response of Object.values(responses)) mendMessage(response, typeName(operationId, 'Result'));
  }
  return document;
}
