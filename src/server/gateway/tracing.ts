import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';

const REQUEST_ID = /^[\w.:=+/@-]{1,200}$/;
/** W3C Trace Context. A later version may add fields. */
const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(-[\w-]{1,200})?$/;

interface Trace {
  readonly requestId: string;
  readonly traceparent: string | undefined;
}

/** Echoes the caller's ids, and returns them for the log. One that is malformed counts as absent. */
export function echoTrace({ headers }: IncomingMessage, outgoing: ServerResponse): Trace {
  const valid = (value: unknown, shape: RegExp): string | undefined =>
    typeof value === 'string' && shape.test(value) ? value : undefined;
  const requestId = valid(headers['x-request-id'], REQUEST_ID) ?? randomUUID();
  const traceparent = valid(headers.traceparent, TRACEPARENT);
  outgoing.setHeader('X-Request-Id', requestId);
  if (traceparent) outgoing.setHeader('traceparent', traceparent);
  return { requestId, traceparent };
}
